"""diff, show --stats, tag --require-finite, and casts, through the CLI."""

import itertools

import numpy as np
import pytest
import safetensors.numpy

import calls
from calls import fails
from samples import assert_same, floats, noise, safetensors_file
from stubs import pb


@pytest.fixture
def pair(stub, model):
    before = {
        "same": floats(3),
        "some": floats(700, 900),
        "grown": floats(2, 3),
        "gone": floats(1),
        "narrowed": np.array([1, 1 + 2**-20], np.float32),
        "zero": np.array([0.0, np.nan, 1]),
        "huge": np.array([2**60, 5]),
    }
    some = before["some"].copy()
    some[::4] += np.float32(0.25)
    after = before | {
        "some": some,
        "grown": floats(2, 4),
        "new\x1b[2J": floats(1),
        "narrowed": np.array([1, 1], np.float16),
        "zero": np.array([-0.0, np.nan, np.inf]),
        "huge": np.array([2**60 + 1, 5]),
    }
    del after["gone"]
    for arrays, files in [
        (before, {"config.json": b"1", "old.txt": b"", "same.txt": b"s"}),
        (after, {"config.json": b"2", "new.txt": b"", "same.txt": b"s"}),
    ]:
        calls.upload(stub, model, files | {"m.safetensors": safetensors_file(arrays)})
    return before, after


def test_diff_counts_and_measures(server, model, pair):
    diff = server.cli_json("diff", f"{model}@1", model)
    assert (diff["before"], diff["after"]) == (f"{model}@1", f"{model}@2")
    assert diff["same"] == 1
    keys = "change", "elements", "changed", "nonfinite", "max_difference"
    largest = np.abs(pair[1]["some"].astype(float) - pair[0]["some"]).max()
    assert {b["name"]: tuple(b[key] for key in keys) for b in diff["blobs"]} == {
        "some": ("changed", 630_000, 157_500, 0, largest),
        "narrowed": ("changed", 2, 1, 0, 2**-20),
        "zero": ("changed", 3, 2, 1, 0),
        "huge": ("changed", 2, 1, 0, 0),
        "grown": ("reshaped", None, None, None, None),
        "gone": ("removed", None, None, None, None),
        "new\x1b[2J": ("added", None, None, None, None),
    }
    assert {file["path"]: file["change"] for file in diff["files"]} == {
        "config.json": "changed",
        "new.txt": "added",
        "old.txt": "removed",
    }


@pytest.mark.usefixtures("pair")
def test_diff_draws_bars(server, model):
    text = server.cli("diff", f"{model}@1", model).stdout
    assert "[#####...............] 25%" in text
    assert "float32 [2, 3] -> float32 [2, 4]" in text
    assert "7 of 8 blobs differ" in text
    assert "\x1b" not in text
    assert "0 of 7 blobs differ" in server.cli("diff", model, model).stdout
    assert "not found" in server.cli_error("diff", f"{model}@3", model)


def test_diff_sees_through_tiles_and_counts_blocks(server, stub, model):
    grid, blocks = floats(600, 1000), noise(34 * 40_000)
    spec = pb.BlobSpec(name="q", dtype="q8_0", shape=[40_000, 32])
    for tiles, data in ([0, 1000], blocks), ([0, 300, 1000], bytes(40) + blocks[40:]):
        request = pb.BeginUploadRequest(ref=model, blobs=[pb.BlobInfo(spec=spec)])
        pieces = calls.cut(data, blob="q")
        for start, stop in itertools.pairwise(tiles):
            box = pb.Box(start=[0, start], shape=[600, stop - start])
            request.blobs.add(spec=calls.spec_of("grid", grid), tile=box)
            part = grid[:, start:stop].tobytes()
            pieces += calls.cut(part, blob="grid", tile_start=box.start)
        upload = stub.BeginUpload(request).upload_id
        calls.write(stub, upload, pieces)
        calls.commit(stub, upload)
    (blob,) = server.cli_json("diff", f"{model}@1", model)["blobs"]
    assert (blob["name"], blob["elements"], blob["changed"]) == ("q", 40_000, 2)
    assert blob["max_difference"] is None


def test_many_blobs_take_many_messages(stub, model):
    for value in 1, 2:
        calls.put(stub, model, {str(i): np.array(value) for i in range(2000)})
    diffs = list(stub.Diff(pb.DiffRequest(from_ref=f"{model}@1", ref=model)))
    stats = list(stub.GetBlobStats(pb.GetBlobStatsRequest(ref=model)))
    for messages in diffs, stats:
        assert len(messages) > 1
        assert sum(len(message.blobs) for message in messages) == 2000


