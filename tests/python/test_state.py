"""Nested state, and its stored encoding."""

import json
import math
import random
from collections import Counter, OrderedDict, defaultdict, namedtuple

import numpy as np
import pytest
import safetensors.numpy
import torch

import tensorkeep
from support import assert_same

STRUCTURE = "tensorkeep.structure"
A, B, C = (np.full(2, n, np.int8) for n in (1, 2, 3))

# Stored data: every later release must read this. Never change it.
GOLDEN_DOCUMENT = (
    b'{"version":1,"state":{"dict":['
    b'["model",{"ordered_dict":[["w",{"torch":"model.w~2"}]]}],'
    b'["model.w",{"numpy":"model.w"}],'
    b'[7,[null,true,-3,1.0,"\\u00e9",{"tuple":[{"scalar":"7.5.0"}]}]],'
    b'[{"tuple":[1,"a"]},{"counter":[[30,2]]}],'
    b'["big",{"int":"-0x10000000000000000"}],'
    b'["odd",[{"float":"-inf"},{"float":"nan"},{"complex":[1.5,{"float":"inf"}]}]],'
    b'["raw",{"bytes":"AP8="}],'
    b'["names",{"binary":"names"}]]}}'
)
GOLDEN_STATE = {
    "model": OrderedDict(w=torch.ones(2)),
    "model.w": A,
    7: [None, True, -3, 1.0, "é", (np.float64(0.5),)],
    (1, "a"): Counter({30: 2}),
    "big": -(2**64),
    "odd": [-math.inf, math.nan, complex(1.5, math.inf)],
    "raw": b"\0\xff",
    "names": np.array([b"ab", b"c"]),
}


def push_document(client, ref, folder, document, arrays):
    """Stores a structure as no part of the package would."""
    blobs = arrays | {STRUCTURE: np.frombuffer(document, np.uint8)}
    safetensors.numpy.save_file(blobs, folder / "model.safetensors")
    client.push(folder, ref)


def test_the_golden_state_is_written_as_version_1(client, ref):
    client.save(ref, GOLDEN_STATE)
    assert client.get(ref, STRUCTURE, framework="numpy").tobytes() == GOLDEN_DOCUMENT
    assert_same(client.load(ref), GOLDEN_STATE)


def test_the_golden_document_is_read(client, ref, tmp_path):
    arrays = {
        "model.w~2": np.ones(2, np.float32),
        "model.w": A,
        "7.5.0": np.array(0.5),
    }
    # safetensors has no strings; the test above reads that entry.
    document = GOLDEN_DOCUMENT.replace(b',["names",{"binary":"names"}]', b"")
    push_document(client, ref, tmp_path, document, arrays)
    expected = {k: v for k, v in GOLDEN_STATE.items() if k != "names"}
    assert_same(client.load(ref), expected)


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        (b'{"version":2,"state":{"later":[]}}', "NEWER_FORMAT"),
        (b"\xff not json", "INVALID_TENSOR"),
        (b"[" * 100_000, "INVALID_TENSOR"),
        (b'{"version":1,"state":[]}', "INVALID_TENSOR"),
        (b'{"version":1,"state":{"dict":[["a",{"pickle":""}]]}}', "INVALID_TENSOR"),
        (b'{"version":1,"state":{"dict":[["a",{"numpy":"b"}]]}}', "INVALID_TENSOR"),
        (b'{"version":1,"state":{"dict":[[{"numpy":"a"},1]]}}', "INVALID_TENSOR"),
    ],
    ids=range(7),
)
def test_a_document_that_cannot_be_read(client, ref, tmp_path, document, reason):
    push_document(client, ref, tmp_path, document, {"a": A})
    with pytest.raises(tensorkeep.Error) as raised:
        client.load(ref)
    assert raised.value.reason == reason
    assert_same(client.load(ref, names=["a"]), {"a": A})


def test_a_flat_dict_is_only_its_own_blobs(client, ref):
    state = {"z": A, "a.b": B, "": C, "with space/é": A}
    client.save(ref, state)
    assert list(client.manifest(ref).blobs) == list(state)
    assert_same(client.load(ref), state)
    assert_same(client.load(ref, names=["a.b", "z"]), {"a.b": B, "z": A})
    assert client.load(ref, names=[]) == {}


