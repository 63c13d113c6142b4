"""ONNX files through the server, against onnx and onnxruntime."""

import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import safetensors.numpy
from onnx import TensorProto, helper, numpy_helper

import calls
from samples import (
    MIB,
    assert_same,
    floats,
    folder_hashes,
    noise,
    npy_file,
    safetensors_file,
    weights,
    write_folder,
)

onnxruntime.disable_telemetry_events()

INPUTS = {"x": floats(2, 40), "flag": np.array(True)}
PACKED = {"INT4", "UINT4", "INT2", "UINT2"}


def value(name, shape=None, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def constant(name, array):
    return helper.make_node(
        "Constant", [], [name], value=numpy_helper.from_array(array)
    )


def branch(op, seed):
    """Reads `h` from the graph around it."""
    node = helper.make_node(op, ["h", "k"], ["out"])
    k = numpy_helper.from_array(floats(30, seed=seed), "k")
    return helper.make_graph([node], "branch", [], [value("out")], [k])


def network():
    """Has a weight in each kind of place."""
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("local", 1)]
    body = [constant("s", floats(30, seed=4)), helper.make_node("Mul", "as", "b")]
    scale = helper.make_function("local", "Scale", ["a"], ["b"], body, opsets[:1])
    nodes = [
        constant("step", np.array(0.5, np.float32)),
        helper.make_node("DequantizeLinear", ["q", "step"], ["bias"]),
        helper.make_node("Gemm", ["x", "w", "bias"], ["h"], alpha=0.5),
        helper.make_node(
            "If",
            ["flag"],
            ["chosen"],
            then_branch=branch("Add", 2),
            else_branch=branch("Mul", 3),
        ),
        helper.make_node("Scale", ["chosen"], ["scaled"], domain="local"),
        constant("shape", np.array([-1], np.int64)),
        helper.make_node("Reshape", ["scaled", "shape"], ["y"]),
    ]
    initializers = [
        numpy_helper.from_array(floats(40, 30, seed=1), "w"),
        helper.make_tensor("q", TensorProto.INT4, [30], np.arange(30) % 16 - 8),
    ]
    inputs = [value("x", ["n", 40]), value("flag", [], TensorProto.BOOL)]
    graph = helper.make_graph(nodes, "net", inputs, [value("y", ["m"])], initializers)
    net = helper.make_model(
        graph, opset_imports=opsets, functions=[scale], ir_version=10
    )
    helper.set_model_props(net, {"task": "test"})
    return net


def run(path, inputs):
    onnx.checker.check_model(path)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, inputs), strict=True))


def save(net, folder, **options):
    folder.mkdir()
    onnx.save(net, folder / "net.onnx", **options)
    return folder


def export(server, ref, folder, *flags):
    server.cli("pull", ref, folder, "--format", "onnx", *flags)
    return folder


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"location": "net.data", "size_threshold": 100, "convert_attribute": True},
        {"all_tensors_to_one_file": False},
    ],
)
def test_an_export_is_the_model_that_was_pushed(server, model, tmp_path, options):
    pushed = save(
        network(), tmp_path / "in", save_as_external_data=bool(options), **options
    )
    (notice,) = server.cli_json("push", pushed, model)["notices"]
    assert "'q' (int4)" in notice
    shown = server.cli_json("show", model)
    assert {b["name"] for b in shown["blobs"]} == {
        "w",
        "q",
        "k",
        "k#2",
        "s",
        "net.onnx",
    }
    assert [s["metadata"] for s in shown["sets"]] == [{"task": "test"}]

    out = export(server, model, tmp_path / "out")
    assert folder_hashes(out) == folder_hashes(pushed)
    assert_same(run(out / "net.onnx", INPUTS), run(pushed / "net.onnx", INPUTS))


def test_weights_move_out_and_in_again(server, model, tmp_path):
    pushed = save(network(), tmp_path / "in")
    server.cli("push", pushed, model)
    out = export(server, model, tmp_path / "out", "--option", "external_data=true")
    assert (out / "net.onnx.data").read_bytes() == floats(40, 30, seed=1).tobytes()
    assert_same(run(out / "net.onnx", INPUTS), run(pushed / "net.onnx", INPUTS))

    assert "'net.onnx.data'" in server.cli_error("push", out / "net.onnx", model)
    server.cli("push", out, model)
    back = export(server, model, tmp_path / "back", "--option", "external_data=false")
    assert onnx.load(back / "net.onnx") == network()


@pytest.mark.parametrize("external", [False, True])
def test_a_derived_version_runs_with_its_new_weights(server, model, tmp_path, external):
    options = {"save_as_external_data": external, "location": "net.data"}
    pushed = save(network(), tmp_path / "in", **options)
    server.cli("push", pushed, model)
    new = floats(40, 30, seed=9)
    changes = write_folder(tmp_path / "changes", {"w.npy": npy_file(new)})
    server.cli("push", changes, model, "--derive-from", model)
    server.cli("pull", model, tmp_path / "out")

    expected = network()
    expected.graph.initializer[0].raw_data = new.tobytes()
    wanted = save(expected, tmp_path / "wanted", **options)
    assert folder_hashes(tmp_path / "out") == folder_hashes(wanted)
    assert_same(
        run(tmp_path / "out/net.onnx", INPUTS), run(wanted / "net.onnx", INPUTS)
    )