def test_show_gives_the_stats_of_what_has_numbers(server, stub, model):
    arrays = {
        "large": floats(700, 900) + 3,
        "bad": np.array([np.nan, -np.inf, np.inf, 2, 4], np.float16),
        "extreme": np.array([1.7e308, 1.7e308]),
        "flags": np.array([True, False]),
        "small": np.array([-128, 127], np.int8),
        "empty": floats(0),
    }
    request = calls.put_request(model, arrays)
    request.blobs.add(spec=pb.BlobSpec(name="raw", kind=pb.BLOB_KIND_BYTES), data=b"x")
    stub.Put(request)
    blobs = server.cli_json("show", model, "--stats")["blobs"]
    stats = {b["name"]: b["stats"] and list(b["stats"].values()) for b in blobs}
    large = arrays["large"].astype(float)
    assert stats == {
        "large": [large.min(), large.max(), pytest.approx(large.mean()), 0, 0],
        "bad": [2, 4, 3, 1, 2],
        "extreme": [1.7e308] * 3 + [0, 0],
        "flags": [0, 1, 0.5, 0, 0],
        "small": [-128, 127, -0.5, 0, 0],
        "empty": [None, None, None, 0, 0],
        "raw": None,
    }
    lines = server.cli("show", model, "--stats").stdout.splitlines()
    bad = next(line for line in lines if line.startswith("bad"))
    assert bad.split()[-5:] == ["2", "4", "3", "1", "2"]
    assert "stats" not in server.cli_json("show", model)["blobs"][0]


def test_a_poisoned_checkpoint_is_not_tagged(server, stub, model):
    good = {"model.safetensors": safetensors_file({"w": floats(5)})}
    calls.upload(stub, model, good)
    server.cli("tag", model, "prod", "--require-finite")
    poison = {"vae/model.safetensors": safetensors_file({"v": np.array([1, np.nan])})}
    calls.upload(stub, model, good | poison)
    error = server.cli_error("tag", model, "prod", "--require-finite")
    assert "blob 'v' of set 'vae/model.safetensors' has 1 NaN" in error
    calls.upload(stub, model, {"weights.unknown": noise(100)})
    error = server.cli_error("tag", model, "prod", "--require-finite")
    assert "no decoded tensor" in error
    assert calls.resolve(stub, f"{model}:prod").number == 1


def test_diff_names_the_changed_files_of_other_sets(server, stub, model):
    def file(value):
        return safetensors_file({"w": np.full(3, value)})

    for value in 1, 2:
        files = {"model": file(0), "vae/model": file(value), "same/model": file(0)}
        calls.upload(stub, model, {f"{k}.safetensors": v for k, v in files.items()})
    diff = server.cli_json("diff", f"{model}@1", model)
    assert diff["blobs"] == []
    assert diff["files"] == [{"path": "vae/model.safetensors", "change": "changed"}]


def test_a_cast_leaves_all_but_floats_alone(server, stub, model, tmp_path):
    arrays = {"w": floats(700, 900), "n": np.arange(9), "c": np.ones(2, np.complex64)}
    calls.upload(stub, model, {"m.safetensors": safetensors_file(arrays), "a.txt": b""})
    cast = arrays | {"w": arrays["w"].astype(np.float16)}
    assert_same(calls.read_arrays(stub, model, dtype="float16"), cast)
    assert_same(calls.get(stub, model, dtype="float16"), cast)

    server.cli("pull", model, tmp_path / "out")
    server.cli("pull", model, tmp_path / "out", "--dtype", "float16")
    (path,) = (tmp_path / "out").glob("*.safetensors")
    assert_same(safetensors.numpy.load_file(path), cast)
    assert (tmp_path / "out/a.txt").exists()

    get = "get", model, "w", "-o", tmp_path / "w.npy", "--slice", "5:600,3:7"
    server.cli(*get, "--dtype", "float64")
    assert_same(np.load(tmp_path / "w.npy"), arrays["w"][5:600, 3:7].astype(float))
    assert "not to 'int8'" in server.cli_error(*get, "--dtype", "int8")


def test_a_cast_can_be_read_from_any_byte(stub, model):
    array = floats(700_000)
    calls.put(stub, model, {"w": array})
    part = pb.BlobSelector(offset=1_048_573, size=1_100_001)
    ((_, data),) = calls.read_blobs(stub, model, blobs=[part], dtype="float64")
    assert data == array.astype(float).tobytes()[1_048_573:][:1_100_001]
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        calls.manifest(stub, model, dtype="half")
