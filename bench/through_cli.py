"""Pushes, pulls and gets through the CLI, in each way that it can reach a server."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import real_state as states
from beside_file import Contest, Way, network_ways, row
from programs import GIB, Server, Setup, cost, figures
from report import Row, Trial, interleave

FILE = "model.safetensors"


@dataclass(frozen=True)
class Rounds:
    """`inputs` has the folders "first", "later" and "joined"."""

    setup: Setup
    size: int
    inputs: Path
    way: Way

    @contextmanager
    def server(self, folder: Path) -> Iterator[Server]:
        states.drop_from_page_cache(folder)
        with self.setup.tensorkeep_on(folder, *self.way.flags) as server:
            yield server

    def timed(self, name: str, server: Server, *args: str | Path) -> dict[str, float]:
        before = server.cpu_seconds()
        took = cost(self.setup.cli(server, *self.way.cli_flags, *args))
        name = f"{self.way.name} {name}"
        return {
            name: self.size / took.seconds / 1e9,
            f"{name} client": took.cpu_seconds * GIB / self.size,
            f"{name} server": (server.cpu_seconds() - before) * GIB / self.size,
        }

    def pull(self, name: str, server: Server, ref: str, of: str) -> dict[str, float]:
        with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
            got = self.timed(name, server, "pull", ref, out)
            cost(["cmp", Path(out, FILE), self.inputs / of / FILE])
        return got

    def pushes_and_pulls(self) -> dict[str, float]:
        cost(["cat", *self.inputs.glob(f"*/{FILE}")])  # Into the page cache.
        with self.setup.scratch() as folder:
            with self.server(folder) as server:
                got = self.timed("push", server, "push", self.inputs / "first", "m")
                for name in "first", "second", "warm":
                    got |= self.pull(name, server, "m@1", "first")
                self.timed("later", server, "push", self.inputs / "later", "m")
                self.timed("gc", server, "gc")
            with self.server(folder) as server:
                got |= self.pull("cold", server, "m@1", "first")
            with self.server(folder) as server:
                return got | self.pull("deltas", server, "m@2", "later")

    def get(self) -> dict[str, float]:
        with self.setup.scratch() as folder, self.server(folder) as server:
            self.timed("push", server, "push", self.inputs / "joined", "m")
            self.timed("pin", server, "pin", "m")
            with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
                return self.timed("get", server, "get", "m", "-o", Path(out, "t.npy"))


def copy_to_memory(source: Path, size: int) -> dict[str, float]:
    cost(["cat", source])
    with tempfile.TemporaryDirectory(dir="/dev/shm") as out:
        return {"cp": size / cost(["cp", source, out]).seconds / 1e9}


def measure(setup: Setup) -> list[Row]:
    contest = Contest(setup, setup.size(GIB))
    with setup.scratch() as inputs:
        joined = np.concatenate([states.bits(a) for a in contest.saved.values()])
        for name, state in {
            "first": contest.saved,
            "later": states.nudged(contest.saved),
            "joined": {"all": joined},
        }.items():
            (inputs / name).mkdir()
            states.save_durably(state, inputs / name / FILE)
        ways = [Way(), *network_ways(inputs)]
        trials: list[Trial] = [
            contest.sha256(),
            partial(copy_to_memory, inputs / "joined" / FILE, contest.size),
            partial(figures, setup.driver("tcp", "--size", contest.size)),
        ]
        for way in ways:
            rounds = Rounds(setup, contest.size, inputs, way)
            trials += [rounds.pushes_and_pulls, rounds.get]
        got = interleave(setup.runs, trials)

    rows = []
    for name in (way.name for way in ways):
        warm = "Warm `pull`", f"{name} warm"
        sha256 = "One core's SHA-256", "sha256"
        rows += [
            row(got, f"`push`, {name}", f"{name} push", *sha256, 1.0),
            row(got, f"Cold `pull`, {name}", f"{name} cold", *warm, 0.7),
            row(got, f"The same, of deltas, {name}", f"{name} deltas", *warm, 0.6),
            row(got, f"Warm `get`, {name}", f"{name} get", "Raw TCP", "tcp", None),
            row(got, f"Warm `get`, {name}", f"{name} get", "`cp`", "cp", None),
        ]
    return rows
