// A .gitignore, which the Hub's clients leave to the server to apply.

#ifndef TENSORKEEP_SERVER_HUB_WIRE_GITIGNORE_H_
#define TENSORKEEP_SERVER_HUB_WIRE_GITIGNORE_H_

#include <string>
#include <string_view>
#include <vector>

#include "tensorkeep/base/limits.h"

namespace tensorkeep::hub {

inline constexpr size_t kMaxGitignoreBytes = 64 * kKiB;

// Immutable.
class Gitignore {
 public:
  explicit Gitignore(std::string_view text);

  // For a file's path, from the folder of the .gitignore.
  bool Ignores(std::string_view path) const;

 private:
  struct Rule {
    std::vector<std::string> steps;  // Globs; "**" stands for any folders.
    bool includes = false;
    bool only_folders = false;
  };

  std::vector<Rule> rules_;
};

}  // namespace tensorkeep::hub

#endif  // TENSORKEEP_SERVER_HUB_WIRE_GITIGNORE_H_
