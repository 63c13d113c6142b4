"""The HTTP port: downloads by curl, uploads by `hf`, and imports."""

import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import real_state as states
from programs import ENV, GIB, MIB, Command, Server, Setup, cost, free_port, running
from report import Row, Trial, interleave
from scale import CURL

FILE = "model.safetensors"
REPO = "team/m"
GET = "curl", "--fail", "--silent", "--show-error", "--output", "/dev/null"
HF = Path(sys.executable).with_name("hf")

# One process, which sends the file from the page cache with no copy.
NGINX = """
daemon off; master_process off; pid {folder}/pid; error_log stderr; events {{}}
http {{
  access_log off; sendfile on; tcp_nopush on;
  client_body_temp_path {folder}; proxy_temp_path {folder}; scgi_temp_path {folder};
  fastcgi_temp_path {folder}; uwsgi_temp_path {folder};
  server {{ listen 127.0.0.1:{port}; root {root}; }}
}}
"""


@dataclass(frozen=True)
class Hub:
    server: Server
    endpoint: str

    @property
    def url(self) -> str:
        return f"{self.endpoint}/{REPO}/resolve/main/{FILE}"

    def command(self, home: Path, *words: str | int | Path) -> Command:
        variables = f"HF_ENDPOINT={self.endpoint}", f"HF_HOME={home}"
        quiet = "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_UPDATE_CHECK=1"
        unset = [f"--unset={name}" for name in ENV if name.startswith("HF_")]
        return ["env", *unset, *variables, *quiet, *words]


@contextmanager
def hub_on(setup: Setup, folder: Path, cache_size: int = 2 * GIB) -> Iterator[Hub]:
    address = f"127.0.0.1:{free_port()}"
    flags = "--http-listen", address
    with setup.tensorkeep_on(folder, *flags, cache_size=cache_size) as server:
        yield Hub(server, f"http://{address}")


@contextmanager
def nginx(setup: Setup, root: Path) -> Iterator[str]:
    """Gives the file's URL."""
    port = free_port()
    with setup.scratch() as scratch:
        folder = scratch.resolve()
        settings = folder / "nginx.conf"
        settings.write_text(NGINX.format(folder=folder, port=port, root=root.resolve()))
        with running(["nginx", "-e", "stderr", "-c", settings]) as process:
            while not is_listening(port):
                if process.poll() is not None:
                    raise RuntimeError("nginx did not start")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}/{FILE}"


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def rate(name: str, size: int, command: Command) -> dict[str, float]:
    return {name: size / cost(command).seconds / 1e9}


def downloads(setup: Setup, source: Path, stored: Path, size: int) -> list[Row]:
    with ExitStack() as stack:
        hub = stack.enter_context(hub_on(setup, stored))
        commands: dict[str, Command] = {"ours": [*GET, hub.url]}
        if shutil.which("nginx"):
            commands["nginx"] = [*GET, stack.enter_context(nginx(setup, source))]
        if shutil.which("minio"):
            bucket = f"http://{stack.enter_context(setup.minio()).address}/plain"
            cost([*CURL, "-XPUT", bucket])
            cost([*CURL, "--upload-file", source / FILE, f"{bucket}/{FILE}"])
            commands["minio"] = [*CURL, "--output", "/dev/null", f"{bucket}/{FILE}"]
        trials: list[Trial] = [partial(rate, n, size, c) for n, c in commands.items()]
        interleave(2, trials)  # A large version is cached on its second read.
        got = interleave(setup.runs, trials)
    warm = partial(Row, "Warm download by curl", "GB/s", got["ours"])
    return [warm("nginx", got["nginx"], 0.8), warm("MinIO", got["minio"], 2)]


def cold_downloads(setup: Setup, source: Path, stored: Path, size: int) -> list[Row]:
    def ours() -> dict[str, float]:
        states.drop_from_page_cache(stored)
        with hub_on(setup, stored) as hub:
            return rate("ours", size, [*GET, hub.url])

    def plain() -> dict[str, float]:
        states.drop_from_page_cache(source)
        with nginx(setup, source) as url:
            return rate("nginx", size, [*GET, url])

    got = interleave(setup.runs, [ours, plain] if shutil.which("nginx") else [ours])
    return [Row("Cold download by curl", "GB/s", got["ours"], "nginx", got["nginx"])]


