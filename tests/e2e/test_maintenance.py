"""Damage, verification and collection."""

from threading import Event

import grpc
import pytest

import calls
from calls import fails
from harness import wait_until
from samples import (
    MIB,
    assert_same,
    folder_hashes,
    hashes,
    noise,
    safetensors_file,
    weights,
    write_folder,
)
from stubs import pb

FILES = {"model.safetensors": safetensors_file(weights())}


@pytest.fixture
def damaged(start_server, model, tmp_path):
    """A server whose copy of embed.weight has one bit flipped on disk."""
    server = start_server()
    server.cli("push", write_folder(tmp_path / "in", FILES), model)
    server.stop()
    needle = weights()["embed.weight"][400, :16].tobytes()
    (pack,) = [pack for pack in server.packs() if needle in pack.read_bytes()]
    data = bytearray(pack.read_bytes())
    data[data.index(needle)] ^= 1
    pack.chmod(0o600)
    pack.write_bytes(data)
    return server.start()


def test_damage_is_data_loss_that_names_the_blob(damaged, model):
    for read in (calls.get, calls.read_arrays, calls.read_files):
        with fails("DATA_LOSS", "DAMAGED_DATA") as failure:
            read(damaged.stub, model)
        assert "embed.weight" in failure.message

    intact = [calls.selector("embed.weight", slice(0, 10))]
    found = calls.get(damaged.stub, model, blobs=intact)["embed.weight"]
    assert_same(found, weights()["embed.weight"][:10])


def test_a_pull_of_damaged_data_leaves_no_file(damaged, model, tmp_path):
    assert "embed.weight" in damaged.cli_error("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == {}


def test_verify_finds_damage_and_a_push_heals_it(damaged, model, tmp_path):
    (damage,) = damaged.stub.Verify(pb.VerifyRequest()).damage
    assert damage.ref == f"{model}@1"
    assert "embed.weight" in damage.message
    assert calls.stats(damaged.stub).store.damaged_chunk_count == 1
    report = damaged.try_cli("verify")
    assert report.returncode > 0
    assert "embed.weight" in report.stdout + report.stderr

    damaged.cli("push", tmp_path / "in", model)
    damaged.crash_and_restart()
    damaged.cli("verify")
    assert hashes(calls.read_files(damaged.stub, f"{model}@1")) == hashes(FILES)


def pack_bytes(server):
    total = 0
    for pack in server.packs():
        try:
            total += pack.stat().st_size
        except FileNotFoundError:
            continue
    return total


def collect_until(server, condition, what):
    wait_until(lambda: server.stub.Collect(pb.CollectRequest()) and condition(), what)


def test_gc_frees_what_is_purged_and_keeps_what_is_shared(start_server, model):
    server = start_server("--grace", "1s")
    kept = {"kept.dat": noise(2 * MIB, seed=1)}
    calls.upload(server.stub, model, kept | {"lost.dat": noise(10 * MIB, seed=2)})
    calls.upload(server.stub, model, kept)
    server.cli("rm", "--purge", f"{model}@1")

    packs = server.packs()
    forecast = server.stub.Collect(pb.CollectRequest(dry_run=True))
    assert forecast.removed_chunk_size == 10 * MIB
    server.cli("gc", "--dry-run")
    assert server.packs() == packs
    assert calls.stats(server.stub).store.stored_size == 12 * MIB

    server.cli("gc")
    assert calls.stats(server.stub).store.stored_size == 2 * MIB
    collect_until(server, lambda: pack_bytes(server) < 3 * MIB, "the space is free")
    server.crash_and_restart()
    assert hashes(calls.read_files(server.stub, model)) == hashes(kept)


def test_gc_spares_open_uploads_and_restorable_versions(start_server, model):
    server = start_server()
    deleted = calls.upload(server.stub, model, FILES)
    server.stub.Delete(pb.DeleteRequest(ref=deleted.ref))
    files = {"open.dat": noise(2 * MIB)}
    upload = calls.begin(server.stub, model, files)
    calls.write(server.stub, upload, calls.cut(files["open.dat"], file="open.dat"))

    assert server.stub.Collect(pb.CollectRequest()).removed_chunk_count == 0
    server.crash_and_restart()
    server.stub.Restore(pb.RestoreRequest(ref=deleted.ref))
    calls.commit(server.stub, upload)
    assert hashes(calls.read_files(server.stub, deleted.ref)) == hashes(FILES)
    assert hashes(calls.read_files(server.stub, model)) == hashes(files)


def test_a_deleted_version_goes_when_its_grace_ends(start_server, model):
    server = start_server("--grace", "1s")
    ref = calls.upload(server.stub, model, FILES).ref
    server.stub.Delete(pb.DeleteRequest(ref=ref))
    collect_until(server, lambda: not server.packs(), "the packs are gone")
    with fails("NOT_FOUND", "VERSION_NOT_FOUND"):
        server.stub.Restore(pb.RestoreRequest(ref=ref))


def test_an_abandoned_upload_goes_when_its_lease_ends(start_server, model):
    server = start_server("--upload-lease", "1s")
    upload = calls.begin(server.stub, model, FILES)
    collect_until(
        server,
        lambda: calls.stats(server.stub).store.open_upload_count == 0,
        "the upload expires",
    )
    with fails("NOT_FOUND", "UPLOAD_NOT_FOUND"):
        calls.commit(server.stub, upload)


def test_a_stalled_stream_is_ended(start_server, model):
    server = start_server("--stall-timeout", "1s")
    upload = calls.begin(server.stub, model, {"a.dat": b"1234"})
    over = Event()

    def requests():
        yield pb.WriteRequest(upload_id=upload, pieces=calls.cut(b"12", file="a.dat"))
        over.wait()

    call = server.stub.Write.future(requests())
    try:
        wait_until(call.done, "the server ends the stream")
    finally:
        over.set()
    assert call.code() != grpc.StatusCode.OK
    assert calls.stats(server.stub).store.open_upload_count == 1


def test_confirming_a_catalog_states_what_is_at_stake(start_server):
    server = start_server()
    server.stop()
    catalog = server.data_dir / "catalog.sqlite"
    older = catalog.read_bytes()
    server.start()
    for seed in range(2):
        calls.upload(server.stub, "m", {"f": noise(MIB, seed)})
    size = sum(pack.stat().st_size for pack in server.packs())
    server.stop()
    for path in server.data_dir.glob("catalog.sqlite*"):
        path.unlink()
    catalog.write_bytes(older)
    assert "--dry-run" in server.start().cli_error("gc")

    for dry_run in (True, False):
        assert len(server.packs()) == 2
        request = pb.CollectRequest(confirm_catalog=True, dry_run=dry_run)
        report = server.stub.Collect(request)
        assert report.unknown_pack_count == 2
        assert report.unknown_pack_size == report.freed_size == size
    assert server.packs() == []
