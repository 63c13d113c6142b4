"""State dicts of any size from real weights, and a safetensors file's best showing."""

import importlib
import json
import mmap
import os
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
READ_BYTES = 8 << 20

State = dict[str, NDArray[np.generic]]


def bits(array: NDArray[np.generic]) -> NDArray[np.uint16]:
    return array.reshape(-1).view(np.uint16)


def real_state(size: int) -> State:
    """The model's bfloat16 tensors over and over, rotated so that no chunk repeats."""
    hub = importlib.import_module("huggingface_hub")
    real = safetensors.numpy.load_file(hub.hf_hub_download(MODEL, "model.safetensors"))
    state: State = {}
    left = size // 2
    for turn in count():
        # The embedding goes last, so that a small state has many tensors too.
        for name in sorted(real, key=lambda name: ("embed" in name, name)):
            if left == 0:
                return state
            elements = np.roll(bits(real[name]), turn)[:left]
            state[f"{turn}.{name}"] = elements.view(ml_dtypes.bfloat16)
            left -= len(elements)
    raise AssertionError("count() has no end")


def nudged(state: State) -> State:
    """As a few steps of training leave it: one weight in eight moves by a step."""
    random = np.random.default_rng(1)
    steps = (random.integers(8, size=1 << 20) == 0).astype(np.uint16)
    return {
        name: (bits(array) ^ np.resize(steps, array.size)).view(array.dtype)
        for name, array in state.items()
    }


def wipe(state: State) -> State:
    for array in state.values():
        bits(array).fill(0)
    return state


def check(loaded: State, saved: State) -> None:
    if not all(np.array_equal(bits(loaded[n]), bits(saved[n])) for n in saved):
        raise RuntimeError("other weights came back than were saved")


def drop_from_page_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sync(path: Path) -> None:
    """Makes a new file durable."""
    for entry in (path, path.parent):
        handle = os.open(entry, os.O_RDONLY)
        os.fsync(handle)
        os.close(handle)


def save_durably(state: State, path: Path) -> None:
    safetensors.numpy.save_file(state, path)
    sync(path)


def offsets_in(path: Path) -> dict[str, int]:
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        start = file.tell()
    return {name: start + entry["data_offsets"][0] for name, entry in header.items()}


def load_by_mapping(path: Path, target: State) -> None:
    """As safetensors' `load_file` and `load_state_dict` do, with no copy between."""
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    for name, offset in offsets_in(path).items():
        into = bits(target[name])
        into[:] = np.frombuffer(mapped, np.uint16, into.size, offset)


def load_by_reading(path: Path, target: State) -> None:
    """On every core, straight into the target."""
    pieces = [
        (bits(target[name]).view(np.uint8)[at : at + READ_BYTES].data, offset + at)
        for name, offset in offsets_in(path).items()
        for at in range(0, target[name].nbytes, READ_BYTES)
    ]
    with path.open("rb") as file, ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda one: os.preadv(file.fileno(), [one[0]], one[1]), pieces))
