"""A relay that stands for a link: it counts bytes, and may hold them to a rate."""

import fcntl
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from programs import MIB

LINK_BITS_PER_SECOND = 1e9
SLACK_SECONDS = 0.002


class Link:
    """Holds all that crosses it to one rate."""

    def __init__(self, bits_per_second: float = float("inf")) -> None:
        self.carried = 0
        self._rate = bits_per_second / 8
        self._free_at = 0.0
        self._lock = threading.Lock()

    def carry(self, size: int) -> None:
        """Waits until they have passed. Its own delays cost the link nothing."""
        with self._lock:
            now = time.monotonic()
            start = max(now - SLACK_SECONDS, self._free_at)
            self._free_at = start + size / self._rate
            self.carried += size
            wait = self._free_at - now
        time.sleep(max(0, wait))


@contextmanager
def relayed(address: str, link: Link | None, delay: float = 0) -> Iterator[str]:
    """Gives its address. It holds each request back by `delay`."""
    host, port = address.split(":")

    def carry(source: socket.socket, sink: socket.socket, pause: float) -> None:
        """Within the kernel."""
        out, into = os.pipe()
        with suppress(OSError):
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, MIB)
            while left := os.splice(source.fileno(), into, MIB):
                time.sleep(pause)
                if link:
                    link.carry(left)
                while left:
                    left -= os.splice(out, sink.fileno(), left)
        os.close(out)
        os.close(into)

    def requests(near: socket.socket) -> None:
        with (
            suppress(OSError),
            near,
            socket.create_connection((host, int(port))) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=carry, args=[far, near, 0], daemon=True)
            back.start()
            carry(near, far, delay)
            far.shutdown(socket.SHUT_RDWR)
            back.join()

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while near := listener.accept()[0]:
                threading.Thread(target=requests, args=[near], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)
