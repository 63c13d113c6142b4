"""Our files against Caffe2's own Save, Load and nets. scripts/peers runs this."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import calls
from checkpoints import assert_gives
from harness import run
from samples import assert_same, floats, safetensors_file

PYTHON = os.environ.get("TENSORKEEP_PEER_CAFFE2")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="$TENSORKEEP_PEER_CAFFE2 is not set; run scripts/peers"
)

INTEGERS = ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64"]
VALUES = {
    **{name: np.arange(-12, 12).reshape(4, 6).astype(name) for name in INTEGERS},
    **{name: floats(5, 6).astype(name) for name in ["float16", "float32", "float64"]},
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.float32),
}


def only(*names):
    return {name: VALUES[name] for name in names}


def peer(*args):
    result = run([PYTHON, Path(__file__).parent / "peers/caffe2_files.py", *args])
    assert result.returncode == 0, result.stderr


def load(name, path):
    peer("load", name, path, path.parent / "loaded.npz")
    return dict(np.load(path.parent / "loaded.npz"))


def export(server, model, folder, name, *flags):
    server.cli("pull", model, folder, "--format", name, *flags)
    (path,) = (p for p in folder.iterdir() if not p.name.startswith("."))
    return path


def stored(server, model, folder, names):
    for name in names:
        server.cli("get", model, name, "-o", folder / f"{name}.npy")
    return {name: np.load(folder / f"{name}.npy") for name in names}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caffe2")
    np.savez(folder / "values.npz", **VALUES)
    peer("save", folder)
    return folder


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("chunked.minidb", VALUES),
        ("blob.pb", only("float32")),
        ("tensors.pb", only("float32", "int32")),
        ("nets", only("float32")),
        ("init_net.pbtxt", only("float32")),
    ],
)
def test_we_read_their_files(server, model, theirs, tmp_path, file, expected):
    server.cli("push", theirs / file, model)
    assert_same(stored(server, model, tmp_path, expected), expected)


def test_a_checkpoint_comes_back_whole(server, model, theirs, tmp_path):
    server.cli("push", theirs / "chunked.minidb", model)
    ours = export(server, model, tmp_path, "caffe2.minidb", "--option", "chunk_size=2")
    loaded = load("caffe2.minidb", ours)
    assert_same({name: loaded[name] for name in VALUES}, VALUES)
    assert loaded["words"].tolist() == [b"one", b"", b"\xff"]
    assert loaded["note"] == b"a string"
    assert loaded["q"].tolist() == [1, 255]
    assert (loaded["q.scale"], loaded["q.zero"]) == (0.5, 3)
    assert loaded["counter"] == 41
    assert "mutex" in loaded


def test_bfloat16_goes_both_ways(server, model, theirs, tmp_path):
    expected = load("caffe2.minidb", theirs / "bfloat16.minidb")
    server.cli("push", theirs / "bfloat16.minidb", model)
    server.cli("get", model, "float32", "--raw", "-o", tmp_path / "raw")
    halves = np.fromfile(tmp_path / "raw", np.uint16).astype(np.uint32)
    assert (halves << 16).tobytes() == expected["float32"].tobytes()
    ours = export(server, model, tmp_path / "out", "caffe2.minidb")
    assert_same(load("caffe2.minidb", ours), expected)


FILLED = only("bool", "uint8", "int16", "int32", "int64", "float32", "float64")


@pytest.mark.parametrize(
    ("name", "flags", "arrays"),
    [
        ("caffe2.minidb", [], VALUES | {"large": floats(1500, 1000)}),
        ("caffe2.tensors", [], VALUES),
        ("caffe2.blob", [], only("int16")),
        ("caffe2.blob", ["--option", "chunk_size=0"], {"large": floats(1500, 1000)}),
        ("caffe2.net", [], FILLED | only("scalar", "empty")),
        ("caffe2.net", ["--option", "text=true"], FILLED),
    ],
)
def test_they_read_our_exports(server, model, tmp_path, name, flags, arrays):
    calls.upload(server.stub, model, arrays=arrays)
    assert_same(load(name, export(server, model, tmp_path, name, *flags)), arrays)


def test_they_run_a_derived_pair_of_nets(server, model, theirs, tmp_path):
    server.cli("push", theirs / "nets", model)
    new = floats(3, 4, seed=1)
    (tmp_path / "new.safetensors").write_bytes(safetensors_file({"float32": new}))
    server.cli("push", tmp_path / "new.safetensors", model, "--derive-from", model)
    server.cli("pull", model, tmp_path / "out")
    peer("run", tmp_path / "out", tmp_path / "y.npz")
    assert np.array_equal(np.load(tmp_path / "y.npz")["y"], np.maximum(-new, 0))

    flags = ["--from", "predict_net.pb"]
    again = export(server, model, tmp_path / "again", "caffe2.net", *flags)
    assert again.read_bytes() == (theirs / "nets/predict_net.pb").read_bytes()


def test_torchscript_from_the_torch_that_caffe2_came_with(server, model, tmp_path):
    folder = tmp_path / "theirs"
    folder.mkdir()
    result = run([PYTHON, Path(__file__).parent / "peers/torchscript_files.py", folder])
    assert result.returncode == 0, result.stderr
    assert (
        assert_gives(server, model, folder, json.loads(result.stdout), tmp_path) == []
    )
