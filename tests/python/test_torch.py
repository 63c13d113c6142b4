"""PyTorch's tensors on the host."""

import warnings

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

import tensorkeep
from support import MIB, assert_same, random_bytes, torch_bytes

NAMES = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
NAMES += [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]
NAMES += [f"float8_{s}" for s in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
NAMES += ["bfloat16"]
GRID = torch.arange(24.0).reshape(4, 6)
WAVE = torch.complex(GRID, GRID + 1)


@pytest.mark.parametrize("name", NAMES)
def test_every_dtype_means_the_same_in_torch_and_numpy(client, ref, name):
    dtype = getattr(torch, name)
    raw = random_bytes(24 * dtype.itemsize) & (1 if name == "bool" else 255)
    tensor = torch.from_numpy(raw).view(dtype).reshape(4, 6)

    for layout in (tensor.T, tensor[1, 2], tensor[:0], tensor):
        client.put(ref, layout)
        assert_same(client.get(ref), layout)
        # Any device but "cpu" has torch allocate, as a GPU does.
        assert_same(client.get(ref, device="cpu:0"), layout)

    as_numpy = raw.view(getattr(ml_dtypes, name, name)).reshape(4, 6)
    assert_same(client.get(ref, framework="numpy"), as_numpy)
    client.put(ref, as_numpy)
    assert_same(client.get(ref, framework="torch"), tensor)


def test_pairs_of_4_bit_floats_are_stored_as_safetensors_stores_them(client, ref):
    pairs = torch.from_numpy(random_bytes(12)).view(torch.float4_e2m1fn_x2).view(3, 4)
    client.save(ref, {"w": pairs, "t": pairs.T})

    assert client.manifest(ref).blobs["w"].shape == (3, 8)
    assert_same(client.load(ref), {"w": pairs, "t": pairs.T})
    theirs = safetensors.torch.save({"w": pairs})
    ours = client.read_file(ref, "model.safetensors")
    assert (
        dict(safetensors.deserialize(ours))["w"]
        == (dict(safetensors.deserialize(theirs))["w"])
    )
    low_halves = client.get(ref, "w", framework="numpy").view(np.uint8)[:, ::2]
    assert_same(low_halves.ravel(), torch_bytes(pairs) & 15)

    client.put(ref, np.zeros(4, ml_dtypes.float6_e2m3fn))
    with pytest.raises(tensorkeep.UnsupportedError, match=r"'value'.*float6_e2m3fn"):
        client.get(ref, framework="torch")


VIEWS = {
    "offset": GRID[2:],
    "stepped": GRID[::2, 1::2],
    "expanded": GRID[0].expand(3, 6),
    "channels last": GRID.view(1, 2, 3, 4).to(memory_format=torch.channels_last),
    "conjugate": WAVE.conj(),
    "negative": WAVE.conj().imag,
    "contiguous negative": WAVE[:1, :1].conj().imag,
    "requires grad": GRID.clone().requires_grad_(),
    "in a graph": GRID.clone().requires_grad_().T * 2,
    "parameter": torch.nn.Parameter(GRID.clone()),
}


@pytest.mark.parametrize("wait", [True, False])
def test_views_keep_their_values(client, ref, wait):
    client.save(ref, VIEWS | {"plain": WAVE}, wait=wait)
    client.flush()
    state = client.load(ref)
    assert_same(state, {k: v.detach() for k, v in VIEWS.items()} | {"plain": WAVE})
    assert torch.equal(state["conjugate"].imag, -(GRID + 1))
    assert all(t.is_contiguous() and not t.requires_grad for t in state.values())


def test_loaded_tensors_can_be_trained(client, ref):
    client.put(ref, GRID)
    weight = torch.nn.Parameter(client.get(ref))
    weight.sum().backward()
    torch.optim.SGD([weight], lr=1).step()
    assert torch.equal(weight, GRID - 1)


def test_tied_weights_load_under_both_names_and_are_stored_once(client, namespace, ref):
    weight = torch.from_numpy(random_bytes(3 * MIB))
    client.save(ref, {"embed": weight, "head": weight})

    assert_same(client.load(ref), {"embed": weight, "head": weight})
    (usage,) = (u for u in client.usage() if u.namespace == namespace)
    assert (usage.logical_bytes, usage.stored_bytes) == (6 * MIB, 3 * MIB)


def test_each_array_of_a_mixed_state_keeps_its_framework(client, ref):
    state = {"t": GRID, "n": GRID.numpy(), "s": np.float64(0.5)}
    client.save(ref, state)
    assert_same(client.load(ref), state)
    assert_same(client.load(ref, device="as-saved"), state)
    assert_same(client.load(ref, framework="torch"), state | {"n": GRID})
    assert_same(client.load(ref, framework="numpy"), state | {"t": GRID.numpy()})


def test_the_default_device_of_torch_is_not_used(client, ref):
    state = {"strided": GRID.T, "empty": GRID[:0]}
    with torch.device("meta"):
        client.save(ref, state)
        loaded = client.load(ref)
    assert_same(loaded, state)


class Wrapper(torch.Tensor):
    @classmethod
    def __torch_dispatch__(cls, *args, **kwargs):
        raise NotImplementedError


def freed():
    tensor = torch.ones(8)[2:]
    tensor.untyped_storage().resize_(0)
    return tensor


REFUSED = {
    "sparse_coo": GRID.to_sparse,
    "sparse_csr": GRID.to_sparse_csr,
    "quantized": lambda: torch.quantize_per_tensor(GRID, 1, 0, torch.qint8),
    "meta": lambda: GRID.to("meta"),
    "nested": lambda: torch.nested.nested_tensor([GRID, GRID[1:]]),
    "complex32": lambda: WAVE.to(torch.complex32),
    "lazy": lambda: torch.nn.LazyLinear(2).weight,
    "Wrapper": lambda: torch.Tensor._make_wrapper_subclass(Wrapper, (2,)),
    "freed": freed,
    "torch.layout": lambda: torch.strided,
    "give its state_dict": lambda: torch.nn.Linear(1, 1),
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_stored_is_refused_by_name(client, ref, words):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Several are prototypes, or deprecated.
        value = REFUSED[words]()
    with pytest.raises(tensorkeep.UnsupportedError, match=rf"state\['x'\]: .*{words}"):
        client.save(ref, {"fine": GRID, "x": value})
    assert client.models(ref) == []


def test_devices_that_cannot_be_used(client, ref):
    client.put(ref, GRID)
    for device in ("meta", "abacus", "cuda:x"):
        with pytest.raises(tensorkeep.InvalidRequestError, match=device):
            client.get(ref, device=device)
    for device in ("cuda:99", torch.device("mps")):
        with pytest.raises(tensorkeep.DeviceUnavailableError, match=str(device)):
            client.get(ref, device=device)
    with pytest.raises(ValueError, match="NumPy arrays cannot be on 'cuda'"):
        client.get(ref, framework="numpy", device="cuda")
    with pytest.raises(ValueError, match="unknown framework 'tf'"):
        client.get(ref, framework="tf")


def test_a_device_that_only_torch_can_reach_is_served_through_the_host(
    client, ref, monkeypatch
):
    monkeypatch.setattr("tensorkeep._torch.is_direct", lambda device: False)
    state = {"w": GRID, "narrow": GRID.to(torch.float8_e5m2), "step": 3}
    client.save(ref, state)
    assert_same(client.load(ref, device="cpu:0"), state)


def test_without_torch_its_tensors_come_back_as_numpy(server, client, ref):
    client.save(ref, {"w": GRID, "v": GRID})
    out, err = server.run(
        """
        sys.modules["torch"] = None
        print(type(client.load(ref)["w"]))
        try:
            client.load(ref, framework="torch")
        except ImportError as error:
            print(error)
        """,
        ref,
    )
    assert "numpy.ndarray" in out
    assert "pip install torch" in out
    assert err.count("torch is not installed") == 1
