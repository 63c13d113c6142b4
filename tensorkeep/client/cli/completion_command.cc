// `tensorkeep completion`. The scripts only pass on the words of the line, each
// in a --word, so that the answers follow the program's own syntax.

#include <set>
#include <string>
#include <vector>

#include "tensorkeep/base/error.h"
#include "tensorkeep/base/names.h"
#include "tensorkeep/client/cli/commands.h"
#include "tensorkeep/client/cli/context.h"

namespace tensorkeep::cli {
namespace {

// Each word travels behind a plus, since it may be empty or look like a flag.
// Bash would cut its own list of words at ':' and '@', so this one cuts the
// line, and then drops from each answer what bash takes to be done.
constexpr std::string_view kBashScript = R"sh(_tensorkeep() {
  local line=${COMP_LINE:0:COMP_POINT} words=() word
  read -ra words <<<"$line"
  [[ $line != *[[:space:]] ]] || words+=('')
  local typed=${words[-1]} arguments=("${words[@]:1}")
  local settled=${typed%"$2"}
  COMPREPLY=()
  while IFS= read -r word; do
    [[ $word != */ ]] || compopt -o nospace 2>/dev/null
    printf -v word %q "${word#"$settled"}"
    COMPREPLY+=("$word")
  done < <("$1" completion bash "${arguments[@]/#/--word=+}" 2>/dev/null)
}
complete -o default -F _tensorkeep tensorkeep
)sh";

constexpr std::string_view kZshScript = R"sh(#compdef tensorkeep
_tensorkeep() {
  local -a arguments found
  arguments=("${(@Q)words[2,CURRENT]}")
  found=(${(f)"$("$words[1]" completion zsh "--word=+${(@)^arguments}" 2>/dev/null)"})
  if (($#found)); then
    compadd -S '' -- ${(M)found:#*/}
    compadd -- ${found:#*/}
  else
    _files
  fi
}
compdef _tensorkeep tensorkeep
)sh";

// Somebody is waiting at a prompt.
constexpr absl::Duration kCompletionTimeout = absl::Seconds(1);

// Namespaces until there is a slash, then models, then tags or numbers. If the
// server does not answer there are none.
std::set<std::string> RefsLike(const Client& client, const std::string& typed) {
  const client::CallOptions call{.timeout = kCompletionTimeout};
  const size_t mark = typed.find_first_of(":@");
  const std::string model = typed.substr(0, mark);
  std::set<std::string> refs;
  if (mark == std::string::npos) {
    for (const client::Version& newest :
         client.ListModels(typed, call)
             .value_or(std::vector<client::Version>())) {
      const bool in_namespace = typed.find('/') != std::string::npos;
      refs.insert(in_namespace ? newest.model
                               : std::string(NamespaceOf(newest.model)) + '/');
    }
  } else if (typed[mark] == ':') {
    for (const client::Tag& tag :
         client.ListTags(model, call).value_or(std::vector<client::Tag>())) {
      refs.insert(model + ':' + tag.name);
    }
  } else {
    for (const client::Version& version :
         client.ListVersions(model, false, call)
             .value_or(std::vector<client::Version>())) {
      refs.insert(fmt::format("{}@{}", model, version.number));
    }
  }
  return refs;
}

}  // namespace

absl::Status Completion(Context& context) {
  const Arguments& args = context.args;
  if (args.name != "bash" && args.name != "zsh")
    return Error(Reason::kInvalidRequest,
                 "the shell must be bash or zsh, not {}", Quote(args.name));
  if (args.paths.empty())
    return context.terminal.Print(args.name == "bash" ? kBashScript
                                                      : kZshScript);

  std::vector<std::string> words;
  words.reserve(args.paths.size());
  for (const std::string& word : args.paths)
    words.push_back(word.substr(word.empty() ? 0 : 1));
  const std::string& typed = words.back();
  const Completions completions = CompleteArguments(words);
  std::set<std::string> found(completions.words.begin(),
                              completions.words.end());
  const std::set<std::string_view> of_models = {
      "AFTER", "BEFORE", "MODEL", "PREFIX", "REF", "TARGET", "TO"};
  if (of_models.contains(completions.placeholder))
    found = RefsLike(context.client, typed);
  if (completions.placeholder == "SHELL") found = {"bash", "zsh"};
  std::string lines;
  for (const std::string& word : found) {
    if (word.starts_with(typed)) lines += Printable(word) + '\n';
  }
  return context.terminal.Print(lines);
}

}  // namespace tensorkeep::cli
