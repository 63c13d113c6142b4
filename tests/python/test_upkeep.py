"""`verify`, `gc`, `copy`, `uploads`, `formats` and `graph`."""

import json
import subprocess

import numpy as np
import onnx
import pytest

import tensorkeep
from support import BIN, ENV, MIB, Server, assert_same, random_bytes


def test_verify_reports_damage(tmp_path, ref):
    array = random_bytes(MIB)
    with Server(tmp_path) as server, tensorkeep.Client(server.address) as client:
        version = client.put(ref, array)
        sound = client.verify()
        assert (sound.version_count, sound.nbytes, sound.damage) == (1, MIB, ())
        for path in filter(
            lambda path: path.is_file(), tmp_path.glob("data/packs/**/*")
        ):
            data, part = path.read_bytes(), array[:64].tobytes()
            if part in data:
                path.write_bytes(data.replace(part, bytes(64)))
        assert [damage.ref for damage in client.verify(version).damage] == [version.ref]


def test_gc_removes_what_was_purged(default_client, ref):
    default_client.put(ref, random_bytes(MIB))
    default_client.delete(f"{ref}@1", purge=True)
    assert default_client.gc(dry_run=True).removed_chunk_bytes == MIB
    assert default_client.gc().removed_chunk_bytes == MIB
    assert default_client.gc().removed_chunk_bytes == 0


def test_copy_gives_another_server_what_it_lacks(client, default_client, ref):
    version = client.put(f"{ref}:prod", array := random_bytes(MIB))
    first, again = client.copy(ref, default_client), client.copy(ref, default_client)
    assert [(v.source, v.sent_bytes) for v in first.versions] == [(version, MIB)]
    assert [v.was_there for v in again.versions] == [True]
    assert_same(default_client.get(f"{ref}:prod"), array)
    with pytest.raises(TypeError, match="must be a Client"):
        client.copy(ref, default_client.address)


def test_an_interrupted_push_is_listed_until_it_is_aborted(
    default_client, ref, tmp_path
):
    def interrupt(*_):
        raise KeyboardInterrupt

    (tmp_path / "large").write_bytes(random_bytes(64 * MIB))
    with pytest.raises(KeyboardInterrupt):
        default_client.push(tmp_path / "large", ref, progress=interrupt)
    (upload,) = default_client.uploads()
    assert (upload.ref, upload.nbytes) == (ref, 64 * MIB)
    default_client.abort_upload(upload.id)
    assert default_client.uploads() == []


def test_formats_say_what_they_can_do(client):
    formats = {format.name: format for format in client.formats()}
    assert formats["safetensors"].can_encode
    assert not formats["pytorch"].can_encode
    assert ".npz" in formats["npz"].extensions


def test_a_graph_is_what_the_cli_shows(client, ref, tmp_path):
    x, y = (onnx.helper.make_tensor_value_info(n, 1, [2]) for n in "xy")
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node("Relu", "x", "y")], "g", [x], [y]
    )
    onnx.save(onnx.helper.make_model(graph), tmp_path / "model.onnx")
    client.push(tmp_path, ref)
    command = [BIN / "tensorkeep", "graph", ref, "--json", "--server", client.address]
    shown = client.graph(ref)
    assert shown == json.loads(subprocess.check_output(command, env=ENV))
    assert shown["graphs"][0]["nodes"][0]["op_type"] == "Relu"
    client.put(ref, np.ones(1))
    with pytest.raises(tensorkeep.BlobNotFoundError, match="has no graph"):
        client.graph(ref)
