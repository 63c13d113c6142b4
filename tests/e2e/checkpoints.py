"""What every checkpoint of a real library must do."""

import hashlib

import numpy as np
import safetensors

import calls
from samples import folder_hashes


def described(tensor):
    """Of torch or NumPy: its dtype, its shape and a hash of its bytes."""
    if isinstance(tensor, np.ndarray):
        little = (
            tensor.astype(tensor.dtype.newbyteorder("<"))
            if tensor.dtype.byteorder == ">"
            else tensor
        )
        dtype, data = tensor.dtype.name, little.tobytes()
    else:
        import torch

        flat = torch.empty(tensor.numel(), dtype=tensor.dtype)
        flat.view(tensor.shape).copy_(tensor.detach())
        dtype = str(tensor.dtype).removeprefix("torch.")
        data = flat.view(torch.uint8).numpy().tobytes()
    return [dtype, list(tensor.shape), hashlib.sha256(data).hexdigest()]


def describe_all(tensors):
    return {name: described(tensor) for name, tensor in tensors.items()}


def stored(server, ref, **fields):
    """A weight set's tensors, described."""
    return {
        piece.blob: [
            piece.spec.dtype,
            list(piece.spec.shape),
            hashlib.sha256(data).hexdigest(),
        ]
        for piece, data in calls.read_blobs(server.stub, ref, **fields)
    }


def assert_gives(server, ref, folder, sets, scratch):
    """`sets` has the described tensors of each weight set. Returns the notices."""
    notices = server.cli_json("push", folder, ref)["notices"]
    server.cli("pull", ref, scratch / "pulled")
    assert folder_hashes(scratch / "pulled") == folder_hashes(folder)
    for number, (name, expected) in enumerate(sets.items()):
        assert stored(server, ref, set=name) == expected
        export = scratch / f"export{number}"
        server.cli("pull", ref, export, "--from", name, "--format", "safetensors")
        exported = {
            key: [tensor["shape"], hashlib.sha256(tensor["data"]).hexdigest()]
            for path in export.rglob("*.safetensors")
            for key, tensor in safetensors.deserialize(path.read_bytes())
        }
        assert exported == {key: fields[1:] for key, fields in expected.items()}
    return notices
