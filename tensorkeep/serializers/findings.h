// What a decoder finds as it walks a tree of named values, beside its tensors.

#ifndef TENSORKEEP_SERIALIZERS_FINDINGS_H_
#define TENSORKEEP_SERIALIZERS_FINDINGS_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>
#include "absl/status/status.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

// Not thread-safe.
class Findings {
 public:
  // Metadata takes the first values that fit. Once it is full, callers can
  // spare themselves the names of the rest.
  bool wants_values() const;
  void AddValue(std::string name, std::string_view text);

  // Notes something that gives no tensor, though it may be weights.
  void Skip(std::string_view name, std::string_view why);
  // The same, for what cannot be weights.
  void SkipText(std::string_view name);
  // Skips it if `status` is kUnsupportedContent; returns any other.
  absl::Status SkipIfUnsupported(std::string_view name,
                                 const absl::Status& status);
  bool has_skipped() const { return skipped_count_ > 0; }

  // Passes all that to `sink`. Call it before adding any tensor: if there is
  // none, it fails with kUnsupportedContent.
  absl::Status Report(size_t tensor_count, DecodeSink& sink);

 private:
  void Note(std::string_view name, std::string_view why);

  Metadata metadata_;
  size_t metadata_bytes_ = 0;
  std::vector<std::string> skipped_;  // The first few.
  uint64_t skipped_count_ = 0;
  bool may_lack_weights_ = false;
};

// As Python's str() gives it.
std::string TextOfFloat(double number);
std::string TextOfFloat(float number);

// Among equal names, the first stays, and the others get ~2, ~3 and so on.
void MakeDistinct(std::span<std::string* const> names);

// The same for the names of the specs of `items`.
template <typename Item>
void MakeNamesDistinct(std::vector<Item>& items) {
  std::vector<std::string*> names;
  names.reserve(items.size());
  for (Item& item : items) names.push_back(&item.spec.name);
  MakeDistinct(names);
}

// kUnsupportedContent unless a blob can have this name, even once it is made
// distinct.
absl::Status CheckFoundName(std::string_view name);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_FINDINGS_H_
