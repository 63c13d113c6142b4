"""torch.distributed.checkpoint, over real process groups."""

import argparse
import io
import json
import os
import pickle
import random
import signal
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.checkpoint.api import CheckpointException
from torch.distributed.checkpoint.state_dict_loader import _load_state_dict_from_keys

import ranks
import tensorkeep
from support import BIN, ENV, PATIENCE_SECONDS, assert_same
from tensorkeep.distributed import StorageReader, StorageWriter

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def run_job(action, size, server, ref, folder):
    """Returns the exit status of each rank."""
    command = [sys.executable, ranks.__file__, action, server.address, ref]
    env = ENV | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    job = [
        subprocess.Popen([*command, folder / action, str(rank), str(size)], env=env)
        for rank in range(size)
    ]
    try:
        return [process.wait(3 * PATIENCE_SECONDS) for process in job]
    finally:
        for process in job:
            process.kill()


def test_four_ranks_save_and_two_load(server, client, ref, tmp_path):
    assert run_job("save", 4, server, ref, tmp_path) == [0] * 4
    assert run_job("load", 2, server, ref, tmp_path) == [0] * 2

    (version,) = client.versions(ref)
    whole = ranks.whole_model()
    size = sum(tensor.nbytes for tensor in whole.values())
    assert size < version.nbytes < size + 10_000
    for name, tensor in whole.items():
        assert torch.equal(client.get(ref, f"model.{name}"), tensor)


def test_a_folder_of_four_ranks_is_one_weight_set(
    server, client, ref, tmp_path, caplog
):
    assert run_job("save-files", 4, server, ref, tmp_path) == [0] * 4
    folder = tmp_path / "save-files.out"
    client.push(folder, ref)
    assert caplog.messages == []
    size = sum(path.stat().st_size for path in folder.iterdir())
    (usage,) = (one for one in client.usage() if ref.startswith(f"{one.namespace}/"))
    assert usage.stored_bytes < size + 100_000

    expected = {f"model.{name}": t for name, t in ranks.whole_model().items()}
    client.pull(ref, tmp_path / "export", format="safetensors")
    for loaded in (
        client.load(ref, framework="torch"),
        safetensors.torch.load_file(tmp_path / "export/model.safetensors"),
    ):
        torch.testing.assert_close(dict(loaded), expected, rtol=0, atol=0)
    client.pull(ref, tmp_path / "pulled")
    for path in folder.iterdir():
        assert (tmp_path / "pulled" / path.name).read_bytes() == path.read_bytes()
    assert [g for g in client.pickles(ref)[".metadata"].globals if not g.harmless] == []
    zeros = {name: torch.zeros_like(tensor) for name, tensor in expected.items()}
    dcp.load(zeros, storage_reader=StorageReader(client, ref))
    torch.testing.assert_close(zeros, expected, rtol=0, atol=0)


def test_with_a_rank_killed_no_version_appears(server, client, ref, tmp_path):
    statuses = run_job("die", 4, server, ref, tmp_path)
    assert statuses[2] == -signal.SIGKILL
    assert 0 not in statuses
    with pytest.raises(tensorkeep.NotFoundError):
        client.resolve(ref)


def test_one_process_saves_a_nested_state_in_the_background(client, ref):
    state = {
        "model": {"w": torch.randn(4, 6).t(), "empty": torch.zeros(0, 3)},
        "optimizer": [{"step": torch.tensor(3.0), "betas": (0.9, 0.99)}],
    }
    writer = StorageWriter(client, metadata={"run": "7"}, keep_last=1)
    writer = pickle.loads(pickle.dumps(writer))
    for target in (ref, f"{ref}:last"):
        dcp.async_save(state, storage_writer=writer, checkpoint_id=target).result()
    assert client.versions(ref) == [writer.version]
    assert client.manifest(f"{ref}:last").metadata["run"] == "7"

    loaded = _load_state_dict_from_keys(storage_reader=StorageReader(client, ref))
    torch.testing.assert_close(loaded, state, rtol=0, atol=0)


