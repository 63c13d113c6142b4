"""A model is a repo, and its versions are commits."""

import hashlib
import io
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from huggingface_hub import HfFileSystem, errors, hf_hub_download
from huggingface_hub import _snapshot_download as snapshots

import calls
from harness import run, wait_until
from hubs import Hub, git_hash
from relay import Relay
from samples import (
    MIB,
    assert_same,
    floats,
    folder_hashes,
    hashes,
    noise,
    safetensors_file,
    weights,
)

CARD = "---\npipeline_tag: 'fill-mask' # ours\n---\nlibrary_name: no\n"
FILES = {
    "README.md": CARD.replace("\n", "\r\n").encode("utf-8-sig"),
    "empty": b"",
    "model.safetensors": safetensors_file(weights()),
    "sub dir/deep/na\u00efve %2F+#?.txt": b"text",
    "sub dir/noise.dat": noise(MIB),
    "sub dir.txt": b"beside the folder",
}


@pytest.fixture
def pushed(hub, repo):
    hub.push(f"{repo}:v1", FILES)
    return repo


def snapshot(api, repo, tmp_path, **options):
    folder = api.snapshot_download(repo, cache_dir=tmp_path / "cache", **options)
    return folder_hashes(Path(folder))


def test_each_kind_of_revision_gives_its_version(hub, api, pushed, tmp_path):
    first = api.model_info(pushed)
    assert first.pipeline_tag == "fill-mask"
    assert first.library_name is None
    hub.push(pushed, {"new": b"2"})
    assert snapshot(api, pushed, tmp_path) == hashes({"new": b"2"})
    for revision in "v1", "refs/tags/v1", "@1", first.sha:
        assert api.model_info(pushed, revision=revision).sha == first.sha
    assert snapshot(api, pushed, tmp_path, revision="v1") == hashes(FILES)

    refs = api.list_repo_refs(pushed)
    newest, oldest = api.list_repo_commits(pushed)
    assert [(r.name, r.target_commit) for r in refs.branches + refs.tags] == [
        ("main", newest.commit_id),
        ("v1", oldest.commit_id),
    ]
    assert len(api.list_repo_commits(pushed, revision="v1")) == 1


def test_no_commit_id_is_given_twice(hub, api, repo):
    ids = set()
    for _ in range(2):
        hub.push(repo, {"same": b"bytes"})
        ids.add(api.model_info(repo).sha)
        hub.cli("rm", "--all", "--purge", repo)
    hub.push(repo, {"same": b"bytes"})
    newest = api.model_info(repo).sha
    assert len(ids | {newest}) == 3
    for other in *ids, "0" * 24 + newest[24:]:
        with pytest.raises(errors.RevisionNotFoundError):
            api.model_info(repo, revision=other)


def test_a_name_with_no_namespace_is_in_the_default_one(hub, api, namespace, tmp_path):
    hub.push(namespace, {"a": b"1"})
    assert snapshot(api, namespace, tmp_path) == hashes({"a": b"1"})
    assert [ref.name for ref in api.list_repo_refs(namespace).branches] == ["main"]


def test_what_is_missing_raises_what_clients_expect(hub, api, pushed):
    with pytest.raises(errors.RepositoryNotFoundError):
        api.model_info("nobody/nothing")
    with pytest.raises(errors.RevisionNotFoundError):
        api.model_info(pushed, revision="refs/pr/1")
    with pytest.raises(errors.EntryNotFoundError):
        api.hf_hub_download(pushed, "absent.json")
    with pytest.raises(errors.EntryNotFoundError):
        list(api.list_repo_tree(pushed, "sub"))
    for kind in "dataset", "space":
        assert not api.repo_exists(pushed, repo_type=kind)
        with pytest.raises(errors.RepositoryNotFoundError):
            api.hf_hub_download(pushed, "empty", repo_type=kind)
        with pytest.raises(errors.BadRequestError, match="has models"):
            api.create_repo(
                pushed, repo_type=kind, space_sdk="gradio" if kind == "space" else None
            )
    assert hub.request("GET", f"/api/models/{pushed}/discussions").status == 404


