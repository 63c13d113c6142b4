// The records of a minidb: two lengths, a key and a value.

#ifndef TENSORKEEP_SERIALIZERS_CAFFE2_RECORDS_H_
#define TENSORKEEP_SERIALIZERS_CAFFE2_RECORDS_H_

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "tensorkeep/serializers/recipe.h"

namespace tensorkeep::caffe2 {

inline constexpr size_t kRecordHeadBytes = 8;

struct Record {
  std::string key;
  FileRange value;
  FileRange whole;
};

// Begins with the record at offset `from`. Stops at the first error of `visit`,
// which may read the file too. As in Caffe2, up to three stray bytes may follow
// the last record. kDamagedFile, or kUnsupportedContent for a key that is too
// long to name a blob.
absl::Status ForEachRecord(Source& file,
                           absl::FunctionRef<absl::Status(const Record&)> visit,
                           uint64_t from = 0);

// Neither the key nor the value is empty, or above 2 GiB.
void AppendRecord(std::string_view key, Recipe value, Recipe& out);

}  // namespace tensorkeep::caffe2

#endif  // TENSORKEEP_SERIALIZERS_CAFFE2_RECORDS_H_
