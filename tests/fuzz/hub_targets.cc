#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "tensorkeep/base/names.h"
#include "tensorkeep/server/hub/wire/commit_request.h"
#include "tensorkeep/server/hub/wire/gitignore.h"
#include "tensorkeep/server/hub/wire/range.h"
#include "tensorkeep/server/hub/wire/xet_shard.h"
#include "tests/fuzz/targets.h"
#include "tests/serializers/checked_decode.h"

namespace tensorkeep::fuzz {
namespace {

// Gives `input` to a parser in two parts, whose border depends on it.
template <typename Parser>
auto ParseInTwo(Parser parser, std::string_view input)
    -> decltype(parser.Finish()) {
  const size_t cut = std::hash<std::string_view>()(input) % (input.size() + 1);
  TK_RETURN_IF_ERROR(parser.Add(input.substr(0, cut)));
  TK_RETURN_IF_ERROR(parser.Add(input.substr(cut)));
  return parser.Finish();
}

absl::Status ReadToEnd(Source& source) {
  for (uint64_t at = 0; at < source.size();) {
    TK_ASSIGN_OR_RETURN(const Bytes piece, source.ReadAt(at));
    at += piece.size();
    if (piece.empty() || at > source.size())
      return absl::InternalError("a piece is empty, or past the end");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<hub::XorbReader>> XorbOf(
    std::string_view bytes) {
  TK_ASSIGN_OR_RETURN(const std::string index,
                      ParseInTwo(hub::XorbScanner(), bytes));
  auto xorb = hub::XorbReader::Open(
      std::make_unique<MemorySource>(Bytes(std::string(bytes))), index);
  if (xorb.ok()) return xorb;
  return absl::InternalError("a scanned xorb does not open");
}

absl::Status FuzzXorb(std::string_view input) {
  TK_ASSIGN_OR_RETURN(const auto xorb, XorbOf(input));
  return ReadToEnd(*xorb);
}

absl::Status FuzzShard(std::string_view input) {
  // Every hash names a xorb of plain chunks, as large as those of the seeds.
  std::string xorb;
  for (const char size : {'\5', '\6', '\12'}) {
    xorb += {0, size, 0, 0, 0, size, 0, 0};
    xorb.append(size, 'x');
  }
  TK_ASSIGN_OR_RETURN(const std::vector<hub::XetFile> files,
                      hub::ParseXetShard(input));
  for (const hub::XetFile& file : files) {
    TK_ASSIGN_OR_RETURN(
        const auto source,
        hub::OpenXetFile(std::string(file.terms),
                         [&](const std::string&) { return XorbOf(xorb); }));
    TK_RETURN_IF_ERROR(ReadToEnd(*source));
  }
  return absl::OkStatus();
}

absl::Status FuzzCommit(std::string_view input) {
  const hub::CommitParser parser([](uint64_t) { return absl::OkStatus(); });
  TK_ASSIGN_OR_RETURN(const hub::CommitRequest commit,
                      ParseInTwo(parser, input));
  for (const hub::FileChange& change : commit.changes) {
    if (!ValidateFilePath(change.path).ok())
      return absl::InternalError("an invalid path got through");
  }
  return absl::OkStatus();
}

absl::Status FuzzRange(std::string_view input) {
  for (const uint64_t size : {uint64_t{100}, ~uint64_t{0}, uint64_t{0}}) {
    TK_ASSIGN_OR_RETURN(const std::optional<FileRange> range,
                        hub::ParseRange(input, size));
    if (range && (range->size == 0 || range->offset >= size ||
                  range->size > size - range->offset)) {
      return absl::InternalError("the range is empty, or past the end");
    }
  }
  return absl::OkStatus();
}

// The first line is a path, and the others are the rules.
absl::Status FuzzGitignore(std::string_view input) {
  const std::string_view path = input.substr(0, input.find('\n'));
  TK_RETURN_IF_ERROR(ValidateFilePath(path));
  const hub::Gitignore rules(input.substr(path.size()));
  const bool ignored = rules.Ignores(path);
  // A rule such as "!a/" brings back a folder, and not a file of that name.
  if (ignored && input.find('!') == std::string_view::npos &&
      !rules.Ignores(std::string(path) + "/inside")) {
    return absl::InternalError("a file in an ignored folder is not ignored");
  }
  return absl::OkStatus();
}

}  // namespace

std::map<std::string, Target> HubTargets() {
  const auto checked = [](absl::Status (*target)(std::string_view)) {
    return [=](std::string_view input) { return CheckedError(target(input)); };
  };
  return {{"hub.commit", checked(FuzzCommit)},
          {"hub.gitignore", checked(FuzzGitignore)},
          {"hub.range", checked(FuzzRange)},
          {"hub.shard", checked(FuzzShard)},
          {"hub.xorb", checked(FuzzXorb)}};
}

}  // namespace tensorkeep::fuzz
