// Whether a catalog is known to be damaged or missing.

#ifndef TENSORKEEP_STORAGE_CATALOG_DAMAGE_MARK_H_
#define TENSORKEEP_STORAGE_CATALOG_DAMAGE_MARK_H_

#include <atomic>
#include <string_view>
#include "absl/base/call_once.h"
#include "absl/status/status.h"

namespace tensorkeep {

// How the message of such a cause ends.
inline constexpr std::string_view kAdviceToRecover =
    "stop the server and run `tensorkeep-server --recover`";

// It keeps the first cause, for good. Thread-safe, and reading takes no lock.
class DamageMark {
 public:
  // `cause` is a kDamagedData error.
  void Set(const absl::Status& cause) {
    absl::call_once(once_, [&] {
      cause_ = cause;
      set_ = true;
    });
  }

  // OK until it is set.
  absl::Status status() const { return set_ ? cause_ : absl::OkStatus(); }

 private:
  absl::once_flag once_;
  absl::Status cause_;
  std::atomic<bool> set_ = false;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_CATALOG_DAMAGE_MARK_H_
