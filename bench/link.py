"""A relay that stands for a link: it counts bytes, and may hold them to a rate."""

import fcntl
import os
import queue
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial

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


Carrier = Callable[[socket.socket, socket.socket], None]


@contextmanager
def forwarding(address: str, requests: Carrier, answers: Carrier) -> Iterator[str]:
    """Gives its address. A carrier moves one direction's bytes, until they end."""
    host, port = address.split(":")

    def serve(near: socket.socket) -> None:
        with (
            suppress(OSError),
            near,
            socket.create_connection((host, int(port))) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            back = threading.Thread(target=answers, args=[far, near], daemon=True)
            back.start()
            requests(near, far)
            far.shutdown(socket.SHUT_RDWR)
            back.join()

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while near := listener.accept()[0]:
                threading.Thread(target=serve, args=[near], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=accept, args=[listener], daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def splice(
    link: Link | None, pause: float, source: socket.socket, sink: socket.socket
) -> None:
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


def lag(delay: float, source: socket.socket, sink: socket.socket) -> None:
    """Every byte comes `delay` late, however many are on their way."""
    flying: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def land() -> None:
        with suppress(OSError):
            while (arrival := flying.get())[1]:
                time.sleep(max(0, arrival[0] - time.monotonic()))
                sink.sendall(arrival[1])

    lander = threading.Thread(target=land, daemon=True)
    lander.start()
    with suppress(OSError):
        while data := source.recv(MIB):
            flying.put((time.monotonic() + delay, data))
    flying.put((0, b""))
    lander.join()


def relayed(
    address: str, link: Link | None, delay: float = 0
) -> AbstractContextManager[str]:
    """Gives its address. It holds each request back by `delay`."""
    return forwarding(address, partial(splice, link, delay), partial(splice, link, 0))


def distant(address: str, round_trip: float) -> AbstractContextManager[str]:
    """Gives its address. It adds to each round trip, and limits nothing."""
    return forwarding(address, partial(lag, round_trip), partial(splice, None, 0))
