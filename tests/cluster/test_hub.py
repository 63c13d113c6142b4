"""Any replica can take any step of an upload by the Hub's API."""

import hashlib
import json
import urllib.request

from harness import wait_until
from samples import safetensors_file, weights

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def call(replica, method, path, body=None):
    with DIRECT.open(
        urllib.request.Request(replica.hub_url + path, body, method=method)
    ) as reply:
        return reply.read()


def lines(*objects):
    return "\n".join(map(json.dumps, objects)).encode()


def test_an_upload_moves_between_replicas(cluster, tmp_path):
    first, second, third = cluster.start(3, "--http-listen", "127.0.0.1:0")
    data = safetensors_file(weights())
    file = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data)}
    call(first, "POST", "/api/repos/create", lines({"name": "a/m"}))
    assert json.loads(call(second, "GET", "/api/models/a/m"))["siblings"] == []

    asked = lines({"operation": "upload", "objects": [file]})
    batch = json.loads(call(first, "POST", "/a/m.git/info/lfs/objects/batch", asked))
    url = batch["objects"][0]["actions"]["upload"]["href"].removeprefix(first.hub_url)
    first.kill()
    call(second, "PUT", url, data)
    second.kill()
    header = {"key": "header", "value": {"summary": "Add"}}
    added = {"key": "lfsFile", "value": file | {"path": "model.safetensors"}}
    made = json.loads(
        call(third, "POST", "/api/models/a/m/commit/main", lines(header, added))
    )

    first.start()
    assert (
        call(first, "GET", f"/a/m/resolve/{made['commitOid']}/model.safetensors")
        == data
    )
    (entry,) = json.loads(call(first, "GET", "/api/models/a/m/tree/main"))
    assert entry["lfs"]["oid"] == file["oid"]
    assert first.cli_json("uploads")["uploads"] == []

    (tmp_path / "pushed").write_bytes(b"by gRPC")
    third.cli("push", tmp_path / "pushed", "a/m")
    tree = "/api/models/a/m/tree/main"
    wait_until(lambda: b"hashPending" not in call(first, "GET", tree), "it is hashed")
