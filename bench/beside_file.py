"""Saves and loads from Python, beside a safetensors file on the same disk."""

import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

import real_state as states
import tensorkeep
from programs import GIB, MIB, OVER_TCP, Server, Setup, cost, figures
from report import Row, Trial, interleave, number

WARM_UP_BYTES = 64 * MIB
SIZES = 10 * MIB, 128 * MIB, 8 * GIB
FILE_LOADERS = {"mapped": states.load_by_mapping, "read": states.load_by_reading}

Samples = Mapping[str, list[float]]


@dataclass(frozen=True)
class Way:
    """How the client reaches the server."""

    name: str = "shared"
    flags: tuple[str, ...] = ()
    ca_file: Path | None = None

    @property
    def cli_flags(self) -> tuple[str | Path, ...]:
        return ("--ca-file", self.ca_file) if self.ca_file else ()


@dataclass
class Contest:
    setup: Setup
    size: int
    saved: states.State = field(init=False)
    target: states.State = field(init=False)

    def __post_init__(self) -> None:
        self.saved = states.real_state(self.size)
        self.target = {name: array.copy() for name, array in self.saved.items()}

    def timed(
        self, name: str, work: Callable[[], object], server: Server | None = None
    ) -> dict[str, float]:
        """The rate, and the CPU seconds for each GiB."""
        theirs = server.cpu_seconds if server else float
        clocks = time.perf_counter, time.process_time, theirs
        before = [clock() for clock in clocks]
        work()
        wall, own, other = (c() - at for c, at in zip(clocks, before, strict=True))
        return {
            name: self.size / wall / 1e9,
            f"{name} client": own * GIB / self.size,
            f"{name} server": other * GIB / self.size,
        }

    def timed_load(
        self,
        name: str,
        load: Callable[[states.State], object],
        server: Server | None = None,
        expected: states.State | None = None,
    ) -> dict[str, float]:
        got = self.timed(name, partial(load, states.wipe(self.target)), server)
        states.check(self.target, expected or self.saved)
        return got

    @contextmanager
    def connected(
        self, folder: Path, way: Way
    ) -> Iterator[tuple[Server, tensorkeep.Client]]:
        """A new server, with nothing of the store in any cache."""
        states.drop_from_page_cache(folder)
        with (
            self.setup.tensorkeep_on(folder, *way.flags) as server,
            tensorkeep.Client(server.address, ca_file=way.ca_file) as client,
        ):
            client.models()
            yield server, client

    def cli(self, server: Server, way: Way, *args: str) -> None:
        cost(self.setup.cli(server, *way.cli_flags, *args))

    def ours(self, way: Way, later: states.State | None = None) -> dict[str, float]:
        """`later` is saved too, and ends up as deltas."""
        with self.setup.scratch() as folder:
            with self.connected(folder, way) as (server, client):
                save = partial(client.save, "m", self.saved)
                load = partial(client.load_into, "m@1")
                got = self.timed(f"{way.name} save", save, server)
                got |= self.timed_load(f"{way.name} first", load, server)
                got |= self.timed_load(f"{way.name} second", load, server)
                got |= self.timed_load(f"{way.name} warm", load, server)
                if later:
                    client.save("m", later)
                self.cli(server, way, "gc")
            with self.connected(folder, way) as (server, client):
                load = partial(client.load_into, "m@1")
                got |= self.timed_load(f"{way.name} cold", load, server)
            if later:
                with self.connected(folder, way) as (server, client):
                    load = partial(client.load_into, "m@2")
                    got |= self.timed_load(f"{way.name} deltas", load, server, later)
        return got

    def later_save(self) -> dict[str, float]:
        """Of new data, once the client and the server have touched their memory."""
        with self.setup.scratch() as folder, self.connected(folder, Way()) as both:
            server, client = both
            for space in range(WARM_UP_BYTES // self.size + 1):
                client.save(f"earlier{space}/m", self.saved)
            save = partial(client.save, "m", self.saved)
            return self.timed("later save", save, server)

    def file(self) -> dict[str, float]:
        with self.setup.scratch() as folder:
            path = folder / "model.safetensors"
            save = partial(states.save_durably, self.saved, path)
            got = self.timed("file save", save)
            for name, loader in FILE_LOADERS.items():
                states.drop_from_page_cache(folder)
                got |= self.timed_load(f"{name} cold", partial(loader, path))
                got |= self.timed_load(f"{name} warm", partial(loader, path))
        return got

    def inspect(self, later: states.State) -> dict[str, float]:
        way = Way()
        with self.setup.scratch() as folder, self.connected(folder, way) as both:
            server, client = both
            client.save("m", self.saved)
            client.save("m", later)
            run = partial(self.cli, server, way)
            got = self.timed("verify", partial(run, "verify", "m@1"), server)
            return got | self.timed("diff", partial(run, "diff", "m@1", "m@2"), server)

    def sha256(self) -> Trial:
        return partial(figures, self.setup.driver("sha256", "--size", self.size))


def row(
    got: Samples,
    measure: str,
    ours: str,
    against: str,
    theirs: str,
    least: float | None,
) -> Row:
    client, server = (number(median(got[f"{ours} {s}"])) for s in ("client", "server"))
    measure += f"; CPU s/GiB {client} + {server}"
    return Row(measure, "GB/s", got[ours], against, got[theirs], at_least=least)


def rows_beside_file(setup: Setup, size: int) -> list[Row]:
    contest = Contest(setup, size)
    trials: list[Trial] = [partial(contest.ours, Way()), contest.file]
    small = size < GIB
    got = interleave(setup.runs, trials + [contest.later_save] * small)
    of = f"{size // MIB} MiB"

    def load(measure: str, kind: str, least: float) -> list[Row]:
        return [
            row(
                got,
                f"{measure}, {of}",
                f"shared {kind}",
                f"File, {n}",
                f"{n} {kind}",
                least,
            )
            for n in FILE_LOADERS
        ]

    return [
        row(got, f"Durable save, {of}", "shared save", "File", "file save", 1.0),
        *(
            [row(got, f"A later save, {of}", "later save", "File", "file save", 1.0)]
            if small
            else []
        ),
        *load("Cold load, compressed", "cold", 0.8),
        *load("Warm load", "warm", 0.9),
        row(
            got,
            f"First load after a save, {of}",
            "shared first",
            "Warm",
            "shared warm",
            0.7,
        ),
        row(got, f"Second load, {of}", "shared second", "Warm", "shared warm", None),
    ]


def same_host(setup: Setup) -> list[Row]:
    return rows_beside_file(setup, setup.size(GIB))


def sizes(setup: Setup) -> list[Row]:
    return [r for size in SIZES for r in rows_beside_file(setup, setup.size(size))]


def network_ways(folder: Path) -> list[Way]:
    """TCP, and TLS with a certificate that it puts in `folder`."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    command: list[str | Path] = ["openssl", "req", "-x509", "-newkey", "rsa:2048"]
    command += ["-nodes", "-subj", "/CN=bench", "-out", cert, "-keyout", key]
    command += ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(command, check=True, capture_output=True)
    tls_flags = "--tls-cert", str(cert), "--tls-key", str(key)
    return [Way("TCP", OVER_TCP), Way("TLS", OVER_TCP + tls_flags, cert)]


def socket(setup: Setup) -> list[Row]:
    contest = Contest(setup, setup.size(GIB))
    later = states.nudged(contest.saved)
    with setup.scratch() as folder:
        ways = network_ways(folder)
        trials: list[Trial] = [partial(contest.ours, way, later) for way in ways]
        got = interleave(setup.runs, [*trials, contest.sha256()])
    rows = []
    for name in (way.name for way in ways):
        warm = "Warm", f"{name} warm"
        rows += [
            row(
                got,
                f"Save over {name}",
                f"{name} save",
                "One core's SHA-256",
                "sha256",
                1.0,
            ),
            row(got, f"Cold load over {name}", f"{name} cold", *warm, 0.7),
            row(got, f"The same, of deltas, over {name}", f"{name} deltas", *warm, 0.6),
        ]
    return rows


def checks(setup: Setup) -> list[Row]:
    contest = Contest(setup, setup.size(GIB))
    inspect = partial(contest.inspect, states.nudged(contest.saved))
    got = interleave(setup.runs, [inspect, contest.sha256()])
    got["goal"] = [min(rate, 2) for rate in got["sha256"]]
    goal = "One core's SHA-256, or 2 GB/s"
    return [
        row(got, f"`{name}`", name, goal, "goal", 1.0) for name in ("verify", "diff")
    ]
