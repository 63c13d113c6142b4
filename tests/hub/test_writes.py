"""Commits by the Hub's client make versions like any push."""

import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from huggingface_hub import (
    CommitOperationCopy,
    CommitOperationDelete,
    errors,
)

import calls
import tensorkeep
from hubs import Hub, commit, stored
from samples import (
    MIB,
    assert_same,
    coarse,
    floats,
    hashes,
    noise,
    safetensors_file,
    sharded_files,
    torch_file,
    weights,
    write_folder,
)


def loaded(hub, ref):
    with hub.client() as client:
        return dict(client.load(ref, framework="numpy"))


def shards(seed):
    arrays = {name: floats(300_000, seed=seed + i) for i, name in enumerate("abc")}
    return arrays, sharded_files(arrays)


def test_a_repo_is_empty_until_its_first_commit(hub, api, namespace, repo):
    assert api.create_repo(repo).repo_id == repo
    assert api.list_repo_files(repo) == api.list_repo_commits(repo) == []
    with pytest.raises(errors.HfHubHTTPError, match="409"):
        api.create_repo(repo)
    with pytest.raises(errors.EntryNotFoundError):
        api.hf_hub_download(repo, "README.md")

    parent = api.model_info(repo).sha
    made = commit(
        api,
        repo,
        {"README.md": b"# Ours"},
        parent_commit=parent,
        commit_description="Why",
    )
    (listed,) = api.list_repo_commits(repo)
    assert (listed.commit_id, listed.title, listed.message) == (made.oid, "Add", "Why")
    assert api.create_repo(repo, exist_ok=True).repo_id == repo
    assert hub.open_uploads(namespace) == []

    api.delete_repo(repo)
    assert not api.repo_exists(repo)
    hub.cli("restore", f"{repo}@1")
    assert api.repo_exists(repo)


def test_xet_brings_every_kind_of_chunk(hub, api, namespace, repo, tmp_path):
    arrays = {
        "plain": floats(1 << 20),
        "grouped": coarse(9 * MIB),
        "repeated": np.zeros(20 * MIB, np.uint8),
    }
    files = {
        "model.safetensors": safetensors_file(arrays),
        "two xorbs": noise(70 * MIB + 3),
        "a/text": b"words " * MIB,
        "b/text": b"words " * MIB,
        "small": b"x",
        "empty": b"",
    }
    api.upload_folder(repo_id=repo, folder_path=write_folder(tmp_path, files))
    assert 'method="HubUpload"' in hub.metrics()
    assert hub.pulled(repo) == hashes(files)
    assert_same(loaded(hub, repo), arrays)
    assert hub.open_uploads(namespace) == []
    assert (
        b"hashPending"
        not in hub.request("GET", f"/api/models/{repo}/tree/main?recursive=1").body
    )

    # The client must not count on the xorbs that it sent before.
    hub.cli("rm", "--all", "--purge", repo)
    hub.cli("gc")
    api.upload_folder(repo_id=repo, folder_path=tmp_path)
    assert hub.pulled(repo) == hashes(files)


def test_uploads_share_chunks_with_pushes_in_any_format(hub, api, namespace, repo):
    arrays = {name: floats(1 << 20, seed=ord(name)) for name in "abc"}
    calls.upload(hub.stub, f"{namespace}/pushed", arrays=arrays)
    before = stored(hub, namespace)
    files = {
        "model.safetensors": safetensors_file(arrays),
        "pytorch_model.bin": torch_file(arrays),
    }
    commit(api, repo, files)
    assert hub.pulled(repo) == hashes(files)
    assert stored(hub, namespace) < before + 100_000


