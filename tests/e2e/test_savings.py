"""Only what has changed is stored, and only that is sent."""

import numpy as np
import pytest

import calls
from calls import fails
from harness import BIN, SANITIZED, run, wait_until
from relay import Relay
from samples import (
    MIB,
    assert_same,
    coarse,
    folder_hashes,
    hashes,
    noise,
    safetensors_file,
    tuned,
    with_header,
    write_folder,
)
from stubs import pb

SLOW = 8e6  # Bytes a second, which no busy machine fails to keep up with.


def model_files(arrays, config=b"{}"):
    return {"model.safetensors": safetensors_file(arrays), "config.json": config}


def moved(server, *args, rate=None):
    """Runs the CLI, and returns the bytes that crossed its connections."""
    with Relay(server.address, float("inf"), rate) as relay:
        result = run([BIN / "tensorkeep", "--server", relay.address, *map(str, args)])
        assert result.returncode == 0, result.stderr
        return relay.forwarded


@pytest.fixture
def two(server, model, tmp_path):
    """Two checkpoints, of which "frozen" is the same. The first is in "out"."""
    first = {"frozen": coarse(2 * MIB, 1), "tuned": coarse(3 * MIB, 2)}
    second = first | {"tuned": tuned(first["tuned"])}
    folders = [model_files(first), model_files(second)]
    for files in folders:
        calls.upload(server.stub, model, files)
    server.cli("pull", f"{model}@1", tmp_path / "out")
    return folders


def test_stats_shows_what_each_saved(start_server, tmp_path):
    server = start_server("--grace", "0s")
    arrays = {"frozen": coarse(MIB, 1), "tuned": coarse(2 * MIB, 2)}
    versions = []
    for step, ref in enumerate(["m", "m", "tune"]):
        arrays = arrays | {"tuned": tuned(arrays["tuned"], step)}
        versions.append(model_files(arrays))
        base = ["--base", "m"] * (ref == "tune")
        server.cli("push", write_folder(tmp_path / "in", versions[-1]), ref, *base)
    assert server.cli_json("stats")["uncompressed_versions"] == 3

    collected, stats = server.cli_json("gc"), server.cli_json("stats")
    saved = [stats[f"{by}_saved_bytes"] for by in ("dedup", "compression", "delta")]
    assert stats["logical_bytes"] - sum(saved) == stats["stored_bytes"]
    assert saved == pytest.approx([2 * MIB, 1.95 * MIB, 3.9 * MIB], rel=0.05)
    assert collected["saved_bytes"] == sum(saved[1:])
    assert sum(p.stat().st_size for p in server.packs()) < 1.3 * MIB
    series = [
        f'tensorkeep_saved_bytes{{kind="{kind}"}} {size}\n'
        for kind, size in zip(("dedup", "compression", "delta"), saved, strict=True)
    ] + ["tensorkeep_uncompressed_versions 0\n"]
    wait_until(lambda: all(s in server.metrics() for s in series), "metrics agree")
    assert "saved by deltas" in server.cli("stats").stdout

    server.cli("rm", "--all", "--purge", "m")
    server.cli("gc")
    server.crash_and_restart()
    assert calls.read_files(server.stub, "tune") == versions[-1]
    assert server.cli_json("stats")["stored_bytes"] < stats["stored_bytes"]


def test_it_happens_unasked_unless_it_is_off(start_server):
    on = start_server("--collect-interval", "100ms")
    off = start_server("--compression", "off")
    for server in on, off:
        calls.put(server.stub, "m", {"w": coarse(MIB)})
    wait_until(lambda: calls.stats(on.stub).store.compression_saved_size, "it saves")
    assert off.cli_json("gc")["compressed_chunks"] == 0


def test_a_base_must_exist_in_the_same_namespace(server, model, tmp_path):
    folder = write_folder(tmp_path, {"f": b"x"})
    push = "push", folder, model, "--base"
    assert "not found" in server.cli_error(*push, f"{model}-typo")
    assert "another namespace" in server.cli_error(*push, "elsewhere/m")
    calls.assert_absent(server.stub, model)


def test_a_backup_and_a_copy_carry_deltas(start_server, tmp_path):
    server, other = start_server("--grace", "0s"), start_server()
    first = coarse(2 * MIB)
    for array in first, tuned(first):
        calls.upload(server.stub, "m", arrays={"w": array})
    server.cli("gc")
    assert calls.stats(server.stub).store.delta_saved_size
    server.cli("backup", tmp_path / "server2" / "data")
    server.cli("copy", "m", "--to", other.address)
    for copy in start_server(), other:
        assert_same(calls.read_arrays(copy.stub, "m"), {"w": tuned(first)})
        copy.cli("verify")

    pack = max(server.packs(), key=lambda path: path.stat().st_size)
    data = bytearray(pack.read_bytes())
    data[1000] ^= 1
    pack.write_bytes(data)
    assert "damaged" in server.cli_error("backup", tmp_path / "second")


