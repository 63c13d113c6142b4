"""Bad input gets one clear line from the CLI, and nothing is committed."""

import json

import pytest

import calls
from samples import (
    entry,
    floats,
    folder_hashes,
    hashes,
    npy_file,
    safetensors_file,
    sharded_files,
    weights,
    with_header,
    write_folder,
)
from stubs import pb

PATH = "model.safetensors"
GOOD = safetensors_file(weights())
SHARD = "model-00002-of-00004.safetensors"
BYTE = json.dumps(entry("U8", [1], 0, 1))
NEXT_BYTE = json.dumps(entry("U8", [1], 1, 2))
LFS_POINTER = (
    f"version https://git-lfs.github.com/spec/v1\noid sha256:{'ab' * 32}\nsize 90868\n"
).encode()


def one_tensor(dtype, shape, size):
    header = json.dumps({"culprit": entry(dtype, shape, 0, size)})
    return {PATH: with_header(header, bytes(size))}


# The files, and what the error must mention.
CASES = {
    "shape and bytes disagree": (one_tensor("F32", [2, 3], 20), [PATH, "culprit"]),
    "shape overflows": (one_tensor("F32", [1 << 32, 1 << 32], 0), [PATH, "culprit"]),
    "bytes overflow": (one_tensor("F32", [1 << 62], 0), [PATH, "culprit"]),
    "unknown dtype": (one_tensor("F33", [1], 4), [PATH, "F33"]),
    "truncated data": ({PATH: GOOD[:-1]}, [PATH]),
    "truncated header": ({PATH: GOOD[:40]}, [PATH]),
    "empty": ({PATH: b""}, [PATH]),
    "trailing bytes": ({PATH: GOOD + b"x"}, [PATH]),
    "truncated npy": ({"w.npy": npy_file(floats(100))[:-4]}, ["w.npy"]),
    "name twice": (
        {PATH: with_header(f'{{"culprit":{BYTE},"culprit":{NEXT_BYTE}}}', b"12")},
        [PATH, "culprit"],
    ),
    "missing shard": (
        {p: data for p, data in sharded_files(weights()).items() if p != SHARD},
        [SHARD],
    ),
    "LFS pointer": ({PATH: LFS_POINTER}, [PATH, "LFS"]),
    "LFS pointer for other weights": (
        {"pytorch_model.bin": LFS_POINTER},
        ["pytorch_model.bin", "LFS"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_bad_file_fails_the_push_by_name(server, model, tmp_path, case):
    files, mentions = CASES[case]
    write_folder(tmp_path, files | {"config.json": b"{}"})
    error = server.cli_error("push", tmp_path, model)
    assert [word for word in mentions if word not in error] == [], error
    calls.assert_absent(server.stub, model)
    assert model not in server.cli("uploads").stdout


@pytest.mark.parametrize("case", ["truncated data", "missing shard", "LFS pointer"])
def test_no_decode_keeps_a_bad_file_as_it_is(server, model, tmp_path, case):
    files, _ = CASES[case]
    server.cli("push", write_folder(tmp_path / "in", files), model, "--no-decode")
    assert server.cli_json("show", model)["blobs"] == []
    server.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == hashes(files)


def test_a_forgotten_ref_is_noticed(server, tmp_path, monkeypatch):
    monkeypatch.chdir(write_folder(tmp_path, {"first.txt": b"1", "second.txt": b"2"}))
    assert "second.txt" in server.cli_error("push", "first.txt", "second.txt")
    calls.assert_absent(server.stub, "second.txt")


def test_a_path_that_does_not_exist_is_named(server, model, tmp_path):
    assert "nowhere" in server.cli_error("push", tmp_path / "nowhere", model)


def test_a_dangling_symlink_fails_the_push(server, model, tmp_path):
    write_folder(tmp_path, {"config.json": b"{}"})
    (tmp_path / PATH).symlink_to(tmp_path / "nowhere")
    assert PATH in server.cli_error("push", tmp_path, model)
    calls.assert_absent(server.stub, model)


@pytest.mark.parametrize(
    ("args", "mention"),
    [(["nope"], "nope"), (["positions", "--slice", "1:x"], "1:x"), ([], "blob")],
)
def test_a_failed_get_writes_no_file(server, model, tmp_path, args, mention):
    calls.put(server.stub, model, weights())
    assert mention in server.cli_error("get", model, *args, "-o", tmp_path / "w.npy")
    assert list(tmp_path.iterdir()) == []


def test_aborting_an_unknown_upload_says_so(server):
    assert "'nope' not found" in server.cli_error("uploads", "--abort", "nope")


def test_an_empty_expectation_moves_no_tag(server, model):
    calls.put_number(server.stub, f"{model}:prod", 1)
    calls.put_number(server.stub, model, 2)

    assert "--expect" in server.cli_error("tag", model, "prod", "--expect", "")
    assert calls.get_number(server.stub, f"{model}:prod") == 1


def test_drop_without_a_format_is_refused(server, model, tmp_path):
    calls.put_number(server.stub, model, 1)
    assert "--drop" in server.cli_error("pull", model, tmp_path, "--drop", "lod")


def test_get_of_bytes_suggests_raw(server, model, tmp_path):
    blob = {"spec": {"kind": "BLOB_KIND_BYTES"}, "data": b"text"}
    server.stub.Put(pb.PutRequest(ref=model, blobs=[blob]))
    assert "--raw" in server.cli_error("get", model, "-o", tmp_path / "x.npy")