def uploads(setup: Setup, source: Path) -> list[Row]:
    def upload(way: str, *variables: str) -> dict[str, float]:
        cost(["cat", source / FILE])
        with setup.scratch() as folder, hub_on(setup, folder / "data") as hub:
            words: Command = [*variables, HF, "upload", REPO, source / FILE]
            took = cost(hub.command(folder, *words))
            return {way: took.seconds, f"{way} CPU": took.cpu_seconds}

    by_lfs = partial(upload, "LFS", "HF_HUB_DISABLE_XET=1")
    got = interleave(setup.runs, [partial(upload, "Xet"), by_lfs])
    own = "Its own CPU time"
    return [
        Row("`hf upload`", "s", got["Xet"], own, got["Xet CPU"], at_most=1.5),
        Row("The same with Xet turned off", "s", got["LFS"], own, got["LFS CPU"]),
    ]


def imports(setup: Setup, stored: Path, size: int) -> list[Row]:
    def direct(hub: Hub) -> dict[str, float]:
        with setup.scratch() as home, setup.tensorkeep() as target:
            push = setup.cli(target, "push", f"hf://{REPO}", REPO)
            return rate("import", size, hub.command(home, *push))

    def through_disk(hub: Hub) -> dict[str, float]:
        with setup.scratch() as home, setup.tensorkeep() as target:
            copy = home / "copy"
            took = cost(hub.command(home, HF, "download", REPO, "--local-dir", copy))
            pushed = cost(setup.cli(target, "push", copy, REPO))
            return {"two steps": size / (took.seconds + pushed.seconds) / 1e9}

    with hub_on(setup, stored) as hub:
        for _ in range(2):
            cost([*GET, hub.url])
        got = interleave(setup.runs, [partial(direct, hub), partial(through_disk, hub)])
    against = "`hf download`, then `push`"
    return [Row("`push hf://`", "GB/s", got["import"], against, got["two steps"])]


def memory(setup: Setup, stored: Path, size: int) -> list[Row]:
    """The cache is too small for the file, so each download reads the disk."""
    share = min(size, 64 * MIB)

    def peak(clients: int, each: int) -> dict[str, float]:
        with hub_on(setup, stored, cache_size=64 * MIB) as hub:

            def start(number: int) -> subprocess.Popen[bytes]:
                first = number * (size - share) // clients
                part = "--range", f"{first}-{first + share - 1}", "--retry", "20"
                return subprocess.Popen([*GET, *part, hub.url])

            for _ in range(each):
                started = list(map(start, range(clients)))
                if {one.wait() for one in started} != {0}:
                    raise RuntimeError("a download failed")
            return {f"{clients} x {each}": hub.server.peak_rss() / MIB}

    few, many = setup.count(20), setup.count(200)
    got = interleave(1, [partial(peak, few, 1), partial(peak, few, 10)])
    got |= interleave(1, [partial(peak, many, 1)])
    against = f"{few} at once", got[f"{few} x 1"]
    peak_of = "Peak memory of the server"
    return [
        Row(
            f"{peak_of}, ten times {few} downloads", "MiB", got[f"{few} x 10"], *against
        ),
        Row(f"{peak_of}, {many} at once", "MiB", got[f"{many} x 1"], *against),
    ]


def measure(setup: Setup) -> list[Row]:
    size = setup.size(GIB)
    with setup.scratch() as source, setup.scratch() as stored:
        # Xet would find the repeats among the plain copies, and send them once.
        states.save_durably(states.nudged(states.real_state(size)), source / FILE)
        with hub_on(setup, stored) as hub:
            cost(setup.cli(hub.server, "push", source, REPO))
            cost(setup.cli(hub.server, "gc"))
            cost([*GET, hub.url])
        return [
            *downloads(setup, source, stored, size),
            *cold_downloads(setup, source, stored, size),
            *uploads(setup, source),
            *imports(setup, stored, size),
            *memory(setup, stored, size),
        ]
