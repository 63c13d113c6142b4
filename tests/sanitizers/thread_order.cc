// Tells ThreadSanitizer of the order that Abseil's locks and gRPC's queues
// give. It cannot see into the distribution's libraries, and would report all
// that they guard. Each function here stands in front of the library's own.

#include <dlfcn.h>
#include <sanitizer/tsan_interface.h>

#include "absl/synchronization/mutex.h"
#include "absl/synchronization/notification.h"
#include "absl/time/clock.h"
#include "grpc/grpc.h"

namespace {

// The library's function that has the name of the caller.
template <typename Signature>
[[gnu::noinline]] Signature* Hidden() {
  Dl_info caller{};
  dladdr(__builtin_return_address(0), &caller);
  return reinterpret_cast<Signature*>(dlsym(RTLD_NEXT, caller.dli_sname));
}

// Any thread may test a waiter's condition, with the mutex held.
struct HeldCondition {
  static bool Test(HeldCondition* self) {
    __tsan_acquire(self->mutex);
    const bool result = self->condition.Eval();
    __tsan_release(self->mutex);
    return result;
  }

  absl::Mutex* mutex;
  const absl::Condition& condition;
};

// Runs `wait` with a stand-in for `condition`, and ends with the mutex held.
void WaitFor(void (*wait)(absl::Mutex*, const absl::Condition&),
             absl::Mutex* mutex, const absl::Condition& condition) {
  HeldCondition held{mutex, condition};
  __tsan_release(mutex);
  wait(mutex, absl::Condition(HeldCondition::Test, &held));
  __tsan_acquire(mutex);
}

}  // namespace

namespace absl {

void Mutex::Lock() {
  static auto* const kReal = Hidden<void(Mutex*)>();
  kReal(this);
  __tsan_acquire(this);
}

bool Mutex::TryLock() {
  static auto* const kReal = Hidden<bool(Mutex*)>();
  const bool locked = kReal(this);
  if (locked) __tsan_acquire(this);
  return locked;
}

void Mutex::Unlock() {
  static auto* const kReal = Hidden<void(Mutex*)>();
  __tsan_release(this);
  kReal(this);
}

void Mutex::ReaderLock() {
  static auto* const kReal = Hidden<void(Mutex*)>();
  kReal(this);
  __tsan_acquire(this);
}

void Mutex::ReaderUnlock() {
  static auto* const kReal = Hidden<void(Mutex*)>();
  __tsan_release(this);
  kReal(this);
}

void Mutex::Await(const Condition& cond) {
  static auto* const kReal = Hidden<void(Mutex*, const Condition&)>();
  WaitFor(kReal, this, cond);
}

bool Mutex::AwaitWithTimeout(const Condition& cond, Duration timeout) {
  static auto* const kReal = Hidden<bool(Mutex*, const Condition&, Duration)>();
  HeldCondition held{this, cond};
  __tsan_release(this);
  const bool met = kReal(this, Condition(HeldCondition::Test, &held), timeout);
  __tsan_acquire(this);
  return met;
}

void Mutex::LockWhen(const Condition& cond) {
  Lock();
  Await(cond);
}

void CondVar::Wait(Mutex* mu) {
  static auto* const kReal = Hidden<void(CondVar*, Mutex*)>();
  __tsan_release(mu);
  kReal(this, mu);
  __tsan_acquire(mu);
}

bool CondVar::WaitWithTimeout(Mutex* mu, Duration timeout) {
  return WaitWithDeadline(mu, Now() + timeout);
}

bool CondVar::WaitWithDeadline(Mutex* mu, Time deadline) {
  static auto* const kReal = Hidden<bool(CondVar*, Mutex*, Time)>();
  __tsan_release(mu);
  const bool timed_out = kReal(this, mu, deadline);
  __tsan_acquire(mu);
  return timed_out;
}

// HasBeenNotified is inline, so the sanitizer sees it load the flag.
void Notification::Notify() {
  static auto* const kReal = Hidden<void(Notification*)>();
  __tsan_release(&notified_yet_);
  kReal(this);
}

void Notification::WaitForNotification() const {
  WaitForNotificationWithDeadline(InfiniteFuture());
}

bool Notification::WaitForNotificationWithTimeout(Duration timeout) const {
  static auto* const kReal = Hidden<bool(const Notification*, Duration)>();
  return kReal(this, timeout) && HasBeenNotified();
}

bool Notification::WaitForNotificationWithDeadline(Time deadline) const {
  static auto* const kReal = Hidden<bool(const Notification*, Time)>();
  return kReal(this, deadline) && HasBeenNotified();
}

}  // namespace absl

// Every operation on a completion queue begins here.
// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
bool grpc_cq_begin_op(grpc_completion_queue* cq, void* tag) {
  static auto* const kReal = Hidden<decltype(grpc_cq_begin_op)>();
  __tsan_release(tag);
  return kReal(cq, tag);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* cq,
                                      gpr_timespec deadline, void* reserved) {
  static auto* const kReal = Hidden<decltype(grpc_completion_queue_next)>();
  const grpc_event event = kReal(cq, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}
