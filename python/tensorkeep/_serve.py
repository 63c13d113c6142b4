"""A private server in a child process, for notebooks and tests."""

import atexit
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import weakref
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from ._background import SaveQueue
from ._client import Client
from ._errors import Error
from ._programs import find_program

# Leaves room for a name in sun_path, and has nothing that a URI would escape.
_FIT_FOR_SOCKETS = re.compile(r"[\w/.-]{1,96}", re.ASCII)
_READY = b"listening on "
_HUB_READY = b"hub on "
# The wait after SIGTERM before the server is killed, which loses no commit.
_STOP_SECONDS = 30
_RETRY_SECONDS = 5

# Holds each running server, so that it outlives an expression like `serve().client()`.
_running: set["LocalServer"] = set()


class ServerStartError(Error, RuntimeError):
    """The server that `serve` started did not become ready."""

    __module__ = "tensorkeep"
    reason = "SERVER_NOT_STARTED"


class LocalServer:
    """A server that `serve` started. Leaving its `with` block stops it.

    Thread-safe. In the child of a fork, `stop` leaves it running.
    """

    def __init__(
        self, address: str, hub_url: str | None, data_dir: Path, cleanup: ExitStack
    ) -> None:
        self._address = address
        self._hub_url = hub_url
        self._data_dir = data_dir
        self._cleanup = cleanup
        self._owner = os.getpid()
        self._lock = threading.Lock()
        # A queue outlives its client for as long as it has work.
        self._queues: weakref.WeakSet[SaveQueue] = weakref.WeakSet()
        self._clients: weakref.WeakSet[Client] = weakref.WeakSet()
        _running.add(self)

    @property
    def address(self) -> str:
        """For `Client`, the CLI's `--server` or TENSORKEEP_SERVER."""
        return self._address

    @property
    def hub_url(self) -> str | None:
        """For HF_ENDPOINT, if `serve` was given `http_listen`."""
        return self._hub_url

    @property
    def data_dir(self) -> Path:
        return self._data_dir

    def client(self) -> Client:
        """Returns a new client of this server, which reads no TENSORKEEP_ variable."""
        # Nothing restarts this server, so there is little to wait for.
        client = Client(
            self._address,
            token="",
            tls=False,
            plaintext=False,
            retry_timeout=_RETRY_SECONDS,
        )
        self._clients.add(client)
        self._queues.add(client._saves)
        return client

    def stop(self) -> None:
        """Ends the server, and removes its data if that was temporary.

        It first closes the clients that `client` returned, and raises any failure of
        their background saves.
        """
        with ExitStack() as steps:
            steps.callback(self._close)
            for queue in list(self._queues):
                steps.callback(queue.flush)

    def _close(self) -> None:
        if os.getpid() != self._owner:
            return
        with self._lock:
            _running.discard(self)
            for queue in list(self._queues):
                queue.cancel()
            for client in list(self._clients):
                client._native = None
            self._cleanup.close()

    def __enter__(self) -> "LocalServer":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = "" if self in _running else ", stopped"
        return f"<tensorkeep.LocalServer on {self._address}{state}>"


def serve(
    data_dir: str | os.PathLike[str] | None = None, **flags: str | int
) -> LocalServer:
    """Starts a server that only this user can reach, and waits until it is ready.

    It runs until it is stopped or this process ends, however that happens. Ctrl-C
    does not reach it, and neither do the TENSORKEEP_* variables.

    Args:
        data_dir: The data folder. By default a temporary one, removed when it stops.
        **flags: The server's flags, as in `cache_size="8GiB"`. With
            `listen="127.0.0.1:0"`, every user of this host can reach it. So they
            can with `http_listen="127.0.0.1:0"`, which gives it a `hub_url`.

    Raises:
        ServerStartError: With the server's own message.
    """
    with ExitStack() as cleanup:
        try:
            folders = _make_folders(cleanup)
            data = Path(folders[0], "data") if data_dir is None else data_dir
            defaults: dict[str, str | int] = {
                "data_dir": os.fspath(data),
                "listen": f"unix:{folders[-1]}/api",
                "attach_socket": f"{folders[-1]}/attach",
                "metrics_listen": "off",
                "drain_timeout": "1s",
                "log_format": "text",
                "log_level": "warning",
            }
            address, hub_url = _start(cleanup, folders, defaults | flags)
        except OSError as error:
            raise ServerStartError(f"the server did not start: {error}") from error
        return LocalServer(address, hub_url, Path(data).absolute(), cleanup.pop_all())


