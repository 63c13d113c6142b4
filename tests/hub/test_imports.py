"""`push hf://` streams a repo from a Hub. Here that is another of our servers."""

import json
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

import calls
from harness import ENV, run, wait_until
from hubs import Hub, git_hash, lfs_object
from relay import Relay
from samples import (
    MIB,
    assert_same,
    floats,
    hashes,
    noise,
    safetensors_file,
    sharded_files,
    torch_file,
    weights,
)

FILES = sharded_files(weights()) | {
    "empty": b"",
    "sub dir/na\u00efve #1.txt": b"text",
    "sub dir/pytorch_model.bin": torch_file({"w": floats(2 * MIB)}),
}


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("target")) as server:
        yield server


def push(target, variables, *args):
    return run(target.cli_command("push", *args), env=ENV | variables)


def test_a_revision_arrives_whole_and_says_where_from(each_hub, target, repo):
    each_hub.push(f"{repo}:v1", FILES)
    each_hub.push(repo, {"newer": b""})
    result = push(target, each_hub.variables(), f"hf://{repo}@v1", repo)
    assert result.returncode == 0, result.stderr
    assert "only the size" not in result.stderr
    assert target.pulled(repo) == hashes(FILES)
    metadata = target.cli_json("show", repo)["metadata"]
    assert metadata["source_endpoint"] == each_hub.hub_url
    (child,) = target.cli_json("find", repo, "--parent", f"hf://{repo}")["versions"]
    assert child["ref"] == f"{repo}@1"
    assert push(target, each_hub.variables(), metadata["source"], repo).returncode == 0
    assert target.pulled(f"{repo}@2") == hashes(FILES)


def test_python_imports_a_folder_a_file_or_all_but_some(hub, target, repo, monkeypatch):
    hub.push(repo, FILES)
    monkeypatch.setenv("HF_ENDPOINT", f"{hub.hub_url}/")
    with target.client() as client:
        client.push(f"hf://{repo}", repo, exclude="sub dir")
        assert_same(dict(client.load(repo, framework="numpy")), weights())
        assert not any("/" in path for path in target.pulled(repo))
        client.push(f"hf://{repo}@main/sub dir/", repo)
        assert target.pulled(repo).keys() == {"na\u00efve #1.txt", "pytorch_model.bin"}
        client.push(f"hf://{repo}/sub dir/pytorch_model.bin", repo)
        assert target.pulled(repo).keys() == {"pytorch_model.bin"}


def test_the_token_of_a_login_is_used(secured, target, repo, tmp_path):
    secured.push(repo, {"f": b"1"})
    variables = secured.variables() | {"HF_TOKEN": "", "HF_HOME": str(tmp_path)}
    assert (
        "HF_TOKEN may read it" in push(target, variables, f"hf://{repo}", repo).stderr
    )
    (tmp_path / "token").write_text(secured.secret + "\r\n")
    assert push(target, variables, f"hf://{repo}", repo).returncode == 0


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("hf://nobody/nothing", "'nobody/nothing' not found"),
        ("hf://{repo}@v9", "has no revision 'v9'"),
        ("hf://{repo}/absent", "has no files"),
        ("hf://", "is not like hf://org/model"),
        ("hf://{repo}:v1", "is not like hf://org/model"),
    ],
)
def test_a_wrong_source_is_named(hub, target, repo, source, message):
    hub.push(repo, {"f": b"1"})
    assert (
        message in push(target, hub.variables(), source.format(repo=repo), repo).stderr
    )
    calls.assert_absent(target.stub, repo)


