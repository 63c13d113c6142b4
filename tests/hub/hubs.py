"""Servers with their HTTP port on, and ways to call it."""

import hashlib
import http.client
import json
import socket
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import huggingface_hub

import calls
import tensorkeep
from certificates import Authority
from harness import BIN, ENV, PATIENCE_SECONDS, Server, run, wait_until
from samples import folder_hashes, write_folder

HF = Path(sys.executable).with_name("hf")


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Hub(Server):
    def __init__(self, folder, *flags):
        super().__init__(folder, "--http-listen", "127.0.0.1:0", *flags)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.close()

    @property
    def host(self):
        return self.hub_url.split("//")[1]

    def api(self, token=False):
        return huggingface_hub.HfApi(endpoint=self.hub_url, token=token)

    def client(self):
        return tensorkeep.Client(self.address)

    def variables(self):
        """All that a user sets."""
        return {"HF_ENDPOINT": self.hub_url}

    def run(self, home, *command):
        """Runs one of the Hub's clients, with its cache in `home`."""
        env = ENV | self.variables() | {"HF_HOME": str(home), "HOME": str(home)}
        result = run(list(map(str, command)), env=env)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def request(self, method, path, body=None, **headers):
        """Underscores in the names of `headers` stand for dashes."""
        connection = http.client.HTTPConnection(self.host, timeout=PATIENCE_SECONDS)
        try:
            if isinstance(body, dict):
                body = json.dumps(body)
            named = {name.replace("_", "-"): value for name, value in headers.items()}
            connection.request(method, path.removeprefix(self.hub_url), body, named)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def connect(self):
        return socket.create_connection(self.host.split(":"), PATIENCE_SECONDS)

    def push(self, ref, files, *flags):
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            self.cli("push", write_folder(Path(folder), files), ref, *flags)

    def pulled(self, ref):
        """{path: SHA-256}, as our own client gets them."""
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            self.cli("pull", ref, folder)
            return folder_hashes(Path(folder))

    def hashed_tree(self, repo):
        def tree():
            reply = self.request("GET", f"/api/models/{repo}/tree/main?recursive=1")
            return b"hashPending" not in reply.body and reply.json()

        return wait_until(tree, "the files are hashed")

    def open_uploads(self, namespace):
        uploads = self.cli_json("uploads")["uploads"]
        return [each for each in uploads if each["ref"].startswith(f"{namespace}/")]

    def commit(self, repo, *lines, **headers):
        """Each line is a key and its value."""
        lines = [("header", {"summary": "test"}), *lines]
        body = "".join(json.dumps({"key": k, "value": v}) + "\n" for k, v in lines)
        return self.request("POST", f"/api/models/{repo}/commit/main", body, **headers)

    def lfs_url(self, repo, data, **headers):
        batch = {"operation": "upload", "objects": [lfs_object(data)]}
        reply = self.request(
            "POST", f"/{repo}.git/info/lfs/objects/batch", batch, **headers
        )
        return reply.json()["objects"][0]["actions"]["upload"]["href"]


class SecuredHub(Hub):
    """With TLS, and a token that may write everywhere."""

    def __init__(self, folder):
        self.authority = Authority(folder / "ca")
        identity = self.authority.issue("server")
        tokens = folder / "tokens.json"
        create = [BIN / "tensorkeep", "token", "create", "ci", "--hf", "--write", "*"]
        self.secret = run([*create, "--file", tokens]).stdout.strip()
        (folder / "secret").write_text(self.secret)
        tls = "--tls-cert", identity.cert, "--tls-key", identity.key
        super().__init__(folder, "--tokens", tokens, *tls)

    def client(self):
        return tensorkeep.Client(
            self.address, token=self.secret, ca_file=self.authority.cert
        )

    def variables(self):
        names = "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"
        trust = dict.fromkeys(names, str(self.authority.cert))
        return super().variables() | trust | {"HF_TOKEN": self.secret}

    def cli_command(self, *args):
        access = (
            "--ca-file",
            self.authority.cert,
            "--token-file",
            self.folder / "secret",
        )
        return super().cli_command(*access, *args)


def lfs_object(data):
    return {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def commit(api, repo, files, *others, **options):
    adds = [huggingface_hub.CommitOperationAdd(*file) for file in files.items()]
    return api.create_commit(repo, [*adds, *others], commit_message="Add", **options)


def stored(hub, namespace):
    hub.cli("gc")
    return calls.usage(hub.stub, namespace).stored_size
