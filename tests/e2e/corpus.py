"""What the real files of the corpus hold, by readers other than ours."""

import hashlib
import json
import os
import struct
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from stubs import ROOT

CORPUS = Path(os.environ.get("TENSORKEEP_CORPUS", ROOT.parent / "shared/corpus"))

SAFETENSORS_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}

# torch.load refuses the older form with weights_only=True. So these are the shapes
# and places of their float32 tensors, as pickletools' disassembly gives them.
OLDER_CHECKPOINTS = {
    "legacy_shared_storage.pt": {
        "view1": ([10], 553),
        "view2": ([20], 601),
        "view3": ([10], 689),
    },
    "legacy_uncloned_views.pt": {"tensor1": ([10], 473), "tensor2": ([10], 633)},
    "legacy_with_offsets.pt": {
        "tensor1": ([10], 559),
        "tensor2": ([5], 607),
        "tensor3": ([5], 635),
    },
    "simple_legacy.pt": {
        "weight": ([2, 3], 574),
        "bias": ([2], 606),
        "running_mean": ([2], 558),
    },
}


class Tensor(NamedTuple):
    # None where the file gives it no name of its own.
    name: str | None
    dtype: str
    shape: tuple
    sha256: str
    lod: tuple = ()
    # Scales and zero points.
    quantization: tuple = ((), ())


def of_bytes(name, dtype, shape, data):
    return Tensor(name, dtype, tuple(shape), hashlib.sha256(data).hexdigest())


def of_strings(name, shape, strings):
    """Hashed as the notes do."""
    data = b"".join(struct.pack("<Q", len(text)) + text for text in strings)
    return of_bytes(name, "string", shape, data)


def of_array(name, array):
    if array.dtype.kind == "U":
        return of_strings(name, array.shape, [text.encode() for text in array.flat])
    little = array.astype(array.dtype.newbyteorder("<"))
    return of_bytes(name, array.dtype.name, array.shape, little.tobytes())


def read_notes(path):
    """Caffe2, GraphEngine and Paddle: a file without notes has no tensors."""
    notes = path.with_name(f"{path.name}.expected.json")
    seen = set()
    for entry in json.loads(notes.read_text())["tensors"] if notes.exists() else []:
        quantization = [
            (entry[k],) if k in entry else () for k in ("scale", "zero_point")
        ]
        yield Tensor(
            None if entry["name"] in seen else entry["name"],
            entry["dtype"],
            tuple(entry["shape"]),
            entry["sha256"],
            tuple(map(tuple, entry.get("lod", ()))),
            (tuple(float(np.float32(s)) for s in quantization[0]), quantization[1]),
        )
        seen.add(entry["name"])


def read_safetensors(path):
    for name, entry in safetensors.deserialize(path.read_bytes()):
        dtype = SAFETENSORS_DTYPES[entry["dtype"]]
        yield of_bytes(name, dtype, entry["shape"], entry["data"])


def read_numpy(path):
    with warnings.catch_warnings(action="ignore"):  # Of files from Python 2.
        loaded = np.load(path, allow_pickle=False)
    arrays = {path.stem: loaded} if path.suffix == ".npy" else loaded
    return [of_array(name, array) for name, array in arrays.items()]


def read_gguf(path):
    import gguf

    # The library refuses this file for a repeated key. Its twin has the same values.
    path = path.with_name(path.name.replace("test-be-", "test-le-"))
    return [of_array(t.name, t.data) for t in gguf.GGUFReader(path).tensors]


def read_onnx(path):
    import onnx
    from onnx.numpy_helper import to_array

    if path.suffix == ".pb":
        tensor = onnx.load_tensor(path)
        return [of_array(tensor.name or path.stem, to_array(tensor))]
    graph = onnx.load(path).graph
    arrays = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant":
            array = to_array(node.attribute[0].t)
            # Scalars, shapes and axes stay in the graph.
            is_index = array.dtype in (np.int32, np.int64) and array.size <= 64
            if array.size > 1 and not is_index:
                arrays[node.output[0]] = array
    return [of_array(name, array) for name, array in arrays.items()]


def read_pytorch(path):
    if path.name in OLDER_CHECKPOINTS:
        data = path.read_bytes()
        return [
            of_array(name, np.ndarray(shape, "<f4", data, offset))
            for name, (shape, offset) in OLDER_CHECKPOINTS[path.name].items()
        ]

    import torch

    def walk(value, keys):
        if isinstance(value, torch.Tensor):
            data = value.detach().flatten().view(torch.uint8).numpy().tobytes()
            dtype = str(value.dtype).removeprefix("torch.")
            yield of_bytes(".".join(keys), dtype, value.shape, data)
        elif isinstance(value, dict):
            for key, item in value.items():
                yield from walk(item, [*keys, str(key)])

    return walk(torch.load(path, map_location="cpu", weights_only=True), [])


# By the folder at the top of the corpus.
READERS = {
    "caffe2": read_notes,
    "gguf": read_gguf,
    "graphengine": read_notes,
    "npy": read_numpy,
    "onnx": read_onnx,
    "paddle": read_notes,
    "pytorch": read_pytorch,
    "safetensors": read_safetensors,
}


def files_by_folder():
    """The files to push: all but the notes and licences."""
    folders = {}
    for path in sorted(CORPUS.glob("*/**/*")):
        folder = path.parent.relative_to(CORPUS)
        is_note = path.name.endswith(".expected.json") or folder.name == "LICENSES"
        if path.is_file() and not is_note:
            folders.setdefault(str(folder), []).append(path)
    return folders


def family_of(path):
    return path.relative_to(CORPUS).parts[0]


def tensors_of(path):
    return list(READERS[family_of(path)](path))
