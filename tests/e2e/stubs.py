"""What stock grpcio-tools makes of the protos, generated on import."""

import importlib
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
PROTOS = sorted((ROOT / "protos/tensorkeep/v1").glob("*.proto"))

with tempfile.TemporaryDirectory() as out:
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'protos'}"]
    subprocess.run(
        [*protoc, f"--python_out={out}", f"--grpc_python_out={out}", *PROTOS],
        check=True,
    )
    sys.path.insert(0, out)
    MODULES = [importlib.import_module(f"tensorkeep.v1.{p.stem}_pb2") for p in PROTOS]
    service = importlib.import_module("tensorkeep.v1.service_pb2_grpc")
    sys.path.remove(out)

Stub = service.TensorkeepServiceStub

# The messages and enum values of all the files, in one namespace.
pb = SimpleNamespace(
    **{k: v for module in MODULES for k, v in vars(module).items() if k[0].isupper()}
)
