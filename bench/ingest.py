"""How fast the same tensors go in, in each format."""

import json
import struct
import subprocess
import sys
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from growth import MODEL, write_safetensors
from programs import ENV, GIB, MIB, Command, Setup, cost
from report import Row, interleave

BASELINE = "safetensors"
# The share of the baseline's rate that each should reach.
TARGETS = {"npy": 0.8, "gguf": 0.8, "paddle": None} | dict.fromkeys(
    ["npz", "pytorch", "onnx", "caffe2.minidb"], 0.85
)

TENSOR_COUNT = 128
TOKEN_COUNT = 500_000  # At 20 bytes each.


def tensors_of(source: Path, size: int) -> Iterator[bytes]:
    """The tensors of the baseline's file, which has `size` bytes in each."""
    with source.open("rb") as file:
        file.seek(-TENSOR_COUNT * size, 2)
        yield from iter(partial(file.read, size), b"")


def write_gguf(folder: Path, source: Path, size: int) -> None:
    def text(value: str) -> bytes:
        return struct.pack("<Q", len(value)) + value.encode()

    with (folder / "model.gguf").open("wb") as file:
        file.write(b"GGUF" + struct.pack("<IQQ", 3, TENSOR_COUNT, 1))
        array_of_strings = struct.pack("<IIQ", 9, 8, TOKEN_COUNT)
        file.write(text("tokenizer.ggml.tokens") + array_of_strings)
        file.writelines(text(f"token{i:07}") for i in range(TOKEN_COUNT))
        for i in range(TENSOR_COUNT):
            float_vector = struct.pack("<IQIQ", 1, size // 4, 0, i * size)
            file.write(text(f"blk.{i}.weight") + float_vector)
        file.write(bytes(-file.tell() % 32))
        file.writelines(tensors_of(source, size))


def write_pytorch(folder: Path, source: Path, size: int) -> None:
    """A state dict as torch.save lays it out, without the cost of installing torch."""

    def text(value: str) -> bytes:
        return b"X" + struct.pack("<I", len(value)) + value.encode()

    def item(i: int) -> bytes:
        count = b"J" + struct.pack("<i", size // 4)
        storage = text("storage") + b"ctorch\nFloatStorage\n" + text(str(i))
        storage = b"(" + storage + text("cpu") + count + b"tQ"
        offset_shape_strides = b"K\x00" + count + b"\x85K\x01\x85"
        no_grad_or_hooks = b"\x89ccollections\nOrderedDict\n)R"
        call = b"(" + storage + offset_shape_strides + no_grad_or_hooks + b"tR"
        return (
            text(f"layers.{i}.weight") + b"ctorch._utils\n_rebuild_tensor_v2\n" + call
        )

    items = b"".join(map(item, range(TENSOR_COUNT)))
    with zipfile.ZipFile(folder / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02}(" + items + b"u.")
        for i, data in enumerate(tensors_of(source, size)):
            archive.writestr(f"model/data/{i}", data)
        archive.writestr("model/version", "3\n")


# The server exports the other formats.
WRITERS: Mapping[str, Callable[[Path, Path, int], None]] = {
    "gguf": write_gguf,
    "pytorch": write_pytorch,
}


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
                WRITERS[name](root / name, source, size)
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
