"""How memory and time grow with the size of a model and the count of its parts."""

import filecmp
import json
import os
import struct
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from programs import GIB, MIB, Setup, cost, figures
from report import Row, interleave

MODEL = "bench/model"


def write_safetensors(path: Path, tensor_count: int, tensor_size: int) -> None:
    """Writes random tensors, without ever holding many of their bytes."""
    entries = (
        f'"{path.stem}.layers.{i}.weight":'
        + json.dumps(
            {
                "dtype": "F32",
                "shape": [tensor_size // 4],
                "data_offsets": [i * tensor_size, (i + 1) * tensor_size],
            }
        )
        for i in range(tensor_count)
    )
    header = f"{{{','.join(entries)}}}".encode()
    header += b" " * (-len(header) % 8)
    size = tensor_count * tensor_size
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        for at in range(0, size, MIB):
            file.write(os.urandom(min(MIB, size - at)))


def check_copy(file: Path, folder: Path) -> None:
    if not filecmp.cmp(file, folder / file.name, shallow=False):
        raise RuntimeError(f"{file.name} came back changed")


def memory(setup: Setup) -> list[Row]:
    tensor_size, cache_size = setup.size(256 * MIB), setup.size(GIB)
    tensor_count = 32

    def trial(file: Path) -> Mapping[str, float]:
        with setup.tensorkeep(cache_size=cache_size) as server, setup.scratch() as out:
            push = cost(setup.cli(server, "push", file, MODEL))
            pull = cost(setup.cli(server, "pull", MODEL, out))
            check_copy(file, out)
            return {
                "server": server.peak_rss() / MIB,
                "push": push.peak_rss / MIB,
                "pull": pull.peak_rss / MIB,
            }

    with setup.scratch() as folder:
        file = folder / "model.safetensors"
        write_safetensors(file, tensor_count, tensor_size)
        got = interleave(setup.runs, [partial(trial, file)])

    def row(name: str, limit_name: str, limit: int) -> Row:
        size = tensor_count * tensor_size // MIB
        measure = f"Highest RSS of {name}, {size:,} MiB model"
        return Row(
            measure, "MiB", got[name], limit_name, [limit], at_most=1, summary=max
        )

    budget = cache_size // MIB
    return [
        row("server", f"Cache of {budget:,} MiB, plus 256", budget + 256),
        row("push", "Fixed limit", 128),
        row("pull", "Fixed limit", 128),
    ]


def tenfold(
    setup: Setup, things: str, few: int, trial: Callable[[int], Mapping[str, float]]
) -> list[Row]:
    """Compares the seconds of each step of trial(10 * few) with trial(few)'s."""
    steps: dict[str, None] = {}

    def labelled(count: int) -> Mapping[str, float]:
        seconds = trial(count)
        steps.update(dict.fromkeys(seconds))
        return {f"{step} {count}": value for step, value in seconds.items()}

    many = 10 * few
    got = interleave(setup.runs, [partial(labelled, few), partial(labelled, many)])
    return [
        Row(
            f"{step.capitalize()} {many:,} {things}",
            "s",
            got[f"{step} {many}"],
            f"The same with {few:,}",
            got[f"{step} {few}"],
            at_most=12,
        )
        for step in steps
    ]


def tensors(setup: Setup) -> list[Row]:
    def trial(count: int) -> Mapping[str, float]:
        with setup.tensorkeep() as server, setup.scratch() as folder:
            file, out = folder / "model.safetensors", folder / "out"
            write_safetensors(file, count, tensor_size=256)
            seconds = {
                "push": cost(setup.cli(server, "push", file, MODEL)).seconds,
                "show": cost(setup.cli(server, "show", MODEL, "--json")).seconds,
                "pull": cost(setup.cli(server, "pull", MODEL, out)).seconds,
            }
            check_copy(file, out)
            return seconds

    return tenfold(setup, "tensors", setup.count(10_000), trial)


def versions(setup: Setup) -> list[Row]:
    def trial(count: int) -> Mapping[str, float]:
        with setup.tensorkeep() as server:
            args = "--server", server.address, "--count", count
            return figures(setup.driver("versions", *args))

    return tenfold(setup, "versions", setup.count(2000), trial)
