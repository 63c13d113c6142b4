"""A version that is large enough to get a directory, and reads of a few blobs."""

import numpy as np

import calls
from samples import floats, safetensors_file
from stubs import pb

COUNT = 6000
ARRAYS = {f"layers.{i}.bias": np.full(3, i, np.float32) for i in range(COUNT)} | {
    "q.weight": np.arange(4, dtype=np.int8).reshape(2, 2),
    "q.weight_scale": floats(2),
}


def upload(stub, arrays=ARRAYS):
    files = {
        "model.safetensors": safetensors_file(arrays),
        "vae/model.safetensors": safetensors_file({"layers.7.bias": floats(5)}),
    }
    calls.upload(stub, "m", files, options={"metadata": {"k": "v"}})


def named(*names):
    return [calls.selector(name) for name in names]


def answers(stub):
    """What each method that selects blobs gives for each kind of selection."""
    some = named("layers.9.bias", "q.weight_scale", "layers.9.bias", "q.weight")
    return [
        (
            stub.Get(pb.GetRequest(ref="m", describe=True, **fields)),
            calls.manifest(stub, "m", **fields),
            list(stub.ReadBlobs(pb.ReadBlobsRequest(ref="m", **fields))),
        )
        for fields in [
            {"blobs": some, "dtype": "float16"},
            {"blobs": some},
            {"blobs": named(*list(ARRAYS)[::7])},
            {"blobs": [calls.selector("layers.5.bias", slice(1, 3))]},
            {"blobs": named("layers.7.bias"), "set": "vae"},
        ]
    ]
