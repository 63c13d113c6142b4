"""`put_many` and `get_many`."""

import numpy as np
import pytest
import torch

import tensorkeep
from support import MIB, assert_same, random_bytes


def test_any_number_and_size_come_back_in_order(client, namespace):
    sizes = [0, 1, 4096] * 450 + [MIB, 5 * MIB, 3 * MIB, 7, 3 * MIB, 9 * MIB, 0]
    sizes += [100_000] * 60
    arrays = {f"{namespace}/v{i}": random_bytes(n, i) for i, n in enumerate(sizes)}
    versions = client.put_many(arrays, metadata={"batch": "1"})

    assert [version.model for version in versions] == list(arrays)
    assert_same(client.get_many(arrays), list(arrays.values()))
    assert_same(client.get_many(versions[::-1]), list(arrays.values())[::-1])
    assert client.manifest(versions[-1]).metadata == {"batch": "1"}
    assert client.put_many({}) == client.get_many([]) == []


def test_each_array_keeps_its_kind(client, namespace):
    values = [np.eye(2), torch.eye(2).bfloat16(), np.array([b"a"]), np.eye(3).T[1:]]
    refs = [f"{namespace}/v{i}" for i in range(len(values))]
    client.put_many(dict(zip(refs, values, strict=True)))
    assert_same(client.get_many(refs), values)
    cast = client.get_many(refs[:2], framework="torch", dtype="float16")
    assert_same(cast, [torch.eye(2).half()] * 2)


def test_writes_to_one_model_keep_their_order(client, ref):
    sizes = [10] * 600 + [3 * MIB] + [10] * 600
    arrays = {f"{ref}:t{i}": random_bytes(n, i) for i, n in enumerate(sizes)}
    numbers = [version.number for version in client.put_many(arrays)]
    assert numbers == list(range(1, len(sizes) + 1))


@pytest.mark.parametrize(("name", "value"), [("bad@1", np.ones(1)), ("text", "text")])
def test_a_bad_item_is_named_and_nothing_is_stored(client, namespace, name, value):
    arrays = {f"{namespace}/good": torch.ones(1), f"{namespace}/{name}": value}
    with pytest.raises(tensorkeep.Error, match=name):
        client.put_many(arrays)
    assert client.models(f"{namespace}/") == []


def test_a_read_names_what_it_cannot_give(client, namespace, ref):
    client.save(ref, {"a": np.ones(1), "b": np.zeros(1)}, wait=False)
    assert_same(client.get_many([ref, ref], "b"), [np.zeros(1)] * 2)
    with pytest.raises(tensorkeep.InvalidRequestError, match="name one"):
        client.get_many([ref])
    with pytest.raises(tensorkeep.NotFoundError, match="absent"):
        client.get_many([ref] * 300 + [f"{namespace}/absent"], "a")
    with pytest.raises(TypeError, match="use get"):
        client.get_many(ref)
    client.save(ref, {"step": 1})
    with pytest.raises(tensorkeep.InvalidRequestError, match="use load"):
        client.get_many([ref])


def test_a_state_with_one_array_is_read_as_by_get(client, namespace, monkeypatch):
    arrays = {f"{namespace}/v{i}": np.full(2, i) for i in range(600)}
    client.put_many(arrays)
    for ref in f"{namespace}/v0", f"{namespace}/v333":
        arrays[ref] = torch.ones(3)
        client.save(ref, {"layer": {"w": arrays[ref]}, "step": 1})
        assert_same(client.get_many([ref], dtype="float16"), [torch.ones(3).half()])

    alone, get = [], tensorkeep._load.get
    monkeypatch.setattr(tensorkeep._load, "get", lambda *a: alone.append(a) or get(*a))
    assert_same(client.get_many(arrays), list(arrays.values()))
    assert len(alone) < 60
