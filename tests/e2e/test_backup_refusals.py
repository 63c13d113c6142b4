"""What a backup must not overwrite, and must not copy as good."""

import contextlib
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import calls
from backups import check_restored, flip, packs_in, purge, push, restored
from calls import fails
from catalogs import renew_checksums, run_sql
from harness import BIN, Server, run, server_command
from samples import MIB, folder_hashes, hashes, noise
from stubs import pb, service


@pytest.fixture
def source(start_server):
    server = start_server("--grace", "0s")
    server.versions = push(server, "m", 1)
    return server


@pytest.fixture
def backup(source, tmp_path):
    source.cli("backup", tmp_path / "data")
    return tmp_path / "data"


def refusal(server, folder):
    """The error of a backup, which must change nothing."""
    before = folder_hashes(folder)
    error = server.cli_error("backup", folder)
    assert folder_hashes(folder) == before
    return error


def pack_with(server, needle):
    (pack,) = [pack for pack in server.packs() if needle in pack.read_bytes()]
    return pack


def test_a_data_folder(source, start_server):
    assert "in use by a server" in source.cli_error("backup", source.data_dir)
    assert not (source.data_dir / "backup.txt").exists()
    other = start_server()
    other.stop()
    assert "a server's data folder" in refusal(source, other.data_dir)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("thesis.tex", "", "it holds 'thesis.tex'"),
        ("backup.txt", "", "not the record of a backup"),
        ("backup.txt", "tensorkeep-backup 1\nstore\n", "is damaged"),
        ("backup.txt", "tensorkeep-backup 2\n", "upgrade"),
    ],
)
def test_a_folder_of_other_things(server, tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    assert cause in refusal(server, tmp_path)
    assert "Not a directory" in server.cli_error("backup", tmp_path / name)


def test_the_backup_of_another_store(server, backup):
    assert "is of store" in refusal(server, backup)


def test_a_store_that_lost_its_catalog(source, backup, tmp_path):
    source.stop()
    for path in source.data_dir.glob("catalog.sqlite*"):
        path.unlink()
    assert "catalog is missing" in refusal(source.start(), backup)

    # A recovered catalog may lack the last writes that the backup has.
    source.stop()
    assert run([*server_command(source.data_dir), "--recover"]).returncode == 0
    assert "catalog was lost" in refusal(source.start(), backup)
    source.cli("backup", tmp_path / "new")
    assert check_restored(tmp_path / "new") == source.versions


def test_a_store_that_was_restored_from_an_older_backup(source, backup, tmp_path):
    older = shutil.copytree(backup, tmp_path / "older")
    push(source, "m", 2)
    source.cli("backup", backup)
    with restored(older) as server:
        server.cli("backup", older)
        assert "restored from before" in refusal(server, backup)


@pytest.mark.parametrize("end", [Server.stop, Server.kill])
def test_a_backup_on_which_a_server_has_run(source, backup, end):
    with contextlib.closing(Server(backup.parent)) as server:
        push(server.start(), "only-here", 2)
        end(server)
    assert "a server was run on it" in refusal(source, backup)

    for path in backup.glob("catalog.sqlite*"):
        path.unlink()
    assert source.cli_json("backup", backup)["fetched_packs"] == 0
    assert check_restored(backup) == source.versions


def test_no_room_on_the_server_for_the_catalog(source, backup):
    source.stop()
    source.flags += ("--disk-reserve", "1000TiB")
    source.start()
    assert "a copy of the catalog" in refusal(source, backup)
    with fails("RESOURCE_EXHAUSTED", "DISK_FULL"):
        source.stub.BeginBackup(pb.BeginBackupRequest())
    purge(source, "m@1")
    source.cli("gc")
    assert source.packs() == []  # No lease is left.


@pytest.mark.parametrize("harm", ["flip", "remove"])
def test_damage_on_the_server_spares_the_copy(source, backup, harm):
    needle = noise(MIB, 1)[:16]
    pack = pack_with(source, needle)
    flip(pack, needle) if harm == "flip" else pack.unlink()
    assert source.try_cli("verify").returncode > 0
    source.cli("backup", backup)
    assert check_restored(backup) == source.versions

    shutil.copy(backup / "packs" / pack.name, pack)
    source.cli("verify")
    assert calls.stats(source.stub).store.damaged_chunk_count == 0


@pytest.mark.parametrize("harm", ["flip", "truncate", "remove"])
def test_new_damage_keeps_the_earlier_backup_until_healed(source, backup, harm):
    taken = calls.stats(source.stub).store.backup_time
    versions = source.versions | push(source, "m", 2, 3 * MIB)
    needle = noise(3 * MIB, 2)[2 * MIB :][:16]
    pack = pack_with(source, needle)
    if harm == "flip":
        flip(pack, needle)
    elif harm == "truncate":
        pack.write_bytes(pack.read_bytes()[: 2 * MIB])
    else:
        pack.unlink()

    error = source.cli_error("backup", backup)
    assert pack.stem in error
    assert "the earlier backup is kept" in error
    assert calls.stats(source.stub).store.backup_time == taken
    assert check_restored(backup) == source.versions

    versions |= push(source, "m", 2, 3 * MIB)
    source.cli("backup", backup)
    assert check_restored(backup) == versions


def test_a_new_folder_takes_all_that_is_sound(source, tmp_path):
    backup = tmp_path / "backup"
    needle = noise(MIB, 1)[:16]
    pack = pack_with(source, needle)
    sound = pack.read_bytes()
    flip(pack, needle)
    versions = {}
    for seed in (2, 3):
        versions |= push(source, "m", seed)
        assert "All the rest is backed up" in source.cli_error("backup", backup)
    assert not calls.stats(source.stub).store.HasField("backup_time")
    with restored(backup) as server:
        assert {
            r: hashes(calls.read_files(server.stub, r)) for r in versions
        } == versions
        with fails("DATA_LOSS", "DAMAGED_DATA"):
            calls.read_files(server.stub, "m@1")

    pack.write_bytes(sound)
    assert source.cli_json("backup", backup)["fetched_packs"] == 1
    assert check_restored(backup) == versions | source.versions


@pytest.mark.parametrize(
    ("needle", "cause"),
    [
        (b"a small file", "in the catalog is damaged"),
        (b"its-name.txt", "'default/small@1': its manifest fails its checksum"),
    ],
)
def test_damage_in_the_catalog_keeps_the_earlier_one(source, backup, needle, cause):
    files = {"its-name.txt": b"a small file"}
    source.versions[calls.upload(source.stub, "small", files).ref] = hashes(files)
    source.cli("backup", backup)
    source.stop()
    catalog = source.data_dir / "catalog.sqlite"
    catalog.write_bytes(catalog.read_bytes().replace(needle, needle.upper()))
    renew_checksums(catalog)
    assert cause in source.start().cli_error("backup", backup)
    assert check_restored(backup) == source.versions


def edit_catalog(server, statement):
    server.stop()
    run_sql(server.data_dir / "catalog.sqlite", statement)
    server.start()


def test_a_wrong_count_of_live_bytes_costs_no_copy(source, backup):
    edit_catalog(source, "UPDATE packs SET live_size = 0")
    assert "corrects the row" in source.cli("gc").stderr
    assert "corrects the row" in source.log()
    source.cli("verify")
    source.cli("backup", backup)
    assert check_restored(backup) == source.versions


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM packs",
        "UPDATE packs SET id = id + 1024",
        "UPDATE chunks SET pack = pack + 1024 WHERE pack <> 0",
    ],
)
def test_a_pack_that_the_server_no_longer_lists_keeps_its_copy(source, backup, damage):
    packs = packs_in(backup)
    edit_catalog(source, damage)
    assert "lost its record of 1 of the packs" in source.cli_error("backup", backup)
    assert check_restored(backup) == source.versions

    (backup / "catalog.sqlite").unlink()
    assert "All the rest is backed up" in source.cli_error("backup", backup)
    assert packs_in(backup) == packs


