"""A server whose PostgreSQL is 5 ms away, beside one whose PostgreSQL is near."""

import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

from growth import write_safetensors
from link import distant
from programs import GIB, MIB, Setup, cost, figures
from report import Row, interleave
from scale import Replica
from scale_engines import postgres, unused_port

ROUND_TRIP_SECONDS = 0.005
SMALL_TENSORS = 2000
SMALL_TENSOR_BYTES = 1536
PUT_CLIENTS = 16


@contextmanager
def new_store(setup: Setup, round_trip: float | None) -> Iterator[Replica]:
    """Its packs are on the local disk, so that S3 hides nothing."""
    with postgres() as url:
        near = urlsplit(url).netloc.split("@")[1]
        with distant(near, round_trip or 0) as far:
            port = unused_port()
            catalog = url if round_trip is None else url.replace(near, far)
            flags = "--catalog", catalog, f"--metrics-listen=127.0.0.1:{port}"
            with setup.tensorkeep(*flags, "--scrub-interval=off") as server:
                yield Replica(server, port)


def push(setup: Setup, store: Replica, folder: Path) -> tuple[float, float]:
    """Gives the seconds and the round trips that it took."""
    with store.counting(f"a push of {folder.name}", 1) as spent:
        took = cost(setup.cli(store.server, "push", folder, "big/model"))
    return took.seconds, spent["catalog_round_trips_total"]


def bulk(setup: Setup, folder: Path, size: int, delay: float) -> Mapping[str, float]:
    with new_store(setup, delay) as store:
        seconds, trips = push(setup, store, folder)
    name = "far" if delay else "near"
    return {name: size / seconds / 1e9, f"{name} trips": trips / (size / GIB)}


def put_millis(setup: Setup, store: Replica) -> float:
    """Of one client, in a namespace of its own."""
    args = "--server", store.server.address, "--count", 10, "--clients", 1
    return 1000 / figures(setup.driver("puts", *args))["puts"]


def small(setup: Setup, folder: Path) -> Mapping[str, float]:
    with new_store(setup, ROUND_TRIP_SECONDS) as store, ThreadPoolExecutor(1) as pool:
        _, trips = push(setup, store, folder)
        idle = median(put_millis(setup, store) for _ in range(3))

        def save_for(seconds: float) -> None:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                write_safetensors(
                    folder / "model.safetensors", SMALL_TENSORS, SMALL_TENSOR_BYTES
                )
                cost(setup.cli(store.server, "push", folder, "big/model"))

        saving, busy = pool.submit(save_for, 2), []
        while not saving.done():
            busy.append(put_millis(setup, store))
        saving.result()
    return {"small trips": trips, "idle": idle, "busy": max(busy)}


def puts(setup: Setup, engine: str) -> Mapping[str, float]:
    def rate(address: str) -> Mapping[str, float]:
        args = "--server", address, "--count", setup.count(1000)
        command = setup.driver("puts", *args, "--clients", PUT_CLIENTS)
        return {engine: figures(command)["puts"]}

    if engine == "SQLite":
        with setup.tensorkeep() as server:
            return rate(server.address)
    with new_store(setup, None) as store:
        return rate(store.server.address)


def measure(setup: Setup) -> list[Row]:
    size = setup.size(GIB)
    with setup.scratch() as scratch:
        large, many = scratch / "large", scratch / "many"
        for folder, count, each in (
            (large, 64, size // 64),
            (many, SMALL_TENSORS, SMALL_TENSOR_BYTES),
        ):
            folder.mkdir()
            write_safetensors(folder / "model.safetensors", count, each)
        trials = [partial(bulk, setup, large, size, d) for d in (ROUND_TRIP_SECONDS, 0)]
        trials += [partial(small, setup, many)]
        trials += [partial(puts, setup, name) for name in ("PostgreSQL", "SQLite")]
        got = interleave(setup.runs, trials)
    far = f"PostgreSQL {ROUND_TRIP_SECONDS * 1000:.0f} ms away"
    return [
        Row(
            f"Push of {size // MIB} MiB, {far}",
            "GB/s",
            got["far"],
            "With no delay",
            got["near"],
            0.8,
        ),
        Row("Its round trips", "/GiB", got["far trips"], "A limit", [300], at_most=1),
        Row(
            f"Round trips to push {SMALL_TENSORS:,} small tensors",
            "",
            got["small trips"],
            "A limit",
            [200],
            at_most=1,
        ),
        Row(
            "Another namespace's put meanwhile",
            "ms",
            got["busy"],
            "Idle",
            got["idle"],
            at_most=3,
        ),
        Row(
            f"4 KiB puts, {PUT_CLIENTS} clients, PostgreSQL",
            "/s",
            got["PostgreSQL"],
            "SQLite",
            got["SQLite"],
            0.5,
        ),
    ]
