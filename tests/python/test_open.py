"""Lazy, sliceable tensors."""

import random

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import torch

import tensorkeep
from support import MIB, assert_same, random_bytes

CUBE = np.arange(7 * 5 * 6, dtype=np.int16).reshape(7, 5, 6)


def random_index(rng, shape):
    def end():
        return rng.choice([None, rng.randint(-9, 9)])

    def item(size):
        if rng.random() < 0.3:
            return rng.randrange(-size, size)
        return slice(end(), end(), rng.choice([None, 1, 2, 5, -1, -2]))

    items = [item(size) for size in shape]
    start = rng.randint(0, len(items))
    if rng.random() < 0.5:
        items[start : rng.randint(start, len(items))] = [...]
    else:
        del items[start:]
    if rng.random() < 0.3:
        items.insert(rng.randint(0, len(items)), None)
    return tuple(items)


@pytest.mark.parametrize("framework", ["numpy", "torch", "dlpack"])
def test_any_index_gives_what_numpy_gives(client, ref, framework):
    client.save(ref, {"cube": CUBE})
    cube = client.open(ref, framework=framework)["cube"]
    rng = random.Random(0)
    for index in [
        3,
        np.int64(-1),
        *(random_index(rng, CUBE.shape) for _ in range(300)),
    ]:
        got, expected = np.from_dlpack(cube[index]), np.asarray(CUBE[index])
        assert (got.shape, got.tolist()) == (expected.shape, expected.tolist()), index


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_rows_give_what_numpy_gives(client, ref, kind):
    client.put(ref, CUBE)
    cube, rng = client.open(ref)["value"], random.Random(0)
    lists = [[], [[1, 0], [6, 1]], [True, False] * 3 + [True]]
    lists += [rng.choices(range(-7, 7), k=rng.randint(1, 9)) for _ in range(100)]
    for rows in lists:
        rest = random_index(rng, CUBE.shape[1:])
        assert_same(cube[kind(rows)], CUBE[rows])
        assert_same(cube[(kind(rows), *rest)], CUBE[(rows, *rest)].copy())


def test_more_rows_than_one_request_takes(client, ref):
    table = random_bytes(30_000 * 300).reshape(-1, 300)
    client.put(ref, table)
    rows = np.random.default_rng(0).integers(0, len(table), 50_000)
    assert_same(client.open(ref)["value"][rows], table[rows])


@pytest.mark.parametrize(
    "index",
    [
        *(7, -8, (0, 0, 0, 0), (..., ...), True, 1.0, np.s_[::0], "a"),
        *([0, 7], [-8], [2**70], [0.5], [[0], [1, 2]], [True], np.s_[:, [0]]),
        ([0], [1]),
    ],
    ids=repr,
)
def test_a_bad_index_is_an_index_error(client, ref, index):
    client.put(ref, CUBE)
    with pytest.raises(tensorkeep.InvalidSliceError) as raised:
        client.open(ref)["value"][index]
    assert isinstance(raised.value, IndexError)


def test_it_reads_as_safe_open_does(client, ref, tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"a": CUBE, "b": CUBE[0]}, path, {"by": "test"})
    client.push(path, ref)

    with client.open(ref) as ours, safetensors.safe_open(path, "numpy") as theirs:
        assert sorted(ours.keys()) == theirs.keys()
        assert ours.metadata() == theirs.metadata()
        assert_same(ours.get_tensor("b"), theirs.get_tensor("b"))
        assert ours.get_slice("a").get_shape() == theirs.get_slice("a").get_shape()
        assert_same(ours.get_slice("a")[1:3, 2:], theirs.get_slice("a")[1:3, 2:])


def test_it_is_a_mapping_that_stays_on_its_version(client, ref):
    first = client.save(f"{ref}:live", {"m": {"w": torch.ones(2)}, "step": 1})
    reader = client.open(f"{ref}:live")
    client.save(f"{ref}:live", {"m": {"w": torch.zeros(2)}})

    assert (reader.version, list(reader), len(reader)) == (first, ["m.w"], 1)
    assert_same(reader["m.w"][:], torch.ones(2))
    assert_same(np.asarray(reader["m.w"]), np.ones(2, np.float32))
    assert_same(client.open(first, device="cpu:0").get_tensor("m.w"), torch.ones(2))
    assert repr(reader["m.w"]) == "LazyTensor('m.w', dtype='float32', shape=(2,))"
    assert reader.get("other") is None
    with pytest.raises(KeyError, match="has no blob 'other'"):
        reader.get_tensor("other")


def test_a_slice_touches_only_its_own_chunks(own_server, ref):
    client = tensorkeep.Client(own_server.address)
    rows = random_bytes(16 * MIB).reshape(16, MIB)
    client.put(ref, rows)
    tensor = client.open(ref)["value"]

    def chunks_read():
        host = client.stats().caches[0]
        return host.hit_count + host.miss_count

    before = chunks_read()
    assert_same(tensor[9, ::-3], rows[9, ::-3])
    assert_same(tensor[[15, 0], :9], rows[[15, 0], :9])
    few_rows = chunks_read() - before
    assert_same(tensor[...], rows)
    assert chunks_read() - before - few_rows >= 16 > 2 * few_rows


def test_scalars_strings_and_packed_floats(client, ref):
    words = np.array([["a", "b"], ["c", "d"]])
    narrow = (random_bytes(24) % 16).view(ml_dtypes.float4_e2m1fn).reshape(6, 4)
    client.save(ref, {"scalar": np.array(2.0), "words": words, "narrow": narrow})
    reader = client.open(ref)

    assert_same(reader["scalar"][...], np.array(2.0))
    assert_same(reader["scalar"][None], np.array([2.0]))
    assert reader["words"][::-1, 0].tolist() == ["c", "a"]
    assert_same(reader["narrow"][4:0:-2], narrow[4:0:-2])
    assert_same(reader["narrow"][3], narrow[3])
    assert_same(reader["narrow"][[5, 0]], narrow[[5, 0]])
    assert reader["words"][[1, 0], 1].tolist() == ["d", "b"]
    assert client.open(ref, framework="torch")["narrow"][1:3].shape == (2, 2)
    with pytest.raises(tensorkeep.InvalidSliceError, match="last dimension"):
        reader["narrow"][:, :2]


def test_it_takes_the_spellings_of_safe_open(client, ref):
    client.save(ref, {"cube": CUBE, "scalar": np.array(1)})
    with client.open(ref, framework="pt") as reader:
        assert reader.keys() == ["cube", "scalar"]
        assert len(reader["cube"]) == 7
        assert_same(torch.stack(list(reader["cube"])), torch.from_numpy(CUBE))
        with pytest.raises(TypeError, match="rank 0"):
            list(reader["scalar"])
    with pytest.raises(tensorkeep.DeviceUnavailableError, match="cuda:99"):
        client.open(ref, device=99).get_tensor("cube")