@pytest.mark.skipif(SANITIZED, reason="the codec would be as slow as the link")
def test_a_slow_link_carries_compressed_bytes_both_ways(server, model, tmp_path):
    files = model_files({"w": coarse(28 * MIB)})
    push = "--streams", 1, "push", write_folder(tmp_path / "in", files), model
    assert moved(server, *push, rate=SLOW) < 15 * MIB
    pull = "--streams", 1, "pull", model, tmp_path / "out"
    assert moved(server, *pull, rate=SLOW) < 15 * MIB
    assert folder_hashes(tmp_path / "out") == hashes(files)


def test_a_stub_gets_coded_pieces_only_if_it_asks(stub, model):
    array = coarse(2 * MIB)
    calls.put(stub, model, {"w": array})

    def pieces(**fields):
        responses = stub.ReadBlobs(pb.ReadBlobsRequest(ref=model, **fields))
        return [piece for response in responses for piece in response.pieces]

    assert b"".join(piece.data for piece in pieces()) == array.tobytes()
    coded = pieces(transfer=pb.Transfer(compress=True))
    assert {piece.coding for piece in coded} == {pb.CODING_COMPRESSED}

    # It can send them back as they are, but not in any other shape.
    upload = calls.begin(stub, model, arrays={"w": array})
    for piece in coded:
        piece.blob = "w"
    bad = pb.Piece()
    for change, code, reason in [
        ({"data": b"\x02"}, "DATA_LOSS", "CHECKSUM_MISMATCH"),
        ({"xxh3": 1}, "DATA_LOSS", "CHECKSUM_MISMATCH"),
        ({"plain_size": 2**32 - 1}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
        ({"coding": pb.CODING_HELD}, "INVALID_ARGUMENT", "INVALID_REQUEST"),
    ]:
        bad.CopyFrom(coded[0])
        bad.MergeFrom(pb.Piece(**change))
        with fails(code, reason):
            calls.write(stub, upload, [bad])
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        stub.Write(iter([pb.WriteRequest(upload_id=upload, pieces=coded * 2)]))
    calls.write(stub, upload, coded)
    assert calls.commit(stub, upload).digest == calls.resolve(stub, f"{model}@1").digest


@pytest.fixture
def compressed(start_server):
    """A new server, with a compressed version that is too large to cache at once."""
    server = start_server("--cache-size", "16MiB", "--grace", "0s")
    arrays = {"odd": coarse(MIB + 1000, 1), "large": coarse(9 * MIB, 2)}
    files = model_files(arrays | {"noise": np.frombuffer(noise(MIB), "u1")})
    calls.upload(server.stub, "m", files)
    server.cli("gc")
    server.crash_and_restart()
    return server, files


def test_a_cold_read_carries_the_stored_frames(compressed, tmp_path):
    server, files = compressed
    assert moved(server, "pull", "m", tmp_path / "cold") < 7 * MIB
    assert folder_hashes(tmp_path / "cold") == hashes(files)
    # The second read is plain, since it fills the cache. The CLI cannot show that,
    # because on a busy machine it takes the link for a slow one, and compresses.
    request = pb.ReadFilesRequest(ref="m", transfer={"as_stored": True})
    pieces = [p for answer in server.stub.ReadFiles(request) for p in answer.pieces]
    assert sum(len(piece.data) for piece in pieces) > 11 * MIB


def test_stored_frames_go_only_to_who_asks_for_whole_chunks(compressed):
    server, _ = compressed

    def codings(offset, **transfer):
        server.crash_and_restart()  # An earlier read may have decoded ahead.
        blob = pb.BlobSelector(name="large", offset=offset, size=2 * MIB)
        request = pb.ReadBlobsRequest(ref="m", blobs=[blob], transfer=transfer)
        return [p.coding for r in server.stub.ReadBlobs(request) for p in r.pieces]

    plain, frame = pb.CODING_UNSPECIFIED, pb.CODING_COMPRESSED
    assert codings(0) == [plain, plain]
    assert codings(2 * MIB, as_stored=True) == [frame, frame]
    assert codings(4 * MIB + 5, as_stored=True) == [plain, frame, plain]


def test_sorted_deltas_go_only_to_who_asks(server, model):
    first = coarse(MIB).astype(np.float16)
    for array in first, (first.astype(np.float32) + 1e-5).astype(np.float16):
        calls.upload(server.stub, model, arrays={"w": array})

    def frame(**more):
        transfer = {"held_ref": f"{model}@1", **more}
        answers = server.stub.ReadBlobs(
            pb.ReadBlobsRequest(ref=model, transfer=transfer)
        )
        (piece,) = (piece for answer in answers for piece in answer.pieces)
        assert piece.coding == pb.CODING_DELTA
        return piece.data

    unsorted, smaller = frame(), frame(sorted_deltas=True)
    assert (unsorted[0], smaller[0]) == (0x22, 0x62)
    assert len(smaller) < len(unsorted)


def test_a_damaged_frame_is_reported_and_not_passed_on(compressed, tmp_path):
    server, _ = compressed
    for pack in server.packs():
        data = bytearray(pack.read_bytes())
        data[len(data) // 2] ^= 1
        pack.write_bytes(data)
    assert "is damaged" in server.cli_error("pull", "m", tmp_path / "out")
    assert calls.stats(server.stub).store.damaged_chunk_count > 0


def test_a_push_sends_only_what_the_namespace_lacks(server, namespace, tmp_path):
    arrays = {name: np.frombuffer(noise(4 * MIB, ord(name)), "u1") for name in "abc"}
    folder = write_folder(tmp_path, model_files(arrays))
    assert moved(server, "push", folder, f"{namespace}/a") > 12 * MIB
    files = model_files(arrays | {"b": np.frombuffer(noise(4 * MIB), "u1")})
    write_folder(tmp_path, files)
    assert moved(server, "push", folder, f"{namespace}/b") < 4.1 * MIB
    assert moved(server, "push", folder, f"{namespace}-other/b") > 12 * MIB
    assert calls.read_files(server.stub, f"{namespace}/b") == files


def test_a_push_still_heals_damage_that_nobody_has_seen(start_server, tmp_path):
    server, files = start_server(), {"f": noise(8 * MIB)}
    server.cli("push", write_folder(tmp_path / "in", files), "m")
    for pack in server.packs():
        pack.write_bytes(bytes(pack.stat().st_size))
    server.cli("push", tmp_path / "in", "m")
    server.crash_and_restart()
    assert calls.read_files(server.stub, "m@1") == files


def test_a_pull_over_an_earlier_one_takes_a_patch(server, model, two, tmp_path):
    out = tmp_path / "out"
    config = (out / "config.json").stat()
    assert moved(server, "pull", model, out) < 0.15 * MIB
    assert folder_hashes(out) == hashes(two[1])
    assert (out / "config.json").stat().st_ino == config.st_ino
    assert sorted(server.cli_json("pull", model, out)["unchanged"]) == sorted(two[1])
    # And back.
    assert moved(server, "pull", f"{model}@1", out) < 0.15 * MIB
    assert folder_hashes(out) == hashes(two[0])


def test_a_patch_follows_a_header_that_grew(server, model, two, tmp_path):
    data = two[1]["model.safetensors"]
    end = 8 + int.from_bytes(data[:8], "little")
    files = {
        "model.safetensors": with_header(data[8:end].decode() + " " * 24, data[end:])
    }
    calls.upload(server.stub, model, files)
    assert moved(server, "pull", model, tmp_path / "out") < 0.15 * MIB
    assert folder_hashes(tmp_path / "out") == hashes(files)


@pytest.mark.parametrize("offset", [MIB // 2, 4 * MIB + MIB // 2])
def test_a_pull_notices_that_a_file_is_not_what_it_was(
    server, model, two, tmp_path, offset
):
    with (tmp_path / "out/model.safetensors").open("r+b") as file:
        file.seek(offset)
        file.write(b"changed")
    assert moved(server, "pull", model, tmp_path / "out", "--force") < 1.2 * MIB
    assert folder_hashes(tmp_path / "out") == hashes(two[1])


@pytest.mark.parametrize("edit", [lambda b: b[:-5], lambda b: b + b"x", lambda _: b""])
def test_a_file_of_another_length_is_replaced(server, model, two, tmp_path, edit):
    folder = write_folder(tmp_path / "own", {p: edit(b) for p, b in two[1].items()})
    assert server.cli_json("pull", model, folder, "--force")["unchanged"] == []
    assert folder_hashes(folder) == hashes(two[1])


def test_what_is_right_is_kept_with_no_record_or_no_earlier_version(
    server, model, two, tmp_path
):
    assert moved(server, "pull", model, write_folder(tmp_path / "own", two[1])) < 20_000
    server.cli("rm", "--purge", f"{model}@1")
    assert 2 * MIB < moved(server, "pull", model, tmp_path / "out") < 3.1 * MIB
    assert folder_hashes(tmp_path / "out") == hashes(two[1])


def test_saved_tensors_are_patched_too(server, model, tmp_path):
    first = coarse(3 * MIB)
    calls.upload(server.stub, model, arrays={"w": first})
    server.cli("pull", model, tmp_path / "out")
    calls.upload(server.stub, model, arrays={"w": tuned(first)})
    assert moved(server, "pull", model, tmp_path / "out") < 0.15 * MIB
    assert folder_hashes(tmp_path / "out") == hashes(
        calls.read_files(server.stub, model)
    )
