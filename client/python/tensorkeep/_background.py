"""The saves that go on behind the caller: bounded, ordered, never lost silently."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from . import _native
from ._call import Call, logger
from ._errors import Error, ForkError, about
from ._save import Write
from ._types import Version

# Failures that nobody has been told of, oldest first. They outlive their client.
_unseen: dict[_SaveFuture, str] = {}
_queues: weakref.WeakSet[SaveQueue] = weakref.WeakSet()


class _SaveFuture(Future[Version]):
    """Notices when someone has looked at its failure."""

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
        self._failures: deque[tuple[_SaveFuture, str]] = deque()

    def submit(
        self, native: _native.Client, write: Write, fill: Callable[[], None], call: Call
    ) -> Future[Version]:
        """Waits for room, and only then fills the write, copies it and queues it."""
        job = _Job(_SaveFuture(), native, write, call)
        if self._on_worker():
            # A future's callback would wait for itself.
            fill()
            write.snapshot()
            self._enqueue(job)
            return job.future
        with self._submitting:
            with self._changed:
                self._changed.wait_for(lambda: len(self._jobs) < self._limit)
            self._raise_failure()
            fill()
            write.snapshot()
            self._enqueue(job)
        if not threading.main_thread().is_alive():
            # Python is exiting, and may no longer wait for a thread.
            self.flush()
        return job.future

    def flush(self) -> None:
        """Waits for the saves submitted so far, and raises an unseen failure."""
        if self._on_worker():
            return  # A callback would wait for itself, and swallow the failure.
        if self._jobs:
            with self._changed:
                last = self._jobs[-1].future if self._jobs else None
                self._changed.wait_for(
                    lambda: all(job.future is not last for job in self._jobs)
                )
        self._raise_failure()

    def cancel(self) -> None:
        """Cancels the saves that have not begun."""
        for job in list(self._jobs):
            if job.future.cancel():
                logger.error("the background save to %s was abandoned", job.write.ref)

    def _on_worker(self) -> bool:
        return threading.current_thread() is self._worker

    def _raise_failure(self) -> None:
        while self._failures:
            with self._changed:
                if not self._failures:
                    return
                future, ref = self._failures.popleft()
            if future not in _unseen or (error := future.exception()) is None:
                continue
            if isinstance(error, Error):
                raise about(f"the background save to {ref} failed", error) from error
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
                # A thread appoints itself, so that Ctrl-C in the caller cannot
                # leave a worker on record that never started.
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
            version = job.write.send(job.native, job.call)
        except BaseException as error:
            logger.error("the background save to %s failed: %s", ref, error)
            _unseen[future] = f"the background save to {ref} failed: {error}"
            self._failures.append((future, ref))
            future.set_exception(error)
        else:
            future.set_result(version)

    def unfinished(self) -> list[str]:
        return [job.write.ref for job in list(self._jobs) if not job.future.done()]

    def forget_after_fork(self) -> None:
        """The worker stayed in the parent, perhaps holding any of the locks."""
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


def _at_exit() -> None:
    # A save is unfinished here only if Ctrl-C ended Python's wait for it.
    problems = list(_unseen.values()) + [
        f"the background save to {ref} was abandoned"
        for queue in list(_queues)
        for ref in queue.unfinished()
    ]
    if problems:
        _native.fail_the_exit()
    for problem in problems:
        print(f"tensorkeep: {problem}", file=sys.stderr)


os.register_at_fork(after_in_child=_after_fork)
atexit.register(_at_exit)
