"""Saves and loads files with Caffe2 itself. It runs on Python 3.9.

    caffe2_files.py save FOLDER           files of every kind, from values.npz
    caffe2_files.py load FORMAT FILE OUT  what Caffe2 reads there, as an .npz
    caffe2_files.py run FOLDER OUT        "y", after init_net.pb and predict_net.pb

A quantized tensor is loaded as three arrays: NAME, NAME.scale and NAME.zero.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from caffe2.proto import caffe2_pb2
from caffe2.python import core, utils, workspace
from caffe2.python.predictor import mobile_exporter
from google.protobuf import text_format


def run(op_type: str, inputs: list[str], outputs: list[str], **arguments: Any) -> None:
    workspace.RunOperatorOnce(
        core.CreateOperator(op_type, inputs, outputs, **arguments)
    )


def save_minidb(path: Path, names: list[str], **arguments: Any) -> None:
    run("Save", names, [], db=str(path), db_type="minidb", absolute_path=1, **arguments)


def save(folder: Path) -> None:
    values = dict(np.load(folder / "values.npz"))
    for name, array in values.items():
        workspace.FeedBlob(name, array)
    workspace.FeedBlob("words", np.array([b"one", b"", b"\xff"], dtype=object))
    workspace.FeedBlob("note", b"a string")
    quantization = {"Y_scale": 0.5, "Y_zero_point": 3}
    run("Int8GivenTensorFill", [], ["q"], shape=[2], values=b"\1\xff", **quantization)
    run("CreateCounter", [], ["counter"], init_count=41)
    run("CreateMutex", [], ["mutex"])

    names = [*values, "words", "note", "q", "counter", "mutex"]
    chunks = caffe2_pb2.SerializationOptions()
    chunks.options.add(chunk_size=7)
    save_minidb(folder / "chunked.minidb", names, options=chunks)
    halved = caffe2_pb2.SerializationOptions()
    halved.options.add(float_format=caffe2_pb2.BlobSerializationOptions.FLOAT_BFLOAT16)
    save_minidb(folder / "bfloat16.minidb", ["float32"], options=halved)
    (folder / "blob.pb").write_bytes(workspace.SerializeBlob("float32"))

    listed = caffe2_pb2.TensorProtos()
    for name in ("float32", "int32"):
        listed.protos.append(utils.NumpyArrayToCaffe2Tensor(values[name], name))
    (folder / "tensors.pb").write_bytes(listed.SerializeToString())

    net = core.Net("predict")
    net.AddExternalOutput(net.Relu(net.Negative("float32", "h"), "y"))
    init, predict = mobile_exporter.Export(workspace, net, ["float32"])
    (folder / "nets").mkdir()
    (folder / "nets/init_net.pb").write_bytes(init.SerializeToString())
    (folder / "nets/predict_net.pb").write_bytes(predict.SerializeToString())
    (folder / "init_net.pbtxt").write_text(str(init))


def run_net(path: Path) -> None:
    net = caffe2_pb2.NetDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), net)
    else:
        net.ParseFromString(path.read_bytes())
    workspace.RunNetOnce(net)


def load(format_name: str, path: Path) -> None:
    if format_name == "caffe2.minidb":
        run("Load", [], [], db=str(path), db_type="minidb", absolute_path=1, load_all=1)
    elif format_name == "caffe2.blob":
        workspace.DeserializeBlob(path.stem, path.read_bytes())
    elif format_name == "caffe2.tensors":
        for tensor in caffe2_pb2.TensorProtos.FromString(path.read_bytes()).protos:
            blob = caffe2_pb2.BlobProto(type="Tensor", tensor=tensor)
            workspace.DeserializeBlob(tensor.name, blob.SerializeToString())
    else:
        run_net(path)


def fetch(name: str) -> dict[str, Any]:
    if name == "counter":
        run("RetrieveCount", [name], ["count"])
        return {name: workspace.FetchBlob("count")}
    if name == "q":
        data, scale, zero = workspace.FetchInt8Blob(name)
        return {name: data, f"{name}.scale": scale, f"{name}.zero": zero}
    value = np.asarray(workspace.FetchBlob(name))
    return {name: value.astype(bytes) if value.dtype == object else value}


def main(command: str, *args: str) -> None:
    if command == "save":
        save(Path(args[0]))
    elif command == "run":
        run_net(Path(args[0]) / "init_net.pb")
        run_net(Path(args[0]) / "predict_net.pb")
        np.savez(args[1], **fetch("y"))
    else:
        load(args[0], Path(args[1]))
        fetched = [fetch(name) for name in workspace.Blobs()]
        np.savez(args[2], **{k: v for arrays in fetched for k, v in arrays.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
