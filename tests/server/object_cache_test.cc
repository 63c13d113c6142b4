#include "tensorkeep/server/core/object_cache.h"

#include <memory>

#include "gtest/gtest.h"

namespace tensorkeep {
namespace {

class ObjectCacheTest : public testing::Test {
 protected:
  void Put(int key, uint64_t cost) {
    cache_.Put(key, std::make_shared<const int>(key), cost);
  }
  bool Has(int key) { return cache_.Find(key) != nullptr; }

  ObjectCache<int, int> cache_{100};
};

TEST_F(ObjectCacheTest, SmallAndLargeObjectsDoNotPushEachOtherOut) {
  Put(1, 50);
  Put(2, 1000);
  EXPECT_TRUE(Has(1));
  Put(3, 50);
  Put(4, 50);
  EXPECT_FALSE(Has(1));
  EXPECT_TRUE(Has(2));
}

TEST_F(ObjectCacheTest, KeepsTheTwoLargeObjectsThatWereUsedLast) {
  Put(1, 1000);
  Put(2, 1000);
  EXPECT_TRUE(Has(1));
  Put(3, 1000);
  EXPECT_TRUE(Has(1));
  EXPECT_FALSE(Has(2));
  EXPECT_TRUE(Has(3));
}

TEST_F(ObjectCacheTest, FindsAnyLargeObjectWhileItIsInUse) {
  Put(1, 1000);
  std::shared_ptr<const int> in_use = cache_.Find(1);
  Put(2, 1000);
  Put(3, 1000);
  EXPECT_EQ(cache_.Find(1), in_use);
  in_use.reset();
  EXPECT_FALSE(Has(1));
}

}  // namespace
}  // namespace tensorkeep
