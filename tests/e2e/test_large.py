"""Counts and sizes beyond one message and one 32-bit integer."""

import json

import numpy as np
import pytest

import calls
from samples import (
    MIB,
    assert_same,
    entry,
    folder_hashes,
    noise,
    safetensors_file,
    with_header,
    write_folder,
)

pytestmark = pytest.mark.large


def test_a_version_of_100_000_tensors(start_server, model, tmp_path):
    server = start_server()
    arrays = {
        f"model.layers.{i}.self_attn.weight": np.full(1 + i % 5, i, np.int32)
        for i in range(100_000)
    }
    write_folder(tmp_path / "in", {"model.safetensors": safetensors_file(arrays)})
    server.cli("push", tmp_path / "in", model)
    server.crash_and_restart()

    assert {b["name"] for b in server.cli_json("show", model)["blobs"]} == set(arrays)
    assert len(calls.manifest(server.stub, model).blobs) == len(arrays)
    assert_same(calls.read_arrays(server.stub, model), arrays)
    last = list(arrays)[-1]
    server.cli("get", model, last, "-o", tmp_path / "last.npy")
    assert_same(np.load(tmp_path / "last.npy"), arrays[last])
    server.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == folder_hashes(tmp_path / "in")


def test_a_version_of_a_million_tensors(start_server, model, tmp_path):
    server = start_server()
    count = 1_000_000
    header = {
        f"model.layers.{i}.weight": entry("I32", [1], 4 * i, 4 * i + 4)
        for i in range(count)
    }
    content = with_header(json.dumps(header), np.arange(count, dtype="<i4").tobytes())
    write_folder(tmp_path / "in", {"model.safetensors": content})
    server.cli("push", tmp_path / "in", model)
    server.crash_and_restart()

    assert calls.resolve(server.stub, model).blob_count == count
    last = f"model.layers.{count - 1}.weight"
    assert (
        calls.get(server.stub, model, blobs=[calls.selector(last)])[last] == count - 1
    )
    other = start_server()
    server.cli("copy", model, "--to", other.address)
    other.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == folder_hashes(tmp_path / "in")


def test_a_tensor_above_2_gib_and_its_last_byte(start_server, model, tmp_path):
    server = start_server("--cache-size", "64MiB")
    size = 2**31 + 1
    header = with_header(json.dumps({"w": entry("U8", [size], 0, size)}))
    write_folder(tmp_path / "in", {"model.safetensors": header})
    with (tmp_path / "in/model.safetensors").open("ab") as file:
        for seed in range(size // MIB):
            file.write(noise(MIB, seed))
        file.write(b"\xa7")
    server.cli("push", tmp_path / "in", model)
    server.crash_and_restart()

    (blob,) = server.cli_json("show", model)["blobs"]
    assert (blob["shape"], blob["bytes"]) == ([size], size)
    last = tmp_path / "last.npy"
    server.cli("get", model, "w", "--slice", f"{size - 1}:{size}", "-o", last)
    assert_same(np.load(last), np.array([0xA7], np.uint8))
    tail = calls.get(server.stub, model, blobs=[calls.selector("w", slice(-3, None))])
    assert tail["w"].tobytes() == noise(MIB, size // MIB - 1)[-2:] + b"\xa7"
    server.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == folder_hashes(tmp_path / "in")
