import itertools
import os
import signal
import sys
from pathlib import Path

import pytest

# For manual.py. It comes last, so this suite's own helpers keep their names.
sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
pytest.register_assert_rewrite("support")

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import tensorkeep  # noqa: E402
from support import BIN, Server  # noqa: E402

OPTIONAL_MARKS = ("large", "models")
namespace_numbers = itertools.count()

# A shell starts a background job with Ctrl-C ignored, and children inherit that.
# With a handler here, they start with the default instead.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    for mark in OPTIONAL_MARKS:
        parser.addoption(f"--{mark}", action="store_true", help=f"add {mark} tests")


def pytest_runtest_setup(item):
    for mark in OPTIONAL_MARKS:
        if item.get_closest_marker(mark) and not item.config.getoption(mark):
            pytest.skip(f"runs only with --{mark}")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by the tests, which stay within their own namespaces."""
    with Server(tmp_path_factory.mktemp("shared")) as shared:
        yield shared


@pytest.fixture
def own_server(tmp_path):
    with Server(tmp_path / "server") as own:
        yield own


@pytest.fixture
def client(server):
    with tensorkeep.Client(server.address) as connected:
        yield connected


@pytest.fixture
def namespace():
    return f"test{next(namespace_numbers):04}"


@pytest.fixture
def ref(namespace):
    return f"{namespace}/model"


@pytest.fixture
def default_client(own_server, tmp_path, monkeypatch):
    """Also makes its server the default one, and an empty folder the current one."""
    for name in [name for name in os.environ if name.startswith("TENSORKEEP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TENSORKEEP_SERVER", own_server.address)
    monkeypatch.setenv("PATH", str(BIN), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    with tensorkeep.Client() as connected:
        yield connected
