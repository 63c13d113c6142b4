// Who makes a call, as far as the store needs to know. Plain values.

#ifndef TENSORKEEP_STORAGE_MODEL_CALLER_H_
#define TENSORKEEP_STORAGE_MODEL_CALLER_H_

#include <string>
#include <string_view>

#include "tensorkeep/storage/model/scope.h"

namespace tensorkeep {

// A caller, as it is in one namespace.
struct Author {
  std::string name;  // Of its token; empty on a server without tokens.
  bool is_admin = false;
};

struct Caller {
  Author In(std::string_view space) const {
    return {name, administers.Contains(space)};
  }

  std::string name;
  Scope administers = Scope::Of({});
};

}  // namespace tensorkeep

#endif  // TENSORKEEP_STORAGE_MODEL_CALLER_H_
