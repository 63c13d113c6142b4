// Declaring and parsing options. It keeps CLI11, which is slow to compile and
// reports by throwing, in one file.

#ifndef TENSORKEEP_CLIENT_CLI_PARSER_H_
#define TENSORKEEP_CLIENT_CLI_PARSER_H_

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorkeep/base/error.h"
#include "tensorkeep/tensor/blob_spec.h"

namespace CLI {  // NOLINT(readability-identifier-naming)
class App;
class Option;
}  // namespace CLI

namespace tensorkeep::cli {

// A handle on a flag or, if its name has no dashes, on a positional argument.
class Option {
 public:
  explicit Option(CLI::Option* option) : option_(option) {}

  void Required() const;
  void Hidden() const;
  void CommaSeparated() const;

  // Where the value comes from if it is not given. Only for the program's own
  // options: CLI11 reads those of every command, whichever one runs.
  void Variable(const char* name) const;

 private:
  CLI::Option* option_;
};

// What becomes of a key that is given two values.
enum class Repeats : uint8_t { kLastWins, kRefused };

// A handle on the program or on one command, to add options to. Parsing writes
// to each `out`, which must last until then.
class Options {
 public:
  explicit Options(CLI::App* app) : app_(app) {}

  Options Command(const char* name, const char* help,
                  std::function<void()> chosen) const;

  // A command that takes one of its own commands.
  Options Group(const char* name, const char* help) const;

  void Footer(const char* text) const;

  Option Flag(const char* name, bool& out, const char* help) const;

  // `parse` returns an absl::StatusOr of something that `out` can be set to.
  template <typename T, typename Parse>
  Option Parsed(const char* name, const char* type, T& out, Parse parse,
                const std::string& help) const {
    return Add(name, type, help, [&out, parse](const std::string& text) {
      auto value = parse(text);
      if (!value.ok()) return value.status();
      out = *std::move(value);
      return absl::OkStatus();
    });
  }

  // For what goes to the server, which only takes UTF-8.
  template <typename T>
  Option Text(const char* name, const char* type, T& out,
              const std::string& help) const {
    return Parsed(name, type, out, ParseText, help);
  }

  // Any bytes.
  Option Path(const char* name, const char* type, std::string& out,
              const char* help) const;

  // All the positional arguments that are left.
  Option Rest(const char* name, std::vector<std::string>& out,
              const char* help) const;

  // Each use of these two as a flag gives one value.
  Option List(const char* name, const char* type, std::vector<std::string>& out,
              const char* help) const;
  void Pairs(const char* name, Metadata& out, const char* help,
             Repeats repeats = Repeats::kLastWins) const;

 private:
  static absl::StatusOr<std::string> ParseText(const std::string& text);

  Option Add(const char* name, const char* type, const std::string& help,
             const std::function<absl::Status(const std::string&)>& set) const;

  CLI::App* app_;
};

// Parses the options that `declare` adds. Returns what to print for --help or
// --version, or else nothing. kInvalidRequest for bad usage.
absl::StatusOr<std::string> ParseCommandLine(
    int argc, const char* const* argv,
    const std::function<void(Options)>& declare);

struct Completions {
  // Commands or flags, if the last word can be one.
  std::vector<std::string> words;
  // Otherwise what it stands for, as the help names that: "REF" or "FILE".
  std::string placeholder;
};

// For the last of `words`, which follow the program's name.
Completions CompleteCommandLine(const std::vector<std::string>& words,
                                const std::function<void(Options)>& declare);

// A parser of whole numbers from `least` to `most`.
template <typename T>
auto NumberIn(T least, T most) {
  return [least, most](const std::string& text) -> absl::StatusOr<T> {
    const std::optional<uint64_t> number = ParseUint(text);
    if (number && std::cmp_greater_equal(*number, least) &&
        std::cmp_less_equal(*number, most)) {
      return static_cast<T>(*number);
    }
    return Error(Reason::kInvalidRequest, "{} is not a number from {} to {}",
                 Quote(text), least, most);
  };
}

}  // namespace tensorkeep::cli

#endif  // TENSORKEEP_CLIENT_CLI_PARSER_H_
