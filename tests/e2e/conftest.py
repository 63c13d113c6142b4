import itertools
import os
import signal

import pytest

pytest.register_assert_rewrite("calls", "checkpoints", "harness", "samples")

# Keeps loopback traffic away from any proxy that the environment names.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
# Child processes only exec, and gRPC's fork handlers would log at each of them.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from harness import Server  # noqa: E402

OPTIONAL_MARKS = ("large", "models")
namespace_numbers = itertools.count()

# A shell starts a background job with Ctrl-C ignored, and children inherit that.
# With a handler here, they start with the default instead.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    for mark in OPTIONAL_MARKS:
        parser.addoption(f"--{mark}", action="store_true", help=f"add {mark} tests")


def pytest_configure(config):
    # huggingface_hub reads these once, when it is imported.
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if not config.getoption("models"):
        os.environ["HF_HUB_OFFLINE"] = "1"


def pytest_runtest_setup(item):
    for mark in OPTIONAL_MARKS:
        if item.get_closest_marker(mark) and not item.config.getoption(mark):
            pytest.skip(f"runs only with --{mark}")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by the tests that stay within their own namespace."""
    shared = Server(tmp_path_factory.mktemp("shared"), "--cache-size", "64MiB")
    try:
        yield shared.start()
    finally:
        shared.close()


@pytest.fixture
def stub(server):
    return server.stub


@pytest.fixture
def start_server(tmp_path):
    """Starts servers that a test has to itself."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path / f"server{len(servers)}", *flags, **options))
        return servers[-1].start()

    yield start
    for started in servers:
        started.close()


@pytest.fixture
def namespace():
    return f"test{next(namespace_numbers):04}"


@pytest.fixture
def model(namespace):
    return f"{namespace}/model"
