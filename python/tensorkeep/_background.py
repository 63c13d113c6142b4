"""Background saves. Their queue is bounded and ordered, and reports each failure."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeAlias, TypeVar

from . import _native
from ._call import Call, logger
from ._errors import DeadlineExceededError, Error, ForkError, about
from ._exit import ExitCheck
from ._save import Write
from ._types import Version

# Takes a model's "namespace/name", and says whether its saves matter to a call.
Models: TypeAlias = Callable[[str], bool]
_Written = TypeVar("_Written", Version, list[Version])

# Failures that no caller has seen yet, oldest first. They are global, so that they are
# still reported at exit after their client is gone.
_unseen: dict[_SaveFuture, str] = {}
_queues: weakref.WeakSet[SaveQueue] = weakref.WeakSet()


class _SaveFuture(Future[Version]):
    """A future that marks its failure as seen when a caller asks for the outcome."""

    def result(self, timeout: float | None = None) -> Version:
        self.exception(timeout)
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        _unseen.pop(self, None)
        return error


class _Job(NamedTuple):
    future: _SaveFuture
    native: _native.Client
    write: Write
    call: Call


def every_model(_: str) -> bool:
    return True


class SaveQueue:
    """One client's pending saves. Thread-safe."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._reset()
        _queues.add(self)

    def _reset(self) -> None:
        # Both are reentrant, since a signal handler may save a last checkpoint.
        self._submitting = threading.RLock()
        self._changed = threading.Condition()
        self._jobs: deque[_Job] = deque()  # The first one is running.
        self._worker: threading.Thread | None = None
        self._failures: dict[_SaveFuture, Write] = {}  # Oldest first.
        self.free_spare_memory()

    def free_spare_memory(self) -> None:
        """Gives back what the last save left for the next one's snapshot."""
        self._snapshots = _native.Snapshots()

    def is_idle(self) -> bool:
        """Whether there is neither a save to wait for nor a failure to raise."""
        return not (self._jobs or self._failures)

    def submit(
        self, native: _native.Client, write: Write, fill: Callable[[], None], call: Call
    ) -> Future[Version]:
        """Waits for room, and only then fills the write, copies it and queues it."""
        _exit_check.cover_this_process()
        job = _Job(_SaveFuture(), native, write, call)
        # The first callback, so that a call which waits for this save does not also
        # wait for the user's callbacks.
        job.future.add_done_callback(self._wake_waiters)
        if self._on_worker():
            # A future's callback runs on the worker, so waiting here would deadlock.
            fill()
            write.snapshot(self._snapshots)
            self._enqueue(job)
            return job.future
        with self._submitting:
            with self._changed:
                self._changed.wait_for(lambda: len(self._jobs) < self._limit)
            fill()
            write.snapshot(self._snapshots)
            earlier = list(self._failures)
            self._enqueue(job)
        if not threading.main_thread().is_alive():
            # Python is exiting, and may no longer wait for a thread.
            self.flush()
        self._raise_first_unseen(earlier, "; this save goes ahead")
        return job.future

    def write_in_turn(self, call: Call, write: Callable[[], _Written]) -> _Written:
        """Runs a blocking write after the pending saves.

        If one of those failed unseen, its error is raised only after this write, so
        that this write is not lost too.
        """
        self.wait(every_model, call)
        version = write()
        if self._failures:
            outcome = "; this write is stored"
            if isinstance(version, Version):
                outcome += f" as {version}"
            self._raise_first_unseen(list(self._failures), outcome)
        return version

    def wait(self, models: Models, call: Call) -> None:
        """Waits for the saves to these models that have been submitted so far."""
        if not self._jobs or self._on_worker():
            return  # On the worker, later saves cannot start until this returns.
        timeout = call.time_left()
        with self._changed:
            jobs = [job for job in list(self._jobs) if models(job.write.model)]
            if not self._changed.wait_for(
                lambda: all(job.future.done() for job in jobs),
                timeout and min(timeout, threading.TIMEOUT_MAX),
            ):
                raise DeadlineExceededError(
                    "the call timed out while it waited for the background save to "
                    f"{jobs[-1].write.ref}"
                )

    def raise_failure(self, models: Models) -> None:
        """Raises the oldest unseen failure of a save to these models."""
        failures = self._failures.copy().items()
        self._raise_first_unseen([f for f, write in failures if models(write.model)])

    def flush(self) -> None:
        """Waits for the saves so far and their callbacks; raises an unseen failure."""
        if self._on_worker():
            return  # A future's callback runs on the worker, and would deadlock.
        if self._jobs:
            with self._changed:
                last = self._jobs[-1].future if self._jobs else None
                self._changed.wait_for(
                    lambda: all(job.future is not last for job in self._jobs)
                )
        self.raise_failure(every_model)

    def cancel(self) -> None:
        """Cancels the saves that have not begun."""
        for job in list(self._jobs):
            if job.future.cancel():
                logger.error("the background save to %s was abandoned", job.write.ref)

    def _on_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def _wake_waiters(self, _: object) -> None:
        with self._changed:
            self._changed.notify_all()

    def _raise_first_unseen(self, failed: list[_SaveFuture], outcome: str = "") -> None:
        if self._on_worker():
            return  # A future swallows what its callbacks raise.
        for future in failed:
            write = self._failures.pop(future, None)
            if write is None or future not in _unseen:
                continue
            error = future.exception()
            if isinstance(error, Error):
                subject = f"the background save to {write.ref} failed"
                raise about(subject, error, outcome) from error
            if error is not None:
                raise error

    def _enqueue(self, job: _Job) -> None:
        with self._changed:
            self._jobs.append(job)
            if self._worker is not None:
                return
            # Not a daemon: Python waits for it before any exit handler runs,
            # and so does multiprocessing, whose forks run no exit handlers.
            worker = threading.Thread(
                target=self._work, name="tensorkeep-save", daemon=False
            )
            with contextlib.suppress(RuntimeError):
                worker.start()
                return
        self._work()  # Python is exiting, or out of threads.

    def _work(self) -> None:
        while True:
            with self._changed:
                # The worker registers itself, so that Ctrl-C in the caller cannot leave
                # a worker registered that never started.
                if self._worker is None:
                    self._worker = threading.current_thread()
                if not self._on_worker():
                    return
                if not self._jobs:
                    self._worker = None
                    return
                job = self._jobs[0]
            try:
                self._run(job)
            except BaseException:
                # A future lets SystemExit out of its callbacks.
                logger.exception("a callback of the save to %s failed", job.write.ref)
            finally:
                with self._changed:
                    self._jobs.popleft()
                    self._changed.notify_all()

    def _run(self, job: _Job) -> None:
        future, ref = job.future, job.write.ref
        if not future.set_running_or_notify_cancel():
            job.write.discard()
            return
        try:
            job.call.restart_clock()
            version = job.write.send(job.native, job.call)
        except BaseException as error:
            logger.error("the background save to %s failed: %s", ref, error)
            _unseen[future] = f"the background save to {ref} failed: {error}"
            self._failures[future] = job.write
            future.set_exception(error)
        else:
            future.set_result(version)

    def unfinished(self) -> list[str]:
        return [job.write.ref for job in list(self._jobs) if not job.future.done()]

    def forget_after_fork(self) -> None:
        """Resets the queue in a forked child, where the worker's locks may be held."""
        for job in self._jobs:
            Future.__init__(job.future)
            job.future.set_exception(
                ForkError(f"the save to {job.write.ref} belongs to the parent process")
            )
        self._reset()


def _after_fork() -> None:
    _unseen.clear()
    for queue in list(_queues):
        queue.forget_after_fork()


def _lost_saves() -> list[str]:
    # A save is unfinished at the exit only if Ctrl-C or `os._exit` cut the wait short.
    return list(_unseen.values()) + [
        f"the background save to {ref} was abandoned"
        for queue in list(_queues)
        for ref in queue.unfinished()
    ]


os.register_at_fork(after_in_child=_after_fork)
_exit_check = ExitCheck(_lost_saves)