def _make_folders(cleanup: ExitStack) -> list[str]:
    """Makes folders that others cannot enter. The last one can hold sockets."""

    def make(parent: str | None) -> str:
        folder = os.path.abspath(tempfile.mkdtemp(prefix="tensorkeep-", dir=parent))
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    folder = make(None)
    return [folder] if _FIT_FOR_SOCKETS.fullmatch(folder) else [folder, make("/tmp")]


def _start(
    cleanup: ExitStack, folders: list[str], flags: dict[str, str | int]
) -> tuple[str, str | None]:
    """Returns the address on which the server is ready, and its Hub's URL."""
    command = [find_program("tensorkeep-server")]
    for name, value in (flags | {"parent_pid": os.getpid()}).items():
        # CLI11 would take the next word as the value of "--name=".
        command += [f"--{name.replace('_', '-')}", str(value)]
    variables = {k: v for k, v in os.environ.items() if not k.startswith("TENSORKEEP_")}

    ours, theirs = socket.socketpair()
    with ours, theirs:
        for end in ours, theirs:  # Whatever socket.setdefaulttimeout says.
            end.setblocking(True)
        with _start_janitor(cleanup, folders) as lifeline:
            server = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=theirs.fileno(),
                stderr=theirs.fileno(),
                env=variables,
                pass_fds=[lifeline.fileno()],
                # Terminals and notebooks send Ctrl-C to the whole process group.
                start_new_session=True,
            )
            cleanup.callback(_end, server)
        theirs.close()
        has_hub = flags.get("http_listen", "off") != "off"
        said, log = _read_until(_HUB_READY if has_hub else _READY, ours)
    if said:
        return said[_READY], said.get(_HUB_READY)
    _end(server)
    raise ServerStartError(log or f"the server ended with status {server.returncode}")


def _read_until(last: bytes, output: socket.socket) -> tuple[dict[bytes, str], str]:
    """Returns the addresses up to `last`, or else all that the server wrote.

    Nobody reads the server's log after that, so the socket is shut down. The server's
    writes to it then fail at once instead of blocking. Unlike closing a pipe, this
    works even if a fork of this process has a copy of the descriptor.
    """
    log = b""
    said = {}
    try:
        with output.makefile("rb") as lines:
            for line in lines:
                for start in filter(line.startswith, (_READY, _HUB_READY)):
                    said[start] = os.fsdecode(line.removeprefix(start).rstrip(b"\n"))
                if last in said:
                    return said, ""
                log += line
    finally:
        output.shutdown(socket.SHUT_RDWR)
    return {}, log.decode(errors="replace").strip()


def _start_janitor(cleanup: ExitStack, folders: list[str]) -> IO[bytes]:
    """Starts a shell that removes `folders` once the returned pipe has no writer.

    That works even after this process is killed.
    """
    janitor = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _; exec rm -rf -- "$@"', "tensorkeep", *folders],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.defpath},
        start_new_session=True,
    )
    cleanup.callback(_end, janitor)
    assert janitor.stdin
    return janitor.stdin


def _end(process: "subprocess.Popen[bytes]") -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_SECONDS)
    finally:
        process.kill()
        process.wait()


# Registered on import, so that it runs after the handlers that still save.
@atexit.register
def _stop_all() -> None:
    for server in list(_running):
        server._close()
