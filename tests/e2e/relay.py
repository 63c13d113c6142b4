"""Stands between a client and a server, to stop a transfer at an exact byte."""

import contextlib
import socket
import threading
import time


class Relay:
    """Forwards `limit` bytes, then holds everything back until `cut` is called.

    `forwarded` counts the bytes of both directions. `target` may be changed.
    With a `rate`, each direction of a connection takes that many bytes a second.
    """

    def __init__(self, address, limit, rate=None):
        self._rate = rate
        self.target = address
        self.forwarded = 0
        self._left = limit
        self._lock = threading.Lock()
        self._was_cut = threading.Event()
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.holding = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        """Breaks the open connections. Later ones pass without a limit."""
        with self._lock:
            self._left = float("inf")
            for connection in self._sockets:
                with contextlib.suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)
        self._was_cut.set()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    ends = client, socket.create_connection(self.target.rsplit(":", 1))
                except ConnectionError:
                    client.close()
                    continue
                with self._lock:
                    self._sockets += ends
                for pair in (ends, ends[::-1]):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with contextlib.suppress(OSError), source:
            while data := source.recv(1 << 16):
                with self._lock:
                    self._left -= len(data)
                    spent = self._left < 0
                    self.forwarded += 0 if spent else len(data)
                if spent:
                    self.holding.set()
                    self._was_cut.wait()
                    return
                sink.sendall(data)
                if self._rate:
                    time.sleep(len(data) / self._rate)
            sink.shutdown(socket.SHUT_WR)
