"""The baseline's tensors, in the formats that the server does not export.

Pickles are spelled out, to spare the cost of installing torch.
"""

import io
import struct
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

import h5py
import msgpack
import numpy as np

TENSOR_COUNT = 128
TOKEN_COUNT = 500_000  # At 20 bytes each.

# Vectors of float32, all of one size.
Tensors = Iterable[bytes]


def write_gguf(folder: Path, tensors: Tensors, size: int) -> None:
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
        file.writelines(tensors)


def pickled_text(value: str) -> bytes:
    return b"X" + struct.pack("<I", len(value)) + value.encode()


def pickled_int(value: int) -> bytes:
    return b"\x8a\x08" + struct.pack("<q", value)


def pickled_dict(items: Mapping[str, bytes]) -> bytes:
    return b"}(" + b"".join(pickled_text(k) + v for k, v in items.items()) + b"u"


def pickled_tensor(key: int, size: int) -> bytes:
    count = pickled_int(size // 4)
    storage = (
        pickled_text("storage") + b"ctorch\nFloatStorage\n" + pickled_text(str(key))
    )
    storage = b"(" + storage + pickled_text("cpu") + count + b"tQ"
    offset_shape_strides = b"K\x00" + count + b"\x85K\x01\x85"
    no_grad_or_hooks = b"\x89ccollections\nOrderedDict\n)R"
    call = b"(" + storage + offset_shape_strides + no_grad_or_hooks + b"tR"
    return b"ctorch._utils\n_rebuild_tensor_v2\n" + call


def torch_save(out: IO[bytes], value: bytes, storages: Tensors) -> None:
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("model/data.pkl", b"\x80\x02" + value + b".")
        for i, data in enumerate(storages):
            archive.writestr(f"model/data/{i}", data)
        archive.writestr("model/version", "3\n")


def write_pytorch(folder: Path, tensors: Tensors, size: int) -> None:
    state = {f"layers.{i}.weight": pickled_tensor(i, size) for i in range(TENSOR_COUNT)}
    with (folder / "model.pt").open("wb") as file:
        torch_save(file, pickled_dict(state), tensors)


def write_dcp(folder: Path, tensors: Tensors, size: int) -> None:
    """As four ranks write replicated tensors: each takes its share of them."""

    def instance(name: str, **fields: bytes) -> bytes:
        kind = f"ctorch.distributed.checkpoint.metadata\n{name}\n".encode()
        return kind + b")\x81" + pickled_dict(fields) + b"b"

    described, places = {}, b""
    for i, data in enumerate(tensors):
        name, path, item = f"layers.{i}.weight", f"__{i % 4}_0.distcp", io.BytesIO()
        torch_save(item, pickled_tensor(0, size), [data])
        with (folder / path).open("ab") as file:
            offset, length = file.tell(), file.write(item.getvalue())
        described[name] = instance(
            "TensorStorageMetadata", size=pickled_int(size // 4) + b"\x85"
        )
        places += instance("MetadataIndex", fqn=pickled_text(name), offset=b"K\x00\x85")
        places += instance(
            "StorageInfo",
            relative_path=pickled_text(path),
            offset=pickled_int(offset),
            length=pickled_int(length),
        )
    index = instance(
        "Metadata",
        state_dict_metadata=pickled_dict(described),
        storage_data=b"}(" + places + b"u",
    )
    (folder / ".metadata").write_bytes(b"\x80\x02" + index + b".")


def write_flax(folder: Path, tensors: Tensors, size: int) -> None:
    packer = msgpack.Packer()
    with (folder / "flax_model.msgpack").open("wb") as file:
        file.write(packer.pack_map_header(TENSOR_COUNT))
        for i, data in enumerate(tensors):
            array = msgpack.ExtType(1, packer.pack(([size // 4], "float32", data)))
            file.write(packer.pack(str(i)) + packer.pack({"kernel": array}))


def write_keras(folder: Path, tensors: Tensors, size: int) -> None:
    with h5py.File(folder / "model.weights.h5", "w") as file:
        for i, data in enumerate(tensors):
            file[f"layers/dense_{i}/vars/0"] = np.frombuffer(
                data, np.float32, size // 4
            )


WRITERS: Mapping[str, Callable[[Path, Tensors, int], None]] = {
    "gguf": write_gguf,
    "pytorch": write_pytorch,
    "pytorch.dcp": write_dcp,
    "flax": write_flax,
    "keras": write_keras,
}