def test_the_tree_has_folders_and_true_hashes(hub, api, pushed):
    hub.hashed_tree(pushed)
    top = [entry.path for entry in api.list_repo_tree(pushed)]
    assert sorted(top) == [
        "README.md",
        "empty",
        "model.safetensors",
        "sub dir",
        "sub dir.txt",
    ]
    inner = [entry.path for entry in api.list_repo_tree(pushed, "sub dir")]
    assert inner == ["sub dir/deep", "sub dir/noise.dat"]
    listed = {
        e.path: e for e in api.list_repo_tree(pushed, recursive=True, expand=True)
    }
    assert listed.keys() == FILES.keys() | {"sub dir", "sub dir/deep"}
    siblings = {
        s.rfilename: s for s in api.model_info(pushed, files_metadata=True).siblings
    }
    asked = {e.path: e for e in api.get_paths_info(pushed, [*listed, "absent"])}
    assert asked.keys() == listed.keys()
    for path, data in FILES.items():
        for entry in listed[path], siblings[path], asked[path]:
            assert entry.size == len(data)
            if len(data) < MIB:
                assert (entry.blob_id, entry.lfs) == (git_hash(data), None)
            else:
                assert entry.lfs.sha256 == hashlib.sha256(data).hexdigest()


def test_hashes_are_made_later_once_and_leave_the_etag_alone(tmp_path):
    hub = Hub(tmp_path)
    with_http, hub.flags = hub.flags, ()
    with hub:
        hub.push("a/m", FILES)
        hub.stop()
        hub.flags = with_http
        hub.start()
        path = "/a/m/resolve/main/model.safetensors"
        etag = hub.request("GET", path).headers["ETag"]
        tree = "/api/models/a/m/tree/main?recursive=1"
        assert b"hashPending" in hub.request("GET", tree).body
        hashed = hub.hashed_tree("a/m")
        hub.stop()
        hub.start()
        assert hub.request("GET", tree).json() == hashed
        hub.push("a/other", FILES)
        assert (
            b"hashPending"
            not in hub.request("GET", tree.replace("/m/", "/other/")).body
        )
        assert hub.request("GET", path).headers["ETag"] == etag
        assert (
            hub.request("GET", path.replace("/m/", "/other/")).headers["ETag"] == etag
        )

        for model in "a/m", "a/other":
            hub.cli("rm", "--all", "--force", "--purge", model)
        hub.cli("gc")
        hub.stop()
        with closing(sqlite3.connect(hub.data_dir / "catalog.sqlite")) as catalog:
            assert catalog.execute("SELECT * FROM file_hashes").fetchall() == []


def test_an_etag_stands_for_the_bytes(hub, repo):
    served = []
    for seed in 0, 1:
        arrays = {"w": floats(9, seed=seed)}
        hub.push(repo, {"model.safetensors": safetensors.numpy.save(arrays)})
        served.append(hub.request("GET", f"/{repo}/resolve/main/model.safetensors"))
        calls.put(hub.stub, repo, arrays)
        served.append(hub.request("GET", f"/{repo}/resolve/main/model.safetensors"))
    assert len({reply.body for reply in served}) == 4
    assert len({reply.headers["ETag"] for reply in served}) == 4


def test_tensors_that_came_in_no_file_are_safetensors(hub, api, repo, tmp_path):
    with hub.client() as client:
        client.save(repo, weights())
    path = api.hf_hub_download(repo, "model.safetensors", cache_dir=tmp_path)
    assert_same(safetensors.numpy.load_file(path), weights())
    described = api.get_safetensors_metadata(repo).files_metadata["model.safetensors"]
    assert described.tensors.keys() == weights().keys()


def test_the_file_system_seeks(hub, pushed):
    files = HfFileSystem(endpoint=hub.hub_url, token=False)
    assert files.glob(f"{pushed}@v1/**/*.dat") == [f"{pushed}@v1/sub dir/noise.dat"]
    with files.open(f"{pushed}/model.safetensors", block_size=1000) as file:
        file.seek(2 * MIB)
        assert file.read(5000) == FILES["model.safetensors"][2 * MIB :][:5000]


def test_curl_gets_a_file_and_a_tensor(hub, pushed, tmp_path):
    def curl(path, *flags):
        command = [
            "curl",
            "-fsS",
            *flags,
            "-o",
            tmp_path / "out",
            f"{hub.hub_url}/{pushed}/{path}",
        ]
        assert run(command).returncode == 0
        return (tmp_path / "out").read_bytes()

    whole = FILES["model.safetensors"]
    (tmp_path / "out").write_bytes(whole[:12345])
    assert curl("resolve/v1/model.safetensors", "--continue-at", "-") == whole
    tensor = np.load(io.BytesIO(curl("tensor/main/embed.weight.npy")))
    assert_same(tensor, weights()["embed.weight"])
    cast = np.load(io.BytesIO(curl("tensor/v1/layer.0.bias.npy?dtype=float32")))
    assert_same(cast, weights()["layer.0.bias"].astype(np.float32))
    for absent in "absent.npy", "embed.weight":
        assert hub.request("GET", f"/{pushed}/tensor/main/{absent}").status == 404


