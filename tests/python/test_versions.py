"""Which version a call means, and what it does if that is empty, gone or expiring."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.api import CheckpointException

import tensorkeep
from support import MIB, assert_same, random_bytes
from tensorkeep.distributed import StorageReader

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")

STATE = {"w": np.arange(4.0)}


def by_dcp(client, ref, state, **options):
    try:
        dcp.load(
            state, storage_reader=StorageReader(client), checkpoint_id=ref, **options
        )
    except CheckpointException as error:
        raise error.failures[0][0] from None


READS = {
    "get": lambda client, ref: client.get(ref),
    "load": lambda client, ref: client.load(ref),
    "load as saved": lambda client, ref: client.load(ref, device="as-saved"),
    "attach": lambda client, ref: client.attach(ref),
    "open": lambda client, ref: client.open(ref),
    "load_into": lambda c, ref: c.load_into(ref, {"w": np.zeros(4)}, strict=False),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_version_with_no_tensors_says_why(client, ref, tmp_path, read):
    torch.save({"w": torch.ones(4).to_sparse()}, tmp_path / "model.pt")
    client.push(tmp_path, ref)
    why = r"no tensors: file 'model\.pt'.*sparse"
    with pytest.raises(tensorkeep.InvalidRequestError, match=why):
        read(client, ref)

    # Neither of these may pass for the model.
    (tmp_path / "head").mkdir()
    for name in "head/pytorch_model.bin", "optimizer.pt":
        torch.save({"w": torch.ones(4)}, tmp_path / name)
    client.push(tmp_path, ref)
    with pytest.raises(tensorkeep.InvalidRequestError, match=f"{why}.*'head/"):
        read(client, ref)

    client.push(__file__, ref)
    with pytest.raises(tensorkeep.InvalidRequestError, match=Path(__file__).name):
        read(client, ref)


def test_a_state_of_plain_values_loads_but_does_not_open(client, ref):
    client.save(ref, {"step": 1})
    assert client.load(ref) == {"step": 1}
    with pytest.raises(tensorkeep.InvalidRequestError, match="use load"):
        client.open(ref)


USES = READS | {
    "resolve": lambda client, ref: client.resolve(ref),
    "read_file": lambda client, ref: client.read_file(ref, "model.safetensors"),
    "diff": lambda client, ref: client.diff(ref, ref),
    "tag": lambda client, ref: client.tag(ref, "prod"),
    "pin": lambda client, ref: client.pin(ref),
    "delete": lambda client, ref: client.delete(ref),
    "base": lambda client, ref: client.save(ref.model, STATE, base=ref),
    "derive": lambda client, ref: client.derive(ref.model, STATE, derive_from=ref),
}


@pytest.fixture
def stale(client, ref):
    """A version whose number names another in this store, as after a restore."""
    client.save(ref, STATE)
    with tensorkeep.serve() as elsewhere:
        return elsewhere.client().save(ref, {"w": -STATE["w"]})


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_version_never_stands_for_another_with_its_number(client, stale, use):
    with pytest.raises(tensorkeep.NotFoundError):
        use(client, stale)


def test_nor_does_it_in_a_distributed_load(client, stale):
    # torch keeps only the text of an error from reading the metadata.
    with pytest.raises(Exception, match="another digest"):
        by_dcp(client, stale, {"w": torch.zeros(4)})


def test_nor_does_it_as_the_expected_one(client, ref, stale):
    client.tag(ref, "prod")
    for wrong in stale, client.save(f"{ref}-other", STATE):
        with pytest.raises(tensorkeep.ConflictError):
            client.untag(f"{ref}:prod", expect=wrong)
    client.untag(f"{ref}:prod", expect=client.resolve(ref))


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_new_read_of_a_deleted_version_fails(client, ref, read):
    client.delete(version := client.save(ref, STATE))
    with pytest.raises(tensorkeep.NotFoundError):
        read(client, version)


def test_a_reader_lasts_until_its_version_is_purged(client, ref):
    version = client.save(ref, STATE)
    readers = [client.open(ref), client.open(ref, device="as-saved")]
    client.save(ref, {"w": np.ones(1)}, keep_last=1)
    for reader in *readers, pickle.loads(pickle.dumps(readers[0])):
        assert_same(reader.get_tensor("w"), STATE["w"])
        assert_same(reader["w"][1:], STATE["w"][1:])

    client.delete(client.restore(version), purge=True)
    with pytest.raises(tensorkeep.NotFoundError):
        readers[0].get_tensor("w")


@pytest.mark.parametrize("method", ["load_into", "follow"])
def test_a_load_that_has_begun_finishes(client, ref, monkeypatch, method):
    state = {"direct": random_bytes(MIB), "converted": random_bytes(MIB, 1)}
    version = client.save(ref, state)
    target = {"direct": np.zeros(MIB, np.uint8), "converted": np.zeros(MIB, np.int16)}

    # Shapes are checked once the manifest has come, and before any tensor is read.
    def delete_once(*_):
        monkeypatch.undo()
        client.delete(version)

    monkeypatch.setattr("tensorkeep._numpy.check_conversion", delete_once)
    result = getattr(client, method)(ref, target)
    if method == "follow":
        result.close()
    assert client.models(ref) == []
    assert all(np.array_equal(target[name], state[name]) for name in state)


def test_and_so_does_a_distributed_one(client, ref):
    class Deleting(dcp.DefaultLoadPlanner):
        def finish_plan(self, plan):
            client.delete(version)
            return plan

    version = client.save(ref, STATE)
    by_dcp(client, ref, state := {"w": torch.zeros(4)}, planner=Deleting())
    assert state["w"].tolist() == STATE["w"].tolist()
