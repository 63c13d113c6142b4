"""The commands that show and manage versions."""

import json
import subprocess

import numpy as np
import pytest

import calls
from harness import BIN, ENV, PATIENCE_SECONDS, run
from samples import (
    assert_same,
    floats,
    folder_hashes,
    hashes,
    safetensors_file,
    weights,
    write_folder,
)

FILES = {
    "model.safetensors": safetensors_file(weights()),
    "vae/model.safetensors": safetensors_file({"w": floats(3)}),
}


def test_show_describes_a_version(server, model, tmp_path):
    write_folder(tmp_path, FILES)
    server.cli("push", tmp_path, model, "--meta", "step=7", "--meta", "note=a=b")
    shown = server.cli_json("show", model)
    manifest = calls.manifest(server.stub, model)

    assert (shown["version"], shown["digest"]) == (1, manifest.version.digest)
    assert shown["metadata"] == {"step": "7", "note": "a=b"}
    assert (len(shown["files"]), len(shown["sets"])) == (2, 2)
    assert shown["blobs"] == [
        {
            "name": blob.spec.name,
            "kind": "tensor",
            "dtype": blob.spec.dtype,
            "shape": list(blob.spec.shape),
            "lod": [],
            "bytes": weights()[blob.spec.name].nbytes,
            "digest": blob.digest,
        }
        for blob in manifest.blobs
    ]
    text = server.cli("show", model).stdout
    assert [word for word in [*weights(), *FILES] if word not in text] == []


def test_from_names_another_set(server, model, tmp_path):
    calls.upload(server.stub, model, FILES)
    blobs = server.cli_json("show", model, "--from", "vae")["blobs"]
    assert [blob["name"] for blob in blobs] == ["w"]
    server.cli("get", model, "--from", "vae", "-o", tmp_path / "w.npy")
    assert_same(np.load(tmp_path / "w.npy"), floats(3))


def test_push_takes_a_tag_and_a_time_to_live(server, model, tmp_path):
    write_folder(tmp_path, FILES)
    server.cli("push", tmp_path / "model.safetensors", f"{model}:prod", "--ttl", "2h")
    version = calls.resolve(server.stub, f"{model}:prod")
    assert version.expire_time.seconds - version.create_time.seconds == 7200
    assert list(calls.read_files(server.stub, model)) == ["model.safetensors"]


def test_tag_expect_undo_and_untag(server, model):
    for number in (1, 2):
        calls.put_number(server.stub, model, number)
    prod = f"{model}:prod"
    server.cli("tag", f"{model}@1", "prod")
    assert "prod" in server.cli_error("tag", model, "prod", "--expect", "@2")
    server.cli("tag", model, "prod", "--expect", "@1")
    assert f"{model}@2" in server.cli("resolve", prod).stdout
    server.cli("tag", "--undo", prod)
    assert f"{model}@1" in server.cli("resolve", prod).stdout
    server.cli("untag", prod)
    assert "prod" in server.cli_error("resolve", prod)


def test_rm_and_restore(server, model):
    calls.put_number(server.stub, f"{model}:prod", 1)
    calls.put_number(server.stub, model, 2)
    assert "--all" in server.cli_error("rm", model)
    assert "prod" in server.cli_error("rm", f"{model}@1")
    server.cli("rm", f"{model}@1", "--force")
    calls.assert_absent(server.stub, f"{model}@1")
    server.cli("restore", f"{model}@1")
    assert calls.get_number(server.stub, f"{model}:prod") == 1

    server.cli("rm", "--all", model, "--force", "--purge")
    calls.assert_absent(server.stub, model)
    assert model in server.cli_error("restore", f"{model}@2")


def test_pin_and_unpin(server, model):
    ref = calls.upload(server.stub, model, FILES).ref
    server.cli("pin", model)
    assert ref in server.cli("stats").stdout
    server.cli("unpin", model)
    assert ref not in server.cli("stats").stdout


@pytest.mark.parametrize(
    ("command", "mention"),
    [
        ("ls", "{model}"),
        ("ls {namespace}/", "{model}"),
        ("log {model}", "{digest}"),
        ("resolve {model}", "{model}@1"),
        ("du", "{namespace}"),
        ("uploads", "{upload}"),
        ("formats", "safetensors"),
        ("stats", "cpu"),
    ],
)
def test_a_listing_as_text_and_as_json(server, namespace, model, command, mention):
    words = {
        "namespace": namespace,
        "model": model,
        "digest": calls.put_number(server.stub, model, 1).digest[7:15],
        "upload": calls.begin(server.stub, model, FILES),
    }
    args, mention = command.format(**words).split(), mention.format(**words)
    assert mention in server.cli(*args).stdout
    assert mention in json.dumps(server.cli_json(*args))


def test_every_other_command_speaks_json(server, model, tmp_path):
    for args in [
        ["push", write_folder(tmp_path / "in", FILES), model],
        ["pull", model, tmp_path / "out"],
        ["get", model, "positions", "-o", tmp_path / "w.npy"],
        ["tag", model, "prod"],
        ["untag", f"{model}:prod"],
        ["pin", model],
        ["unpin", model],
        ["verify", model],
        ["rm", f"{model}@1"],
        ["restore", f"{model}@1"],
        ["gc", "--dry-run"],
    ]:
        assert server.cli_json(*args).keys(), args


def test_the_server_can_be_named_by_a_variable(server, model):
    calls.put_number(server.stub, model, 1)
    env = ENV | {"TENSORKEEP_SERVER": server.address}
    assert f"{model}@1" in run([BIN / "tensorkeep", "resolve", model], env).stdout


def test_pull_can_wait_for_a_version(server, model, tmp_path):
    command = server.cli_command("pull", f"{model}:prod", tmp_path, "--wait")
    with subprocess.Popen(command, env=ENV) as cli:
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                cli.wait(0.5)
            calls.upload(server.stub, f"{model}:prod", FILES)
            assert cli.wait(PATIENCE_SECONDS) == 0
        finally:
            cli.kill()
    assert folder_hashes(tmp_path) == hashes(FILES)


def test_a_raw_file_becomes_a_tensor_if_its_size_fits(server, model, tmp_path):
    array = floats(10, 4)
    write_folder(tmp_path, {"table.bin": array.tobytes()})
    push = ["push", tmp_path / "table.bin", model, "--format", "raw"]
    push += ["--option", "dtype=float32", "--option"]
    assert "table.bin" in server.cli_error(*push, "shape=10,5")
    calls.assert_absent(server.stub, model)

    server.cli(*push, "shape=10,4")
    (stored,) = calls.get(server.stub, model).values()
    assert_same(stored, array)
