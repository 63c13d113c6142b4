// Every way of hashing many messages, against OpenSSL.

#include "tensorkeep/base/digest_batch.h"
#include <algorithm>
#include <random>
#include <string>
#include "gtest/gtest.h"
#include "tensorkeep/base/limits.h"

namespace tensorkeep {
namespace {

class DigestBatchTest : public testing::TestWithParam<std::string_view> {
 protected:
  void SetUp() override {
    const auto all = Sha256Kernels();
    const auto found = std::ranges::find(all, GetParam(), &Sha256Kernel::name);
    if (found == all.end()) GTEST_SKIP() << "this CPU lacks " << GetParam();
    kernel_ = *found;
    kernel_.lanes_to_pay = 0;
    for (char& byte : noise_) byte = static_cast<char>(random_());
  }

  // Each message begins at a random place, so at any alignment.
  void ExpectRight(const std::vector<size_t>& sizes) {
    std::vector<std::string_view> messages;
    std::vector<Digest> expected;
    for (const size_t size : sizes) {
      messages.emplace_back(&noise_[random_() % kKiB], size);
      expected.push_back(Digest::Of(messages.back()));
    }
    EXPECT_EQ(DigestsOf(messages, {&kernel_, 1}), expected)
        << testing::PrintToString(sizes);
    EXPECT_EQ(DigestsOf(messages), expected) << testing::PrintToString(sizes);
  }

  std::mt19937 random_{1};

 private:
  Sha256Kernel kernel_;
  std::string noise_ = std::string(kMaxChunkBytes + 2 * kKiB, '\0');
};

TEST_P(DigestBatchTest, EveryLengthAroundTheEdgesOfBlocks) {
  for (size_t size = 0; size <= 5 * kSha256BlockBytes; ++size) {
    ExpectRight({size});
    ExpectRight(std::vector(kMaxSha256Lanes, size));
  }
}

TEST_P(DigestBatchTest, EveryLengthAroundAChunk) {
  std::vector<size_t> sizes;
  for (size_t size = kMaxChunkBytes - 65; size <= kMaxChunkBytes + 1; ++size)
    sizes.push_back(size);
  ExpectRight(sizes);
}

TEST_P(DigestBatchTest, AnyNumberOfUnequalMessages) {
  for (size_t count = 0; count <= 3 * kMaxSha256Lanes; ++count) {
    std::vector<size_t> sizes(count);
    for (size_t& size : sizes) size = random_() % (size_t{1} << random_() % 14);
    ExpectRight(sizes);
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, DigestBatchTest,
                         testing::Values("AVX-512", "SHA extensions", "AVX2"));

}  // namespace

}  // namespace tensorkeep
