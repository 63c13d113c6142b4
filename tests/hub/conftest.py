"""Hugging Face's own clients, at their default settings, against real servers."""

import itertools
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
pytest.register_assert_rewrite("calls", "harness", "hubs", "samples")
signal.signal(signal.SIGINT, signal.default_int_handler)

# Clients read these as they are imported. Nothing listens on port 9, so a request
# that is not for a test's server fails on this host.
OUTSIDE_ENV = dict(os.environ)
NOWHERE = "http://127.0.0.1:9"
HOME = tempfile.TemporaryDirectory(prefix="hf-home-")
for name in list(os.environ):
    if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
        del os.environ[name]
os.environ |= {
    "HF_ENDPOINT": NOWHERE,
    "HF_HOME": HOME.name,
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "http_proxy": NOWHERE,
    "https_proxy": NOWHERE,
    "no_proxy": "127.0.0.1,localhost",
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}

from hubs import Hub, SecuredHub  # noqa: E402

numbers = itertools.count()


def pytest_addoption(parser):
    for mark in ("large", "models"):
        parser.addoption(f"--{mark}", action="store_true", help=f"add {mark} tests")


def pytest_unconfigure():
    HOME.cleanup()


@pytest.fixture
def outside_env(request):
    """For the one test that reads from the real Hub."""
    if not request.config.getoption("models"):
        pytest.skip("runs only with --models")
    return {k: v for k, v in OUTSIDE_ENV.items() if not k.startswith("TENSORKEEP_")}


@pytest.fixture(scope="session")
def hub(tmp_path_factory):
    """With no tokens or TLS. Tests share it, and stay within their namespaces."""
    with Hub(tmp_path_factory.mktemp("open")) as shared:
        yield shared


@pytest.fixture(scope="session")
def secured(tmp_path_factory):
    with SecuredHub(tmp_path_factory.mktemp("secured")) as shared:
        yield shared


@pytest.fixture(params=["hub", "secured"])
def each_hub(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def api(hub):
    return hub.api()


@pytest.fixture
def namespace():
    return f"test{next(numbers):04}"


@pytest.fixture
def repo(namespace):
    return f"{namespace}/model"
