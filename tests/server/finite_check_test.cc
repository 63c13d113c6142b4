#include "gtest/gtest.h"
#include "tensorkeep/server/api/handlers.h"

namespace tensorkeep {
namespace {

TEST(FiniteCheckTest, KnowsTheNoticesThatFormat2Stored) {
  const std::string harmless =
      "blob 'lock' is kept as bytes: its type, 'Mutex', is unknown; "
      "blob 's' is kept as bytes: its content is in chunks; ";
  EXPECT_FALSE(SaysNotDecoded(harmless));
  for (const char* notice :
       {"tensors that cannot be blobs stay in the graph: 1 in all",
        "no dtype and shape fit the data of 'w', so it is given as bytes",
        "there is no dense tensor in the file of 'table'",
        "blob 'w' is kept as bytes: its data format, 9, is unknown"}) {
    EXPECT_TRUE(SaysNotDecoded(harmless + notice)) << notice;
  }
}

}  // namespace
}  // namespace tensorkeep
