// What Python would import, and may call, if it loaded the pickles in a file.

#ifndef TENSORKEEP_SERIALIZERS_PICKLE_GLOBALS_H_
#define TENSORKEEP_SERIALIZERS_PICKLE_GLOBALS_H_

#include <string>
#include <string_view>
#include <vector>
#include "absl/status/statusor.h"
#include "tensorkeep/serializers/serializer.h"

namespace tensorkeep {

struct PickleGlobal {
  std::string name;  // "module.name", made printable.
  bool harmless = false;
};

struct PickleGlobals {
  std::vector<PickleGlobal> globals;  // The harmless ones last.
  std::string notice;  // Why there may be others; empty if there are none.
};

// Whether a file is worth a look, by what is known without reading it. `format`
// and `notice` are DecodedFile's.
bool MayHavePickles(std::string_view path, std::string_view format,
                    std::string_view notice);

// Empty for a file that has no pickle. For the index of a distributed
// checkpoint it includes those of the values in the ranks' files. It fails only
// as `file` and `context` do.
absl::StatusOr<PickleGlobals> FindPickleGlobals(std::string_view path,
                                                Source& file,
                                                DecodeContext& context);

}  // namespace tensorkeep

#endif  // TENSORKEEP_SERIALIZERS_PICKLE_GLOBALS_H_
