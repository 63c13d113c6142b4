#include "tests/client/harness.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <numeric>
#include <stdexcept>

namespace tensorkeep::client {

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() /
            ("tensorkeep-test-" + ToHex(RandomBytes(8)))) {
  std::filesystem::create_directory(path_);
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

void ServerProcess::Start() {
  const std::filesystem::path program =
      std::filesystem::read_symlink("/proc/self/exe")
          .replace_filename("tensorkeep-server");
  std::vector<std::string> words = {"env"};
  words.insert(words.end(), variables_.begin(), variables_.end());
  words.insert(words.end(), {program, "--data-dir", data(), "--listen",
                             address_, "--metrics-listen", "127.0.0.1:0"});
  words.insert(words.end(), flags_.begin(), flags_.end());
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(),
                         [](std::string& word) { return word.data(); });

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error("no pipe");
  pid_ = fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execvp(argv[0], argv.data());
    _exit(EXIT_FAILURE);
  }
  close(ends[1]);
  output_ = ends[0];

  constexpr std::string_view kReady = "listening on ";
  std::string line;
  for (char byte = 0; read(output_, &byte, 1) == 1;) {
    if (byte != '\n') {
      line += byte;
    } else if (line.starts_with(kReady)) {
      address_ = line.substr(kReady.size());
      return;
    } else {
      line.clear();
    }
  }
  throw std::runtime_error("the server did not start");
}

void ServerProcess::Kill() {
  if (pid_ <= 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
  close(output_);
  pid_ = 0;
}

const ServerProcess& ClientTest::Server() {
  static const ServerProcess server;
  return server;
}

std::vector<uint32_t> Counting(size_t count) {
  std::vector<uint32_t> values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

Blob BlobOf(const BlobSpec& spec, std::string_view bytes) {
  return Must(Blob::Create(spec, Must(Buffer::CopyOf(bytes))));
}

}  // namespace tensorkeep::client
