"""Reads and writes models with the GraphEngine schema that TorchAir ships.

    torchair_models.py schema        its FileDescriptorProto, in hex
    torchair_models.py write FOLDER  model.air and ge_proto_00000_Peer.txt
    torchair_models.py read FILE     the model as JSON

Importing TorchAir itself takes Ascend's toolkit, so its files are read by path.
"""

import ast
import runpy
import struct
import sys
from importlib.metadata import distribution
from pathlib import Path

from google.protobuf import json_format, text_format

HOME = Path(str(distribution("torch-npu").locate_file("torch_npu/dynamo/torchair")))
IR = runpy.run_path(str(HOME / "_ge_concrete_graph/ge_ir_by_protoc_3_19_pb2.py"))


def api_numbers():
    """The numbers that its attributes give data types, by name."""
    module = ast.parse((HOME / "ge/_ge_graph.py").read_text(encoding="utf-8"))
    table = next(n for n in module.body if getattr(n, "name", "") == "DataType")
    numbers = {line.targets[0].id: line.value.value for line in table.body}
    return {name: numbers[name] for name in numbers.keys() & IR["DataType"].keys()}


def add_const(graph, name, dtype, shape, data):
    op = graph.op.add(name=name, type="Const")
    value = op.attr["value"].t
    value.data = data
    value.desc.dtype = IR[dtype]
    value.desc.layout = "ND"
    value.desc.shape.dim.extend(shape)
    op.output_desc.append(value.desc)


def make_model():
    model = IR["ModelDef"](name="peer", version=2)
    root = model.graph.add(name="root", input=["x:0"], output=["call:0"])
    call = root.op.add(name="call", type="PartitionedCall", subgraph_name=["body"])
    call.input.extend(["x:0", "", "w:0", "x:-1"])
    for port in "args", "unused", "weight":
        call.input_desc.add(name=port)
    call.output_desc.add(name="y")
    call.attr["zero"].i = 0
    call.attr["scales"].list.f.extend([0.5, 2])
    call.attr["pads"].list_list_int.list_list_i.add(list_i=[1, 2])
    call.attr["options"].func.attr["fast"].b = True
    data = root.op.add(name="x", type="Data", input=[""])
    data.attr["index"].i = 0
    data.output_desc.add(dtype=IR["DT_FLOAT"]).shape.dim.append(-2)
    add_const(root, "w", "DT_FLOAT", [2, 3], struct.pack("<6f", *range(6)))
    body = model.graph.add(name="body")
    add_const(body, "steps", "DT_INT64", [], struct.pack("<q", -7))
    for name, number in api_numbers().items():
        body.attr[name].dt = number
    return model


def read_model(path):
    model = IR["ModelDef"]()
    if path.suffix == ".txt":
        return text_format.Parse(path.read_text(), model)
    model.ParseFromString(path.read_bytes())
    size = model.ByteSize()
    model.DiscardUnknownFields()
    assert model.ByteSize() == size, "it has fields that the schema lacks"
    return model


match sys.argv[1:]:
    case ["schema"]:
        print(IR["DESCRIPTOR"].serialized_pb.hex())
    case ["write", folder]:
        Path(folder, "model.air").write_bytes(make_model().SerializeToString())
        Path(folder, "ge_proto_00000_Peer.txt").write_text(str(make_model()))
    case ["read", file]:
        print(json_format.MessageToJson(read_model(Path(file))))
    case _:
        sys.exit(__doc__)
