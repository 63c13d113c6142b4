"""Makes the files that the tests push, and compares folders."""

import hashlib
import io
import json
import struct

import numpy as np
import safetensors.numpy

MIB = 1 << 20


def noise(size, seed=0):
    return np.random.default_rng(seed).bytes(size)


def floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def coarse(size, seed=0):
    """That many bytes of float32, which compress to a third: bfloat16 holds them."""
    bits = floats(size // 4, seed=seed).view(np.uint32) & np.uint32(0xFFFF0000)
    return bits.view(np.float32)


def tuned(array, seed=0):
    """Moves a twentieth of a coarse array by one step."""
    moves = np.random.default_rng(seed).random(array.shape) < 0.05
    return (array.view(np.uint32) + (moves.astype(np.uint32) << 16)).view(np.float32)


def weights(seed=0):
    """A small model; its largest tensor spans three chunks."""
    return {
        "embed.weight": floats(700, 900, seed=seed),
        "layer.0.bias": floats(33, seed=seed + 1).astype(np.float16),
        "layer.0.weight": floats(5, 6, 7, seed=seed + 2),
        "positions": np.arange(seed, seed + 100, dtype=np.int64),
    }


def safetensors_file(arrays):
    return safetensors.numpy.save(arrays, metadata={"format": "pt"})


def with_header(header, data=b""):
    """A safetensors file whose header is exactly this text."""
    return struct.pack("<Q", len(header.encode())) + header.encode() + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def raw_safetensors_file(tensors):
    """From {name: (dtype, shape, bytes)}, for what NumPy cannot hold."""
    header, end = {}, 0
    for name, (dtype, shape, data) in tensors.items():
        header[name] = entry(dtype, shape, end, end + len(data))
        end += len(data)
    data = b"".join(data for _, _, data in tensors.values())
    return with_header(json.dumps(header, ensure_ascii=False), data)


def sharded_files(arrays):
    """One shard for each tensor, and their index."""
    count = len(arrays)
    shard_of = {
        name: f"model-{i:05}-of-{count:05}.safetensors"
        for i, name in enumerate(arrays, start=1)
    }
    files = {shard_of[name]: safetensors_file({name: a}) for name, a in arrays.items()}
    index = json.dumps({"metadata": {}, "weight_map": shard_of})
    return files | {"model.safetensors.index.json": index.encode()}


def torch_file(arrays, *, zipped=True):
    import torch

    out = io.BytesIO()
    state = {name: torch.from_numpy(array) for name, array in arrays.items()}
    torch.save(state, out, _use_new_zipfile_serialization=zipped)
    return out.getvalue()


def only_safetensors(folder):
    """The one such file that a pull wrote, whatever its folder and stem."""
    (path,) = folder.rglob("*.safetensors")
    return path


def npy_file(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def write_folder(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


def sha256_of(path):
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def folder_hashes(folder):
    """{path: SHA-256}, less the files that pull keeps for itself."""
    return {
        str(path.relative_to(folder)): sha256_of(path)
        for path in folder.rglob("*")
        if path.is_file()
        and not any(
            p.startswith(".tensorkeep-") for p in path.relative_to(folder).parts
        )
    }


def hashes(files):
    return {path: hashlib.sha256(data).hexdigest() for path, data in files.items()}


def fingerprint(array):
    """Equal only for the same dtype, shape and bits, so NaN and -0 count."""
    return array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()


def assert_same(actual, expected):
    """For two arrays, or two dicts of them."""
    if isinstance(expected, dict):
        assert sorted(actual) == sorted(expected)
        for name in expected:
            assert fingerprint(actual[name]) == fingerprint(expected[name]), name
    else:
        assert fingerprint(actual) == fingerprint(expected)
