// Takes one measurement and prints "NAME VALUE" lines. run.py drives it.

#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "bench/baselines.h"
#include "bench/codec.h"
#include "bench/measure.h"
#include "bench/workloads.h"

namespace tensorkeep::bench {
namespace {

struct Command {
  std::string name;
  absl::Status (*run)(const Settings&);
  std::vector<std::string> flags;
};

int Main(int argc, char** argv) {
  const std::vector<Command> commands = {
      {"read", MeasureRead, {"--server", "--size"}},
      {"load", MeasureLoad, {"--server", "--file", "--size"}},
      {"write", MeasureWrite, {"--server", "--size"}},
      {"get", MeasureGet, {"--server", "--count"}},
      {"puts", MeasurePuts, {"--server", "--count", "--clients"}},
      {"versions", MeasureVersions, {"--server", "--count"}},
      {"codec", MeasureCodec, {"--file", "--dtype"}},
      {"delta", MeasureDelta, {"--file", "--base", "--dtype"}},
      {"tcp", MeasureTcp, {"--size"}},
      {"sha256", MeasureSha256, {"--size"}},
      {"fsync", MeasureFsync, {"--file", "--count"}},
      {"disk", MeasureDisk, {"--file", "--size"}},
      {"bare-server", ServeBareCalls, {}},
      {"bare-call", MeasureBareCall, {"--server", "--count"}},
      {"bare-calls", MeasureBareCalls, {"--server", "--count", "--clients"}},
  };

  Settings settings;
  CLI::App app("Takes one measurement; scripts/bench takes them all.");
  app.add_option("--server", settings.server, "HOST:PORT");
  app.add_option("--file", settings.file,
                 "A file to create or to compare with");
  app.add_option("--base", settings.base, "A file that is much like it");
  app.add_option("--dtype", settings.dtype, "Of the file's elements");
  app.add_option("--size", settings.size, "Bytes")->check(CLI::PositiveNumber);
  app.add_option("--count", settings.count)->check(CLI::PositiveNumber);
  app.add_option("--clients", settings.clients)->check(CLI::PositiveNumber);
  app.require_subcommand(1)->fallthrough();

  absl::Status status;
  for (const Command& command : commands) {
    CLI::App* subcommand = app.add_subcommand(command.name);
    for (const std::string& flag : command.flags) {
      subcommand->needs(app.get_option(flag));
    }
    subcommand->callback([&] { status = command.run(settings); });
  }
  CLI11_PARSE(app, argc, argv);
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}

}  // namespace
}  // namespace tensorkeep::bench

int main(int argc, char** argv) {
  try {
    return tensorkeep::bench::Main(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
