"""Starts the servers and clients under measurement, all on loopback."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30

# With no socket for handles, a server shares no memory.
OVER_TCP = "--attach-socket", "off"

Command = Sequence[str | int | Path]

# Every program runs on its defaults, and none goes through a proxy.
ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("TENSORKEEP_", "MINIO_", "AWS_"))
    and not name.lower().endswith("_proxy")
} | {
    "AWS_EC2_METADATA_DISABLED": "true",
    "MINIO_BROWSER": "off",
    "MINIO_CALLHOME_ENABLE": "off",
    "MINIO_UPDATE": "off",
    "MINIO_ROOT_USER": "bench",
    "MINIO_ROOT_PASSWORD": secrets.token_hex(16),
}


@dataclass(frozen=True)
class Server:
    address: str
    pid: int

    def peak_rss(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_rss: int


def figures(command: Command) -> Mapping[str, float]:
    """Runs a client that prints lines of "NAME VALUE"."""
    output = subprocess.check_output(list(map(str, command)), text=True, env=ENV)
    return {name: float(value) for name, value in map(str.split, output.splitlines())}


def cost(command: Command) -> Cost:
    """A child's peak RSS starts at ours, so this process never holds much data."""
    words = list(map(str, command))
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = subprocess.Popen(
            words, stdout=subprocess.DEVNULL, stderr=log, env=ENV
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed: {log.read()}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def peer(script: str, *args: str | int) -> Command:
    return [sys.executable, Path(__file__).with_name(script), *args]


@contextmanager
def running(command: Command) -> Iterator[subprocess.Popen[str]]:
    """Shows the program's log only if something fails."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            env=ENV,
        ) as process,
    ):
        try:
            yield process
        except Exception:
            log.seek(0)
            sys.stderr.write(log.read()[-2000:])
            raise
        finally:
            process.kill()


@contextmanager
def serving(command: Command) -> Iterator[Server]:
    """For a server that prints "listening on HOST:PORT" once it is ready."""
    with running(command) as process:
        lines = (line for line in process.stdout or [] if line.startswith("listening"))
        if not (line := next(lines, None)):
            raise RuntimeError(f"{command[0]} ended before it listened")
        yield Server(line.split()[-1], process.pid)


@dataclass(frozen=True)
class Setup:
    """Where the programs are, and how much to ask of them."""

    bin: Path
    dir: Path
    runs: int
    scale: float

    def count(self, full: int) -> int:
        return max(1, round(full * self.scale))

    def size(self, full: int) -> int:
        return self.count(full // MIB) * MIB

    def driver(self, *args: str | int | Path) -> Command:
        return [self.bin / "tensorkeep-bench", *args]

    def cli(self, server: Server, *args: str | Path) -> Command:
        return [self.bin / "tensorkeep", "--server", server.address, *args]

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(prefix="bench-data-", dir=self.dir) as folder:
            yield Path(folder)

    @contextmanager
    def tensorkeep(self, *flags: str, cache_size: int = 2 * GIB) -> Iterator[Server]:
        """A server with an empty store, to which all data is new."""
        with (
            self.scratch() as folder,
            self.tensorkeep_on(folder, *flags, cache_size=cache_size) as server,
        ):
            yield server

    def tensorkeep_on(
        self, folder: Path, *flags: str, cache_size: int = 2 * GIB
    ) -> AbstractContextManager[Server]:
        command: list[str | Path] = [self.bin / "tensorkeep-server"]
        command += ["--data-dir", folder, "--cache-size", f"{cache_size // MIB}MiB"]
        command += ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        return serving([*command, *flags])

    @contextmanager
    def minio(self) -> Iterator[Server]:
        """An empty single-drive MinIO."""
        address = f"127.0.0.1:{free_port()}"
        with self.scratch() as folder:
            command: list[str | Path] = ["minio", "server", folder / "data", "--quiet"]
            command += ["--address", address, "--certs-dir", folder / "certs"]
            command += ["--config-dir", folder / "config"]
            with running(command) as process:
                deadline = time.monotonic() + 60
                while not minio_is_ready(address):
                    if process.poll() is not None or time.monotonic() > deadline:
                        raise RuntimeError("MinIO did not start")
                    time.sleep(0.1)
                yield Server(address, process.pid)

    @contextmanager
    def redis(self) -> Iterator[Server]:
        """An empty Redis that syncs each write before it answers."""
        port = free_port()
        with self.scratch() as folder:
            command: list[str | int | Path] = ["redis-server", "--dir", folder]
            command += ["--bind", "127.0.0.1", "--port", port, "--save", ""]
            command += ["--appendonly", "yes", "--appendfsync", "always"]
            with running(command) as process:
                if not any("Ready to accept" in line for line in process.stdout or []):
                    raise RuntimeError("Redis did not start")
                yield Server(f"127.0.0.1:{port}", process.pid)


def minio_is_ready(address: str) -> bool:
    connection = HTTPConnection(address, timeout=5)
    try:
        with suppress(OSError):
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200
        return False
    finally:
        connection.close()
