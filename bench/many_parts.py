"""Versions of very many blobs, amid other reads."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from growth import MODEL, check_copy, tenfold, write_safetensors
from programs import Command, Server, Setup, cost, figures, peer, running
from report import Row, interleave

# A server that uses less than this share of a core has ended its background work.
IDLE_SHARE = 0.2
IDLE_CHECK_SECONDS = 0.25


@contextmanager
def small_gets(server: Server) -> Iterator[None]:
    with running(peer("small_getter.py", server.address)) as getter:
        if not getter.stdout or not getter.stdout.readline():
            raise RuntimeError("the small gets did not start")
        yield
        if getter.poll() is not None:
            raise RuntimeError("a small get failed")


def cpu_seconds(command: Command, *servers: Server) -> float:
    """Of the client and the servers, with what those go on to do in the background."""

    def used() -> float:
        return sum(server.cpu_seconds() for server in servers)

    start = used()
    client = cost(command).cpu_seconds
    while True:
        before = used()
        time.sleep(IDLE_CHECK_SECONDS)
        if used() - before < IDLE_SHARE * IDLE_CHECK_SECONDS:
            return client + used() - start


def blobs(setup: Setup) -> list[Row]:
    def trial(count: int) -> Mapping[str, float]:
        with (
            setup.tensorkeep() as server,
            setup.tensorkeep() as target,
            setup.scratch() as folder,
            small_gets(server),
        ):
            file, out = folder / "model.safetensors", folder / "out"
            write_safetensors(file, count, tensor_size=256)
            cli = partial(setup.cli, server)
            copy = cli("copy", MODEL, "--to", target.address)
            seconds = {
                "push": cpu_seconds(cli("push", file, MODEL), server),
                "pull": cpu_seconds(cli("pull", MODEL, out), server),
                "copy": cpu_seconds(copy, server, target),
            }
            check_copy(file, out)
            return seconds

    return tenfold(setup, "blobs, in CPU time", setup.count(40_000), trial)


def one_blob(setup: Setup) -> list[Row]:
    """Gets from three versions in turn, whose manifests do not fit the cache."""
    sizes = {"large": setup.count(140_000), "small": setup.count(100)}
    with setup.tensorkeep() as server, setup.scratch() as folder:
        for name, count in sizes.items():
            for _ in range(3):
                write_safetensors(folder / "model.safetensors", count, tensor_size=256)
                push = "push", folder / "model.safetensors", f"bench/{name}"
                cpu_seconds(setup.cli(server, *push), server)
        commands = [
            peer("blob_getter.py", server.address, name, count, setup.count(300))
            for name, count in sizes.items()
        ]
        got = interleave(setup.runs, [partial(figures, c) for c in commands])
    measure = f"Get one of {sizes['large']:,} tensors, slowest of three versions"
    return [Row(measure, "µs", got["large"], f"One of {sizes['small']}", got["small"])]