def test_an_index_that_disagrees_with_its_table(source, backup):
    source.stop()
    catalog = source.data_dir / "catalog.sqlite"
    with contextlib.closing(sqlite3.connect(catalog)) as db:
        (digest,) = db.execute("SELECT hash FROM chunks WHERE size > 99").fetchone()
        query = "SELECT rootpage FROM sqlite_schema WHERE name = 'chunks_by_hash'"
        (page,) = db.execute(query).fetchone()
        (page_size,) = db.execute("PRAGMA page_size").fetchone()
    data = bytearray(catalog.read_bytes())
    data[data.index(digest, (page - 1) * page_size) + 31] ^= 1
    catalog.write_bytes(data)
    renew_checksums(catalog)
    assert "chunks_by_hash" in refusal(source.start(), backup)


class Faulty(service.TensorkeepServiceServicer):
    """Lists these paths, and sends each with a wrong checksum."""

    def __init__(self, paths):
        self.files = [pb.BackupFile(path=path, size=1) for path in paths]

    def BeginBackup(self, request, context):  # noqa: N802
        return pb.BeginBackupResponse(backup_id="0a", store_id="0b")

    def ListBackupFiles(self, request, context):  # noqa: N802
        return pb.ListBackupFilesResponse(files=self.files)

    def ReadBackup(self, request, context):  # noqa: N802
        yield pb.ReadBackupResponse(pieces=[pb.Piece(data=b"x", xxh3=1)])


WHOLE = ["catalog.sqlite", "packs/store"]


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        ([*WHOLE, "../outside"], "no file of a backup"),
        ([*WHOLE, "packs/../../" + "a" * 26 + ".pack"], "no file of a backup"),
        ([*WHOLE, "backup.txt"], "no file of a backup"),
        ([*WHOLE, "packs/store"], "twice"),
        (["packs/store"], "no catalog"),
        (WHOLE, "damaged on the way"),
    ],
)
def test_a_faulty_server(tmp_path, paths, cause):
    server = grpc.server(ThreadPoolExecutor(2))
    service.add_TensorkeepServiceServicer_to_server(Faulty(paths), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        result = run(
            [BIN / "tensorkeep", "--server", address, "backup", tmp_path / "b"]
        )
    finally:
        server.stop(None).wait()
    assert result.returncode > 0
    assert cause in result.stderr
    written = {path for path in folder_hashes(tmp_path) if not path.endswith(".part")}
    assert written <= {"b/backup.txt"}


def test_a_manifest_of_another_version_is_not_backed_up(start_server, model, tmp_path):
    server = start_server("--scrub-interval", "off")
    for number in (1, 2):
        calls.put_number(server.stub, model, number)
    server.cli("backup", tmp_path / "backup")
    sound = (tmp_path / "backup/catalog.sqlite").read_bytes()
    edit_catalog(server, "UPDATE versions SET id = (SELECT max(id) FROM versions)")

    assert "digest" in server.cli_error("backup", tmp_path / "backup")
    assert (tmp_path / "backup/catalog.sqlite").read_bytes() == sound


def test_a_start_removes_only_its_own_snapshots(start_server):
    server = start_server()
    server.stop()
    folder = server.data_dir / "snapshots"
    (folder / "monday").mkdir(parents=True)
    for name in ("monday/model.bin", "notes.sqlite", "ab" * 16 + ".sqlite-journal"):
        (folder / name).write_text("x")

    server.start()

    left = sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
    assert left == ["monday", "monday/model.bin", "notes.sqlite"]
