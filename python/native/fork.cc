#include "python/native/fork.h"

#include <pthread.h>

#include <atomic>

namespace tensorkeep::python {
namespace {

std::atomic<bool> worked = false;
std::atomic<bool> forked = false;

}  // namespace

void WatchForks() {
  pthread_atfork(nullptr, nullptr, [] { forked = worked.load(); });
}

void NoteWork() { worked = true; }

bool ForkedAfterWork() { return forked; }

}  // namespace tensorkeep::python
