"""Times 4 KiB puts and gets from Python, with each client's default arguments.

Usage: small_client.py tensorkeep|redis HOST:PORT COUNT
"""

import importlib
import sys
import time
from collections.abc import Callable, Iterable
from statistics import median
from typing import Any

import numpy as np

ELEMENTS = 1024
WARM_UP = 100
GETS_PER_PUT = 5

Put = Callable[[Any], object]
Get = Callable[[], Any]


def tensorkeep_calls(address: str) -> tuple[Put, Get]:
    import tensorkeep

    client = tensorkeep.Client(address)
    return lambda a: client.put("bench/value", a), lambda: client.get("bench/value")


def redis_calls(address: str) -> tuple[Put, Get]:
    host, _, port = address.rpartition(":")
    client = importlib.import_module("redis").Redis(host, int(port))
    return (
        lambda array: client.set("value", array.tobytes()),
        lambda: np.frombuffer(client.get("value"), np.float32),
    )


def median_micros(call: Callable[[Any], object], arguments: Iterable[Any]) -> float:
    samples = []
    for argument in arguments:
        start = time.perf_counter()
        call(argument)
        samples.append(time.perf_counter() - start)
    return median(samples[WARM_UP:]) * 1e6


def main() -> None:
    name, address, count = sys.argv[1:]
    put, get = {"tensorkeep": tensorkeep_calls, "redis": redis_calls}[name](address)
    shape = WARM_UP + int(count), ELEMENTS
    arrays = np.random.default_rng().random(shape, np.float32)
    print(f"{name}-put", median_micros(put, arrays))
    gets = range(GETS_PER_PUT * len(arrays))
    print(f"{name}-get", median_micros(lambda _: get(), gets))
    if not np.array_equal(get(), arrays[-1]):
        raise RuntimeError("the value came back changed")


if __name__ == "__main__":
    main()