@pytest.mark.parametrize("raw", [False, True])
def test_every_element_type(server, model, tmp_path, raw):
    tensors, arrays = [], {}
    for name, code in TensorProto.DataType.items():
        if name in ("UNDEFINED", "STRING"):
            continue
        dtype = helper.tensor_dtype_to_np_dtype(code)
        arrays[name] = np.float32([[1, 1, 0.5, 1], [0.25, 1, 1, 1]]).astype(dtype)
        tensors.append(
            numpy_helper.from_array(arrays[name], name)
            if raw
            else helper.make_tensor(name, code, [2, 4], arrays[name])
        )
    tensors.append(helper.make_tensor("text", TensorProto.STRING, [2], ["é", "b"]))
    indices = numpy_helper.from_array(np.array([1, 7]))
    sparse = helper.make_sparse_tensor(
        numpy_helper.from_array(floats(2), "s"), indices, [9]
    )
    graph = helper.make_graph([], "g", [], [], tensors, sparse_initializer=[sparse])
    net = helper.make_model(graph)
    server.cli("push", save(net, tmp_path / "in"), model)
    assert onnx.load(export(server, model, tmp_path / "out") / "net.onnx") == net

    got = {p.blob: (p.spec, data) for p, data in calls.read_blobs(server.stub, model)}
    for name, array in arrays.items():
        spec, data = got[name]
        if name.startswith("FLOAT6") and not raw:
            assert (spec.dtype, data) == ("uint8", array.tobytes())
        else:
            assert spec.dtype == ("uint8" if name in PACKED else array.dtype.name)
            assert data == numpy_helper.from_array(array).raw_data


def test_plain_tensors_make_a_model_that_gives_them(server, model, tmp_path):
    files = {"model.safetensors": safetensors_file(weights())}
    server.cli("push", write_folder(tmp_path / "in", files), model)
    out = export(server, model, tmp_path / "out")
    onnx.checker.check_model(out / "model.onnx", full_check=True)
    assert_same(run(out / "model.onnx", {}), weights())

    server.cli("push", out, model)
    flags = ["--format", "safetensors", "--drop", "graph"]
    server.cli("pull", model, tmp_path / "back", *flags)
    back = safetensors.numpy.load_file(tmp_path / "back/model.safetensors")
    assert_same(back, weights())


def test_a_bare_tensor(server, model, tmp_path):
    files = {"input_0.pb": numpy_helper.from_array(floats(3, 4)).SerializeToString()}
    pushed = write_folder(tmp_path / "in", files)
    server.cli("push", pushed, model)
    assert_same(calls.read_arrays(server.stub, model), {"input_0": floats(3, 4)})
    assert folder_hashes(export(server, model, tmp_path / "out")) == folder_hashes(
        pushed
    )


@pytest.mark.large
def test_an_export_above_2_gib(start_server, model, tmp_path):
    rows, names = 1100, ["a", "b"]
    pushed = tmp_path / "in"
    pushed.mkdir()
    tables = []
    with (pushed / "old.bin").open("wb") as file:
        for name in names:
            table = TensorProto(
                name=name, data_type=TensorProto.UINT8, dims=[rows, MIB]
            )
            table.data_location = TensorProto.EXTERNAL
            table.external_data.add(key="location", value="old.bin")
            table.external_data.add(key="offset", value=str(file.tell()))
            tables.append(table)
            for _ in range(rows):
                file.write(noise(MIB, file.tell() // MIB))
    nodes = [helper.make_node("Gather", [n, "row"], [f"{n}_row"]) for n in names]
    outputs = [value(f"{n}_row", [MIB], TensorProto.UINT8) for n in names]
    inputs = [value("row", [], TensorProto.INT64)]
    graph = helper.make_graph(nodes, "g", inputs, outputs, tables)
    opsets = [helper.make_opsetid("", 21)]
    net = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    (pushed / "net.onnx").write_bytes(net.SerializeToString())
    server = start_server("--cache-size", "64MiB")
    server.cli("push", pushed, model)
    shutil.rmtree(pushed)

    # A selection of blobs has no old files to go back to.
    blobs = [calls.selector(name) for name in ["net.onnx", *names]]
    out = write_folder(
        tmp_path / "out",
        calls.read_files(server.stub, model, view={"format": "onnx", "blobs": blobs}),
    )
    assert (out / "net.onnx.data").stat().st_size == 2 * rows * MIB
    got = run(out / "net.onnx", {"row": np.array(rows - 1)})
    assert got["a_row"].tobytes() == noise(MIB, rows - 1)
    assert got["b_row"].tobytes() == noise(MIB, 2 * rows - 1)


@pytest.mark.models
def test_a_real_model(start_server, model, tmp_path):
    from huggingface_hub import hf_hub_download

    original = shutil.copy(
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path
    )
    server = start_server()
    assert server.cli_json("push", original, model)["notices"] == []
    net = onnx.load(original)
    arrays = {t.name: numpy_helper.to_array(t) for t in net.graph.initializer}
    flags = ["--format", "safetensors", "--drop", "graph"]
    server.cli("pull", model, tmp_path / "plain", *flags)
    assert_same(
        safetensors.numpy.load_file(tmp_path / "plain/model.safetensors"), arrays
    )
    assert onnx.load(export(server, model, tmp_path / "out") / "model.onnx") == net

    out = export(server, model, tmp_path / "split", "--option", "external_data=true")
    assert (out / "model.onnx").stat().st_size < MIB
    ids = np.array([[101, 7592, 2088, 102]])
    inputs = {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
    }
    assert_same(run(out / "model.onnx", inputs), run(original, inputs))
