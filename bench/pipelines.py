"""Many small arrays beside Redis, and scattered rows beside a whole table."""

import importlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

import tensorkeep
from programs import GIB, Setup
from report import Row, interleave

ELEMENTS = 1024  # Of float32: 4 KiB.

# What stores a mapping of arrays, and what reads a list of them.
Calls = tuple[Callable[[Mapping[str, Any]], object], Callable[[list[str]], list[Any]]]


def seconds_of(work: Callable[[], Any], expected: Any = None) -> float:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    if expected is not None and not np.array_equal(result, expected):
        raise RuntimeError("the values came back changed")
    return seconds


@contextmanager
def ours(setup: Setup) -> Iterator[Calls]:
    with setup.tensorkeep() as server, tensorkeep.Client(server.address) as client:
        yield client.put_many, client.get_many


@contextmanager
def redis(setup: Setup) -> Iterator[Calls]:
    def put(arrays: Mapping[str, Any]) -> object:
        pipeline = client.pipeline(transaction=False)
        for key, array in arrays.items():
            pipeline.set(key, array.tobytes())
        return pipeline.execute()

    def get(keys: list[str]) -> list[Any]:
        pipeline = client.pipeline(transaction=False)
        for key in keys:
            pipeline.get(key)
        return [np.frombuffer(value, np.float32) for value in pipeline.execute()]

    with setup.redis() as server:
        host, _, port = server.address.rpartition(":")
        with importlib.import_module("redis").Redis(host, int(port)) as client:
            yield put, get


def many(setup: Setup) -> list[Row]:
    values = np.random.default_rng().random((setup.count(10_000), ELEMENTS), np.float32)
    arrays = {f"bench/value{i}": value for i, value in enumerate(values)}

    def trial(store: Any) -> Mapping[str, float]:
        with store(setup) as (put, get):
            put({"bench/first": values[0]})  # It connects.
            read = partial(get, list(arrays))
            times = {
                "put": seconds_of(partial(put, arrays)),
                "first get": seconds_of(read, values),
                "get": seconds_of(read, values),
            }
        return {f"{store.__name__} {k}": len(values) / s for k, s in times.items()}

    got = interleave(setup.runs, [partial(trial, store) for store in (ours, redis)])
    return [
        Row(
            f"{title} of {len(values):,} arrays of 4 KiB",
            "arrays/s",
            got[f"ours {call}"],
            "A pipeline of redis-py, with appendfsync always",
            got[f"redis {call}"],
            at_least=0.5,
        )
        for title, call in [
            ("`put_many`", "put"),
            ("The first `get_many`", "first get"),
            ("A later `get_many`", "get"),
        ]
    ]


def rows(setup: Setup) -> list[Row]:
    rng = np.random.default_rng()
    table = rng.random((setup.size(GIB) // (4 * ELEMENTS), ELEMENTS), np.float32)
    with setup.tensorkeep() as server, tensorkeep.Client(server.address) as client:
        client.pin(client.put("bench/table", table))
        stored = client.open("bench/table")["value"]

        def scattered() -> Mapping[str, float]:
            chosen = rng.integers(0, len(table), 1000)
            return {"rows": 1 / seconds_of(lambda: stored[chosen], table[chosen])}

        def whole() -> Mapping[str, float]:
            return {"whole": 1 / seconds_of(lambda: client.get("bench/table"), table)}

        scattered()  # It connects.
        got = interleave(setup.runs, [scattered, whole])
    title = "1,000 scattered rows of 4 KiB, from a resident table of 1 GiB"
    return [Row(title, "reads/s", got["rows"], "All of it", got["whole"], at_least=20)]


def measure(setup: Setup) -> list[Row]:
    return many(setup) + rows(setup)
