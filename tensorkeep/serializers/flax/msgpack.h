// The tokens of MessagePack. Its libraries hold a whole value in memory, and
// here one may be gigabytes that should stay where they lie.

#ifndef TENSORKEEP_SERIALIZERS_FLAX_MSGPACK_H_
#define TENSORKEEP_SERIALIZERS_FLAX_MSGPACK_H_

#include <cstdint>
#include <string>
#include "tensorkeep/serializers/cursor.h"

namespace tensorkeep::flax {

struct Token {
  enum class Kind : uint8_t {
    kNil,
    kScalar,     // A bool, a negative integer or a float: see `text`.
    kCount,      // An integer that is not negative: `size`, and `text`.
    kString,     // `size` bytes follow.
    kBinary,     // The same.
    kExtension,  // The same, of the kind `extension`.
    kArray,      // `size` values follow.
    kMap,        // `size` keys follow, each with its value.
  };

  bool has_payload() const {
    return kind == Kind::kString || kind == Kind::kBinary ||
           kind == Kind::kExtension;
  }

  Kind kind = Kind::kNil;
  uint64_t size = 0;
  std::string text;  // As Python's str() gives it.
  int8_t extension = 0;
};

// Failures go to the cursor, which is left before what follows the token.
Token ReadToken(Cursor& in);

}  // namespace tensorkeep::flax

#endif  // TENSORKEEP_SERIALIZERS_FLAX_MSGPACK_H_
