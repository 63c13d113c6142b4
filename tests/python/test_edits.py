"""`derive` with boxes and appended rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors.numpy
import torch

import tensorkeep
from support import MIB, assert_same, random_bytes
from tensorkeep import Append, Box


@pytest.mark.parametrize("shape", [(0, 5), (9,), (300, 1001), (70, 90, 101)])
def test_random_edits_agree_with_numpy(client, ref, shape):
    rng = np.random.default_rng(len(shape))
    expected = rng.random(shape, np.float32)
    client.put(ref, expected)
    for _ in range(6):
        edits = []
        for _ in range(rng.integers(1, 4)):
            if rng.random() < 0.4:
                rows = rng.random((rng.integers(0, 40), *shape[1:]), np.float32)
                expected = np.concatenate([expected, rows])
                edits.append(Append(rows))
                continue
            ends = [sorted(rng.integers(0, n + 1, 2)) for n in expected.shape]
            box = tuple(slice(*pair) for pair in ends)
            expected[box] = values = rng.random(expected[box].shape, np.float32)
            edits.append(Box(values, at=[start for start, _ in ends]))
        client.derive(ref, {"value": edits})
        assert_same(client.get(ref), expected)


def test_only_the_edit_is_sent_and_only_its_chunks_are_new(client, namespace, ref):
    table = random_bytes(16 * MIB).reshape(-1, 1024)
    client.put(ref, table)
    rows, totals = random_bytes(2048, 1).reshape(2, 1024), []
    edited = client.derive(
        ref,
        {"value": [Box(rows, at=5000), Append(rows + 1)]},
        progress=lambda _, total: totals.append(total),
    )
    (usage,) = [u for u in client.usage() if u.namespace == namespace]
    assert max(totals) == 2 * rows.nbytes
    assert usage.stored_bytes < 18 * MIB
    assert_same(client.get(f"{ref}@1"), table)

    table[5000:5002] = rows
    whole = client.put(f"{namespace}/whole", np.concatenate([table, rows + 1]))
    assert edited.digest == whole.digest


@pytest.mark.parametrize("tag", ["", ":prod"])
def test_appends_at_the_same_time_lose_no_row(client, ref, tag):
    client.put(ref + tag, np.zeros(0, np.int64))
    with ThreadPoolExecutor(8) as pool:
        rows = [{"value": Append(np.array([i]))} for i in range(40)]
        list(pool.map(lambda row: client.derive(ref + tag, row), rows))
    assert sorted(client.get(ref + tag)) == list(range(40))


@pytest.mark.parametrize("name", ["model.safetensors", "arrays.npz"])
def test_a_pushed_file_is_written_again(client, ref, tmp_path, name):
    arrays = {"ids": np.arange(3), "table": np.eye(3)}
    is_npz = name.endswith("npz")
    if is_npz:
        np.savez(tmp_path / name, **arrays)
    else:
        safetensors.numpy.save_file(arrays, tmp_path / name)
    client.push(tmp_path / name, ref)
    client.derive(
        ref, {"ids": Append(np.array([9])), "table": Box(np.zeros((1, 1)), (2, 2))}
    )
    client.pull(ref, tmp_path / "out")
    pulled = (np.load if is_npz else safetensors.numpy.load_file)(
        tmp_path / "out" / name
    )
    assert_same(pulled["ids"], np.array([0, 1, 2, 9]))
    assert_same(pulled["table"], np.diag([1.0, 1, 0]))


def test_a_tied_tensor_grows_too(client, ref):
    weight = torch.eye(2)
    client.save(ref, {"embedding": weight, "head": weight})
    client.derive(ref, {"embedding": Append(torch.ones(1, 2))})
    loaded = client.load(ref)
    assert loaded["head"] is loaded["embedding"]
    assert_same(loaded["head"], torch.cat([weight, torch.ones(1, 2)]))


@pytest.mark.parametrize(
    ("name", "edit", "error", "words"),
    [
        ("w", Append(np.ones((1, 2))), "MismatchError", "cannot follow"),
        ("w", Append(np.ones(3)), "MismatchError", "dtype and rank"),
        ("w", Box(np.ones((1, 3), "f4"), 0), "MismatchError", "dtype and rank"),
        ("w", Box(np.ones((2, 3)), 2), "InvalidSliceError", "does not fit"),
        ("w", Box(np.ones((1, 1)), (0, 0, 0)), "InvalidSliceError", "does not fit"),
        ("w", Box(np.ones((1, 1)), 2**63), "InvalidSliceError", "does not fit"),
        ("w", Box(np.ones((1, 1)), -1), "InvalidRequestError", "at least 0"),
        ("w", Append([1, 2, 3]), "UnsupportedError", "not an array"),
        ("s", Append(np.array(["b"])), "MismatchError", "replaced whole"),
        ("x", Append(np.ones((1, 3))), "BlobNotFoundError", "'x'"),
    ],
)
def test_an_edit_that_does_not_fit_stores_nothing(
    client, ref, name, edit, error, words
):
    client.save(ref, {"w": np.eye(3), "s": np.array(["a"])})
    with pytest.raises(getattr(tensorkeep, error), match=words):
        client.derive(ref, {name: edit})
    assert client.resolve(ref).number == 1


@pytest.mark.parametrize("at", [np.array(1), torch.tensor(1), np.array([1])])
def test_edits_may_be_a_tuple_and_start_at_an_array(client, ref, at):
    client.put(ref, np.arange(3))
    client.derive(ref, {"value": (Box(np.array([7]), at), Append(np.array([9])))})
    assert_same(client.get(ref), np.array([0, 7, 2, 9]))