@pytest.mark.parametrize(
    ("asked", "status", "part"),
    [
        ("bytes=5-9", 206, slice(5, 10)),
        ("bytes=1048000-", 206, slice(1048000, None)),
        ("bytes=-7", 206, slice(-7, None)),
        ("bytes=3-99999999999999999999999", 206, slice(3, None)),
        ("bytes=0-1,5-6", 200, slice(None)),
        ("bytes=9-5", 200, slice(None)),
        ("bytes=99999999-", 416, None),
    ],
)
def test_ranges(hub, pushed, asked, status, part):
    data = FILES["model.safetensors"]
    reply = hub.request("GET", f"/{pushed}/resolve/main/model.safetensors", Range=asked)
    assert reply.status == status
    assert part is None or reply.body == data[part]
    assert status == 200 or reply.headers["Content-Range"].endswith(f"/{len(data)}")


def test_a_download_is_not_spliced_from_two_versions(hub, repo):
    path = f"/{repo}/resolve/main/file"
    hub.push(repo, {"file": b"old bytes"})
    head = hub.request("HEAD", path)
    hub.push(repo, {"file": b"new bytes"})
    assert hub.request("GET", head.headers["Location"]).body == b"old bytes"
    rest = hub.request(
        "GET", path, Range="bytes=4-", If_Range=head.headers["X-Linked-Etag"]
    )
    assert (rest.status, rest.body) == (200, b"new bytes")


def test_a_tag_that_moves_during_a_snapshot_gives_one_version(
    hub, api, repo, tmp_path, monkeypatch
):
    old, new = ({f"f{i}": b"%d of %d" % (i, n) for i in range(6)} for n in (1, 2))
    hub.push(f"{repo}:prod", old)
    download = snapshots.hf_hub_download

    def move_and_download(*args, **options):
        hub.push(f"{repo}:prod", new)
        return download(*args, **options)

    monkeypatch.setattr(snapshots, "hf_hub_download", move_and_download)
    assert snapshot(api, repo, tmp_path, revision="prod", max_workers=1) == hashes(old)
    assert hub.pulled(f"{repo}:prod") == hashes(new)


def test_an_interrupted_download_resumes(hub, repo, tmp_path):
    data = noise(48 * MIB)
    hub.push(repo, {"big": data})
    with Relay(hub.host, limit=35 * MIB) as relay, ThreadPoolExecutor() as pool:
        endpoint = f"http://{relay.address}"
        path = pool.submit(
            hf_hub_download, repo, "big", endpoint=endpoint, cache_dir=tmp_path
        )
        wait_until(relay.holding.is_set, "it is stopped")
        relay.cut()
        assert Path(path.result()).read_bytes() == data
        assert relay.forwarded < 60 * MIB


def test_damage_cuts_a_download_short(tmp_path):
    with Hub(tmp_path) as hub:
        hub.push("a/m", {"big": noise(8 * MIB)})
        hub.stop()
        pack = max(hub.packs(), key=lambda path: path.stat().st_size)
        data = bytearray(pack.read_bytes())
        data[len(data) // 2] ^= 1
        pack.write_bytes(data)
        hub.start()
        result = run(
            [
                "curl",
                "-fsS",
                "-o",
                tmp_path / "out",
                f"{hub.hub_url}/a/m/resolve/main/big",
            ]
        )
        assert result.returncode != 0


def test_long_lists_come_in_pages(hub, api, repo):
    for number in range(45):
        calls.put_number(hub.stub, repo, number)
    titles = [commit.title for commit in api.list_repo_commits(repo)]
    assert titles == [f"Version {number}" for number in range(45, 0, -1)]

    paths = [f"d{i % 7}/f{i}" for i in range(10_050)]
    empty = dict.fromkeys(paths, b"")
    calls.commit(hub.stub, calls.begin(hub.stub, repo, files=empty))
    listed = [entry.path for entry in api.list_repo_tree(repo, recursive=True)]
    assert sorted(listed) == sorted([*paths, *(f"d{i}" for i in range(7))])


def test_search(hub, api, namespace):
    names = [f"{namespace}/{name}" for name in ("Bert-small", "gpt", "bert-large")]
    for name in names:
        calls.put_number(hub.stub, name, 1)

    def found(**options):
        return [model.id for model in api.list_models(author=namespace, **options)]

    assert found() == sorted(names)
    assert found(search="BERT") == [names[0], names[2]]
    assert found(sort="last_modified", limit=2) == [names[2], names[1]]
    first = hub.request("GET", f"/api/models?author={namespace}&limit=2")
    rest = hub.request("GET", first.headers["Link"].split(">")[0][1:])
    assert [m["id"] for m in json.loads(first.body) + rest.json()] == sorted(names)
    with pytest.raises(errors.BadRequestError, match="not by 'filter'"):
        found(filter="pytorch")
