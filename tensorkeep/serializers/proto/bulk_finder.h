// Surveying a protobuf file. Where one record begins is known only from the one
// before, so it takes a round for each large tensor, and a bookmark keeps each
// round short.

#ifndef TENSORKEEP_SERIALIZERS_PROTO_BULK_FINDER_H_
#define TENSORKEEP_SERIALIZERS_PROTO_BULK_FINDER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>
#include "tensorkeep/serializers/proto/wire.h"
#include "tensorkeep/serializers/survey.h"

namespace tensorkeep::proto {

// Walks one message for the long values of its bulk fields. It borrows the
// file.
class BulkFinder {
 public:
  BulkFinder(Excerpts& file, const Descriptor& type, FileRange message);

  // Goes on where Bookmark() left off. If that is nonsense, it finds nothing.
  BulkFinder(Excerpts& file, const Descriptor& type,
             std::span<const uint64_t> bookmark);

  // The next value. Nullopt at the end, at damage, or where the file's bytes
  // are not at hand.
  std::optional<FileRange> Next();

  std::vector<uint64_t> Bookmark() const;
  uint64_t offset() const { return offset_; }

 private:
  struct Level {
    const Descriptor* type = nullptr;
    int field = 0;  // That it has in the level above.
    uint64_t end = 0;
  };

  Excerpts& file_;
  uint64_t offset_ = 0;  // Of the next record.
  std::vector<Level> levels_;
};

// Asks for the bytes from `offset` on, if the round has run into their lack.
// `found` is whether it found anything first.
void WantMore(Survey& survey, Excerpts& file, uint64_t offset, bool found);

// One round, for a file that is one message.
void SurveyMessage(Survey& survey, Excerpts& file, const Descriptor& type);

}  // namespace tensorkeep::proto

#endif  // TENSORKEEP_SERIALIZERS_PROTO_BULK_FINDER_H_
