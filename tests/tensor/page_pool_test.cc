#include "tensorkeep/tensor/page_pool.h"
#include <algorithm>
#include <random>
#include <span>
#include <vector>
#include "gtest/gtest.h"

namespace tensorkeep {
namespace {

TEST(PagePoolTest, BuffersNeverOverlapAndFewAreKept) {
  PagePool pool;
  std::mt19937 random(1);
  std::vector<std::span<char>> taken;
  const auto return_one = [&] {
    std::swap(taken[random() % taken.size()], taken.back());
    const std::span<char> buffer = taken.back();
    taken.pop_back();
    // Only the ends are marked, since touching every page is slow.
    ASSERT_EQ(buffer.front(), static_cast<char>(buffer.size()));
    ASSERT_EQ(buffer.back(), static_cast<char>(buffer.size()));
    pool.Return(buffer.data(), buffer.size());
    ASSERT_LE(pool.spare_bytes(), PagePool::kMaxSpareBytes);
  };
  for (int step = 0; step < 900; ++step) {
    if (step % 3 == 2) return_one();
    if (step % 3 == 2) continue;
    const size_t size = 1 + random() % kMiB;
    const std::span<char> buffer(pool.Take(size), size);
    ASSERT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % 4096, 0);
    for (const std::span<char> other : taken)
      ASSERT_TRUE(other.data() + other.size() <= buffer.data() ||
                  buffer.data() + size <= other.data());
    buffer.front() = buffer.back() = static_cast<char>(size);
    taken.push_back(buffer);
  }
  while (!taken.empty()) return_one();
  EXPECT_GT(pool.spare_bytes(), PagePool::kMaxSpareBytes / 2);
}

TEST(PagePoolTest, NeighboursServeALargerBuffer) {
  PagePool pool;
  char* first = pool.Take(kMiB);
  char* second = pool.Take(kMiB);
  pool.Return(first, kMiB);
  pool.Return(second, kMiB);
  EXPECT_EQ(pool.Take(2 * kMiB), first);
  pool.Return(first, 2 * kMiB);
}

}  // namespace

}  // namespace tensorkeep