@pytest.mark.parametrize(
    "state",
    [
        {},
        {"only": "plain"},
        {"a": A, "empty": {}, "list": [], "tuple": ()},
        {"a": {"b": A}, "a.b": B, "a.b~2": C},
        {"a.b": {"c": A}, "a": {"b.c": B, "b": {"c": C}}},
        {1: A, "1": B, 2.5: C, None: A, b"k": B, False: C},
        {STRUCTURE: A},
        {"tensorkeep": {"structure": A}},
        {"n": [2**53 - 1, 2**53, 10**5000 // 10**4990, -0.0, 1e-320, 0.1, "\ud800"]},
        {"python": random.Random(0).getstate()},
        {"legacy": np.random.RandomState(0).get_state()},
        {"pcg": np.random.default_rng(0).bit_generator.state},
    ],
)
def test_states_come_back_exactly(client, ref, state):
    client.save(ref, state)
    assert_same(client.load(ref), state)


def test_plain_values_are_not_limited_like_metadata(client, ref):
    state = {"history": [n / 7 for n in range(150_000)], "huge": 7**10_000}
    client.save(ref, state)
    assert client.load(ref) == state
    assert client.manifest(ref).blobs[STRUCTURE].nbytes > 2 << 20


def test_subclasses_come_back_as_their_bases(client, ref):
    pair = namedtuple("Pair", "x y")(1, 2)
    state = {"a": defaultdict(int, x=1), "b": pair, "c": torch.Size([2])}
    client.save(ref, state | {"d": bytearray(b"x"), "e": torch.__version__})
    plain = {"a": {"x": 1}, "b": (1, 2), "c": (2,), "d": b"x"}
    assert_same(client.load(ref), plain | {"e": "".join(torch.__version__)})


def test_a_nested_state_survives_a_pull_and_a_push(client, ref, tmp_path):
    state = {"model": {"w": torch.ones(3)}, "optimizer": {"state": {0: A}}, "step": 9}
    client.save(ref, state, files={"config.json": json.dumps({"a": 1})})

    client.pull(ref, tmp_path)
    pulled = safetensors.numpy.load_file(tmp_path / "model.safetensors")
    assert pulled.keys() == {"model.w", "optimizer.state.0", STRUCTURE}
    client.push([tmp_path / "model.safetensors"], f"{ref}-copy")
    assert_same(client.load(f"{ref}-copy"), state)


def test_refusals_name_the_place(client, ref):
    cycle = []
    cycle.append(cycle)
    for state, message in [
        ({"a": [0, range(2)]}, r"state\['a'\]\[1\]: range cannot be stored"),
        ({"a": {3: print}}, r"state\['a'\]\[3\]: builtin_function"),
        ({"a": {frozenset(): 1}}, r"state\['a'\]: frozenset cannot be a key"),
        ({"a": cycle}, r"state\['a'\]\[0\]\[0\] contains itself"),
        ({"\ud800": A}, "not UTF-8"),
        ({"a\0": A}, "blob name"),
        ({"a" * 3000: A}, "2048"),
    ]:
        with pytest.raises(tensorkeep.Error, match=message):
            client.save(ref, state)
    assert client.models(ref) == []


# Stored data, as the document above is.
GOLDEN_MODULES = '{"ordered_dict":[["",{"dict":[["version",2]]}]]}'


@pytest.mark.parametrize("device", [None, "as-saved"])
def test_a_modules_versions_are_kept(client, ref, device):
    state = torch.nn.BatchNorm1d(2).state_dict()
    client.save(ref, state)
    assert list(client.manifest(ref).blobs) == list(state)
    assert client.load(ref, device=device)._metadata == {"": {"version": 2}}
    stored, _, _ = client._client().load(ref, "", [], (None, None))
    assert stored["tensorkeep.modules"] == GOLDEN_MODULES

    state.clear()
    client.save(ref, {"m": state})
    assert client.load(ref, device=device)["m"]._metadata == {"": {"version": 2}}
    document = client.get(ref, STRUCTURE, framework="numpy").tobytes().decode()
    assert f'{{"state_dict":[[],{GOLDEN_MODULES}]}}' in document


def test_the_versions_of_very_many_modules_are_kept(client, ref):
    state = OrderedDict(w=A)
    state._metadata = {f"layers.{i}": {"version": 1} for i in range(40_000)}
    client.save(ref, state)
    assert client.load(ref)._metadata == state._metadata


def test_numpy_keys_become_numbers(client, ref):
    client.save(ref, {"milestones": Counter(np.array([3, 5]))})
    assert_same(client.load(ref), {"milestones": Counter([3, 5])})


@pytest.mark.parametrize("framework", [None, "numpy"])
def test_get_does_not_count_the_structure(client, ref, framework):
    client.save(ref, {"w": A, "step": 3})
    assert_same(client.get(ref, framework=framework), A)
    client.save(ref, {"step": 3})
    with pytest.raises(tensorkeep.InvalidRequestError, match="use load"):
        client.get(ref, framework=framework)
