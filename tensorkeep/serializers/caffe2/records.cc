#include "tensorkeep/serializers/caffe2/records.h"

#include <utility>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/limits.h"
#include "tensorkeep/serializers/cursor.h"

namespace tensorkeep::caffe2 {

absl::Status ForEachRecord(Source& file,
                           absl::FunctionRef<absl::Status(const Record&)> visit,
                           uint64_t from) {
  constexpr int32_t kMaxKeyBytes = 2 * kMaxBlobNameBytes;
  Cursor in(file);
  in.Skip(from);
  while (in.left() >= sizeof(int32_t)) {
    const uint64_t start = in.offset();
    const auto key_bytes = in.Fixed<int32_t>();
    const auto value_bytes = in.Fixed<int32_t>();
    TK_RETURN_IF_ERROR(in.status());
    if (key_bytes <= 0 || value_bytes <= 0 ||
        std::cmp_greater(int64_t{key_bytes} + value_bytes, in.left())) {
      return Error(Reason::kDamagedFile,
                   "the record at offset {} has a key of {} bytes and a value "
                   "of {}, where {} are left",
                   start, key_bytes, value_bytes, in.left());
    }
    if (key_bytes > kMaxKeyBytes) {
      return Error(Reason::kUnsupportedContent,
                   "a key of {} bytes is too long to name a blob", key_bytes);
    }
    Record record{in.String(key_bytes)};
    record.value = in.Skip(value_bytes);
    record.whole = {start, in.offset() - start};
    TK_RETURN_IF_ERROR(in.status());
    TK_RETURN_IF_ERROR(visit(record));
  }
  return in.status();
}

void AppendRecord(std::string_view key, Recipe value, Recipe& out) {
  std::string head;
  AppendFixed(head, static_cast<int32_t>(key.size()));
  AppendFixed(head, static_cast<int32_t>(value.size()));
  out.Append(head.append(key));
  out.Append(std::move(value));
}

}  // namespace tensorkeep::caffe2