@pytest.mark.parametrize("dies", [False, True], ids=["connection", "client"])
def test_an_import_resumes(hub, target, namespace, repo, dies):
    files = {"model.safetensors": safetensors_file({"w": floats(64 * MIB)})}
    hub.push(repo, files)
    hub.hashed_tree(repo)
    with Relay(hub.host, limit=200 * MIB) as relay:
        variables = {"HF_ENDPOINT": f"http://{relay.address}"}
        command = target.cli_command("--streams", "1", "push", f"hf://{repo}", repo)
        with subprocess.Popen(command, env=ENV | variables) as client:
            wait_until(relay.holding.is_set, "it is stopped")
            if dies:
                client.kill()
            relay.cut()
        if dies:
            wait_until(
                lambda: 'active_calls{method="Write"} 0' in target.metrics(),
                "it is noticed",
            )
            assert push(target, variables, f"hf://{repo}", repo).returncode == 0
        assert relay.forwarded < 310 * MIB
    assert target.pulled(f"{repo}@1") == hashes(files)
    assert target.open_uploads(namespace) == []


class FaultyHub(BaseHTTPRequestHandler):
    """Lists one file, and redirects to another host name for it, as the Hub does."""

    def do_GET(self):
        hub = self.server
        if hub.refusals:
            self.answer(hub.refusals.pop())
        elif "/revision/" in self.path:
            self.answer(200, b'{"sha": "1234"}')
        elif "/tree/" in self.path:
            self.answer(
                200, json.dumps([{"type": "file", "path": "f", **hub.entry}]).encode()
            )
        elif "/resolve/" in self.path:
            self.answer(302, Location=f"http://localhost:{hub.server_port}/cdn")
        else:
            hub.tokens_at_cdn.append(self.headers["Authorization"])
            self.answer(200, hub.data)

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def faulty():
    with ThreadingHTTPServer(("127.0.0.1", 0), FaultyHub) as hub:
        hub.refusals, hub.tokens_at_cdn, hub.data = [], [], noise(5000)
        hub.entry = {"size": len(hub.data), "oid": git_hash(hub.data)}
        hub.variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_TOKEN": "hf_x",
        }
        threading.Thread(target=hub.serve_forever).start()
        yield hub
        hub.shutdown()


def test_a_busy_hub_is_waited_for_and_its_cdn_gets_no_token(faulty, target, repo):
    faulty.refusals = [429, 503]
    assert push(target, faulty.variables, "hf://a/b", repo).returncode == 0
    assert target.pulled(repo) == hashes({"f": faulty.data})
    assert set(faulty.tokens_at_cdn) == {None}


@pytest.mark.parametrize(
    ("listed", "message"),
    [
        ({"oid": git_hash(b"other")}, "arrived with the git hash"),
        ({"lfs": lfs_object(b"other")}, "arrived with the SHA-256"),
        ({"size": 6000}, "fewer bytes"),
        ({"path": "../f"}, "must be relative"),
        ({"size": "large"}, "does not answer as a Hugging Face Hub does"),
    ],
)
def test_a_file_that_is_not_as_listed_commits_nothing(
    faulty, target, repo, listed, message
):
    right, faulty.entry = faulty.entry, faulty.entry | listed
    assert message in push(target, faulty.variables, "hf://a/b", repo).stderr
    calls.assert_absent(target.stub, repo)
    faulty.entry = right
    assert push(target, faulty.variables, "hf://a/b", repo).returncode == 0


@pytest.mark.models
def test_a_model_of_the_real_hub(target, repo, outside_env):
    source = "hf://sentence-transformers/all-MiniLM-L6-v2"
    skipped = [
        word
        for glob in ("onnx", "openvino", "*.h5", "*.ot", "*.bin")
        for word in ("--exclude", glob)
    ]
    result = run(target.cli_command("push", source, repo, *skipped), env=outside_env)
    assert result.returncode == 0, result.stderr
    with target.client() as client:
        assert client.get(repo, "pooler.dense.bias").shape == (384,)


def test_the_same_import_may_run_several_times_at_once(hub, target, repo):
    files = {"big": noise(8 * MIB), "small": b"1"}
    hub.push(repo, files)
    command = target.cli_command("push", f"hf://{repo}", repo)
    env = ENV | hub.variables()
    for _ in range(5):
        runs = [subprocess.Popen(command, env=env) for _ in range(4)]
        assert [each.wait() for each in runs] == [0] * 4
    assert target.pulled(repo) == hashes(files)
