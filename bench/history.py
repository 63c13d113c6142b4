"""A training history: its size beside ZipNN's and zstd's, its speed, and its disk."""

import contextlib
import itertools
import subprocess
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import safetensors.numpy

import real_state as states
import tensorkeep
from link import Link, relayed
from programs import MIB, OVER_TCP, Setup, cost, figures
from report import Row, interleave
from savings import MB, REUSING_MEMORY, packed, peer_words

SECONDS_BETWEEN_PUSHES = 12


@dataclass(frozen=True)
class Run:
    title: str
    data: str
    model: str
    rate: float
    count: int
    dtype: str = "bfloat16"

    def checkpoints(self, setup: Setup) -> list[Path]:
        """The files stay in the folder for data, to serve later runs."""
        folder = setup.dir / "weights" / self.model.partition("/")[2]
        paths = [folder / f"{n:02}" / "model.safetensors" for n in range(self.count)]
        if not paths[-1].exists():
            words = peer_words(self.data, self.model, folder, self.count, self.rate)
            subprocess.run(words, check=True)
        return paths


FIRST = Run("SmolLM2 at 2e-5", "text", "HuggingFaceTB/SmolLM2-135M-Instruct", 2e-5, 10)
SECOND = Run("distilgpt2 at 5e-5", "text", "distilbert/distilgpt2", 5e-5, 100)
FULL = Run("ResNet-50 with Adam", "images", "microsoft/resnet-50", 1e-4, 10, "float32")


def sizes(setup: Setup, run: Run, count: int, most: float | None = None) -> list[Row]:
    paths = run.checkpoints(setup)[:count]
    with setup.tensorkeep() as server:
        for path in paths:
            cost(setup.cli(server, "push", path, "m"))
            stored = packed(setup, server)
    share = [100 * stored / sum(path.stat().st_size for path in paths)]
    row = partial(Row, f"{len(paths)} checkpoints of {run.title}", "%", share)
    return [row("Their files", [100], at_most=most)] + [
        row(name, [figures(peer_words(peer, run.dtype, *paths))[f"{peer}-size"]])
        for name, peer in [("ZipNN", "zipnn"), ("zstd 1", "zstd")]
    ]


def patch_sizes(address: str, link: Link, count: int) -> list[float]:
    """What a live client takes for each move of its tag, in both directions."""
    client = tensorkeep.Client(address)
    client.tag("m@1", "prod")
    target, sizes = client.load("m@1"), []
    with client.follow("m:prod", target) as live:
        for number in range(2, count + 1):
            before = link.carried
            client.tag(f"m@{number}", "prod")
            if not live.swap(wait=120):
                raise RuntimeError(f"version {number} was not staged")
            sizes.append((link.carried - before) / MB)
    for name, array in client.load(f"m@{count}").items():
        if not np.array_equal(array.view(np.uint16), target[name].view(np.uint16)):
            raise RuntimeError(f"{name} is wrong after the patches")
    return sizes


def updates(setup: Setup) -> list[Row]:
    paths = FIRST.checkpoints(setup)
    with setup.tensorkeep() as server:
        for path in paths:
            cost(setup.cli(server, "push", path, "m"))
        with relayed(server.address, link := Link()) as address:
            patches = patch_sizes(address, link, len(paths))
    commands = [
        setup.driver("delta", "--file", path, "--base", base, "--dtype", FIRST.dtype)
        for base, path in itertools.pairwise(paths)
    ]
    got = interleave(1, [partial(figures, [*REUSING_MEMORY, *c]) for c in commands])
    size = paths[0].stat().st_size / MB
    unsorted = [size * percent / 100 for percent in got["unsorted-size"]]
    peer = "Unsorted deltas"
    return [Row("Update by one", "MB", patches, peer, unsorted, at_most=0.7)] + [
        Row(title, "GB/s", got[f"sorted-{job}"], peer, got[f"unsorted-{job}"])
        for title, job in [("Encoding it", "encode"), ("Decoding it", "decode")]
    ]


