#include "tensorkeep/client/cli/parser.h"

#include "CLI/App.hpp"
#include "CLI/Config.hpp"
#include "CLI/Formatter.hpp"

namespace tensorkeep::cli {

namespace {

// Those of the command and of all above it, less the hidden ones.
std::vector<const CLI::Option*> FlagsOf(const CLI::App* command) {
  std::vector<const CLI::Option*> flags;
  for (; command != nullptr; command = command->get_parent()) {
    for (const CLI::Option* option : command->get_options()) {
      if (option->nonpositional() && !option->get_group().empty())
        flags.push_back(option);
    }
  }
  return flags;
}

// Null if the word is no flag, or one that takes no value.
const CLI::Option* FlagWithValue(const CLI::App* command,
                                 const std::string& word) {
  for (const CLI::Option* flag : FlagsOf(command)) {
    if (word.starts_with('-') && flag->check_name(word) &&
        flag->get_items_expected_max() > 0)
      return flag;
  }
  return nullptr;
}

std::string NameOfPositional(const CLI::App* command, size_t place) {
  for (const CLI::Option* option : command->get_options()) {
    if (!option->nonpositional() &&
        (option->get_items_expected_max() > 1 || place-- == 0))
      return option->get_name(/*positional=*/true);
  }
  return "";
}

}  // namespace

void Option::Required() const { option_->required(); }

void Option::Hidden() const { option_->group(""); }

void Option::CommaSeparated() const { option_->delimiter(','); }

void Option::Variable(const char* name) const { option_->envname(name); }

Options Options::Command(const char* name, const char* help,
                         std::function<void()> chosen) const {
  return Options(app_->add_subcommand(name, help)->callback(std::move(chosen)));
}

Options Options::Group(const char* name, const char* help) const {
  return Options(app_->add_subcommand(name, help)->require_subcommand(1));
}

void Options::Footer(const char* text) const { app_->footer(text); }

Option Options::Flag(const char* name, bool& out, const char* help) const {
  return Option(app_->add_flag(name, out, help));
}

Option Options::Path(const char* name, const char* type, std::string& out,
                     const char* help) const {
  return Add(name, type, help, [&out](const std::string& path) {
    out = path;
    return absl::OkStatus();
  });
}

Option Options::Rest(const char* name, std::vector<std::string>& out,
                     const char* help) const {
  return Option(app_->add_option(name, out, help)->type_name(""));
}

Option Options::List(const char* name, const char* type,
                     std::vector<std::string>& out, const char* help) const {
  return Option(app_->add_option(name, out, help)
                    ->type_name(type)
                    ->allow_extra_args(false));
}

void Options::Pairs(const char* name, Metadata& out, const char* help,
                    Repeats repeats) const {
  const auto set = [name, repeats,
                    &out](const std::vector<std::string>& pairs) {
    for (const std::string& pair : pairs) {
      const size_t equals = pair.find('=');
      if (equals == 0 || equals == std::string::npos || !IsUtf8(pair)) {
        throw CLI::ValidationError(name, Quote(pair) + " is not KEY=VALUE");
      }
      const std::string key = pair.substr(0, equals);
      const std::string value = pair.substr(equals + 1);
      if (repeats == Repeats::kRefused && out.contains(key) &&
          out[key] != value)
        throw CLI::ValidationError(name, Quote(key) + " is given two values");
      out[key] = value;
    }
  };
  app_->add_option_function<std::vector<std::string>>(name, set, help)
      ->type_name("K=V")
      ->allow_extra_args(name[0] != '-');
}

absl::StatusOr<std::string> Options::ParseText(const std::string& text) {
  if (IsUtf8(text)) return text;
  return Error(Reason::kInvalidRequest, "{} is not UTF-8", Quote(text));
}

Option Options::Add(
    const char* name, const char* type, const std::string& help,
    const std::function<absl::Status(const std::string&)>& set) const {
  const auto set_or_throw = [name, set](const std::string& text) {
    const absl::Status status = set(text);
    if (!status.ok()) throw CLI::ValidationError(name, MessageOf(status));
  };
  return Option(app_->add_option_function<std::string>(name, set_or_throw, help)
                    ->type_name(type));
}

absl::StatusOr<std::string> ParseCommandLine(
    int argc, const char* const* argv,
    const std::function<void(Options)>& declare) {
  try {
    CLI::App app("Stores tensors and models on a Tensorkeep server.",
                 "tensorkeep");
    app.fallthrough()->require_subcommand(0, 1);
    app.set_version_flag("--version", "tensorkeep " TENSORKEEP_VERSION);
    declare(Options(&app));
    try {
      app.parse(argc, argv);
    } catch (const CLI::CallForHelp&) {
      return app.help();
    }
  } catch (const CLI::CallForVersion& version) {
    return fmt::format("{}\n", version.what());
  } catch (const CLI::Error& error) {
    return Error(Reason::kInvalidRequest, "{}; try --help", error.what());
  }
  return std::string();
}

Completions CompleteCommandLine(const std::vector<std::string>& words,
                                const std::function<void(Options)>& declare) {
  CLI::App app;
  declare(Options(&app));
  const CLI::App* command = &app;
  const auto any = [](const CLI::App* /*below*/) { return true; };
  size_t positionals = 0;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (const CLI::Option* flag = FlagWithValue(command, words[i])) {
      if (++i + 1 == words.size())
        return {.placeholder = flag->get_type_name()};
    } else if (!words[i].starts_with('-')) {
      const auto named = command->get_subcommands(
          [&](const CLI::App* below) { return below->check_name(words[i]); });
      positionals = named.empty() ? positionals + 1 : 0;
      if (!named.empty()) command = named.front();
    }
  }
  Completions found;
  if (!words.empty() && words.back().starts_with('-')) {
    for (const CLI::Option* flag : FlagsOf(command)) {
      for (const std::string& name : flag->get_lnames())
        found.words.push_back("--" + name);
    }
    return found;
  }
  for (const CLI::App* below : command->get_subcommands(any))
    found.words.push_back(below->get_name());
  found.placeholder = NameOfPositional(command, positionals);
  return found;
}

}  // namespace tensorkeep::cli
