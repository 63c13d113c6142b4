"""Damage on the disk is found, shown to the operator, and healed by good data."""

import hashlib
import json
import os
from pathlib import Path

import pytest

import calls
from catalogs import renew_checksums
from harness import wait_until
from samples import (
    MIB,
    assert_same,
    floats,
    folder_hashes,
    hashes,
    safetensors_file,
    write_folder,
)
from stubs import pb

NO_SCRUB = ("--scrub-interval", "off")
SHAPES = {"packed": (600, 1000), "inline": (100,)}


def flip_a_bit(server, needle):
    """Stops the server, damages its copy of `needle`, and says where that lay."""
    server.stop()
    files = [*server.packs(), server.data_dir / "catalog.sqlite"]
    (file,) = [file for file in files if needle in file.read_bytes()]
    damaged = bytes([needle[0] ^ 1]) + needle[1:]
    file.write_bytes(file.read_bytes().replace(needle, damaged))
    if file.suffix == ".pack":
        return "packed"
    # The page is then sound, and only the value's own checksum tells.
    renew_checksums(file)
    return "inline"


def store_stats(server):
    return calls.stats(server.stub).store


def scrub(server):
    """Starts a server that has never ended a pass, and waits for its errors."""
    server.flags = ()
    server.start()
    wait_until(lambda: store_stats(server).HasField("scrub_time"), "the pass ends")
    lines = map(json.loads, (server.folder / "log").read_text().splitlines())
    return [line["message"] for line in lines if line["level"] == "error"]


