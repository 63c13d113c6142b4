"""Measures Tensorkeep beside its peers, and prints a Markdown table."""

import argparse
import importlib
import os
import platform
import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import distance
import growth
import ingest
import many_parts
import python_client
import scale
import small_values
import speed
from programs import Setup
from report import Row, table


def in_process(module: str, name: str, setup: Setup) -> list[Row]:
    # Only now, since it loads the client into this process.
    return list(getattr(importlib.import_module(module), name)(setup))


# `memory` goes before `tensors`, whose large header would swell this process, and
# so the peak RSS that its children report.
BENCHMARKS: dict[str, Callable[[Setup], list[Row]]] = {
    "read": speed.read,
    "write": speed.write,
    "get": speed.get,
    "puts": speed.puts,
    "redis": small_values.measure,
    "memory": growth.memory,
    "tensors": growth.tensors,
    "blobs": many_parts.blobs,
    "lookup": many_parts.one_blob,
    "versions": growth.versions,
    "ingest": ingest.measure,
    "python": python_client.measure,
    "pipelines": partial(in_process, "pipelines", "measure"),
    "replicas": scale.measure,
    "distance": distance.measure,
    "compression": partial(in_process, "savings", "measure"),
    "history": partial(in_process, "history", "measure"),
    "file": partial(in_process, "beside_file", "same_host"),
    "sizes": partial(in_process, "beside_file", "sizes"),
    "socket": partial(in_process, "beside_file", "socket"),
    "cli": partial(in_process, "through_cli", "measure"),
    "checks": partial(in_process, "beside_file", "checks"),
    "bucket": partial(in_process, "beside_s3", "measure"),
    "hub": partial(in_process, "hub", "measure"),
    "training": partial(in_process, "training", "measure"),
    "gpu": partial(in_process, "on_gpu", "measure"),
    "pages": partial(in_process, "pages", "measure"),
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {model[1] if model else platform.machine()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(BENCHMARKS))
    parser.add_argument("--bin", type=Path, required=True, help="the built programs")
    parser.add_argument("--dir", type=Path, required=True, help="where data goes")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="of sizes and counts")
    args = parser.parse_intermixed_args()
    if unknown := set(args.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    if args.runs < 1 or not 0 < args.scale <= 1:
        parser.error("--runs must be at least 1, and --scale above 0 and at most 1")

    setup = Setup(args.bin, args.dir, args.runs, args.scale)
    rows: list[Row] = []
    for name, benchmark in BENCHMARKS.items():
        if name in args.names or not args.names:
            print(name, file=sys.stderr)
            rows += benchmark(setup)

    print(table(rows))
    print(f"\nMedians (and ranges) of {args.runs} interleaved runs, on {machine()}.")
    if args.scale != 1:
        print(f"At {args.scale} of full size: the targets are set for the full size.")


if __name__ == "__main__":
    main()
