"""tensorkeep-server --recover, after a catalog is lost or damaged."""

import shutil
import signal
import subprocess

import pytest

import calls
from calls import fails
from harness import run, server_command
from samples import MIB, noise
from stubs import ROOT, pb


def fill(server):
    calls.put_number(server.stub, "team/small:prod", 1)
    calls.put_number(server.stub, "team/small:prod", 2)
    calls.upload(server.stub, "team/large", {"f": noise(2 * MIB)})
    calls.put_number(server.stub, "team/small", 3)
    calls.put_number(server.stub, "team/small", 4)
    server.stub.Delete(pb.DeleteRequest(ref="team/small@3"))
    server.stub.Delete(pb.DeleteRequest(ref="team/small@4", purge=True))
    server.stub.Pin(pb.PinRequest(ref="team/small:prod", follow=True))
    rule = pb.Retention(target="team/", keep_last=9)
    server.stub.SetRetention(pb.SetRetentionRequest(rule=rule))
    server.stub.SetQuota(pb.SetQuotaRequest(namespace="team", size=99 * MIB))


def everything(server):
    stub = server.stub
    listing = pb.ListVersionsRequest(model="team/small", include_deleted=True)
    return [
        stub.ListModels(pb.ListModelsRequest()),
        stub.ListVersions(listing),
        stub.ListTagMoves(pb.ListTagMovesRequest(ref="team/small:prod")),
        stub.ListRetentions(pb.ListRetentionsRequest()),
        calls.usage(stub, "team").quota_size,
        [pin.follows for pin in stub.GetStats(pb.GetStatsRequest()).pins],
        calls.get_number(stub, "team/small:prod"),
        calls.read_files(stub, "team/large"),
    ]


def test_a_lost_catalog_comes_back_whole(start_server):
    server = start_server()
    fill(server)
    before = everything(server)
    server.await_journal()
    server.kill()
    server.lose_catalog()

    server.start()
    with fails("DATA_LOSS", "DAMAGED_DATA") as failure:
        calls.put_number(server.stub, "team/small", 5)
    assert "--recover" in failure.message
    health = server.channel.unary_unary("/grpc.health.v1.Health/Check")
    assert health(b"") == b"\x08\x02"  # NOT_SERVING
    assert "in use by another server" in server.try_recover().stderr
    server.stop()

    result = server.recover()
    assert "rebuilding versions: 1 of" in result.stderr
    assert "versions     3, and 1 deleted" in result.stdout
    assert everything(server.start()) == before
    server.cli("gc")
    server.cli("verify")


def test_no_number_is_given_out_again(start_server):
    server = start_server("--journal-interval", "1h")

    def put_after_a_loss():
        server.lose_catalog()
        report = server.recover().stdout
        number = calls.put_number(server.start().stub, "m", 0).number
        return number, "each model skips 100000" in report

    calls.put_number(server.stub, "m", 0)
    server.stop()
    assert put_after_a_loss() == (2, False)
    server.kill()  # The journal has not heard of that version, nor of the next.
    assert put_after_a_loss() == (100_002, True)
    server.kill()
    assert put_after_a_loss() == (200_002, True)

    server.kill()  # The old catalog still knows.
    server.recover()
    assert calls.put_number(server.start().stub, "m", 0).number == 200_003


@pytest.mark.parametrize("offset", [0, 4096 * 5], ids=["header", "a table"])
def test_a_damaged_catalog_is_kept(start_server, offset):
    server = start_server("--journal-interval", "1h")
    fill(server)
    before = everything(server)
    server.stop()
    path = server.data_dir / "catalog.sqlite"
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(4096))

    kept = server.data_dir / "catalog-replaced-1.sqlite"
    assert str(kept) in server.recover().stdout
    assert kept.read_bytes()[offset : offset + 4096] == bytes(4096)
    assert everything(server.start()) == before


def test_a_recovery_can_be_killed_at_any_stage(start_server):
    server = start_server()
    fill(server)
    before = everything(server)
    server.stop()
    command = [*server_command(server.data_dir), "--recover"]
    for lines in (4, 3, 2, 1):
        with subprocess.Popen(command, stderr=subprocess.PIPE, env=server.env) as early:
            for _ in range(lines):
                early.stderr.readline()
            early.kill()
        assert early.returncode in (0, -signal.SIGKILL)
    server.recover()
    assert everything(server.start()) == before


def test_what_is_lost_is_named_and_nothing_is_collected(start_server):
    server = start_server()
    fill(server)
    server.stop()
    server.lose_catalog()
    server.packs()[0].unlink()

    result = server.try_recover()
    assert result.returncode == 1
    assert "version 'team/large@1' has lost 2 of its chunks" in result.stdout
    assert calls.get_number(server.start().stub, "team/small:prod") == 2
    assert "--confirm-catalog" in server.cli_error("gc")


def test_a_folder_with_no_store_is_refused(tmp_path):
    result = run([*server_command(tmp_path), "--recover"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "no store to recover" in result.stderr
    assert not (tmp_path / "catalog.sqlite").exists()


@pytest.mark.parametrize("release", ["format-1", "format-2", "format-3"])
def test_an_upgraded_store_becomes_recoverable_by_itself(start_server, release):
    server = start_server()
    server.stop()
    shutil.rmtree(server.data_dir)
    shutil.copytree(ROOT / "tests/storage" / release, server.data_dir)
    server.start()
    server.await_journal()
    models = server.stub.ListModels(pb.ListModelsRequest())
    checked = server.stub.Verify(pb.VerifyRequest())
    assert checked.version_count > 0
    server.kill()
    server.lose_catalog()

    server.recover()
    assert server.start().stub.ListModels(pb.ListModelsRequest()) == models
    assert server.stub.Verify(pb.VerifyRequest()) == checked
