"""Paddle's files against PaddlePaddle itself. scripts/peers runs this."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import calls
from harness import ENV, run
from samples import floats, folder_hashes, npy_file, write_folder

PYTHON = os.environ.get("TENSORKEEP_PEER_PADDLE")
EXPORT = ("--format", "paddle")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="$TENSORKEEP_PEER_PADDLE is not set; run scripts/peers"
)


def peer(*args, pir=True):
    script = Path(__file__).parent / "peers/paddle_models.py"
    env = ENV | {"FLAGS_enable_pir_api": str(int(pir))}
    result = run([PYTHON, script, *args], env=env)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def stored(server, ref, folder):
    """The tensors of a version, as the peer describes its own."""
    described = {}
    for blob in server.cli_json("show", ref)["blobs"]:
        server.cli("get", ref, blob["name"], "--raw", "-o", folder / "raw")
        data = (folder / "raw").read_bytes().hex()
        described[blob["name"]] = {k: blob[k] for k in ("shape", "lod")} | {"hex": data}
    return described


def forward(parameters):
    value = np.arange(6).reshape(2, 3)
    for i in range(12):
        value = np.tanh(value @ parameters[f"fc_{i}.w_0"] + parameters[f"fc_{i}.b_0"])
    return pytest.approx(value, abs=1e-4)


def test_we_read_its_tensors_and_write_the_same_bytes(server, model, tmp_path):
    theirs = tmp_path / "theirs"
    theirs.mkdir()
    expected = peer("tensors", theirs)
    (notice,) = server.cli_json("push", theirs, model)["notices"]
    assert "'rows'" in notice
    assert "SelectedRows" in notice
    assert stored(server, model, tmp_path) == expected
    for blob in server.cli_json("show", model)["blobs"]:
        assert blob["name"] in ("lod", "scalar", blob["dtype"])
    server.cli("pull", model, tmp_path / "ours", *EXPORT)
    assert folder_hashes(tmp_path / "ours") == folder_hashes(theirs)


def test_it_reads_our_tensors_in_both_forms(server, model, tmp_path):
    spec = tmp_path / "spec"
    spec.write_text(
        "{ input { name w2 dims 5x2 lod {{0,2},{0,2,5}} } input { name Z dtype fp64 }"
        "  input { name w10 dtype long dims 3 lod {{0,3}} } }"
    )
    server.cli("generate", spec, model)
    expected = stored(server, model, tmp_path)
    assert expected["w2"]["lod"] == [[0, 2], [0, 2, 5]]
    out = tmp_path / "out"
    server.cli("pull", model, out, *EXPORT)
    assert peer("read", *(out / name for name in expected)) == expected
    server.cli("pull", model, out, *EXPORT, "--option", "combined=true")
    files = out / "model.pdiparams", out / "model.names.pdmodel"
    assert peer("combined", *files) == expected


@pytest.mark.parametrize("program", ["net.json", "net.pdmodel"])
def test_it_runs_a_model_with_replaced_weights(server, model, tmp_path, program):
    pir = program.endswith(".json")
    parameters = peer("model", tmp_path / "theirs", pir=pir)
    assert server.cli_json("push", tmp_path / "theirs", model)["notices"] == []
    names = [{"name": name} for name in parameters]
    ours = calls.read_arrays(server.stub, model, blobs=names)
    assert {name: array.tolist() for name, array in ours.items()} == parameters

    changes = {"fc_10.w_0": floats(3, 3, seed=5)}
    new = write_folder(tmp_path / "new", {"fc_10.w_0.npy": npy_file(*changes.values())})
    server.cli("push", new, model, "--derive-from", model)
    out = tmp_path / "out"
    server.cli("pull", model, out, *EXPORT)
    output = np.array(peer("run", out / program, out / "net.pdiparams", pir=pir))
    assert output == forward(ours | changes)
    assert output != forward(ours)

    if not pir:
        server.cli("pull", model, out, *EXPORT, "--option", "combined=false")
        (out / program).rename(out / "__model__")
        assert np.array(peer("run", out, pir=pir)) == forward(ours | changes)
