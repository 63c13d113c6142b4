#include "tensorkeep/storage/packs/s3/aws_config.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/rpc/http/http_client.h"

namespace tensorkeep {
namespace {

// A comment starts a line, or follows white space.
std::string_view WithoutComment(std::string_view line) {
  for (size_t i = 0; i < line.size(); ++i) {
    if ((line[i] == '#' || line[i] == ';') &&
        (i == 0 || absl::ascii_isspace(line[i - 1]))) {
      return Trim(line.substr(0, i));
    }
  }
  return Trim(line);
}

// "dev" for "[dev]" and for "[profile dev]".
std::string_view ProfileOfHeading(std::string_view heading) {
  constexpr std::string_view kWord = "profile ";
  heading = Trim(heading.substr(1, heading.find(']') - 1));
  return heading.starts_with(kWord) ? Trim(heading.substr(kWord.size()))
                                    : heading;
}

std::string SharedFilePath(const char* variable, const char* name) {
  std::string path = AwsVariable({variable});
  if (path.empty()) path = std::string("~/.aws/") + name;
  return path.starts_with("~/") ? AwsVariable({"HOME"}) + path.substr(1) : path;
}

}  // namespace

std::string AwsVariable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): we never set a variable.
    const char* const value = std::getenv(name);
    if (value != nullptr && !Trim(value).empty()) {
      return std::string(Trim(value));
    }
  }
  return "";
}

absl::StatusOr<AwsProfile> AwsProfile::Load() {
  std::string name = AwsVariable({"AWS_PROFILE"});
  if (name.empty()) name = "default";
  AwsProfile profile;
  const std::string config = SharedFilePath("AWS_CONFIG_FILE", "config");
  TK_RETURN_IF_ERROR(profile.Merge(config, name));
  if (const std::string services = profile.Get("services"); !services.empty()) {
    TK_RETURN_IF_ERROR(profile.Merge(config, "services " + services));
  }
  TK_RETURN_IF_ERROR(profile.Merge(
      SharedFilePath("AWS_SHARED_CREDENTIALS_FILE", "credentials"), name));
  return profile;
}

std::string AwsProfile::Get(const std::string& key) const {
  const auto found = values_.find(key);
  return found == values_.end() ? "" : found->second;
}

std::string AwsProfile::Setting(std::initializer_list<const char*> variables,
                                const std::string& key) const {
  std::string value = AwsVariable(variables);
  if (value.empty()) value = Get(key);
  return value;
}

absl::StatusOr<std::string> AwsProfile::Region() const {
  std::string region = Setting({"AWS_REGION", "AWS_DEFAULT_REGION"}, "region");
  if (region.empty()) return "us-east-1";
  if (UrlEncode(region) == region) return region;
  return Error(Reason::kInvalidRequest, "{} is not an AWS region",
               Quote(region));
}

absl::Status AwsProfile::Merge(const std::string& path,
                               const std::string& section) {
  if (access(path.c_str(), F_OK) != 0) return absl::OkStatus();
  TK_ASSIGN_OR_RETURN(const std::string text, ReadAwsFile(path));
  bool wanted = false;
  std::string group;  // "s3." in the indented lines below "s3 =".
  size_t group_indent = 0;
  for (const std::string_view raw : Split(text, '\n')) {
    const std::string_view line = WithoutComment(raw);
    if (line.empty()) continue;
    const size_t indent = raw.find_first_not_of(" \t");
    if (indent <= group_indent) group.clear();
    if (line.starts_with('[')) wanted = ProfileOfHeading(line) == section;
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) continue;
    const std::string key =
        absl::AsciiStrToLower(std::string(Trim(line.substr(0, equals))));
    const std::string_view value = Trim(line.substr(equals + 1));
    if (wanted) values_[group + key] = value;
    if (value.empty() && group.empty()) {
      group = key + '.';
      group_indent = indent;
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadAwsFile(const std::string& path) {
  TK_ASSIGN_OR_RETURN(const File file, File::Open(path, O_RDONLY));
  TK_ASSIGN_OR_RETURN(const std::string text, file.ReadAll(kMiB));
  if (text.find('\0') != std::string::npos) {
    return Error(Reason::kInvalidRequest, "{} is not text; save it as UTF-8",
                 Quote(path));
  }
  return std::string(Trim(TextOfFile(text)));
}

}  // namespace tensorkeep
