#include "tensorkeep/serializers/proto/bulk_finder.h"

#include <utility>

namespace tensorkeep::proto {
namespace {

// The commit cuts a shorter value again for less than a round costs.
constexpr uint64_t kMinSurveyedBytes = 16 * kKiB;

}  // namespace

BulkFinder::BulkFinder(Excerpts& file, const Descriptor& type,
                       FileRange message)
    : file_(file),
      offset_(message.offset),
      levels_{{&type, 0, message.end()}} {}

// A bookmark is the offset, the end of the message, and then each further
// level's field and end.
BulkFinder::BulkFinder(Excerpts& file, const Descriptor& type,
                       std::span<const uint64_t> bookmark)
    : file_(file) {
  if (bookmark.size() < 2 || std::cmp_greater(bookmark.size(), 2 * kMaxDepth))
    return;
  offset_ = bookmark[0];
  levels_.push_back({&type, 0, bookmark[1]});
  for (size_t i = 2; i + 1 < bookmark.size(); i += 2) {
    const FieldDescriptor* field =
        levels_.back().type->FindFieldByNumber(static_cast<int>(bookmark[i]));
    if (field == nullptr || field->message_type() == nullptr) {
      levels_.clear();
      return;
    }
    levels_.push_back(
        {field->message_type(), field->number(), bookmark[i + 1]});
  }
}

std::optional<FileRange> BulkFinder::Next() {
  while (!levels_.empty()) {
    const Level& level = levels_.back();
    if (offset_ >= level.end) {
      levels_.pop_back();
      continue;
    }
    Cursor in(file_, {offset_, level.end - offset_});
    const Tag tag = ReadTag(in);
    const FileRange value = SkipValue(in, tag.type);
    if (!in.ok()) break;
    offset_ = in.offset();
    const FieldDescriptor* field = level.type->FindFieldByNumber(tag.field);
    if (field == nullptr) continue;
    if (value.size < kMinSurveyedBytes) {
      // A list of short values may go on for long, and is never a tensor in
      // place.
      if (IsBulk(*field)) offset_ = level.end;
      continue;
    }
    if (IsBulk(*field)) return value;
    if (field->message_type() != nullptr && std::ssize(levels_) < kMaxDepth) {
      offset_ = value.offset;
      levels_.push_back({field->message_type(), tag.field, value.end()});
    }
  }
  return std::nullopt;
}

std::vector<uint64_t> BulkFinder::Bookmark() const {
  std::vector<uint64_t> bookmark = {offset_};
  for (const Level& level : levels_) {
    if (&level != &levels_.front()) bookmark.push_back(level.field);
    bookmark.push_back(level.end);
  }
  return bookmark;
}

void WantMore(Survey& survey, Excerpts& file, uint64_t offset, bool found) {
  // Going on through small tensors would send the whole file twice.
  constexpr uint64_t kMaxBytesWithNoCut = 16 * kMiB;
  const bool in_vain = offset > (survey.cuts.empty() ? 0 : survey.cuts.back()) +
                                    kMaxBytesWithNoCut ||
                       survey.cuts.size() == Survey::kMaxCuts;
  // After a tensor, the next is most likely near. Otherwise this is a graph.
  if (file.TakeMiss() && !in_vain)
    survey.Want({offset, found ? kMinSurveyedBytes : 256 * kKiB}, file.size());
}

void SurveyMessage(Survey& survey, Excerpts& file, const Descriptor& type) {
  BulkFinder finder = survey.bookmark.empty()
                          ? BulkFinder(file, type, FileRange{0, file.size()})
                          : BulkFinder(file, type, survey.bookmark);
  const size_t known = survey.cuts.size();
  while (const std::optional<FileRange> value = finder.Next())
    survey.CutAround(*value);
  survey.bookmark = finder.Bookmark();
  WantMore(survey, file, finder.offset(), survey.cuts.size() > known);
}

}  // namespace tensorkeep::proto
