"""Gets a model into NumPy in one of several ways, and checks it against its file.

Usage: python_reader.py load|attach|file|hold ADDRESS REF FILE
"""

import json
import mmap
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

import tensorkeep

# The C library reuses a buffer this small, so checking takes no memory to speak of.
PIECE_BYTES = 1 << 16

Model = Mapping[str, NDArray[np.float32]]


def touch(model: Model) -> Model:
    """Reads one byte of every page."""
    for array in model.values():
        array.view(np.uint8)[:: mmap.PAGESIZE].max()
    return model


def check(model: Model, path: Path) -> None:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        if header.keys() != model.keys():
            sys.exit("the model has other tensors than its file")
        # The header is in the order of the data.
        for name in header:
            data = model[name].view(np.uint8)
            for at in range(0, len(data), PIECE_BYTES):
                piece = data[at : at + PIECE_BYTES].tobytes()
                if piece != file.read(len(piece)):
                    sys.exit(f"{name} has other bytes than the file")
        if file.read(1):
            sys.exit("the model has fewer bytes than its file")


def report(name: str, get: Callable[[], Model], path: Path, times: int = 1) -> None:
    model: Model = {}
    samples = []
    for _ in range(times):
        model = {}
        start = time.perf_counter()
        model = get()
        samples.append(time.perf_counter() - start)
    check(model, path)
    seconds = statistics.median(samples)
    print(name, sum(array.nbytes for array in model.values()) / seconds / 1e9)


def hold(client: tensorkeep.Client, ref: str, path: Path) -> None:
    """Takes a step at each line of input, so that memory is measured between them."""
    input()
    client.resolve(ref)
    print("connected", flush=True)
    input()
    model = client.attach(ref)
    check(model, path)
    print("attached", flush=True)
    sys.stdin.read()


def main() -> None:
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    task, address, ref, file = sys.argv[1:]
    client, path = tensorkeep.Client(address), Path(file)
    match task:
        case "load":
            client.load(ref)
            report(task, lambda: client.load(ref), path, times=9)  # As in C++.
        case "attach":
            report(task, lambda: touch(client.attach(ref)), path)
        case "file":
            safetensors.numpy.load_file(path)
            report(task, lambda: touch(safetensors.numpy.load_file(path)), path)
        case "hold":
            hold(client, ref, path)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
