"""How fast the same tensors go in, in each format."""

import json
import subprocess
import sys
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from format_writers import TENSOR_COUNT, WRITERS
from growth import MODEL, write_safetensors
from programs import ENV, GIB, MIB, Command, Setup, cost
from report import Row, interleave

BASELINE = "safetensors"
# The share of the baseline's rate that each should reach.
TARGETS = (
    dict.fromkeys(["npy", "gguf", "pytorch.dcp", "flax", "keras"], 0.8)
    | dict.fromkeys(["npz", "pytorch", "onnx", "caffe2.minidb"], 0.85)
    | {"paddle": None}
)


def tensors_of(source: Path, size: int) -> Iterator[bytes]:
    """The tensors of the baseline's file, which has `size` bytes in each."""
    with source.open("rb") as file:
        file.seek(-TENSOR_COUNT * size, 2)
        yield from iter(partial(file.read, size), b"")


def ask(command: Command) -> Any:
    return json.loads(subprocess.check_output([*map(str, command), "--json"], env=ENV))


def digests(shown: Any) -> list[str]:
    return sorted(b["digest"] for b in shown["blobs"] if b["kind"] == "tensor")


def warm(folder: Path) -> None:
    """The page cache may not hold the files of all the formats at once."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            while file.read(MIB):
                pass


def write_folders(setup: Setup, root: Path, size: int) -> tuple[list[str], list[str]]:
    """Fills root/FORMAT. Returns the formats, and the digests of their tensors."""
    source = root / BASELINE / "model.safetensors"
    source.parent.mkdir()
    write_safetensors(source, TENSOR_COUNT, size)
    formats = [BASELINE]
    with setup.tensorkeep() as server:
        cli = partial(setup.cli, server)
        cost(cli("push", source, MODEL))
        known = {entry["name"] for entry in ask(cli("formats"))["formats"]}
        for name in TARGETS:
            if name not in known:
                print(f"  skipped {name}: the server lacks it", file=sys.stderr)
                continue
            formats.append(name)
            (root / name).mkdir()
            if name in WRITERS:
                WRITERS[name](root / name, tensors_of(source, size), size)
            else:
                cost(cli("pull", MODEL, root / name, "--format", name))
        return formats, digests(ask(cli("show", MODEL)))


def measure(setup: Setup) -> list[Row]:
    size = setup.size(GIB)

    def trial(folder: Path, expected: list[str]) -> Mapping[str, float]:
        name = folder.name
        warm(folder)
        with setup.tensorkeep() as server:
            seconds = cost(setup.cli(server, "push", folder, MODEL)).seconds
            peak = server.peak_rss()
            found: list[str] = []
            # An npy file is a weight set of its own.
            for entry in ask(setup.cli(server, "show", MODEL))["sets"]:
                show = setup.cli(server, "show", MODEL, "--from", entry["name"])
                found += digests(ask(show))
        if sorted(found) != expected:
            raise RuntimeError(f"{name} gave other tensors than {BASELINE}")
        return {name: size / seconds / 1e9, f"{name} RSS": peak / MIB}

    with setup.scratch() as root:
        formats, expected = write_folders(setup, root, size // TENSOR_COUNT)
        got = interleave(
            setup.runs, [partial(trial, root / name, expected) for name in formats]
        )

    against = f"As {BASELINE}"
    rates = [
        Row(
            f"Push of {size // MIB} MiB as {name}",
            "GB/s",
            got[name],
            against,
            got[BASELINE],
            at_least=TARGETS[name],
        )
        for name in formats[1:]
    ]
    peaks = [
        Row(
            f"Highest RSS of server, push as {name}",
            "MiB",
            got[f"{name} RSS"],
            against,
            got[f"{BASELINE} RSS"],
            summary=max,
        )
        for name in formats[1:]
    ]
    return rates + peaks
