// Python's pickles, of protocols 2 to 5, as inert data. What Python would
// import or call is only written down.

#ifndef TENSORKEEP_SERIALIZERS_PYTORCH_PICKLE_H_
#define TENSORKEEP_SERIALIZERS_PYTORCH_PICKLE_H_

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "absl/status/status.h"
#include "tensorkeep/serializers/cursor.h"
#include "tensorkeep/serializers/heap.h"

namespace tensorkeep::pytorch {

// Values may share items, and contain themselves. No pointer in `items` is
// null.
struct Value {
  enum class Kind : uint8_t {
    kNone,
    kBool,     // `integer`.
    kInteger,  // `integer`; one that only fits a uint64 is a string of digits.
    kFloat,    // `real`.
    kString,   // `text`, which need not be UTF-8, and `range`.
    // Bytes, or a string or integer too long to be worth holding: `range`. A
    // few bytes are in `text` too.
    kOpaque,
    kTuple,   // `items`.
    kList,    // `items`.
    kSet,     // `items`.
    kDict,    // `items`, in which keys and values take turns.
    kGlobal,  // `text`: "module.name".
    // `callee` of the tuple `argument`. The result was given `items`, as a dict
    // is if `keyed`, and perhaps a `state`.
    kCall,
    kPersistent,  // A reference to something outside, described by `argument`.
  };

  Kind kind = Kind::kNone;
  bool keyed = false;
  int64_t integer = 0;
  double real = 0;
  std::string text;
  FileRange range;  // Where the pickle spells it out.
  std::vector<const Value*> items;
  const Value* callee = nullptr;
  const Value* argument = nullptr;
  const Value* state = nullptr;

  bool is_count() const { return kind == Kind::kInteger && integer >= 0; }
  bool is_sequence() const {
    return kind == Kind::kTuple || kind == Kind::kList;
  }

  // Each is empty for a value of another kind.
  std::string_view GlobalName() const;
  std::string_view CalleeName() const {
    return kind == Kind::kCall ? callee->GlobalName() : "";
  }
  std::span<const Value* const> Arguments() const {
    return kind == Kind::kCall ? std::span(argument->items)
                               : std::span<const Value* const>();
  }

  // The value of a dict under a string; null if it has none.
  const Value* Find(std::string_view key) const;
};

// Owns its values, so it is neither copied nor moved.
struct Pickle {
  Pickle() = default;
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  std::deque<Value> values;  // All that were made, whether reachable or not.
  const Value* root = nullptr;

  // How many values and references it spelled out: the size of a walk that
  // meets no container twice.
  uint64_t mentions = 0;
};

// Reads one pickle into an empty `pickle`, and leaves `in` after it.
// kDamagedFile, or kUnsupportedContent for another protocol, or for data that
// lies outside the pickle.
absl::Status ReadPickle(Cursor& in, Heap& heap, Pickle& pickle);

}  // namespace tensorkeep::pytorch

#endif  // TENSORKEEP_SERIALIZERS_PYTORCH_PICKLE_H_
