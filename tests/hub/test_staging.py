"""Bytes that LFS and Xet send before a commit names them."""

import subprocess

import pytest
from huggingface_hub import (
    CommitOperationAdd,
    errors,
)

import calls
from harness import ENV, wait_until
from hubs import HF, Hub, commit, lfs_object, stored
from relay import Relay
from samples import (
    MIB,
    hashes,
    noise,
    write_folder,
)


def test_lfs_checks_the_hash_and_skips_what_it_has(hub, repo):
    data = noise(2 * MIB)
    line = ("lfsFile", {"path": "f", **lfs_object(data)})
    url = hub.lfs_url(repo, data)
    assert hub.request("PUT", url, noise(2 * MIB, seed=1)).status == 400
    assert b"was not uploaded" in hub.commit(repo, line).body
    assert hub.request("PUT", url, data).status == 200
    assert b"should have 5" in hub.commit(repo, ("lfsFile", line[1] | {"size": 5})).body
    assert hub.commit(repo, line).status == 200
    assert hub.pulled(repo) == hashes({"f": data})

    with pytest.raises(KeyError, match="actions"):
        hub.lfs_url(f"{repo}-too", data)
    assert hub.lfs_url("elsewhere/model", data)
    assert b"was not uploaded" in hub.commit("elsewhere/model", line).body


def test_a_wrong_hash_from_xet_commits_nothing(hub, api, repo):
    file = CommitOperationAdd("f", noise(2 * MIB))
    file.upload_info.sha256 = bytes(32)
    with pytest.raises(errors.BadRequestError, match="arrived with the SHA-256"):
        api.create_commit(repo, [file], commit_message="Add")
    calls.assert_absent(hub.stub, repo)


def test_sending_a_file_again_heals_it(tmp_path):
    files = {"big": noise(8 * MIB)}
    with Hub(tmp_path) as hub:
        hub.push("a/m", files)
        hub.hashed_tree("a/m")
        hub.stop()
        for pack in hub.packs():
            pack.write_bytes(pack.read_bytes().replace(files["big"][:9], b"damage..."))
        hub.start()
        assert hub.try_cli("verify").returncode != 0
        commit(hub.api(), "a/m", files)
        assert hub.pulled("a/m@1") == hashes(files)


def test_what_is_never_committed_expires(tmp_path):
    with Hub(tmp_path, "--upload-lease", "3s") as hub:
        data = noise(2 * MIB)
        url = hub.lfs_url("a/m", data)
        assert hub.request("PUT", url, data).status == 200
        assert stored(hub, "a") >= len(data)
        hub.api().create_repo("a/m")
        wait_until(lambda: not hub.open_uploads("a"), "they expire")
        wait_until(
            lambda: hub.cli("gc") and not calls.stats(hub.stub).store.chunk_count,
            "it is freed",
        )
        assert hub.request("PUT", url, data).status == 401
        assert not hub.api().repo_exists("a/m")


def test_xet_goes_on_with_a_renewed_ticket(tmp_path):
    # The client renews one that has less than 30 seconds left.
    with Hub(tmp_path, "--upload-lease", "29s") as hub:
        files = {"big": noise(3 * MIB)}
        commit(hub.api(), "a/m", files)
        assert len(hub.open_uploads("a")) > 0
        assert hub.pulled("a/m") == hashes(files)


def test_a_quota_holds(hub, api, namespace, repo):
    hub.cli("quota", namespace, "4MiB")
    data = noise(40 * MIB)
    assert b"quota" in hub.request("PUT", hub.lfs_url(repo, data), data).body


def test_a_server_killed_during_an_upload_commits_nothing(tmp_path):
    files = {"config.json": b"{}", "big": noise(100 * MIB)}
    folder = write_folder(tmp_path / "in", files)
    with Hub(tmp_path / "server") as hub, Relay(hub.host, limit=80 * MIB) as relay:
        env = ENV | {"HF_ENDPOINT": f"http://{relay.address}"}
        with subprocess.Popen([HF, "upload", "a/m", folder], env=env) as client:
            wait_until(relay.holding.is_set, "it is under way")
            hub.kill()
            client.kill()
        hub.start()
        calls.assert_absent(hub.stub, "a/m")
        hub.api().upload_folder(repo_id="a/m", folder_path=folder)
        assert hub.pulled("a/m@1") == hashes(files)
        hub.cli("verify")
