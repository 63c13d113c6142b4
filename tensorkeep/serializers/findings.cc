#include "tensorkeep/serializers/findings.h"

#include <algorithm>
#include <map>
#include <utility>
#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/base/names.h"

namespace tensorkeep {
namespace {

// Well under a set's limit, since the metadata of shards is merged.
constexpr size_t kFoundMetadataBytes = 64 * kKiB;
constexpr size_t kMaxFoundValueBytes = 4 * kKiB;

constexpr size_t kMaxSkipsNamed = 5;
constexpr size_t kRoomForSuffix = 16;

std::string WithPoint(const std::string& number) {
  return number.find_first_of(".en") == std::string::npos ? number + ".0"
                                                          : number;
}

}  // namespace

bool Findings::wants_values() const {
  return metadata_bytes_ < kFoundMetadataBytes;
}

// Values that are left out count toward the limit too, so that a walk soon
// stops building names.
void Findings::AddValue(std::string name, std::string_view text) {
  if (!wants_values()) return;
  metadata_bytes_ +=
      1 + name.size() + std::min(text.size(), kMaxFoundValueBytes);
  if (text.size() <= kMaxFoundValueBytes && name.size() <= kMaxBlobNameBytes &&
      IsUtf8(name) && IsUtf8(text)) {
    metadata_.emplace(std::move(name), text);
  }
}

void Findings::Skip(std::string_view name, std::string_view why) {
  may_lack_weights_ = true;
  Note(name, why);
}

void Findings::SkipText(std::string_view name) { Note(name, "it is text"); }

absl::Status Findings::SkipIfUnsupported(std::string_view name,
                                         const absl::Status& status) {
  if (ReasonOf(status) != Reason::kUnsupportedContent) return status;
  Skip(name, MessageOf(status));
  return absl::OkStatus();
}

void Findings::Note(std::string_view name, std::string_view why) {
  if (skipped_count_++ < kMaxSkipsNamed)
    skipped_.push_back(fmt::format("{} ({})", Quote(name), why));
}

absl::Status Findings::Report(size_t tensor_count, DecodeSink& sink) {
  if (tensor_count == 0 && !may_lack_weights_) return NoTensors();
  std::string skipped = Join(skipped_, ", ");
  if (skipped_count_ > skipped_.size())
    skipped += fmt::format(" and {} more", skipped_count_ - skipped_.size());
  if (tensor_count == 0)
    return Error(Reason::kUnsupportedContent, "no tensor can be made of {}",
                 skipped);
  if (has_skipped())
    sink.Notify((may_lack_weights_ ? "not decoded: " : "left out: ") + skipped);
  sink.SetMetadata(std::move(metadata_));
  return absl::OkStatus();
}

std::string TextOfFloat(double number) {
  return WithPoint(fmt::format("{}", number));
}
std::string TextOfFloat(float number) {
  return WithPoint(fmt::format("{}", number));
}

void MakeDistinct(std::span<std::string* const> names) {
  std::map<std::string, uint64_t> last_numbers;
  for (const std::string* name : names) last_numbers.emplace(*name, 0);
  for (std::string* name : names) {
    uint64_t& number = last_numbers[*name];
    if (++number == 1) continue;
    const auto numbered = [&] { return fmt::format("{}~{}", *name, number); };
    while (last_numbers.contains(numbered())) ++number;
    *name = numbered();
  }
}

absl::Status CheckFoundName(std::string_view name) {
  const absl::Status valid = ValidateBlobName(name);
  if (!valid.ok())
    return MakeError(Reason::kUnsupportedContent, MessageOf(valid));
  if (name.size() + kRoomForSuffix <= kMaxBlobNameBytes)
    return absl::OkStatus();
  return Error(Reason::kUnsupportedContent, "its name is too long");
}

}  // namespace tensorkeep
