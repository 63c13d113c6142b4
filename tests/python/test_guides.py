"""Follows the guides in docs/guides that use the Python package."""

import contextlib
import json
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from manual import SHELL, Guide
from support import PATIENCE_SECONDS, assert_same, python, wait_until

WEIGHT = "pooler.dense.weight"


@pytest.fixture
def client(default_client):
    return default_client


def shell(code):
    return subprocess.check_output([*SHELL, code], text=True, timeout=PATIENCE_SECONDS)


def make_bert(folder, seed):
    folder.mkdir()
    weight = np.random.default_rng(seed).random((256, 64), np.float32)
    save_file({WEIGHT: weight}, folder / "model.safetensors")
    (folder / "config.json").write_text("{}")
    return weight


def wait_for_pin(ref):
    def pinned():
        residents = json.loads(shell("tensorkeep stats --json"))["residents"]
        return [each["ref"] for each in residents if each["pinned"]]

    wait_until(lambda: pinned() == [ref], f"{ref} is pinned")


def test_store_and_serve(client, tmp_path):
    weight = make_bert(tmp_path / "bert", 1)
    tuned = make_bert(tmp_path / "bert-tuned", 2)

    with Guide("store-and-serve") as guide:
        assert WEIGHT in shell(guide.take("Store it"))

        shell(guide.take("Read it back"))
        shell("diff -r --exclude='.tensorkeep-*' bert copy")
        half = load_file("half/model.safetensors")
        assert_same(half, {WEIGHT: weight.astype(np.float16)})
        assert_same(np.load("rows.npy"), weight[:128])

        shell(guide.take("Serve it from memory"))
        wait_for_pin("team/bert@1")
        served = python(guide.take("Serve it from memory", "python"))
        with contextlib.closing(served["client"]):
            assert_same(served["weights"][WEIGHT], weight)

            assert "1 of 1 blob" in shell(guide.take("Release a new version"))
            assert_same(client.get("team/bert:prod"), tuned)
            wait_for_pin("team/bert@2")
            assert_same(served["weights"][WEIGHT], weight)

        shell(guide.take("Roll back"))
        assert_same(client.get("team/bert:prod"), weight)
        wait_for_pin("team/bert@1")


def test_checkpoint(client, capsys):
    def steps():
        states = map(client.load, client.versions("team/run"))
        return sorted(state["step"] for state in states)

    with Guide("checkpoint") as guide:
        program = guide.take("Save and resume", "python")
        whole = python(program)["model"].state_dict()
        printed = capsys.readouterr().out.splitlines()
        assert steps() == [30, 40, 50]

        assert "@5" in shell(guide.take("Keep a good checkpoint"))
        best = python(guide.take("Load only the weights", "python"))["model"]
        at_40 = client.load("team/run@4")["model"]
        assert_same(dict(best.state_dict()), dict(at_40))

    # As if it had been killed between steps 40 and 50.
    client.delete("team/run@5")
    resumed = python(program)["model"].state_dict()
    assert capsys.readouterr().out.splitlines() == printed[-1:]
    assert_same(resumed, whole)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_pipelines(client):
    parts = "Many small arrays", "Rows of a table", "In a DataLoader", "With asyncio"
    with Guide("pipelines") as guide:
        left = python("\n".join(guide.take(part, "python") for part in parts))
    left["client"].close()
    features = left["features"]
    assert_same(left["pair"], [features["features/user7"], features["features/user3"]])
    assert left["rows"][1:].tolist() == [[0] * 64, [1] * 64]
    assert left["seen"] == 10_002
    assert_same([left["user"], left["last"]], [left["pair"][0], left["rows"][2]])
