"""Manifests, blobs, slices, files and exports through a stock stub."""

import io

import numpy as np
import pytest
import safetensors.numpy

import calls
from calls import fails, selector
from samples import (
    MIB,
    assert_same,
    floats,
    hashes,
    safetensors_file,
    sharded_files,
    weights,
)
from stubs import pb

REF = "reads/model"
WEIGHTS = weights()
HALF = {"embed.weight": floats(4, 4).astype(np.float16)}
FILES = {
    "config.json": b'{"layers": 1}',
    "empty.txt": b"",
    "model.fp16.safetensors": safetensors_file(HALF),
    "model.safetensors": safetensors_file(WEIGHTS),
    "vae/model.safetensors": safetensors_file(weights(seed=9)),
}


@pytest.fixture(scope="module", autouse=True)
def _stored(server):
    calls.upload(server.stub, REF, FILES)


def test_the_manifest_lists_files_sets_and_the_primary_blobs(stub):
    manifest = calls.manifest(stub, REF)
    assert {f.path: f.size for f in manifest.files} == {
        path: len(data) for path, data in FILES.items()
    }
    assert manifest.sets[0].name == manifest.set == "model.safetensors"
    assert manifest.sets[0].metadata == {"format": "pt"}
    assert {s.name for s in manifest.sets} == {p for p in FILES if "safetensors" in p}
    assert {
        b.spec.name: (b.spec.dtype, tuple(b.spec.shape)) for b in manifest.blobs
    } == {name: (array.dtype.name, array.shape) for name, array in WEIGHTS.items()}


def test_another_set_is_reached_by_name_or_folder(stub):
    assert_same(calls.read_arrays(stub, REF, set="model.fp16.safetensors"), HALF)
    assert_same(calls.read_arrays(stub, REF, set="vae"), weights(seed=9))


def test_shards_read_as_one_set(stub, model):
    calls.upload(stub, model, sharded_files(WEIGHTS))
    assert len(calls.manifest(stub, model).sets) == 1
    assert_same(calls.read_arrays(stub, model), WEIGHTS)


def test_globs_follow_the_named_blobs(stub):
    found = calls.read_blobs(
        stub, REF, blobs=[selector("positions")], globs=["layer.*"]
    )
    names = {piece.selector: piece.blob for piece, _ in found}
    assert list(names) == [0, 1, 2]
    assert names[0] == "positions"
    assert {names[1], names[2]} == {"layer.0.bias", "layer.0.weight"}


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("embed.weight", np.s_[280:600,]),
        ("embed.weight", np.s_[:, 899:]),
        ("embed.weight", np.s_[-410:-100, 3:-3]),
        ("embed.weight", np.s_[690:9999,]),
        ("embed.weight", np.s_[5:5,]),
        ("layer.0.weight", np.s_[1:3, :, 2:5]),
    ],
)
def test_a_slice_is_what_numpy_gives(stub, name, index):
    blobs = [selector(name, *index)]
    assert_same(calls.read_arrays(stub, REF, blobs=blobs)[name], WEIGHTS[name][index])
    assert_same(calls.get(stub, REF, blobs=blobs)[name], WEIGHTS[name][index])


def test_a_read_can_resume_within_a_slice(stub):
    part = selector("embed.weight", slice(None), slice(100, 800))
    part.offset, part.size = MIB - 3, 5001
    ((piece, data),) = calls.read_blobs(stub, REF, blobs=[part])
    assert piece.offset == MIB - 3
    assert data == WEIGHTS["embed.weight"][:, 100:800].tobytes()[MIB - 3 :][:5001]


def test_files_come_back_whole_or_by_range(stub):
    assert hashes(calls.read_files(stub, REF)) == hashes(FILES)
    part = pb.FileSelector(path="model.safetensors", offset=3, size=MIB + 7)
    expected = {part.path: FILES[part.path][3 : MIB + 10]}
    assert hashes(calls.read_files(stub, REF, files=[part])) == hashes(expected)


def test_an_export_loads_in_the_reference_reader(stub, model):
    calls.put(stub, model, WEIGHTS)
    view = pb.Export(format="safetensors")
    responses = stub.ListFiles(pb.ListFilesRequest(ref=model, view=view))
    listed = {file.path: file.size for r in responses for file in r.files}

    ((path, data),) = calls.read_files(stub, model, view=view).items()
    assert listed == {path: len(data)}
    assert_same(safetensors.numpy.load(data), WEIGHTS)


def test_a_slice_exports_as_npy(stub):
    view = pb.Export(format="npy", blobs=[selector("layer.0.weight", slice(1, 3))])
    (data,) = calls.read_files(stub, REF, view=view).values()
    assert_same(np.load(io.BytesIO(data)), WEIGHTS["layer.0.weight"][1:3])


def test_an_export_refuses_to_lose_lod_unless_told_to(stub, model):
    arrays = {"tokens": floats(4)}
    request = calls.put_request(model, arrays)
    request.blobs[0].spec.lod.add(offsets=[0, 1, 4])
    stub.Put(request)

    with fails("FAILED_PRECONDITION", "CANNOT_EXPORT") as failure:
        calls.read_files(stub, model, view={"format": "safetensors"})
    assert "tokens" in failure.message
    view = {"format": "safetensors", "drop": ["lod"]}
    (data,) = calls.read_files(stub, model, view=view).values()
    assert_same(safetensors.numpy.load(data), arrays)


def test_the_formats_are_listed(stub):
    formats = stub.ListFormats(pb.ListFormatsRequest()).formats
    both_ways = {f.name for f in formats if f.can_decode and f.can_encode}
    assert {"safetensors", "npy", "raw", "bytes"} <= both_ways


@pytest.mark.parametrize(
    ("fields", "code", "reason", "named"),
    [
        ({"ref": "reads/nothing"}, "NOT_FOUND", "VERSION_NOT_FOUND", "reads/nothing"),
        ({"ref": f"{REF}@2"}, "NOT_FOUND", "VERSION_NOT_FOUND", f"{REF}@2"),
        ({"ref": f"{REF}:prod"}, "NOT_FOUND", "TAG_NOT_FOUND", "prod"),
        ({"ref": "a/b/c d"}, "INVALID_ARGUMENT", "INVALID_NAME", "c d"),
        ({"set": "unet"}, "NOT_FOUND", "SET_NOT_FOUND", "unet"),
        ({"blobs": [selector("nope")]}, "NOT_FOUND", "BLOB_NOT_FOUND", "nope"),
        (
            {"blobs": [selector("positions", slice(1), slice(1))]},
            "INVALID_ARGUMENT",
            "INVALID_SLICE",
            "positions",
        ),
    ],
)
@pytest.mark.parametrize("read", [calls.get, calls.read_arrays, calls.manifest])
def test_a_failed_read_names_its_cause(stub, read, fields, code, reason, named):
    with fails(code, reason) as failure:
        read(stub, **{"ref": REF} | fields)
    assert named in failure.message


def test_an_unknown_file_or_format_is_named(stub):
    with fails("NOT_FOUND", "FILE_NOT_FOUND") as failure:
        calls.read_files(stub, REF, files=[{"path": "nope.txt"}])
    assert "nope.txt" in failure.message
    with fails("INVALID_ARGUMENT", "UNKNOWN_FORMAT") as failure:
        calls.read_files(stub, REF, view={"format": "wav"})
    assert "wav" in failure.message
