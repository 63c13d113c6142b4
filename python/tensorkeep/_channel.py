"""Messages between a forked process and its relay.

Both ends are this package, run by one user, so a message is a pickle. The bytes of
arrays follow it, and go straight to their places.
"""

from __future__ import annotations

import ctypes
import io
import pickle
import socket
import struct
from collections.abc import Iterable
from typing import Any

from . import _native

_LENGTH = struct.Struct("Q")


def view_of(address: int, size: int) -> memoryview:
    """Memory on the host, which the caller keeps alive."""
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


class Packer(pickle.Pickler):
    """Sends one message. A `Memory` arrives as a copy, and shared ones as one."""

    def __init__(self) -> None:
        self._pickled = io.BytesIO()
        super().__init__(self._pickled, pickle.HIGHEST_PROTOCOL)
        self._numbers: dict[tuple[int, int], int] = {}  # By address and size.

    def enclose(self, address: int, size: int) -> tuple[int, int]:
        """Adds bytes to the message. Returns what `Unpacker.enclosed` takes."""
        return self._numbers.setdefault((address, size), len(self._numbers)), size

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, _native.Memory):
            return "memory", *self.enclose(*value.region[:2])
        return None

    def send(self, channel: socket.socket, message: object) -> None:
        self.dump(message)
        pickled = self._pickled.getvalue()
        views = (view_of(*place) for place in self._numbers)
        send_all(channel, [_LENGTH.pack(len(pickled)) + pickled, *views])


class Unpacker(pickle.Unpickler):
    """Receives one message. EOFError if the other end has gone."""

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel
        self._enclosed: list[_native.Memory] = []
        fill_all(channel, [memoryview(length := bytearray(_LENGTH.size))])
        pickled = bytearray(_LENGTH.unpack(length)[0])
        fill_all(channel, [memoryview(pickled)])
        super().__init__(io.BytesIO(pickled))

    def enclosed(self, number: int, size: int) -> _native.Memory:
        """Memory that will hold those bytes once `receive` returns."""
        if number == len(self._enclosed):
            self._enclosed.append(_native.allocate(size, "cpu"))
        return self._enclosed[number]

    def persistent_load(self, id: Any) -> Any:
        return self.enclosed(*id[1:])

    def receive(self) -> Any:
        message = self.load()
        fill_all(self._channel, map(memoryview, self._enclosed))
        return message


def send_all(channel: socket.socket, parts: Iterable[bytes | memoryview]) -> None:
    for part in parts:
        if part:
            channel.sendall(part, socket.MSG_NOSIGNAL)


def fill_all(channel: socket.socket, views: Iterable[memoryview]) -> None:
    for view in views:
        while view:
            if not (count := channel.recv_into(view, 0, socket.MSG_WAITALL)):
                raise EOFError
            view = view[count:]
