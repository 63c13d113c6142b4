"""Replicas on PostgreSQL and MinIO: cold reads, a crowd, and what each GiB costs."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from growth import write_safetensors
from link import LINK_BITS_PER_SECOND, Link, relayed
from programs import ENV, GIB, MIB, Server, Setup, cost, figures, serving
from report import Row, Trial, interleave
from scale_engines import postgres, unused_port

DELAY_SECONDS = 0.03
BUCKET = "bench"
TENSORS = 64
PUT_CLIENTS = 16
CROWD = 32
PEER_CONNECTIONS = (8, 32)

# Both sides write what they read to memory.
MEMORY = "/dev/shm"

CURL: list[str] = ["curl", "--fail", "--silent", "--show-error"]
CURL += ["--aws-sigv4", "aws:amz:us-east-1:s3"]
CURL += ["--user", f"{ENV['MINIO_ROOT_USER']}:{ENV['MINIO_ROOT_PASSWORD']}"]
CURL += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]


@dataclass(frozen=True)
class Replica:
    server: Server
    metrics_port: int

    def counters(self) -> Mapping[str, float]:
        connection = HTTPConnection("127.0.0.1", self.metrics_port)
        connection.request("GET", "/metrics")
        text = connection.getresponse().read().decode()
        connection.close()
        pairs = re.findall(
            r"^tensorkeep_((?:s3|catalog)_\S+) (\S+)$", text, re.MULTILINE
        )
        return {name: float(value) for name, value in pairs}

    @contextmanager
    def counting(self, label: str, per: float) -> Iterator[dict[str, float]]:
        """Prints what the block cost the engines, less two readings' own share."""
        first, before = self.counters(), self.counters()
        spent: dict[str, float] = {}
        yield spent
        for name, value in self.counters().items():
            if "_total" in name:
                spent[name] = value - 2 * before[name] + first[name]
        costs = (f"{name} {value / per:.4g}" for name, value in spent.items() if value)
        print(f"  {label}: {', '.join(costs)}", file=sys.stderr)


