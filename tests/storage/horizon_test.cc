// What a jump of the clock may hide, and must not destroy.

#include "tensorkeep/storage/store/horizon.h"

#include "tensorkeep/storage/maintenance/retention.h"
#include "tensorkeep/storage/versions/events.h"
#include "tests/storage/rig.h"

namespace tensorkeep {
namespace {

constexpr absl::Duration kYear = absl::Hours(365 * 24);

class HorizonTest : public StoreTest {
 protected:
  v1::CollectResponse CollectNow() { return Must(Collect(store(), {})); }

  void PutForAMonth(const std::string& ref, const std::string& data) {
    v1::PutRequest put = PutOf(ref, data);
    put.mutable_options()->mutable_ttl()->set_seconds(30 * 24 * 3600);
    ASSERT_OK(Put(put));
  }

  // How far the horizon is behind the clock.
  absl::Duration Lag(const Horizon& horizon) {
    return absl::Microseconds(Must(store().catalog().Query(
        [&](Transaction& txn) { return txn.now() - horizon.At(txn); })));
  }
  absl::Duration Lag() { return Lag(store().horizon()); }

  const std::string data_ = Noise(kPacked, 1);
};

TEST_F(HorizonTest, EverythingIsBackOnceTheClockIsPutRight) {
  ASSERT_OK(Put("deleted", data_));
  ASSERT_OK(Delete("deleted@1"));
  PutForAMonth("brief:prod", Noise(kPacked, 2));
  const std::string upload = Must(BeginBlob("open", kPacked));
  ASSERT_OK(Send(upload, "blob: 'b'", 0, Noise(kPacked, 3)));
  ASSERT_OK(Put("retired", Noise(kPacked, 4)));
  ASSERT_OK(Purge("retired@1"));
  CollectNow();

  clock.Jump(kYear);
  for (const bool dry_run : {true, false, false}) {
    const auto report = Must(Collect(store(), {.dry_run = dry_run}));
    EXPECT_EQ(report.purged_version_count() + report.expired_upload_count() +
                  report.freed_size(),
              0);
    EXPECT_THAT(report.notices(), ElementsAre(HasSubstr("forward by 8760h")));
    ASSERT_OK(EventsSince(store(), Message("ref: 'brief:prod'")));
    ASSERT_OK(Reopen());
  }
  EXPECT_THAT(PackPaths(), SizeIs(on_postgres() ? 4 : 3));

  clock.Jump(-kYear);
  EXPECT_THAT(CollectNow().notices(), IsEmpty());
  ASSERT_OK(RestoreVersion(store(), Message("ref: 'deleted@1'")));
  ASSERT_OK(Commit(upload));
  EXPECT_THAT(Read("deleted"), Gives(data_));
  EXPECT_THAT(Read("brief:prod"), Gives(Noise(kPacked, 2)));
  EXPECT_THAT(Read("open"), Gives(Noise(kPacked, 3)));
}

TEST_F(HorizonTest, RetentionGoesByTheTimeThatHasPassed) {
  for (const char* ref : {"aged", "aged", "moved:prod", "moved:prod"}) {
    ASSERT_OK(Put(ref, "a"));
  }
  for (const char* rule : {"rule { target: 'aged' keep_for { seconds: 3600 } }",
                           "rule { target: 'moved' keep_last: 1 }"}) {
    ASSERT_OK(SetRetention(store(), Message(rule), Scope::All(), {}));
  }
  clock.Jump(kYear);
  EXPECT_EQ(Must(ApplyRetention(store(), /*dry_run=*/false, {})), 0);
  clock.Advance(absl::Hours(1));
  EXPECT_EQ(Must(ApplyRetention(store(), /*dry_run=*/false, {})), 1);
  EXPECT_EQ(NumberOf("moved@1"), 1);
}

TEST_F(HorizonTest, AJumpIsAcceptedOnceItHasLastedForTheGracePeriod) {
  PutForAMonth("m", data_);
  clock.Jump(kYear);
  CollectNow();
  clock.Advance(options.grace - absl::Seconds(1));
  ASSERT_OK(Reopen());
  EXPECT_EQ(CollectNow().purged_version_count(), 0);
  clock.Advance(absl::Seconds(1));
  const v1::CollectResponse report = CollectNow();
  EXPECT_EQ(report.purged_version_count(), 1);
  EXPECT_THAT(report.notices(), IsEmpty());
}

TEST_F(HorizonTest, ASecondJumpWaitsForItsOwnGracePeriod) {
  clock.Jump(absl::Hours(1));
  CollectNow();
  clock.Advance(options.grace);
  clock.Jump(kYear);
  for (int run = 0; run < 2; ++run) {
    CollectNow();
    EXPECT_EQ(Lag(), kYear);
  }
  clock.Advance(options.grace);
  CollectNow();
  EXPECT_EQ(Lag(), absl::ZeroDuration());
}

TEST_F(HorizonTest, PuttingRightAClockThatWasBehindIsAJump) {
  ASSERT_OK(Put("m", data_));
  clock.Jump(-kYear);
  CollectNow();
  ASSERT_OK(Delete("m@1"));
  clock.Jump(kYear);
  EXPECT_EQ(CollectNow().purged_version_count(), 0);
  clock.Advance(options.grace);
  EXPECT_EQ(CollectNow().purged_version_count(), 1);
}

TEST_F(HorizonTest, APurgeDoesNotWait) {
  ASSERT_OK(Put("live", data_));
  PutForAMonth("hidden", Noise(kPacked, 2));
  PutForAMonth("all", Noise(kPacked, 3));
  clock.Jump(kYear);
  ASSERT_OK(Purge("live@1"));
  ASSERT_OK(Purge("hidden@1"));
  ASSERT_OK(Delete("all", "all: true purge: true"));
  EXPECT_THAT(Purge("hidden@1"), Fails(Reason::kVersionNotFound, "hidden@1"));
  ASSERT_OK(CollectFully());
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(HorizonTest, WithNoGraceNothingWaits) {
  PutForAMonth("m", data_);
  clock.Jump(kYear);
  CollectNow();
  options.grace = absl::ZeroDuration();
  ASSERT_OK(Reopen());
  CollectNow();
  EXPECT_THAT(PackPaths(), IsEmpty());
}

TEST_F(HorizonTest, TimeIsMeasuredAcrossARestartAndNotAcrossAReboot) {
  const auto stay_down = [&](absl::Duration time, bool reboot) {
    Close();
    if (reboot) clock.Reboot();
    clock.Advance(time);
    EXPECT_OK(Open());
    return Lag();
  };
  EXPECT_EQ(stay_down(kYear, /*reboot=*/false), absl::ZeroDuration());
  EXPECT_EQ(stay_down(absl::Minutes(3), /*reboot=*/true), absl::ZeroDuration());
  EXPECT_EQ(stay_down(kYear, /*reboot=*/true), kYear);

  // The wait goes on where it was.
  for (int half = 0; half < 2; ++half) {
    EXPECT_GT(stay_down(absl::ZeroDuration(), /*reboot=*/true), options.grace);
    clock.Advance(options.grace / 2);
    CollectNow();
  }
  EXPECT_EQ(Lag(), absl::ZeroDuration());
}

TEST_F(HorizonTest, ReplicasOnOtherMachinesKeepUpAndWaitTogether) {
  Horizon other([&] { return Uptime{77, clock.SinceBoot().micros + 12345}; },
                options.grace);
  const auto take_turns = [&](int hours, absl::Duration lag) {
    for (int hour = 0; hour < hours; ++hour) {
      Horizon& next = hour % 2 == 0 ? store().horizon() : other;
      clock.Advance(absl::Hours(1));
      EXPECT_OK(next.Advance(store().catalog()));
      EXPECT_EQ(Lag(next), lag) << hour;
    }
  };
  clock.Advance(absl::Minutes(1));
  ASSERT_OK(other.Advance(store().catalog()));
  take_turns(4, absl::ZeroDuration());
  clock.Jump(kYear);
  take_turns(24, kYear);
  take_turns(1, absl::ZeroDuration());
  clock.Advance(absl::Minutes(1));
  ASSERT_OK(other.Advance(store().catalog()));
  take_turns(4, absl::ZeroDuration());
}

}  // namespace
}  // namespace tensorkeep
