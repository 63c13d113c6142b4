// What the handlers that look at the values of tensors share.

#ifndef TENSORKEEP_SERVER_API_WINDOWS_H_
#define TENSORKEEP_SERVER_API_WINDOWS_H_

#include <algorithm>
#include <memory>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "tensorkeep/base/cancel_check.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/rpc/convert.h"
#include "tensorkeep/server/api/tensor_statistics.h"
#include "tensorkeep/server/formats/selection.h"

namespace tensorkeep {

// Whether ReadNumbers can read it.
inline bool HasNumbers(const BlobSpec& spec) {
  return spec.is_tensor() && NumberBytes(spec.dtype) > 0;
}

// Its spec without LoD and quantization, which may be large.
inline void DescribeBriefly(const BlobEntry& blob, v1::BlobSpec* out) {
  const BlobSpec& spec = blob.spec;
  ToProto({spec.name, spec.kind, spec.bytes, spec.type_name, spec.dtype,
           spec.shape},
          out);
}

// Reads a dense tensor in order, in windows of whole units (see UnitBytes). Not
// thread-safe.
class Windows {
 public:
  static absl::StatusOr<Windows> Open(VersionReader& reader,
                                      const BlobEntry& blob) {
    TK_ASSIGN_OR_RETURN(auto source, Selected::Whole(blob).Open(reader));
    return Windows(std::move(source), UnitBytes(blob.spec.dtype));
  }

  // Returns how many units Take can give, or 0 at the end.
  absl::StatusOr<size_t> Ready() {
    if (read_.empty() && offset_ < source_->size()) {
      TK_ASSIGN_OR_RETURN(read_, source_->ReadAt(offset_));
      // A box that is gathered from tiles may end inside a block.
      read_ = read_.Sub(0, read_.size() / unit_ * unit_);
    }
    return std::min(kWindowUnits, read_.size() / unit_);
  }

  Bytes Take(size_t units) {
    Bytes taken = read_.Sub(0, units * unit_);
    read_ = read_.Sub(taken.size(), read_.size());
    offset_ += taken.size();
    return taken;
  }

  // Passes each window of the tensor to `visit`.
  static absl::Status ForEach(VersionReader& reader, const BlobEntry& blob,
                              const CancelCheck& cancel_check,
                              absl::FunctionRef<void(std::string_view)> visit) {
    TK_ASSIGN_OR_RETURN(Windows windows, Open(reader, blob));
    while (true) {
      if (windows.read_.empty()) TK_RETURN_IF_ERROR(cancel_check());
      TK_ASSIGN_OR_RETURN(const size_t units, windows.Ready());
      if (units == 0) return absl::OkStatus();
      visit(windows.Take(units).view());
    }
  }

 private:
  static constexpr size_t kWindowUnits = 16'384;

  Windows(std::unique_ptr<Source> source, size_t unit)
      : source_(std::move(source)), unit_(unit) {}

  std::unique_ptr<Source> source_;
  size_t unit_;
  uint64_t offset_ = 0;
  Bytes read_;
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERVER_API_WINDOWS_H_