@dataclass(frozen=True)
class Cluster:
    setup: Setup
    catalog: str
    s3: str

    @contextmanager
    def replica(self, s3: str = "") -> Iterator[Replica]:
        """With nothing cached."""
        port = unused_port()
        with self.setup.scratch() as folder:
            command: list[str | Path] = [
                "env",
                f"AWS_ENDPOINT_URL=http://{s3 or self.s3}",
            ]
            command += [f"AWS_ACCESS_KEY_ID={ENV['MINIO_ROOT_USER']}"]
            command += [f"AWS_SECRET_ACCESS_KEY={ENV['MINIO_ROOT_PASSWORD']}"]
            command += [self.setup.bin / "tensorkeep-server", "--data-dir", folder]
            command += ["--catalog", self.catalog, "--packs", f"s3://{BUCKET}"]
            command += ["--scrub-interval=off", "--collect-interval=1h"]
            command += ["--listen=127.0.0.1:0", f"--metrics-listen=127.0.0.1:{port}"]
            with serving(command) as server:
                yield Replica(server, port)

    def push(self, model: str, size: int) -> None:
        with self.replica() as replica, self.setup.scratch() as folder:
            write_safetensors(folder / "model.safetensors", TENSORS, size // TENSORS)
            with replica.counting(f"a push of {model}, for each GiB", size / GIB):
                took = cost(self.setup.cli(replica.server, "push", folder, model))
        print(f"  it ran at {size / took.seconds / 1e9:.2f} GB/s", file=sys.stderr)

    def pack_keys(self) -> list[str]:
        command = [*CURL, f"http://{self.s3}/{BUCKET}/?list-type=2"]
        listing = subprocess.check_output(command, env=ENV, text=True)
        return re.findall(r"<Key>(\w+\.pack)</Key>", listing)

    def pull(self, replica: Replica, model: str) -> float:
        """Returns the seconds that it took."""
        with tempfile.TemporaryDirectory(dir=MEMORY) as out:
            return cost(self.setup.cli(replica.server, "pull", model, out)).seconds

    def cold_read(self, s3: str, size: int) -> Mapping[str, float]:
        with self.replica(s3) as replica:
            return {"replica": size / self.pull(replica, "model") / 1e9}

    def direct_read(self, s3: str, connections: int) -> Mapping[str, float]:
        command = [*CURL, "--parallel", "--parallel-immediate", "--remote-name-all"]
        command += ["--parallel-max", str(connections)]
        command += [f"http://{s3}/{BUCKET}/{key}" for key in self.pack_keys()]
        with tempfile.TemporaryDirectory(dir=MEMORY) as out:
            took = cost([*command, "--output-dir", out])
            size = sum(path.stat().st_size for path in Path(out).iterdir())
        return {f"curl {connections}": size / took.seconds / 1e9}

    def compare_reads(self, label: str, s3: str, size: int) -> Row:
        trials: list[Trial] = [partial(self.cold_read, s3, size)]
        trials += [partial(self.direct_read, s3, count) for count in PEER_CONNECTIONS]
        got = interleave(self.setup.runs, trials)
        best = max(PEER_CONNECTIONS, key=lambda count: median(got[f"curl {count}"]))
        peer = f"curl from MinIO, {best} connections"
        return Row(label, "GB/s", got["replica"], peer, got[f"curl {best}"], 0.8)

    def count_reads(self, size: int) -> None:
        with self.replica() as replica:
            for kind in ("cold", "warm"):
                with replica.counting(f"a {kind} pull, for each GiB", size / GIB):
                    self.pull(replica, "model")

    def crowd(self, size: int) -> Row:
        self.push("crowd", size)
        with (
            self.replica() as replica,
            ThreadPoolExecutor(CROWD) as pool,
            replica.counting("a crowd, for each GiB of its model", size / GIB) as spent,
        ):
            list(pool.map(partial(self.pull, replica), ["crowd"] * CROWD))
        label = f"Fetched from S3 as {CROWD} clients pull one model"
        fetched = spent["s3_read_bytes_total"] / MIB
        return Row(label, "MiB", [fetched], "The model", [size / MIB], at_most=1.05)

    def small_calls(self) -> list[Row]:
        puts, gets = self.setup.count(200), self.setup.count(5000)

        def on(server: Server, task: str, count: int) -> list[float]:
            args = "--server", server.address, "--count", count
            command = self.setup.driver(task, *args, "--clients", PUT_CLIENTS)
            return [figures(command)[task]]

        rows = []
        with self.replica() as replica, self.setup.tensorkeep() as single:
            for label, unit, task, count, calls in (
                (f"4 KiB puts, {PUT_CLIENTS} clients", "/s", "puts", puts, PUT_CLIENTS),
                ("Warm get of 4 KiB, median", "µs", "get", gets, 1),
            ):
                with replica.counting(f"{task}, for each", count * calls):
                    ours = on(replica.server, task, count)
                theirs = on(single, task, count)
                rows.append(Row(f"{label}, PostgreSQL", unit, ours, "SQLite", theirs))
        return rows


def measure(setup: Setup) -> list[Row]:
    if not shutil.which("minio"):
        print("  skipped: MinIO is not installed", file=sys.stderr)
        return []
    size = setup.size(GIB)
    label = f"Cold pull of {size // MIB} MiB through a replica"
    with (
        postgres() as catalog,
        setup.minio() as s3,
        relayed(s3.address, None, DELAY_SECONDS) as far,
        relayed(s3.address, Link(LINK_BITS_PER_SECOND), DELAY_SECONDS) as narrow,
    ):
        cost([*CURL, "-XPUT", f"http://{s3.address}/{BUCKET}"])
        cluster = Cluster(setup, catalog, s3.address)
        cluster.push("model", size)
        cluster.count_reads(size)
        slow = f"The same, {DELAY_SECONDS * 1000:.0f} ms a request"
        limited = f"{slow}, and S3 behind {LINK_BITS_PER_SECOND / 1e9:g} Gbit/s"
        return [
            cluster.compare_reads(label, s3.address, size),
            cluster.compare_reads(slow, far, size),
            cluster.compare_reads(limited, narrow, size),
            cluster.crowd(size // 4),
            *cluster.small_calls(),
        ]