def test_a_commit_changes_its_parent(hub, api, repo):
    big = safetensors_file(weights())
    files = {
        "model.safetensors": big,
        "old.txt": b"1",
        "d/a": b"2",
        "d/e/b": b"3",
        "d.txt": b"4",
    }
    hub.push(repo, files, "--meta", "step=7")
    hub.hashed_tree(repo)
    commit(
        api,
        repo,
        {"new.txt": b"5"},
        CommitOperationCopy("model.safetensors", "copy/big.dat"),
        CommitOperationCopy("old.txt", "renamed.txt"),
        CommitOperationDelete("old.txt"),
        CommitOperationDelete("d/"),
    )
    now = {"model.safetensors": big, "copy/big.dat": big}
    now |= {"renamed.txt": b"1", "d.txt": b"4", "new.txt": b"5"}
    assert hub.pulled(repo) == hashes(now)
    assert hub.pulled(f"{repo}@1") == hashes(files)
    assert_same(loaded(hub, repo), weights())
    assert hub.cli_json("show", repo)["metadata"]["step"] == "7"

    commit(api, repo, {"model.safetensors": safetensors_file(weights(1))})
    assert_same(loaded(hub, repo), weights(1))
    assert "step" not in hub.cli_json("show", repo)["metadata"]
    with pytest.raises(errors.EntryNotFoundError):
        api.delete_file("old.txt", repo)


def test_a_card_leaves_a_saved_state_as_it_was(hub, api, repo):
    state = {
        "model": {"w": floats(500, 900), "none": floats(0, 3)},
        "step": 7,
        "note": b"raw",
    }
    with hub.client() as client:
        client.save(repo, state)
        commit(api, repo, {"README.md": b"# Ours"})
        again = client.load(repo, framework="numpy")
    assert (again["step"], again["note"]) == (7, b"raw")
    assert_same(again["model"], state["model"])

    commit(api, repo, {"model.safetensors": safetensors_file(weights())})
    assert_same(loaded(hub, repo), weights())


def test_a_card_does_not_read_the_weights(tmp_path):
    def bytes_read():
        with open(f"/proc/{hub.process.pid}/io") as io_counts:
            return int(io_counts.readline().split()[1])

    with Hub(tmp_path) as hub:
        hub.push(
            "a/m", {"model.safetensors": safetensors_file({"w": floats(16 * MIB)})}
        )
        hub.hashed_tree("a/m")
        before = bytes_read()
        commit(hub.api(), "a/m", {"README.md": b"# Ours"})
        assert bytes_read() - before < 16 * MIB


def test_a_damaged_file_is_refused_unless_the_parent_kept_it(hub, api, repo):
    damaged = safetensors_file(weights())[:-9]
    with pytest.raises(errors.BadRequestError, match=r"model\.safetensors"):
        commit(api, repo, {"model.safetensors": damaged})
    calls.assert_absent(hub.stub, repo)
    hub.push(repo, {"model.safetensors": damaged}, "--no-decode")
    commit(api, repo, {"README.md": b"# Ours"})
    assert hub.pulled(repo) == hashes(
        {"model.safetensors": damaged, "README.md": b"# Ours"}
    )


def test_a_stale_parent_is_refused(hub, api, repo):
    first = commit(api, repo, {"a": b"1"})
    commit(api, repo, {"b": b"2"}, parent_commit=first.oid[:7])
    with pytest.raises(errors.HfHubHTTPError, match="412"):
        commit(api, repo, {"c": b"3"}, parent_commit=first.oid)
    assert api.list_repo_files(repo) == ["a", "b"]


def test_commits_at_once_lose_no_file(hub, repo):
    def add(name):
        content = base64.b64encode(name.encode()).decode()
        return hub.commit(
            repo, ("file", {"path": name, "content": content, "encoding": "base64"})
        ).status

    names = [f"f{i}" for i in range(12)]
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(add, names)) == {200}
    assert hub.pulled(repo) == hashes({name: name.encode() for name in names})


def test_an_unchanged_folder_makes_no_version(hub, api, repo, tmp_path):
    write_folder(tmp_path, shards(0)[1] | {"other": noise(2 * MIB)})
    first, second = (
        api.upload_folder(repo_id=repo, folder_path=tmp_path) for _ in range(2)
    )
    assert first.oid == second.oid


def test_a_gitignore_keeps_files_out(hub, api, repo, tmp_path):
    kept = {
        ".gitignore": b".env\nlogs/\n*.tmp\n!keep.tmp\n",
        "keep.tmp": b"",
        "d/logs": b"a file",
    }
    ignored = dict.fromkeys([".env", "d/.env", "d/x.tmp", "logs/keep.tmp"], b"secret")
    api.upload_folder(repo_id=repo, folder_path=write_folder(tmp_path, kept | ignored))
    assert api.list_repo_files(repo) == sorted(kept)
    commit(api, repo, {"e/.env": b"secret", "later": b""})
    assert api.list_repo_files(repo) == sorted([*kept, "later"])


