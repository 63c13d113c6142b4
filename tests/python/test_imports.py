"""The package beside libraries that carry their own protobuf, Abseil or gRPC.

Each case is a new process. tests/wheel runs this file on installed packages too.
"""

import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import tensorkeep

ROOT = Path(__file__).resolve().parents[2]
PROTOS = sorted((ROOT / "protos/tensorkeep/v1").glob("*.proto"))
PACKAGE = Path(tensorkeep.__file__).parent

only_installed = pytest.mark.skipif(
    not (PACKAGE / "bin").exists(),
    reason="only an installed package has libraries of its own: see tests/wheel",
)

# How to import each library, and some work that runs through its native code.
LIBRARIES = {
    "tensorkeep": (
        "import numpy, tensorkeep",
        """
with tensorkeep.serve() as server:
    client = server.client()
    large = numpy.arange(2_000_000)
    client.save("demo/m", {"large": large, "small": large[:3].copy()})
    assert (client.load("demo/m")["large"] == large).all()
    try:
        client.get("demo/absent")
    except tensorkeep.NotFoundError as error:
        assert "demo/absent" in str(error)
    else:
        raise AssertionError("no error")
""",
    ),
    "torch": (
        "import torch",
        """
x = torch.ones(3, requires_grad=True)
(x @ x).backward()
assert x.grad.tolist() == [2, 2, 2]
""",
    ),
    "grpcio": (
        "import concurrent.futures, grpc",
        """
echo = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
methods = {"Echo": grpc.unary_unary_rpc_method_handler(lambda data, _: data)}
echo.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("t", methods)])
port = echo.add_insecure_port("127.0.0.1:0")
echo.start()
with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
    assert channel.unary_unary("/t/Echo")(b"ping") == b"ping"
echo.stop(None).wait()
""",
    ),
    "pyarrow": (
        "import pyarrow.compute, pyarrow.flight, pyarrow.parquet",
        """
table = pyarrow.table({"x": ["ab", "cd"]})
class Flights(pyarrow.flight.FlightServerBase):
    def do_get(self, context, ticket):
        return pyarrow.flight.RecordBatchStream(table)
with (
    Flights("grpc://127.0.0.1:0") as flights,
    pyarrow.flight.connect(f"grpc://127.0.0.1:{flights.port}") as reader,
):
    assert reader.do_get(pyarrow.flight.Ticket(b"")).read_all() == table
assert pyarrow.compute.match_substring_regex(table["x"], "^a").to_pylist()[0]
pyarrow.parquet.write_table(table, "table.parquet")
assert pyarrow.parquet.read_table("table.parquet") == table
""",
    ),
    "onnx": (
        "import onnx.parser",
        """
graph = onnx.parser.parse_model('''<ir_version: 8, opset_import: ["": 17]>
    g (float[2] x) => (float[2] z) { y = Relu(x)  z = Relu(y) }''')
onnx.checker.check_model(graph)
assert onnx.shape_inference.infer_shapes(graph).graph.value_info[0].name == "y"
""",
    ),
    "grpcio-tools": (
        "import grpc_tools.protoc",
        """
with open("a.proto", "w") as proto:
    proto.write('syntax = "proto3"; message Greeting { string text = 1; }')
assert grpc_tools.protoc.main(["protoc", "-I.", "--python_out=.", "a.proto"]) == 0
assert "Greeting" in open("a_pb2.py").read()
""",
    ),
}


def run(folder, *lines):
    variables = {k: v for k, v in os.environ.items() if not k.lower().endswith("proxy")}
    # The processes run in another folder.
    variables["PYTHONPATH"] = str(PACKAGE.parent)
    if built := variables.get("TENSORKEEP_BIN"):
        variables["TENSORKEEP_BIN"] = os.path.abspath(built)
    result = subprocess.run(
        [sys.executable, "-X", "faulthandler", "-c", "\n".join(lines)],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr


def imports(*names):
    return [LIBRARIES[name][0] for name in names]


def uses(*names):
    return [LIBRARIES[name][1] for name in names]


@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize(
    "other",
    [
        "torch",
        "grpcio",
        "pyarrow",
        "onnx",
        # It has GNU_UNIQUE symbols of protobuf's.
        pytest.param("grpcio-tools", marks=only_installed),
    ],
)
def test_it_works_beside(other, order, tmp_path):
    names = ["tensorkeep", other] if order == "before" else [other, "tensorkeep"]
    run(tmp_path, *imports(*names), *uses(*names, *names))


@only_installed
@pytest.mark.parametrize("order", ["before", "after"])
@pytest.mark.parametrize("other", ["pyarrow", "onnx", "grpcio-tools"])
def test_it_works_when_the_first_one_is_loaded_globally(other, order, tmp_path):
    names = ["tensorkeep", other] if order == "before" else [other, "tensorkeep"]
    first, second = imports(*names)
    run(
        tmp_path,
        "import os, sys, numpy",
        "sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)",
        first,
        "sys.setdlopenflags(os.RTLD_LOCAL | os.RTLD_NOW)",
        second,
        *uses(*names, *names),
    )


def test_importing_it_loads_none_of_them(tmp_path):
    run(
        tmp_path,
        "import sys, tensorkeep",
        "assert not {'torch', 'grpc', 'google', 'tqdm'} & sys.modules.keys()",
    )


def test_the_extension_exports_only_its_entry_point():
    (extension,) = PACKAGE.glob("_native*.so")
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", extension]
    assert subprocess.check_output(command, text=True).split() == ["PyInit__native"]


def test_the_type_stub_has_the_extensions_names():
    # mypy's stubtest does not take nanobind's functions for functions.
    def compare(declaration, value):
        declared = {
            getattr(node, "name", None) or node.target.id: node
            for node in declaration.body
            if isinstance(node, ast.FunctionDef | ast.ClassDef | ast.AnnAssign)
        }
        public = {name for name in declared if name[0] != "_"}
        assert public == {name for name in vars(value) if name[0] != "_"}
        for name in public:
            if isinstance(declared[name], ast.ClassDef):
                compare(declared[name], getattr(value, name))

    compare(ast.parse((PACKAGE / "_native.pyi").read_text()), tensorkeep._native)


@pytest.mark.parametrize("order", ["before", "after"])
def test_generated_stubs_import_as_tensorkeep_v1(order, tmp_path):
    (tmp_path / "generated").mkdir()
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
    outputs = ["--python_out=generated", "--grpc_python_out=generated"]
    subprocess.run([*protoc, *outputs, *PROTOS], cwd=tmp_path, check=True)
    steps = [
        "import tensorkeep",
        "sys.path.append('generated')\n"
        "from tensorkeep.v1 import read_pb2, service_pb2_grpc",
    ]
    run(
        tmp_path,
        "import grpc, numpy, sys",
        *(steps if order == "before" else steps[::-1]),
        """
with tensorkeep.serve(listen="127.0.0.1:0") as server:
    server.client().put("demo/v", numpy.arange(3, dtype="uint8"))
    with grpc.insecure_channel(server.address) as channel:
        stub = service_pb2_grpc.TensorkeepServiceStub(channel)
        (piece,) = next(stub.ReadBlobs(read_pb2.ReadBlobsRequest(ref="demo/v"))).pieces
    assert piece.data == bytes([0, 1, 2])
""",
    )
