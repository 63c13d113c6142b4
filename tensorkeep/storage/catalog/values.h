// What goes into a statement, and what comes out.

#ifndef TENSORKEEP_STORAGE_CATALOG_VALUES_H_
#define TENSORKEEP_STORAGE_CATALOG_VALUES_H_

#include <concepts>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <variant>
#include "absl/time/time.h"
#include "absl/types/span.h"
#include "tensorkeep/base/digest.h"

namespace tensorkeep {

// Times are stored as microseconds since the Unix epoch.
using Micros = int64_t;
inline constexpr Micros kNever = std::numeric_limits<Micros>::max();

// Saturates at kNever.
inline Micros After(Micros time, absl::Duration duration) {
  return absl::ToUnixMicros(absl::FromUnixMicros(time) + duration);
}

// Bytes that are not text.
struct Binary {
  std::string_view bytes;
};

// A statement's parameter. It borrows its text or bytes.
struct SqlValue {
  // NOLINTBEGIN(google-explicit-constructor): parameters are listed in braces.
  template <std::integral T>
  SqlValue(T number) : value(static_cast<int64_t>(number)) {}
  SqlValue(std::string_view text) : value(text) {}
  SqlValue(const std::string& text) : value(std::string_view{text}) {}
  SqlValue(Binary bytes) : value(bytes) {}
  SqlValue(const Digest& digest) : value(Binary{digest.bytes()}) {}
  // NOLINTEND(google-explicit-constructor)

  std::variant<int64_t, std::string_view, Binary> value;
};

using SqlArgs = absl::Span<const SqlValue>;

// Valid during the callback that receives it. NULL reads as 0 or empty.
class Row {
 public:
  virtual int64_t Int(int column) const = 0;
  virtual std::string_view View(int column) const = 0;

  uint64_t Uint(int column) const { return Int(column); }
  std::string Text(int column) const { return std::string(View(column)); }
  Digest Hash(int column) const {
    return Digest::FromBytes(View(column)).value_or(Digest());
  }

 protected:
  ~Row() = default;
};

// A number or a text is the row's first column. Any other type has T::From.
template <typename T>
T RowAs(const Row& row) {
  if constexpr (std::same_as<T, int64_t>) {
    return row.Int(0);
  } else if constexpr (std::same_as<T, std::string>) {
    return row.Text(0);
  } else {
    return T::From(row);
  }
}

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_VALUES_H_