@pytest.mark.parametrize("index_first", [False, True])
def test_shards_over_several_commits_never_load_in_part(hub, api, repo, index_first):
    hub.push(repo, {"optimizer.pt": torch_file({"other": floats(3)})})
    arrays, files = shards(0)
    index = files.popitem()
    for done, file in enumerate(
        [index, *files.items()] if index_first else [*files.items(), index]
    ):
        commit(api, repo, dict([file]))
        if done == 3 or (done == 2 and not index_first):
            assert_same(loaded(hub, repo), arrays)
        else:
            with pytest.raises(tensorkeep.Error, match="upload is not finished"):
                loaded(hub, repo)


@pytest.mark.parametrize("frozen", ["", "a", "c"])
def test_new_shards_are_never_mixed_with_old_ones(hub, api, repo, frozen):
    old, files = shards(0)
    commit(api, repo, files)
    new = shards(10)[0] | {name: old[name] for name in frozen}
    *early, last = list(sharded_files(new).items())[:3]
    for file in early:
        commit(api, repo, dict([file]))
        if frozen == "a" and file is early[0]:
            assert_same(loaded(hub, repo), old)
        else:
            with pytest.raises(tensorkeep.Error, match="are from before"):
                loaded(hub, repo)
    commit(api, repo, {"README.md": b"meanwhile"})
    with pytest.raises(tensorkeep.Error, match="are from before"):
        loaded(hub, repo)
    commit(api, repo, dict([last]))
    assert_same(loaded(hub, repo), new)


def test_shards_of_any_name_are_never_mixed(hub, api, repo):
    def model(value):
        arrays = {name: np.full(2, value, np.float32) for name in "abc"}
        files = {
            f"{k}.safetensors": safetensors_file({k: v}) for k, v in arrays.items()
        }
        index = {"weight_map": {name: f"{name}.safetensors" for name in arrays}}
        return (
            arrays,
            files,
            {"model.safetensors.index.json": json.dumps(index).encode()},
        )

    (_, old, index), (arrays, new, _) = model(1), model(2)
    commit(api, repo, old | index)
    *early, last = new.items()
    for file in early:
        commit(api, repo, dict([file]))
        with pytest.raises(tensorkeep.Error, match="are from before"):
            loaded(hub, repo)
    commit(api, repo, dict([last]))
    assert_same(loaded(hub, repo), arrays)


def test_a_shard_that_follows_a_deleted_one_is_new(hub, api, repo):
    commit(api, repo, shards(0)[1])
    arrays, files = shards(10)
    first = next(iter(files))
    commit(api, repo, {}, CommitOperationDelete(first))
    commit(api, repo, {first: files[first]})
    with pytest.raises(tensorkeep.Error, match="are from before"):
        loaded(hub, repo)
    commit(api, repo, files)
    assert_same(loaded(hub, repo), arrays)


def test_added_weights_do_not_inherit_a_score(hub, api, repo):
    hub.push(repo, shards(0)[1], "--meta", "score=1")
    commit(api, repo, {"README.md": b"# Ours"})
    assert '"score"' in json.dumps(hub.cli_json("show", repo))
    commit(api, repo, {"model.safetensors": safetensors_file(weights())})
    assert '"score"' not in json.dumps(hub.cli_json("show", repo))


def test_a_card_never_drops_tensors_whose_format_was_named(hub, api, repo):
    weight = floats(4)
    tensors = [onnx.numpy_helper.from_array(weight, "w")]
    model = onnx.helper.make_model(onnx.helper.make_graph([], "g", [], [], tensors))
    hub.push(repo, {"net.dat": model.SerializeToString()}, "--format", "onnx")
    commit(api, repo, {"README.md": b"# Ours"})
    assert_same(loaded(hub, repo)["w"], weight)

    options = "--option", "dtype=float32", "--option", "shape=4"
    hub.push(repo, {"w.dat": weight.tobytes()}, "--format", "raw", *options)
    with pytest.raises(errors.BadRequestError, match="with options"):
        commit(api, repo, {"README.md": b"# Ours"})


