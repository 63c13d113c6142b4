"""`tensorkeep graph`, on a graph that a plain stub stores."""

import re

import pytest

from samples import safetensors_file, weights, write_folder
from stubs import pb

AWKWARD = b'a"]; evil [x="\\\x1b\n\xff&lt;'


def put_graph(stub, ref, data):
    spec = pb.BlobSpec(name="g", kind=pb.BLOB_KIND_GRAPH, type_name="onnx")
    stub.Put(pb.PutRequest(ref=ref, blobs=[pb.Blob(spec=spec, data=data)]))


@pytest.fixture
def graph(stub, model):
    kinds = pb.Attribute
    relu = pb.Node(
        name=AWKWARD,
        op_type=b"Relu",
        inputs=[pb.Edge(value=b"x")],
        outputs=[b"h"],
        attributes=[
            kinds(name=b"alpha", type=kinds.TYPE_FLOAT, floats=[float("inf")]),
            kinds(name=b"on", type=kinds.TYPE_BOOL, is_list=True, ints=[1, 0]),
        ],
    )
    branch = pb.Node(
        name=b"if",
        op_type=b"If",
        inputs=[pb.Edge(node=AWKWARD, value=b"h")],
        control_inputs=[pb.Edge(node=AWKWARD)],
        outputs=[b"y"],
        attributes=[kinds(name=b"then", type=kinds.TYPE_GRAPH, strings=[b"body"])],
        device=pb.DeviceOption(type=b"cuda", id=0),
    )
    inner = pb.Node(name=b"r", op_type=b"Relu", inputs=[pb.Edge(value=b"far")])
    graphs = [
        pb.Graph(name=b"main", nodes=[relu, branch], inputs=[b"unused", b"x"]),
        pb.Graph(name=b"body", nodes=[inner]),
    ]
    put_graph(
        stub, model, pb.GraphModel(framework="onnx", graphs=graphs).SerializeToString()
    )
    return model


def test_summary(server, graph):
    lines = [
        " ".join(line.split())
        for line in server.cli("graph", graph).stdout.splitlines()
    ]
    assert lines[1:] == [
        "graph g (onnx)",
        "name main",
        "nodes 3",
        "edges 1 data, 1 control",
        "subgraphs 1",
        "inputs x, far",
        "outputs y",
        "",
        "OPERATOR NODES",
        "Relu 2",
        "If 1",
    ]


def test_json(server, graph):
    shown = server.cli_json("graph", graph)
    assert shown["inputs"] == ["x", "far"]
    assert shown["outputs"] == [{"from": "if:0", "value": "y"}]
    assert shown["graphs"][0]["inputs"] == ["unused", "x"]
    relu, branch = shown["graphs"][0]["nodes"]
    assert relu["attributes"] == [
        {"name": "alpha", "type": "float", "value": "Infinity"},
        {"name": "on", "type": "bool", "value": [True, False]},
    ]
    assert branch["inputs"] == [{"from": relu["name"] + ":0", "value": "h"}]
    assert branch["control_inputs"] == [relu["name"]]
    assert branch["device"] == {"type": "cuda", "id": 0}
    tidy = server.cli_json("graph", graph, "--tidy")
    assert tidy["graphs"][0]["inputs"] == ["x", "far"]


def test_dot_keeps_names_inside_labels(server, graph):
    dot = server.cli("graph", graph, "--dot").stdout
    assert "evil" in dot
    assert "\x1b" not in dot
    structure = re.sub(r'"(\\.|[^"\\\n])*"', "", dot)
    assert "evil" not in structure
    assert '"' not in structure
    assert "g0n0 -> g0n1 [style=dashed" in structure
    assert "g0n1 -> g1n0 [style=dotted, lhead=cluster_1]" in structure


def test_refusals(server, stub, namespace, graph, tmp_path):
    assert "has no graph 'h'" in server.cli_error("graph", graph, "h")
    assert "choose one" in server.cli_error("graph", graph, "--dot", "--json")
    plain = f"{namespace}/plain"
    server.cli(
        "push",
        write_folder(tmp_path, {"m.safetensors": safetensors_file(weights())}),
        plain,
    )
    assert "has no graph" in server.cli_error("graph", plain)
    node = pb.Node(name=b"n", inputs=[pb.Edge(node=b"gone")])
    put_graph(
        stub, plain, pb.GraphModel(graphs=[pb.Graph(nodes=[node])]).SerializeToString()
    )
    assert "'gone:0' dangles" in server.cli_error("graph", plain)