def test_any_version_loads_into_other_dtypes_and_layouts(client, ref):
    stored = {"a": torch.randn(5, 3), "b": torch.randn(2, 8)}
    version = client.save(ref, stored)
    state = {"a": torch.zeros(5, 3, dtype=torch.float64), "b": torch.zeros(8, 2).t()}
    dcp.load(state, storage_reader=(reader := StorageReader(client, ref)))
    assert reader.version == version
    torch.testing.assert_close(state, stored, rtol=0, atol=0, check_dtype=False)


def test_a_failure_aborts_the_upload(own_server, ref):
    client = tensorkeep.Client(own_server.address)
    planner = dcp.DefaultSavePlanner(enable_plan_caching=True)
    writer = StorageWriter(client, ref)
    with pytest.raises(CheckpointException, match="enable_plan_caching"):
        dcp.save({"w": torch.ones(2)}, storage_writer=writer, planner=planner)
    command = [BIN / "tensorkeep", "--server", own_server.address, "uploads", "--json"]
    assert json.loads(subprocess.check_output(command, env=ENV)) == {"uploads": []}


class MakesFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_load_runs_no_stored_code_unless_it_is_allowed(client, ref, tmp_path):
    proof = tmp_path / "ran"
    dcp.save(
        {"step": 7, "hook": MakesFolder(proof)},
        storage_writer=StorageWriter(client, ref),
    )
    state = {"step": 0, "hook": 0}
    with pytest.raises(CheckpointException, match=r"'hook'.*mkdir.*allow_pickle=True"):
        dcp.load(state, storage_reader=StorageReader(client, ref))
    assert not proof.exists()
    assert state["step"] == 0

    dcp.load(state, storage_reader=StorageReader(client, ref, allow_pickle=True))
    assert proof.exists()


def test_what_checkpoints_usually_hold_loads_by_default(client, ref):
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
    values = {
        "step": 7,
        "groups": tuple(optimizer.state_dict()["param_groups"]),
        "schedule": (schedule.state_dict(),),
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "generator": (np.random.default_rng(1).bit_generator.state,),
        "torch": (torch.get_rng_state(), torch.bfloat16),
        "best": np.float64(0.25),
        "arrays": (np.arange(6.0).reshape(2, 3).T, np.zeros(0), np.array(["ab"])),
        "plain": (b"", b"\xff", {1}, frozenset([2]), range(3), None, timedelta(1)),
    }
    saved = values | {"buffer": (io.BytesIO(b"x"),)}
    dcp.save(saved, storage_writer=StorageWriter(client, ref))
    allowed = set(torch.serialization.get_safe_globals())

    state = dict.fromkeys(saved, 0)
    dcp.load(state, storage_reader=StorageReader(client, ref))

    assert state.pop("buffer")[0].getvalue() == b"x"
    assert_same(state, values)
    assert set(torch.serialization.get_safe_globals()) == allowed


def test_other_classes_load_once_they_are_allowed(client, ref):
    saved = {"args": argparse.Namespace(lr=1), "objects": np.array([{}])}
    dcp.save(saved, storage_writer=StorageWriter(client, ref))
    for key in saved:
        with pytest.raises(CheckpointException, match="not plain data"):
            dcp.load({key: 0}, storage_reader=StorageReader(client, ref))
    with torch.serialization.safe_globals([argparse.Namespace]):
        dcp.load(state := {"args": 0}, storage_reader=StorageReader(client, ref))
    assert state["args"] == saved["args"]


def test_a_torch_that_is_unsafe_is_refused(client, ref, monkeypatch):
    dcp.save({"step": 7}, storage_writer=StorageWriter(client, ref))
    monkeypatch.setattr(torch, "__version__", "2.6.0+cpu")
    with pytest.raises(tensorkeep.UnsupportedError, match=r"to 2\.7 or later"):
        StorageWriter(client, ref)
    with pytest.raises(CheckpointException, match=r"to 2\.10 or later"):
        dcp.load({"step": 0}, storage_reader=StorageReader(client, ref))


def test_a_save_in_another_process_gives_its_version(server, ref, tmp_path):
    assert run_job("save-in-process", 1, server, ref, tmp_path) == [0]