@pytest.mark.parametrize("healer", ["put", "push"])
@pytest.mark.parametrize("finder", ["scrub", "verify", "read", "nobody"])
@pytest.mark.parametrize("place", SHAPES)
def test_good_data_heals(start_server, namespace, tmp_path, place, finder, healer):
    model = f"{namespace}/model"
    arrays = {"weight": floats(*SHAPES[place])}
    files = {"model.safetensors": safetensors_file(arrays)}
    folder = write_folder(tmp_path / "in", files)
    server = start_server(*NO_SCRUB)
    server.cli("push", folder, model)
    assert flip_a_bit(server, arrays["weight"].tobytes()[:16]) == place

    if finder == "scrub":
        (error,) = scrub(server)
        assert error.endswith(f"it hurts '{model}@1'")
    else:
        server.start()
    if finder == "verify":
        report = server.try_cli("verify")
        assert report.returncode > 0
        assert "weight" in report.stdout + report.stderr
    if finder == "read":
        assert "weight" in server.cli_error("pull", model, tmp_path / "bad")
    assert store_stats(server).damaged_chunk_count == (finder != "nobody")

    if healer == "put":
        calls.put(server.stub, f"{namespace}/other", arrays)
    else:
        server.cli("push", folder, f"{namespace}/other")
    server.crash_and_restart()
    assert store_stats(server).damaged_chunk_count == 0
    server.cli("pull", f"{model}@1", tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == hashes(files)
    assert_same(calls.get(server.stub, f"{namespace}/other"), arrays)


@pytest.mark.parametrize("cure", ["put back", "push"])
@pytest.mark.parametrize(
    ("replace", "cause"),
    [(Path.mkdir, "Is a directory"), (lambda p: p.symlink_to(p), "symbolic links")],
    ids=["folder", "link"],
)
def test_an_unreadable_pack_is_damage(
    start_server, model, tmp_path, replace, cause, cure
):
    arrays = {"weight": floats(*SHAPES["packed"])}
    server = start_server(*NO_SCRUB)
    calls.put(server.stub, model, arrays)
    (pack,) = server.packs()
    server.stop()
    kept = pack.rename(tmp_path / "kept")
    replace(pack)

    errors = scrub(server)
    assert errors
    assert all(cause in error for error in errors)
    assert store_stats(server).damaged_chunk_count == 3

    if cure == "push":
        calls.put(server.stub, f"{model}-again", arrays)
    else:
        pack.unlink() if pack.is_symlink() else pack.rmdir()
        kept.rename(pack)
    server.cli("verify")
    assert store_stats(server).damaged_chunk_count == 0
    assert_same(calls.get(server.stub, model), arrays)


def test_a_damaged_manifest_is_logged_and_counted(start_server, model):
    server = start_server(*NO_SCRUB)
    calls.put(server.stub, model, {"only-in-the-manifest": floats(3)})
    flip_a_bit(server, b"only-in-the-manifest")
    (error,) = scrub(server)
    assert "manifest" in error
    assert f"{model}@1" in error
    assert "\ntensorkeep_damaged_chunks 1\n" in server.metrics()
    server.cli("rm", "--purge", f"{model}@1")
    assert store_stats(server).damaged_chunk_count == 0


def test_a_slow_pass_stops_with_the_server_and_goes_on_after_it(start_server, model):
    server = start_server(*NO_SCRUB)
    weight = floats(*SHAPES["packed"])
    calls.put(server.stub, model, {"weight": weight})
    flip_a_bit(server, weight.tobytes()[:16])

    # The pause after the first chunk is longer than the test's patience.
    server.flags = ("--scrub-rate", "1KiB")
    server.start()
    wait_until(lambda: store_stats(server).damaged_chunk_count, "one chunk is read")
    read = f"\ntensorkeep_scrubbed_bytes_total {MIB}\n"
    wait_until(lambda: read in server.metrics(), "it is counted")
    assert not store_stats(server).HasField("scrub_time")
    server.stop()
    assert len(scrub(server)) == 1


def bytes_from_disk(pid):
    lines = Path(f"/proc/{pid}/io").read_text().splitlines()
    return int(dict(line.split(": ") for line in lines)["read_bytes"])


def counts_disk_reads(path):
    with path.open("w+b", buffering=0) as file:
        file.write(b"x" * 8192)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        before = bytes_from_disk("self")
        os.pread(file.fileno(), 8192, 0)
        return bytes_from_disk("self") > before


@pytest.mark.parametrize("per_put", [1, 20], ids=["inline", "packed"])
def test_every_pass_reads_the_disk_itself(start_server, model, tmp_path, per_put):
    if not Path("/proc/self/io").exists() or not counts_disk_reads(tmp_path / "probe"):
        pytest.skip("this system does not count reads from the disk")
    server = start_server(*NO_SCRUB)
    arrays = [floats(25_000, seed=seed) for seed in range(20)]
    for at in range(0, len(arrays), per_put):
        batch = {str(i): array for i, array in enumerate(arrays[at : at + per_put])}
        calls.put(server.stub, model, batch)
    server.stop()
    server.flags = ("--scrub-interval", "1s")
    server.start()
    size = sum(array.nbytes for array in arrays)
    before = bytes_from_disk(server.process.pid)
    wait_until(
        lambda: bytes_from_disk(server.process.pid) - before > 2 * size,
        "the same bytes have come from the disk twice",
    )


def test_a_damaged_chunk_cannot_be_cited(start_server, model):
    data = floats(100_000).tobytes()
    server = start_server(*NO_SCRUB)
    calls.upload(server.stub, model, {"f": data})
    flip_a_bit(server, data[:16])
    upload = calls.begin(server.start().stub, model, {"f": data})

    cited = pb.Piece(file="f", chunk_sha256=hashlib.sha256(data).digest())
    with calls.fails("NOT_FOUND", "CHUNK_NOT_FOUND"):
        calls.write(server.stub, upload, [cited])

    calls.write(server.stub, upload, calls.cut(data, file="f"))
    calls.commit(server.stub, upload)
    assert calls.read_files(server.stub, f"{model}@1") == {"f": data}


def test_retention_keeps_what_is_older_than_known_damage(start_server, model):
    data = floats(100_000).tobytes()
    server = start_server(*NO_SCRUB)
    calls.upload(server.stub, model, {"f": b"sound"})
    calls.upload(server.stub, model, {"f": data})
    flip_a_bit(server, data[:16])
    assert server.start().stub.Verify(pb.VerifyRequest()).damage_count == 1

    rule = pb.SetRetentionRequest(rule={"target": model, "keep_last": 1})
    assert server.stub.SetRetention(rule).deleted == []
    calls.upload(server.stub, f"{model}-again", {"f": data})
    assert server.stub.SetRetention(rule).deleted == [f"{model}@1"]
