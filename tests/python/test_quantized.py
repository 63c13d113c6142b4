"""Quantized tensors come out as their values, never as bare codes."""

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.api import CheckpointException

import tensorkeep
from support import PATIENCE_SECONDS, assert_same
from tensorkeep.distributed import StorageReader

pytestmark = pytest.mark.filterwarnings("ignore:torch.", "ignore:TypedStorage")

VALUES = torch.randn(5, 6, generator=torch.Generator().manual_seed(0))


def by_channel(axis, dtype):
    count = VALUES.shape[axis]
    scales = torch.linspace(0.021, 0.07, count, dtype=torch.float64)
    return torch.quantize_per_channel(VALUES, scales, torch.arange(count), axis, dtype)


WEIGHTS = {
    "qint8": lambda: torch.quantize_per_tensor(VALUES, 0.031, -2, torch.qint8),
    "quint8": lambda: torch.quantize_per_tensor(VALUES, 0.031, 120, torch.quint8),
    "qint32": lambda: torch.quantize_per_tensor(VALUES, 1.3e-8, 5, torch.qint32),
    "rows": lambda: by_channel(0, torch.qint8),
    "columns": lambda: by_channel(1, torch.quint8),
}


@pytest.fixture
def push(client, ref, tmp_path):
    def push_state(state):
        torch.save(state, tmp_path / "pytorch_model.bin")
        return client.push(tmp_path, ref)

    return push_state


@pytest.fixture(params=WEIGHTS)
def weight(request, push):
    tensor = WEIGHTS[request.param]()
    push({"w": tensor})
    return tensor


def whole_reads(client, ref, **options):
    return [
        client.get(ref, **options),
        client.get(ref, "w", dtype="float16", **options),
        client.load(ref, **options)["w"],
        client.load(ref, names=["w"], device="as-saved", **options)["w"],
        client.attach(ref, **options)["w"],
        client.open(ref, **options).get_tensor("w"),
    ]


def test_torch_gets_the_tensor_that_it_saved(client, ref, weight):
    for tensor in whole_reads(client, ref, framework="torch"):
        assert (tensor.dtype, tensor.qscheme()) == (weight.dtype, weight.qscheme())
        assert_same(tensor.dequantize(), weight.dequantize())


@pytest.mark.parametrize("framework", [None, "numpy", "dlpack"])
def test_other_frameworks_get_its_values(client, ref, weight, framework):
    for array in whole_reads(client, ref, framework=framework):
        assert_same(np.from_dlpack(array), weight.dequantize().numpy())


def test_slices_are_values_and_codes_are_asked_for(client, ref, weight):
    reader, values = client.open(ref), weight.dequantize().numpy()
    for index in (
        ...,
        2,
        np.s_[:, 4],
        np.s_[::-2, 1::3],
        np.s_[None, 3:3],
        (1, 2, ...),
        [2, 0, 2],
        np.s_[[1, 0], 1::3],
    ):
        assert_same(reader["w"][index], values[index])
    assert_same(np.asarray(reader["w"]), values)
    assert reader["w"].dtype == "float32"
    assert_same(reader.get_codes("w"), weight.int_repr().numpy())


def test_floats_are_filled_with_values_and_integers_refused(client, ref, weight):
    def by_dcp(_, state):
        dcp.load(state, storage_reader=StorageReader(client, ref))

    for fill in client.load_into, by_dcp:
        for dtype in torch.float32, torch.float64:
            fill(ref, state := {"w": torch.zeros(5, 6, dtype=dtype)})
            assert_same(state["w"], weight.dequantize().to(dtype))
        with pytest.raises(
            (tensorkeep.MismatchError, CheckpointException), match="quantized"
        ):
            fill(ref, {"w": torch.zeros_like(weight.int_repr())})


def test_following_notices_a_new_scale_for_the_same_codes(client, ref, push):
    def scaled(scale):
        return {
            "w": torch.quantize_per_tensor(
                torch.full([3], scale), scale, 0, torch.qint8
            )
        }

    push(scaled(0.5))
    with client.follow(ref, target := {"w": np.zeros(3)}) as live:
        assert target["w"].tolist() == [0.5] * 3
        assert push(scaled(4.0)) == live.swap(wait=PATIENCE_SECONDS)
    assert target["w"].tolist() == [4] * 3


@pytest.mark.parametrize("bias", [True, False])
def test_a_quantized_module_is_loaded(client, ref, push, bias):
    source, target = (
        torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(6, 2, bias)))
        for _ in range(2)
    )
    push(source.state_dict())
    client.load_into(ref, target)
    assert torch.equal(target(VALUES), source(VALUES))
