"""Throughput and latency, beside peers and beside what the machine can do."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from programs import GIB, MIB, OVER_TCP, Setup, figures, peer, serving
from report import Row, Trial, interleave

CLIENTS = 16
STREAM_COUNTS = sorted({1, 2, 4, 8, os.cpu_count() or 1})


def tuned(
    trial: Callable[[int, int], Mapping[str, float]],
    stream_counts: Sequence[int],
    sizes: Sequence[int],
) -> tuple[str, Trial]:
    """Gives a peer the streams and the message size that suit it on this machine."""
    streams, size = max(
        ((streams, size) for streams in stream_counts for size in sizes),
        key=lambda setting: max(trial(*setting).values()),
    )
    return f"{size // MIB} MiB at a time, streams: {streams}", partial(
        trial, streams, size
    )


def read(setup: Setup) -> list[Row]:
    size = setup.size(GIB)
    with (
        setup.tensorkeep(*OVER_TCP) as server,
        serving(peer("flight_peer.py", "serve", size)) as flight_server,
    ):

        def flight(streams: int, batch_size: int) -> Mapping[str, float]:
            args = flight_server.address, size, streams, batch_size
            return figures(peer("flight_peer.py", "read", *args))

        setting, best_flight = tuned(flight, STREAM_COUNTS, [MIB, 4 * MIB])
        ours = setup.driver("read", "--server", server.address, "--size", size)
        tcp = setup.driver("tcp", "--size", size)
        trials: list[Trial] = [
            partial(figures, ours),
            partial(figures, tcp),
            best_flight,
        ]
        got = interleave(setup.runs, trials)

    row = partial(Row, f"Warm read of {size // MIB} MiB", "GB/s", got["read"])
    return [
        row("Raw TCP copy", got["tcp"], at_least=0.8),
        row(f"Arrow Flight ({setting})", got["flight"], at_least=1.1),
    ]


def write(setup: Setup) -> list[Row]:
    size = setup.size(GIB)

    def ours() -> Mapping[str, float]:
        with setup.tensorkeep(*OVER_TCP) as server:
            args = "--server", server.address, "--size", size
            return figures(setup.driver("write", *args))

    def minio(streams: int, part_size: int) -> Mapping[str, float]:
        with setup.minio() as server:
            args = server.address, size, streams, part_size
            return figures(peer("minio_peer.py", *args))

    def disk() -> Mapping[str, float]:
        with setup.scratch() as folder:
            args = "--file", folder / "data", "--size", size
            return figures(setup.driver("disk", *args))

    trials: list[Trial] = [
        ours,
        disk,
        partial(figures, setup.driver("sha256", "--size", size)),
    ]
    setting = "not installed"
    if shutil.which("minio"):
        setting, best_minio = tuned(minio, STREAM_COUNTS[1:], [16 * MIB, 64 * MIB])
        trials.append(best_minio)
    got = interleave(setup.runs, trials)

    row = partial(Row, f"Durable write of {size // MIB} MiB", "GB/s", got["write"])
    return [
        row(f"MinIO ({setting})", got["minio"], at_least=2),
        row("One core's SHA-256", got["sha256"], at_least=1.0),
        row("One write and sync of a file", got["disk"]),
    ]


def get(setup: Setup) -> list[Row]:
    count = setup.count(10_000)
    with setup.tensorkeep() as server, serving(setup.driver("bare-server")) as bare:
        commands = [
            setup.driver("get", "--server", server.address, "--count", count),
            setup.driver("bare-call", "--server", bare.address, "--count", count),
        ]
        got = interleave(setup.runs, [partial(figures, c) for c in commands])
    row = partial(Row, "Warm get of 4 KiB, median", "µs", got["get"])
    return [row("Empty unary gRPC call", got["bare-call"], at_most=1.3)]


def puts(setup: Setup) -> list[Row]:
    count = setup.count(1000)

    def ours() -> Mapping[str, float]:
        with setup.tensorkeep() as server:
            args = "--server", server.address, "--clients", CLIENTS, "--count", count
            return figures(setup.driver("puts", *args))

    def disk() -> Mapping[str, float]:
        with setup.scratch() as folder:
            args = "--file", folder / "log", "--count", 4 * count
            return figures(setup.driver("fsync", *args))

    def bare() -> Mapping[str, float]:
        with serving(setup.driver("bare-server")) as server:
            args = "--server", server.address, "--clients", CLIENTS, "--count", count
            return figures(setup.driver("bare-calls", *args))

    got = interleave(setup.runs, [ours, disk, bare])
    row = partial(Row, f"Durable 4 KiB puts, {CLIENTS} clients", "/s", got["puts"])
    return [
        row("Append and fsync to one file", got["fsync"], at_least=2),
        row(f"Empty unary gRPC calls, {CLIENTS} clients", got["bare-calls"]),
    ]
