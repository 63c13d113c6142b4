#include "tensorkeep/storage/model/annotations.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/error.h"

namespace tensorkeep {
namespace {

// The values are stored, within the hashes.
enum class Fact : uint8_t { kMetadata = 1, kNote, kParent, kParentName };

Digest HashOfFact(Fact fact, std::string_view first, std::string_view second) {
  RecordWriter out;
  out.Uint(static_cast<uint64_t>(fact));
  out.Text(first);
  out.Text(second);
  return Digest::Of(out.bytes());
}

std::vector<Digest> SortedOnce(std::vector<Digest> labels) {
  std::sort(labels.begin(), labels.end());
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

absl::Status CheckRecordedText(std::string_view what, std::string_view text,
                               size_t most) {
  if (text.size() > most) {
    return Error(Reason::kLimitExceeded,
                 "{} of {} bytes is above the limit of {}", what, text.size(),
                 most);
  }
  if (IsUtf8(text) && text.find('\0') == std::string_view::npos)
    return absl::OkStatus();
  return Error(Reason::kInvalidRequest, "{} must be UTF-8, without NUL: {}",
               what, Quote(text));
}

}  // namespace

void Annotations::AddParent(ParentRecord parent) {
  if (std::ranges::count(parents, parent) == 0)
    parents.push_back(std::move(parent));
}

std::string Annotations::Encode() const {
  if (empty()) return "";
  RecordWriter out;
  out.Uint(parents.size());
  for (const ParentRecord& parent : parents) {
    out.Text(parent.name);
    out.Uint(parent.number);
    out.Hash(parent.digest);
    out.Int(parent.created);
  }
  out.Map(notes);
  return std::move(out).Take();
}

Annotations Annotations::Decode(std::string_view bytes) {
  RecordReader in(bytes);
  Annotations annotations;
  for (size_t left = in.Count(); left > 0 && in.ok(); --left) {
    ParentRecord parent{std::string(in.Text()), in.Uint(), in.Hash(), in.Int()};
    if (in.ok()) annotations.parents.push_back(std::move(parent));
  }
  annotations.notes = in.Map();
  return annotations;
}

absl::Status ValidateMessage(std::string_view message) {
  return CheckRecordedText("a message", message, kMaxMessageBytes);
}

absl::Status ValidateNotes(const Metadata& notes) {
  size_t bytes = 0;
  for (const auto& [key, value] : notes) {
    if (key.empty())
      return Error(Reason::kInvalidRequest, "a note needs a key");
    TK_RETURN_IF_ERROR(CheckRecordedText("a note's key", key, kMaxWordBytes));
    bytes += key.size() + value.size();
  }
  if (notes.size() <= kMaxNotes && bytes <= kMaxNotesBytes)
    return absl::OkStatus();
  return Error(
      Reason::kLimitExceeded,
      "a version can have {} notes, of {} in all; this makes {}, of {}",
      kMaxNotes, FormatBytes(kMaxNotesBytes), notes.size(), FormatBytes(bytes));
}

absl::Status ValidateParentUrl(std::string_view url) {
  return CheckRecordedText("a parent's URL", url, 2 * kMaxPathBytes);
}

Digest Label::OfMetadata(std::string_view key, std::string_view value) {
  return HashOfFact(Fact::kMetadata, key, value);
}

Digest Label::OfNote(std::string_view key, std::string_view value) {
  return HashOfFact(Fact::kNote, key, value);
}

Digest Label::OfParent(const Digest& digest, int64_t created) {
  return HashOfFact(Fact::kParent, digest.bytes(), std::to_string(created));
}

Digest Label::OfParentName(std::string_view name) {
  return HashOfFact(Fact::kParentName, name, "");
}

std::vector<Digest> LabelsOf(const Metadata& metadata) {
  std::vector<Digest> labels;
  labels.reserve(metadata.size());
  for (const auto& [key, value] : metadata)
    labels.push_back(Label::OfMetadata(key, value));
  return SortedOnce(std::move(labels));
}

std::vector<Digest> LabelsOf(const Annotations& annotations) {
  std::vector<Digest> labels;
  for (const ParentRecord& parent : annotations.parents) {
    const std::string& name = parent.name;
    if (parent.is_url()) {
      labels.push_back(Label::OfParentName(name));
      labels.push_back(Label::OfParentName(name.substr(0, name.find('@'))));
    } else {
      labels.push_back(Label::OfParent(parent.digest, parent.created));
      labels.push_back(
          Label::OfParentName(fmt::format("{}@{}", name, parent.number)));
    }
  }
  for (const auto& [key, value] : annotations.notes)
    labels.push_back(Label::OfNote(key, value));
  return SortedOnce(std::move(labels));
}

}  // namespace tensorkeep
