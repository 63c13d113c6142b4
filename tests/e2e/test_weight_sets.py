"""A pushed folder gives the tensors that its loader would take."""

import json

import pytest
import safetensors.numpy

from samples import (
    assert_same,
    floats,
    folder_hashes,
    hashes,
    safetensors_file,
    sharded_files,
    torch_file,
    weights,
    write_folder,
)

INDEX = "model.safetensors.index.json"
SHARDS = {p: data for p, data in sharded_files(weights()).items() if p != INDEX}


@pytest.fixture
def push(server, model, tmp_path):
    """Gives the notices, as one text, and the tensors of the primary set."""

    def run(files):
        result = server.cli_json("push", write_folder(tmp_path / "in", files), model)
        server.cli("pull", model, tmp_path / "plain")
        assert folder_hashes(tmp_path / "plain") == hashes(files)
        server.cli("pull", model, tmp_path / "one", "--format", "safetensors")
        tensors = safetensors.numpy.load_file(tmp_path / "one/model.safetensors")
        assert sorted(tensors) == sorted(
            blob["name"] for blob in server.cli_json("show", model)["blobs"]
        )
        return "\n".join(result["notices"]), tensors

    return run


def test_numbered_shards_need_no_index(push):
    notices, tensors = push(SHARDS)
    assert_same(tensors, weights())
    assert "4 shards are one weight set" in notices


@pytest.mark.parametrize("number", [1, 2, 4])
def test_a_hole_among_numbered_shards_is_refused(server, model, tmp_path, number):
    files = {p: data for p, data in SHARDS.items() if f"{number}-of" not in p}
    error = server.cli_error("push", write_folder(tmp_path, files), model)
    assert f"shard {number} of 4 is missing" in error
    server.cli("push", tmp_path, model, "--no-decode")


@pytest.mark.parametrize(
    "path", ["pytorch_model.bin", "unet/w.pt", "tf_model.h5", "m-1-of-2.bin"]
)
def test_an_empty_weights_file_is_refused(server, model, tmp_path, path):
    write_folder(tmp_path, {path: b"", "config.json": b"{}"})
    error = server.cli_error("push", tmp_path, model)
    assert f"'{path}'" in error
    assert "is empty" in error
    server.cli("push", tmp_path, model, "--no-decode")


def test_other_empty_files_are_kept(push):
    empty = {"optimizer.pt": b"", "vocab.bin": b"", "dcp/__1_0.distcp": b""}
    notices, _ = push({"model.safetensors": safetensors_file(weights())} | empty)
    assert notices == "file 'optimizer.pt' is empty"


@pytest.mark.parametrize("shards_left", [0, 2])
def test_a_stale_index_yields_to_the_whole_file(push, shards_left):
    old = sharded_files(weights(1))
    files = {path: old[path] for path in [*list(old)[:shards_left], INDEX]}
    notices, tensors = push(files | {"model.safetensors": safetensors_file(weights())})
    assert_same(tensors, weights())
    assert f"'{INDEX}'" in notices
    assert "the model is 'model.safetensors'" in notices


def test_a_shard_that_the_index_does_not_name_is_not_merged(push):
    stray = "model-00005-of-00005.safetensors"
    notices, tensors = push(
        sharded_files(weights()) | {stray: safetensors_file({"old": floats(2)})}
    )
    assert_same(tensors, weights())
    assert f"'{stray}': no index names it" in notices


@pytest.mark.parametrize(
    "copy", ["model-00001-of-00002.safetensors", "model.fp16.safetensors"]
)
@pytest.mark.parametrize("count", [9, 2**20])
def test_a_truncated_copy_that_no_loader_takes_is_kept(push, copy, count):
    cut = safetensors_file({"old": floats(count)})[:-4]
    notices, tensors = push(
        {"model.safetensors": safetensors_file(weights()), copy: cut}
    )
    assert_same(tensors, weights())
    assert f"'{copy}' is kept, but not decoded" in notices


def test_of_a_name_in_two_shards_the_later_counts(push, server, model, tmp_path):
    first, second = floats(2, seed=1), floats(2, seed=2)
    shard_of = {"t": "1.safetensors", "u": "2.safetensors"}
    notices, tensors = push(
        {
            "1.safetensors": safetensors_file({"t": first}),
            "2.safetensors": safetensors_file({"t": second, "u": second}),
            INDEX: json.dumps({"weight_map": shard_of}).encode(),
        }
    )
    assert_same(tensors, {"t": second, "u": second})
    assert "the later one counts" in notices

    changes = {"new.safetensors": safetensors_file({"t": floats(2, seed=3)})}
    new = write_folder(tmp_path / "new", changes)
    server.cli("push", new, model, "--derive-from", model)
    server.cli("pull", model, tmp_path / "derived")
    shards = map(safetensors.numpy.load_file, tmp_path.glob("derived/*.safetensors"))
    (only,) = [shard["t"] for shard in shards if "t" in shard]
    assert_same(only, floats(2, seed=3))


def test_a_broken_copy_that_loaders_pass_over_is_kept(push, server, model, tmp_path):
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"
    broken = {
        "flax_model.msgpack": pointer,
        "onnx/model.onnx": pointer,
        "pytorch_model.bin": torch_file(weights())[:-100],
    }
    for index, (path, data) in enumerate(broken.items()):
        folder = write_folder(tmp_path / str(index), {path: data})
        assert f"'{path}'" in server.cli_error("push", folder, model)
    notices, tensors = push(broken | {"model.safetensors": safetensors_file(weights())})
    assert_same(tensors, weights())
    assert all(f"'{path}' is kept" in notices for path in broken)


@pytest.mark.parametrize(
    "other", ["2_Dense/model.safetensors", "optimizer.safetensors"]
)
def test_nothing_passes_for_a_model_that_is_only_kept(server, model, tmp_path, other):
    files = {"model.pkl": b"not decoded", other: safetensors_file({"w": floats(2)})}
    server.cli("push", write_folder(tmp_path / "in", files), model)
    assert server.cli_json("show", model)["blobs"] == []
    out = tmp_path / "out"
    for command in (
        ["pull", model, out, "--dtype", "float16"],
        ["tag", model, "prod", "--require-finite"],
    ):
        assert "'model.pkl'" in server.cli_error(*command)
    server.cli("get", model, "--from", other, "-o", tmp_path / "w.npy")
    server.cli("pull", model, out)
    assert folder_hashes(out) == hashes(files)
