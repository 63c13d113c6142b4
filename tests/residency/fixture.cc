#include <algorithm>

#include "absl/time/clock.h"
#include "tests/residency/fixture.h"

namespace tensorkeep::client {

std::vector<uint32_t> ResidencyTest::Values(uint32_t seed) {
  std::vector<uint32_t> values = Counting(kVersionBytes / sizeof(uint32_t));
  for (size_t i = 0; i < values.size(); i += 1024) values[i] ^= seed << 24;
  return values;
}

absl::StatusOr<Commit> ResidencyTest::Store(const std::string& ref,
                                            uint32_t seed) const {
  return client_.Put(ref, Values(seed));
}

absl::StatusOr<Commit> ResidencyTest::Place(const std::string& ref,
                                            uint32_t seed) const {
  const std::vector<uint32_t> values = Values(seed);
  return client_.Put(ref, values, {values.size()}, {.device = device_name()});
}

CacheStats ResidencyTest::Cache() const {
  const std::vector<CacheStats> caches = Must(client_.GetStats()).caches;
  const auto found =
      std::ranges::find(caches, device_name(), &CacheStats::device);
  return found == caches.end() ? CacheStats() : *found;
}

Refs ResidencyTest::ResidentRefs() const {
  Refs refs;
  for (const Resident& resident : Must(client_.GetStats()).residents) {
    if (resident.device == device_name())
      refs.push_back(resident.ref.substr(resident.ref.find('/') + 1));
  }
  std::ranges::sort(refs);
  return refs;
}

std::string BytesOf(const Buffer& buffer) {
  std::string bytes(buffer.size(), '\0');
  EXPECT_THAT(buffer.device().CopyOut(buffer.data(), bytes), IsOk());
  return bytes;
}

bool Holds(const Buffer& buffer, const std::vector<uint32_t>& values) {
  return BytesOf(buffer) == AsChars(std::span(values));
}

bool Eventually(const std::function<bool()>& condition) {
  const absl::Time deadline = absl::Now() + absl::Seconds(30);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(10));
  }
  return true;
}

INSTANTIATE_TEST_SUITE_P(Devices, ResidencyTest,
                         testing::Values("cpu", "cuda:0"),
                         [](const testing::TestParamInfo<std::string>& test) {
                           return test.param == "cpu" ? "Host" : "Gpu";
                         });

}  // namespace tensorkeep::client
