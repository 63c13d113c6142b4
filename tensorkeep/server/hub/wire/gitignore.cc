#include "tensorkeep/server/hub/wire/gitignore.h"

#include <algorithm>
#include <utility>

#include "tensorkeep/base/text.h"

namespace tensorkeep::hub {
namespace {

// For each n, whether `globs` match the first n of `steps`.
std::vector<bool> MatchPrefixes(const std::vector<std::string>& globs,
                                const std::vector<std::string>& steps) {
  std::vector<bool> matched(steps.size() + 1);
  matched[0] = true;
  for (const std::string& glob : globs) {
    std::vector<bool> next(matched.size());
    if (glob == "**") {
      const auto first = std::find(matched.begin(), matched.end(), true);
      std::fill(next.begin() + (first - matched.begin()), next.end(), true);
    } else {
      for (size_t n = 0; n < steps.size(); ++n)
        next[n + 1] = matched[n] && GlobMatches(glob, steps[n]);
    }
    matched.swap(next);
    if (std::find(matched.begin(), matched.end(), true) == matched.end()) break;
  }
  return matched;
}

}  // namespace

Gitignore::Gitignore(std::string_view text) {
  for (std::string_view line : Split(TextOfFile(text), '\n')) {
    if (line.ends_with('\r')) line.remove_suffix(1);
    while (line.ends_with(' ') && !line.ends_with("\\ ")) line.remove_suffix(1);
    if (line.starts_with('#')) continue;
    Rule rule{.includes = line.starts_with('!'),
              .only_folders = line.ends_with('/')};
    if (rule.includes) line.remove_prefix(1);
    if (rule.only_folders) line.remove_suffix(1);
    if (line.empty()) continue;
    if (line.find('/') == std::string_view::npos) rule.steps = {"**"};
    if (line.starts_with('/')) line.remove_prefix(1);
    for (const std::string_view step : Split(line, '/'))
      rule.steps.emplace_back(step);
    // "a/**" is all that is in the folder, and not the folder itself.
    if (rule.steps.back() == "**") rule.steps.emplace_back("*");
    rules_.push_back(std::move(rule));
  }
}

bool Gitignore::Ignores(std::string_view path) const {
  const std::vector<std::string_view> parts = Split(path, '/');
  const std::vector<std::string> steps(parts.begin(), parts.end());
  // The last rule that matches decides, for the file and for each folder above
  // it. No rule brings back a file whose folder is ignored.
  std::vector<bool> ignored(steps.size() + 1);
  for (const Rule& rule : rules_) {
    const std::vector<bool> matched = MatchPrefixes(rule.steps, steps);
    for (size_t n = 1; n < matched.size() - (rule.only_folders ? 1 : 0); ++n) {
      if (matched[n]) ignored[n] = !rule.includes;
    }
  }
  return std::find(ignored.begin(), ignored.end(), true) != ignored.end();
}

}  // namespace tensorkeep::hub