def test_a_large_folder_ends_as_a_whole_model(hub, api, repo, tmp_path):
    arrays = {f"t{i}": floats(4, seed=i) for i in range(300)}
    api.upload_folder(
        repo_id=repo, folder_path=write_folder(tmp_path, sharded_files(arrays))
    )
    assert len(api.list_repo_commits(repo)) > 1
    with pytest.raises(tensorkeep.Error, match="upload is not finished"):
        loaded(hub, f"{repo}@1")
    assert_same(loaded(hub, repo), arrays)


def test_an_onnx_model_may_come_before_its_data(hub, api, repo, tmp_path):
    weight = floats(600, 600)
    graph = onnx.helper.make_graph(
        [], "g", [], [], [onnx.numpy_helper.from_array(weight, "w")]
    )
    onnx.save(
        onnx.helper.make_model(graph),
        tmp_path / "model.onnx",
        save_as_external_data=True,
        location="data",
    )
    for name in "model.onnx", "data":
        api.upload_file(
            repo_id=repo, path_or_fileobj=tmp_path / name, path_in_repo=name
        )
    with pytest.raises(tensorkeep.Error, match="upload is not finished"):
        loaded(hub, f"{repo}@1")
    assert_same(
        np.load(io.BytesIO(hub.request("GET", f"/{repo}/tensor/main/w.npy").body)),
        weight,
    )


def test_tags(hub, api, repo):
    first = commit(api, repo, {"a": b"1"})
    commit(api, repo, {"a": b"2"})
    api.create_tag(repo, tag="v1", revision=first.oid)
    for name in "v1", "main":
        with pytest.raises(errors.HfHubHTTPError, match="409"):
            api.create_tag(repo, tag=name)
    assert hub.pulled(f"{repo}:v1") == hashes({"a": b"1"})
    api.delete_tag(repo, tag="v1")
    with pytest.raises(errors.RevisionNotFoundError):
        api.delete_tag(repo, tag="v1")


def test_nothing_meant_for_a_branch_reaches_main(api, repo):
    first = commit(api, repo, {"a": b"1"})
    api.create_branch(repo, branch="main", exist_ok=True)
    with pytest.raises(errors.BadRequestError, match="no branches"):
        api.create_branch(repo, branch="trial")
    for options in {"revision": "trial"}, {"create_pr": True}:
        with pytest.raises(errors.BadRequestError, match="no branches"):
            commit(api, repo, {"a": b"2"}, **options)
    assert api.model_info(repo).sha == first.oid


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        (("file", {"path": "../up", "content": ""}), 400, "must be relative"),
        (("file", {"path": "a/b", "content": ""}), 400, "both a file and a folder"),
        (("file", {"path": "b", "content": "*", "encoding": "base64"}), 400, "line 2"),
        (("lfsFile", {"path": "b", "oid": "12"}), 400, "not a SHA-256"),
        (("deletedFile", {"path": "a"}), 400, "at least one file"),
        (("header", {}), 400, "only the first line"),
        (("file", {"path": "b", "content": "x" * 33 * MIB}), 413, "above the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_commit_is_named_and_leaves_nothing(
    hub, namespace, repo, line, status, message
):
    hub.push(repo, {"a": b"1"})
    reply = hub.commit(repo, line)
    assert (reply.status, message in json.loads(reply.body)["error"]) == (status, True)
    assert calls.resolve(hub.stub, repo).number == 1
    assert hub.open_uploads(namespace) == []


def test_a_summary_is_the_message_and_a_long_one_is_kept_whole(hub, api, repo):
    long = "a" + "\u00e9" * 600
    for summary in ("Short", long):
        api.upload_file(
            path_or_fileobj=summary.encode(),
            path_in_repo="f",
            repo_id=repo,
            commit_message=summary,
        )
    commits = [(each.title, each.message) for each in api.list_repo_commits(repo)]
    assert commits == [(long[:512], long), ("Short", "")]
    assert hub.cli_json("show", f"{repo}@1")["message"] == "Short"
