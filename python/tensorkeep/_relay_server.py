"""The program of a relay: see `_relay`. It must not import NumPy."""

from __future__ import annotations

import contextlib
import functools
import os
import select
import socket
import threading
from typing import Any, NoReturn

from . import _native
from ._channel import Packer, Unpacker, send_all
from ._errors import Error


@functools.lru_cache(maxsize=16)
def _client_for(settings: tuple[tuple[str, Any], ...]) -> _native.Client:
    return _native.Client(**dict(settings))


class _RequestUnpacker(Unpacker):
    def __init__(self, channel: socket.socket) -> None:
        super().__init__(channel)
        self.targets: list[_native.Memory] = []

    def persistent_load(self, id: Any) -> Any:
        kind, *details = id
        if kind == "client":
            return _client_for(details[0]).reading(details[1])
        if kind == "source":
            return self.enclosed(*details).region
        self.targets.append(_native.allocate(details[0], "cpu"))
        return self.targets[-1].region


def _answer(channel: socket.socket) -> None:
    def report(done: int, total: int) -> None:
        Packer().send(channel, ("progress", (done, total)))

    request = _RequestUnpacker(channel)
    client, method, arguments, timeout, reports, folder = request.receive()
    try:
        if folder is not None:
            os.chdir(folder)
        call = timeout, report if reports else None
        result = getattr(client, method)(*arguments, call)
    except Error as error:
        Packer().send(channel, ("error", (error.reason, str(error))))
    except Exception as error:
        Packer().send(channel, ("exception", error))
    else:
        Packer().send(channel, ("result", result))
        send_all(channel, map(memoryview, request.targets))


def _work(channel: socket.socket, hung_up: _native.Flag) -> None:
    hung_up.cancel_this_thread()
    try:
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                _answer(channel)
    finally:
        channel.shutdown(socket.SHUT_RDWR)  # The caller must not wait for ever.


def serve() -> NoReturn:
    """Serves each channel that arrives on standard input, until that closes."""
    control = socket.socket(fileno=0)
    channels: dict[int, tuple[socket.socket, _native.Flag]] = {}
    poll = select.poll()
    poll.register(control, select.POLLIN)
    while True:
        for descriptor, _ in poll.poll():
            if descriptor in channels:
                poll.unregister(descriptor)
                channels.pop(descriptor)[1].set()
                continue
            _, arrived, _, _ = socket.recv_fds(control, 1, 1)
            if not arrived:
                os._exit(0)
            channel = socket.socket(fileno=arrived[0])
            channel.setblocking(True)
            channels[arrived[0]] = work = channel, _native.Flag()
            poll.register(channel, select.POLLRDHUP)
            threading.Thread(target=_work, args=work).start()