def speeds(setup: Setup) -> list[Row]:
    paths = FIRST.checkpoints(setup)
    size = paths[0].stat().st_size

    def recode(folder: Path) -> Mapping[str, float]:
        with setup.tensorkeep_on(folder) as server:
            pushes = [setup.cli(server, "push", path, "m") for path in paths]
            pushing = sum(cost(push).seconds for push in pushes)
            recoding = cost(setup.cli(server, "gc")).seconds
        gigabytes = len(paths) * size / 1e9
        return {"push": gigabytes / pushing, "recode": gigabytes / recoding}

    def recode_anew() -> Mapping[str, float]:
        with setup.scratch() as folder:
            return recode(folder)

    def loads(folder: Path, number: int) -> Mapping[str, float]:
        saved = safetensors.numpy.load_file(paths[number - 1])
        target = {name: array.copy() for name, array in saved.items()}
        states.drop_from_page_cache(folder)
        rates = []
        with (
            setup.tensorkeep_on(folder, *OVER_TCP) as server,
            tensorkeep.Client(server.address) as client,
        ):
            client.models()
            for _ in range(3):  # The second fills the cache.
                states.wipe(target)
                start = time.perf_counter()
                client.load_into(f"m@{number}", target)
                rates.append(size / (time.perf_counter() - start) / 1e9)
                states.check(target, saved)
        return {f"cold {number}": rates[0], "warm": rates[-1]}

    numbers = range(1, len(paths) + 1)
    with setup.scratch() as folder:
        recode(folder)
        trials = [partial(loads, folder, number) for number in numbers]
        got = interleave(setup.runs, [*trials, recode_anew])
    colds = sorted((got[f"cold {number}"] for number in numbers), key=median)
    ranks = {
        "fastest": colds[-1],
        "middle": colds[len(colds) // 2],
        "slowest": colds[0],
    }
    warm = "A warm load", got["warm"]
    pushed = "Pushing them", got["push"]
    return [Row("Recoding the ten, by `gc`", "GB/s", got["recode"], *pushed)] + [
        Row(f"Cold load over TCP, the {rank}", "GB/s", rates, *warm, at_least=0.6)
        for rank, rates in ranks.items()
    ]


def bytes_under(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_blocks * 512
    return total


def disk(setup: Setup) -> list[Row]:
    """The moment at which the folder comes closest to its limit."""
    paths = FULL.checkpoints(setup)
    size = paths[0].stat().st_size
    with (
        setup.scratch() as folder,
        setup.tensorkeep_on(folder) as server,
        tensorkeep.Client(server.address) as client,
        ThreadPoolExecutor(1) as pool,
    ):

        def stream() -> None:
            for path in paths:
                client.push(path, "m")
                time.sleep(SECONDS_BETWEEN_PUSHES)

        def limit() -> float:
            # The chunks that are not yet recoded are among the stored ones.
            return client.stats().stored_bytes * 1.1 + 256 * MIB

        pushes, samples = pool.submit(stream), []
        while not pushes.done() or client.stats().uncompressed_version_count:
            before, used = limit(), bytes_under(folder)
            samples.append((used / MB, max(before, limit()) / MB))
            time.sleep(0.05)
        pushes.result()
    used_mb, limit_mb = max(samples, key=lambda pair: pair[0] / pair[1])
    title = f"The data folder at its fullest, as checkpoints of {size / MB:.0f} MB come"
    peer = "Its chunks, plus 10% and 256 MiB"
    return [Row(title, "MB", [used_mb], peer, [limit_mb], at_most=1)]


def measure(setup: Setup) -> list[Row]:
    rows = sizes(setup, FIRST, 10, most=0.1) + updates(setup) + speeds(setup)
    rows += sizes(setup, SECOND, 10) + sizes(setup, SECOND, setup.count(100))
    return rows + sizes(setup, FULL, 10) + disk(setup)
