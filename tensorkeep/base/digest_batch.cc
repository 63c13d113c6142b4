#include "tensorkeep/base/digest_batch.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>
#include <utility>
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

constexpr auto kInitialState =
    std::to_array<uint32_t>({0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
                             0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19});

size_t BlocksIn(std::string_view bytes) {
  return bytes.size() / kSha256BlockBytes;
}

// With its padding: a set bit, zeros, and its length in eight bytes.
size_t PaddedBlocksOf(std::string_view message) {
  return (message.size() + sizeof(uint64_t)) / kSha256BlockBytes + 1;
}

template <typename Word>
void WriteBigEndian(Word word, char* out) {
  for (size_t i = sizeof word; i > 0; word >>= 8)
    out[--i] = static_cast<char>(word);
}

// Takes each of `results` through its run of whole blocks. A lane that has
// ended reads along with the longest, and its result is dropped.
void RunLanes(const Sha256Kernel& kernel,
              std::span<const std::string_view> runs,
              std::span<Sha256Lane> results) {
  std::array<size_t, kMaxSha256Lanes> order{};
  const std::span by_size = std::span(order).first(runs.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, std::greater(),
                    [&](size_t i) { return runs[i].size(); });

  std::array<Sha256Lane, kMaxSha256Lanes> lanes;
  for (size_t lane = 0; lane < runs.size(); ++lane)
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): read by count.
    lanes[lane] = {results[order[lane]].state, runs[order[lane]].data()};
  size_t done = 0;
  for (size_t busy = runs.size(); busy > 0; --busy) {
    const size_t end = BlocksIn(runs[order[busy - 1]]);
    std::fill(lanes.begin() + busy, lanes.end(), lanes.front());
    if (end > done)
      kernel.compress(lanes.data(), end - std::exchange(done, end));
    results[order[busy - 1]] = lanes[busy - 1];
  }
}

// `group` has the indexes of up to kernel.lanes messages.
void HashGroup(const Sha256Kernel& kernel,
               std::span<const std::string_view> messages,
               std::span<const size_t> group, std::span<Digest> digests) {
  std::array<Sha256Lane, kMaxSha256Lanes> lanes;
  std::array<std::string_view, kMaxSha256Lanes> bodies;
  std::array<std::string_view, kMaxSha256Lanes> tails;
  std::array<std::array<char, 2 * kSha256BlockBytes>, kMaxSha256Lanes> padded{};
  for (size_t i = 0; i < group.size(); ++i) {
    const std::string_view message = messages[group[i]];
    lanes[i].state = kInitialState;
    bodies[i] = message.substr(0, BlocksIn(message) * kSha256BlockBytes);
    char* tail = padded[i].data();
    tails[i] = {tail,
                PaddedBlocksOf(message) * kSha256BlockBytes - bodies[i].size()};
    tail[message.copy(tail, kSha256BlockBytes, bodies[i].size())] = '\x80';
    WriteBigEndian(uint64_t{8} * message.size(),
                   tail + tails[i].size() - sizeof(uint64_t));
  }
  RunLanes(kernel, std::span(bodies).first(group.size()), lanes);
  RunLanes(kernel, std::span(tails).first(group.size()), lanes);
  for (size_t i = 0; i < group.size(); ++i) {
    std::array<char, Digest::kBytes> bytes{};
    for (size_t word = 0; word < 8; ++word)
      WriteBigEndian(lanes[i].state[word], &bytes[4 * word]);
    digests[group[i]] =
        Digest::FromBytes({bytes.data(), bytes.size()}).value_or(Digest());
  }
}

}  // namespace

std::vector<Digest> DigestsOf(std::span<const std::string_view> messages,
                              std::span<const Sha256Kernel> kernels) {
  // A group takes as long as its longest message, so those of a size go
  // together.
  std::vector<size_t> order(messages.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](size_t i) { return messages[i].size(); });

  std::vector<Digest> digests(messages.size());
  for (std::span<const size_t> rest = order; !rest.empty();) {
    const auto group_for = [&](const Sha256Kernel& kernel) {
      return rest.first(std::min(kernel.lanes, rest.size()));
    };
    const auto kernel =
        std::ranges::find_if(kernels, [&](const Sha256Kernel& one) {
          size_t blocks = 0;
          for (const size_t i : group_for(one))
            blocks += PaddedBlocksOf(messages[i]);
          return static_cast<double>(blocks) >=
                 one.lanes_to_pay * static_cast<double>(
                                        PaddedBlocksOf(messages[rest.front()]));
        });
    if (kernel == kernels.end()) {
      digests[rest.front()] = Digest::Of(messages[rest.front()]);
      rest = rest.subspan(1);
    } else {
      HashGroup(*kernel, messages, group_for(*kernel), digests);
      rest = rest.subspan(group_for(*kernel).size());
    }
  }
  return digests;
}

bool DigestRound::Add(size_t bytes) {
  constexpr size_t kMaxCount = 1024;
  ++count_;
  large_count_ += bytes >= kMaxChunkBytes / 2 ? 1 : 0;
  bytes_ += bytes;
  if (count_ < kMaxCount && large_count_ < kMaxSha256Lanes &&
      bytes_ < kMaxSha256Lanes * kMaxChunkBytes)
    return false;
  *this = {};
  return true;
}

}  // namespace tensorkeep
