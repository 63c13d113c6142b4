"""Relays on loopback that put faults between a server and its engines."""

import contextlib
import re
import socket
import threading


class Gateway:
    """Passes each connection on to `port`. A subclass looks at the traffic."""

    def __init__(self, port):
        self.target = port
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=512)
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def on_request(self, link, data):
        link.far.sendall(data)

    def on_answer(self, link, data):
        pass

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with (
            contextlib.suppress(OSError),
            near,
            socket.create_connection(("127.0.0.1", self.target)) as far,
        ):
            link = Link(near, far)
            answers = threading.Thread(
                target=link.pump_answers, args=[self.on_answer], daemon=True
            )
            answers.start()
            with contextlib.suppress(OSError):
                while data := near.recv(1 << 18):
                    self.on_request(link, data)
            link.cut()
            answers.join()


class Link:
    def __init__(self, near, far):
        self.near, self.far = near, far
        self.allowance = float("inf")  # Of answers, before the link is cut.
        self.muted = False
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def pump_answers(self, look):
        with contextlib.suppress(OSError):
            while data := self.far.recv(1 << 18):
                look(self, data)
                self.near.sendall(data[: min(len(data), self.allowance)])
                self.allowance -= len(data)
                if self.allowance < 0:
                    break
        self.cut()

    def cut(self):
        for end in (self.near, self.far):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class S3Gateway(Gateway):
    """`fault(method, path)` gives None, or what to do to that request.

    That is a status and an error code to answer with; a number of bytes after which
    to cut the answer; or "flip", to damage the request's body.
    """

    REQUEST = re.compile(rb"(GET|PUT|DELETE) (\S+) HTTP/1\.1\r\n")

    def __init__(self, port):
        self.fault = lambda method, path: None
        self.requests = []  # Their heads.
        self.flipping = set()
        super().__init__(port)

    def on_request(self, link, data):
        if start := self.REQUEST.match(data):
            self.requests.append(data.partition(b"\r\n\r\n")[0].decode())
            fault = self.fault(start[1].decode(), start[2].decode())
            if isinstance(fault, tuple):
                link.muted = True
                link.near.sendall(error_answer(*fault))
            elif fault == "flip":
                self.flipping.add(link)
            elif fault is not None:
                link.allowance = fault
        elif link in self.flipping:
            self.flipping.remove(link)
            data = bytes([data[0] ^ 1]) + data[1:]
        if not link.muted:
            link.far.sendall(data)


def error_answer(status, code):
    body = f"<Error><Code>{code}</Code><Message>injected</Message></Error>" * bool(code)
    head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\nConnection: close"
    return f"{head}\r\n\r\n{body}".encode()


class PostgresGateway(Gateway):
    """After `lose_commit(text)`, loses the answer to one write with that text.

    That is the first whose commit succeeds, since a conflict may undo others.
    """

    def __init__(self, port):
        self.text = None
        self.marked = set()
        self.lost = 0
        super().__init__(port)

    def lose_commit(self, text):
        self.text = text.encode()

    def on_request(self, link, data):
        if self.text and self.text in data:
            self.marked.add(link)
        link.far.sendall(data)

    def on_answer(self, link, data):
        if self.text and link in self.marked and b"COMMIT\0" in data:
            self.text, link.allowance = None, 0
            self.lost += 1
        if b"COMMIT\0" in data or b"ROLLBACK\0" in data:
            self.marked.discard(link)
