"""GraphEngine models against Ascend's own schema. scripts/peers runs this."""

import base64
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import run
from samples import npy_file, safetensors_file, write_folder
from stubs import ROOT

PYTHON = os.environ.get("TENSORKEEP_PEER_TORCHAIR")
FILES = ["model.air", "ge_proto_00000_Peer.txt"]

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="$TENSORKEEP_PEER_TORCHAIR is not set; run scripts/peers"
)


def peer(*args):
    result = run([PYTHON, Path(__file__).parent / "peers/torchair_models.py", *args])
    assert result.returncode == 0, result.stderr
    return result.stdout


def read(path):
    return json.loads(peer("read", path))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("torchair")
    peer("write", folder)
    return folder


def fields_from_model(files, package):
    """What binary and text depend on, for each field that a ModelDef can reach."""
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.Add(file)
    fields = {}

    def visit(message, path, above):
        for field in message.fields:
            if field.name == "payloads":
                continue
            values = field.enum_type.values if field.enum_type else []
            fields[f"{path}.{field.name}"] = (
                field.number,
                field.type,
                field.is_repeated,
                field.is_packed,
                {value.name: value.number for value in values},
            )
            inner = field.message_type
            if inner and inner not in above and field.name != "attr_groups":
                visit(inner, f"{path}.{field.name}", [*above, inner])

    visit(pool.FindMessageTypeByName(f"{package}.ModelDef"), "", [])
    # Their maps have a type of entry each, and we have one for all.
    return {path: field for path, field in fields.items() if path.count(".attr.") < 2}


def test_our_schema_has_their_fields(tmp_path):
    flags = [f"-I{ROOT / 'protos'}", "--include_imports", f"-o{tmp_path / 'set'}"]
    schema = "tensorkeep/formats/graphengine.proto"
    run([sys.executable, "-m", "grpc_tools.protoc", *flags, schema], check=True)
    ours = descriptor_pb2.FileDescriptorSet.FromString((tmp_path / "set").read_bytes())
    ir = descriptor_pb2.FileDescriptorProto.FromString(bytes.fromhex(peer("schema")))
    expected = fields_from_model([ir], "ge.proto")
    assert ".graph.op.attr.value.list.t.desc.shape.dim" in expected
    assert fields_from_model(ours.file, "tensorkeep.formats.graphengine") == expected


@pytest.mark.parametrize("name", FILES)
def test_we_read_theirs(server, model, theirs, tmp_path, name):
    assert server.cli_json("push", theirs / name, model)["notices"] == []
    for blob, values in ("w", np.arange(6, dtype="f4").reshape(2, 3)), ("steps", -7):
        server.cli("get", model, blob, "-o", tmp_path / f"{blob}.npy")
        got = np.load(tmp_path / f"{blob}.npy")
        np.testing.assert_array_equal(got, values, strict=True)
    root, body = server.cli_json("graph", model)["graphs"]
    call = root["nodes"][0]
    assert [edge["port"] for edge in call["inputs"]] == ["args", "unused", "weight"]
    assert call["subgraphs"] == ["body"]
    # Each is named after the data type that it holds.
    types = {item["name"]: item["value"] for item in body["attributes"]}
    assert len(types) == 41
    assert list(types.values()) == list(types)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("text", ["true", "false"])
def test_they_read_their_model_back(server, model, theirs, tmp_path, name, text):
    server.cli("push", theirs / name, model)
    flags = ["--format", "graphengine", "--option", f"text={text}"]
    server.cli("pull", model, tmp_path, *flags)
    (exported,) = tmp_path.glob("[!.]*.txt" if text == "true" else "[!.]*.air")
    assert read(exported) == read(theirs / name)


def test_they_read_a_derived_model(server, model, theirs, tmp_path):
    server.cli("push", theirs / "model.air", model)
    new = np.arange(4, dtype=np.float16)
    changes = write_folder(tmp_path / "changes", {"w.npy": npy_file(new)})
    server.cli("push", changes, model, "--derive-from", model)
    server.cli("pull", model, tmp_path / "out")
    expected = read(theirs / "model.air")
    desc = {"dtype": "DT_FLOAT16", "shape": {"dim": ["4"]}, "layout": "ND"}
    expected["graph"][0]["op"][2] |= {
        "attr": {
            "value": {"t": {"desc": desc, "data": base64.b64encode(new).decode()}}
        },
        "outputDesc": [desc],
    }
    assert read(tmp_path / "out/model.air") == expected


def test_they_read_plain_tensors_as_const_nodes(server, model, tmp_path):
    types = {"?": "DT_BOOL", "u2": "DT_UINT16", "i4": "DT_INT32", "f8": "DT_DOUBLE"}
    arrays = {name: np.arange(6).reshape(3, 2).astype(t) for t, name in types.items()}
    files = {"model.safetensors": safetensors_file(arrays)}
    server.cli("push", write_folder(tmp_path / "in", files), model)
    server.cli("pull", model, tmp_path / "out", "--format", "graphengine")
    ops = read(tmp_path / "out/model.air")["graph"][0]["op"]
    assert sorted(op["name"] for op in ops) == sorted(arrays)
    for op in ops:
        value = op["attr"]["value"]["t"]
        desc = {"dtype": op["name"], "shape": {"dim": ["3", "2"]}, "layout": "ND"}
        assert (op["type"], value["desc"], op["outputDesc"]) == ("Const", desc, [desc])
        assert base64.b64decode(value["data"]) == arrays[op["name"]].tobytes()
