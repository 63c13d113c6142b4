"""Unusual contents come back right through the CLI."""

import json

import numpy as np
import pytest
import safetensors

import calls
from samples import (
    assert_same,
    entry,
    floats,
    folder_hashes,
    hashes,
    noise,
    npy_file,
    raw_safetensors_file,
    safetensors_file,
    with_header,
    write_folder,
)

ARRAYS = {
    "rank 0": np.array(2.5, np.float64),
    "shape [0]": np.zeros([0], np.float32),
    "shape [2,0]": np.zeros([2, 0], np.int16),
    "NaN payloads and -0": np.array(
        [0x7FC00001, 0x7F800001, 0xFFC12345, 0x80000000], np.uint32
    ).view(np.float32),
    "bool": np.array([True, False]),
    "complex": floats(3, 2).view(np.complex64),
}


@pytest.fixture
def round_trip(server, model, tmp_path):
    """Pushes files, and checks that they pull back byte for byte."""

    def check(files):
        server.cli("push", write_folder(tmp_path / "in", files), model)
        server.cli("pull", model, tmp_path / "out")
        assert folder_hashes(tmp_path / "out") == hashes(files)

    return check


@pytest.fixture
def get(server, model, tmp_path):
    def fetch(*args):
        path = tmp_path / "got"
        server.cli("get", model, *args, "-o", path)
        return path.read_bytes() if "--raw" in args else np.load(path)

    return fetch


@pytest.mark.parametrize("case", ARRAYS)
def test_an_edge_tensor_in_safetensors(round_trip, get, case):
    round_trip({"model.safetensors": safetensors_file({"w": ARRAYS[case]})})
    assert_same(get("w"), ARRAYS[case])


@pytest.mark.parametrize("case", ARRAYS)
def test_an_edge_tensor_in_npy(round_trip, get, case):
    round_trip({"w.npy": npy_file(ARRAYS[case])})
    assert_same(get(), ARRAYS[case])


@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", ">c16"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_in_any_order_reads_as_little_endian_rows(round_trip, get, dtype, order):
    values = floats(70, 90, 110) * 1000
    if "c" in dtype:
        values = values + 1j * values[::-1]
    array = values.astype(dtype, order=order)
    round_trip({"w.npy": npy_file(array)})

    expected = array.astype(array.dtype.newbyteorder("<"), order="C")
    assert_same(get(), expected)
    assert_same(get("--slice", "3:9,:,100:"), expected[3:9, :, 100:])


def test_an_unpadded_safetensors_header(round_trip, get):
    array = floats(300_000).astype(np.float64)
    header = json.dumps({"odd": entry("F64", [300_000], 0, array.nbytes)})
    assert len(header) % 8
    round_trip({"model.safetensors": with_header(header, array.tobytes())})
    assert_same(get("odd"), array)


def test_a_pickled_npy_is_kept_but_never_decoded(server, model, round_trip):
    round_trip({"w.npy": npy_file(np.array([{}], object))})
    shown = server.cli_json("show", model)
    assert shown["blobs"] == []
    assert "pickle" in shown["files"][0]["notice"]


def test_dtypes_that_numpy_lacks(server, model, round_trip, get):
    tensors = {
        "float4_e2m1fn": ("F4", [4, 6], noise(12)),
        "float6_e2m3fn": ("F6_E2M3", [8], noise(6)),
        "float8_e4m3fn": ("F8_E4M3", [5], noise(5)),
        "bfloat16": ("BF16", [3], noise(6)),
    }
    round_trip({"model.safetensors": raw_safetensors_file(tensors)})

    shown = server.cli_json("show", model)["blobs"]
    assert {b["name"]: (b["dtype"], b["shape"], b["bytes"]) for b in shown} == {
        name: (name, shape, len(data)) for name, (_, shape, data) in tensors.items()
    }
    for name, (_, _, data) in tensors.items():
        assert get(name, "--raw") == data
    assert get("float4_e2m1fn", "--raw", "--slice", "1:3") == noise(12)[3:9]


NAMES = ["a/b/c", "../../up", "/root", ".", "..", "two words", "重み.层", "вес", 'q"\\']


def test_blob_names_are_only_data(server, model, round_trip, get):
    arrays = {name: floats(3, seed=i) for i, name in enumerate(NAMES)}
    round_trip({"модель 1/重み.v2.safetensors": safetensors_file(arrays)})
    assert {b["name"] for b in server.cli_json("show", model)["blobs"]} == set(NAMES)
    assert_same({name: get(name) for name in NAMES}, arrays)


def test_tensors_of_no_file_pull_as_safetensors(server, model, tmp_path):
    arrays = ARRAYS | {name: floats(3, seed=i) for i, name in enumerate(NAMES)}
    calls.put(server.stub, model, arrays)
    server.cli("pull", model, tmp_path)

    with safetensors.safe_open(tmp_path / "model.safetensors", "numpy") as file:
        assert file.metadata() == {"format": "pt"}
        names = file.keys()
        assert_same({name: file.get_tensor(name) for name in names}, arrays)
