"""Calls from a forked process.

gRPC does not survive a fork, and its locks may be held by threads that stayed behind.
So such a process starts a fresh one, its *relay*, which makes the calls for it.
"""

from __future__ import annotations

import contextlib
import functools
import multiprocessing.util
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from . import _native
from ._channel import Packer, Unpacker, fill_all, view_of
from ._errors import ForkError, UnavailableError, from_reason, quote

# It leaves out site-packages and this package's __init__, whose import of NumPy would
# take most of the relay's time to start.
_PROGRAM = """
import sys
sys.path[:] = filter(None, sys.path)
package = sys.modules["tensorkeep"] = type(sys)("tensorkeep")
package.__path__ = sys.argv[1:]
from tensorkeep._relay_server import serve
serve()
"""
_CANCEL_CHECK_MS = 40


class _Relay:
    """This process's relay, which starts on first use. Thread-safe."""

    def __init__(self) -> None:
        self._control: socket.socket | None = None
        self._process: subprocess.Popen[bytes] | None = None
        self._idle: list[socket.socket] = []
        self._busy: set[socket.socket] = set()
        self._lock = threading.RLock()  # A signal handler may make a call.

    @contextlib.contextmanager
    def channel(self) -> Iterator[socket.socket]:
        """For one call. An exception closes it, which cancels the call."""
        with self._lock:
            if self._process is not None and self._process.poll() is not None:
                self._hang_up()
            channel = self._idle.pop() if self._idle else self._connect()
            self._busy.add(channel)
        try:
            yield channel
        except BaseException:
            channel.close()
            raise
        else:
            self._idle.append(channel)
        finally:
            self._busy.discard(channel)

    def stop(self) -> None:
        with self._lock:
            if (process := self._process) is not None:
                self._hang_up()
                process.kill()
                process.wait()

    def forget_after_fork(self) -> None:
        """The relay is the parent's, and must see the end of that one's sockets."""
        for channel in self._busy:
            channel.close()
        self._busy = set()
        self._lock = threading.RLock()
        if self._process is not None:
            self._process.returncode = 0  # Or it would warn that it still runs.
        self._hang_up()

    def _connect(self) -> socket.socket:
        control = self._control or self._start()
        ours, theirs = socket.socketpair()
        with theirs:
            ours.setblocking(True)  # Whatever the program's default is.
            socket.send_fds(control, [b"."], [theirs.fileno()], socket.MSG_NOSIGNAL)
        return ours

    def _start(self) -> socket.socket:
        folders = [os.path.dirname(path) for path in (__file__, _native.__file__)]
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                # In a session of its own, since Ctrl-C is for the caller to handle.
                self._process = subprocess.Popen(
                    [sys.executable, "-S", "-c", _PROGRAM, *folders],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,
                )
            except (OSError, TypeError) as error:
                ours.close()
                raise ForkError(
                    f"a fork makes its calls through a new process, but "
                    f"{quote(sys.executable)} did not start: {error}"
                ) from error
        self._control = ours
        # Unlike atexit's handlers, this also runs in a worker of multiprocessing.
        multiprocessing.util.Finalize(None, self._stop_if_idle, exitpriority=-1)
        return ours

    def _stop_if_idle(self) -> None:
        """Reaps the relay, since a container's first process may never do so."""
        with self._lock:
            if not self._busy:
                self.stop()

    def _hang_up(self) -> None:
        for channel in [*self._idle, *filter(None, [self._control])]:
            channel.close()
        self._idle, self._control, self._process = [], None, None


_relay = _Relay()
os.register_at_fork(after_in_child=_relay.forget_after_fork)


class _RequestPacker(Packer):
    """Also sends clients, hooks and regions. The relay fills `targets` afterwards."""

    def __init__(self, reads_into_regions: bool) -> None:
        super().__init__()
        self._reads_into_regions = reads_into_regions
        self.targets: list[memoryview] = []

    def persistent_id(self, value: Any) -> Any:
        match value:
            case RelayedClient():
                # The relay lacks the subclass of str that hides a token.
                plain = {**value.settings, "token": "".join(value.settings["token"])}
                return "client", tuple(plain.items()), value.dtype
            case tuple((int(address), int(size), str(device))):
                if device != "cpu":
                    raise ForkError(f"{quote(device)} does not survive a fork")
                if not self._reads_into_regions:
                    return "source", *self.enclose(address, size)
                self.targets.append(view_of(address, size))
                return "target", size
        return None


def _wait_for_answer(channel: socket.socket) -> None:
    poll = select.poll()
    poll.register(channel, select.POLLIN)
    while not poll.poll(_CANCEL_CHECK_MS):
        if _native.Flag.cancels_this_thread():
            raise from_reason("CANCELLED", "cancelled")


class RelayedClient:
    """Stands in for the extension's `Client` that these settings would make."""

    def __init__(self, settings: Mapping[str, Any], dtype: str = "") -> None:
        self.settings = settings
        self.dtype = dtype

    def reading(self, dtype: str = "", held: str = "") -> RelayedClient:
        """The relay lacks what a target holds, so it reads in full."""
        return RelayedClient(self.settings, dtype)

    def attach(self, *_: object) -> None:
        raise ForkError(
            "a fork cannot attach; attach before the fork, which shares the arrays"
        )

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return functools.partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        *plain, (timeout, hook) = arguments
        folder = os.getcwd() if method in ("push", "pull") else None
        packer = _RequestPacker(reads_into_regions=method == "load_into")
        with _relay.channel() as channel:
            try:
                request = self, method, plain, timeout, hook is not None, folder
                packer.send(channel, request)
                while True:
                    _wait_for_answer(channel)
                    kind, content = Unpacker(channel).receive()
                    if kind != "progress":
                        break
                    hook(*content)
                if kind == "result":
                    fill_all(channel, packer.targets)
            except (EOFError, BrokenPipeError, ConnectionResetError):
                _relay.stop()  # So that the next call starts another.
                raise UnavailableError(
                    "the process that makes this fork's calls has ended"
                ) from None
        if kind == "result":
            return content
        raise from_reason(*content) if kind == "error" else content
