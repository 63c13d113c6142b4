"""These tests run the programs through the harness of tests/e2e."""

import os
import shutil
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))
pytest.register_assert_rewrite("calls", "harness", "samples")

# Keeps loopback traffic away from any proxy that the environment names.
os.environ["no_grpc_proxy"] = "127.0.0.1"  # noqa: SIM112
# Child processes only exec, and gRPC's fork handlers would log at each of them.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

from engines import Minio, Postgres, Seaweed  # noqa: E402
from replicas import Cluster  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the long forms")
    parser.addoption("--seed", type=int, default=1, help="of all random choices")


@pytest.fixture(scope="session")
def postgres():
    # Only its processes crash here, so the kernel keeps what they wrote.
    with Postgres("fsync=off") as server:
        yield server


@pytest.fixture(scope="session")
def newest_postgres():
    """Debian keeps its own off PATH, so this is conda-forge's."""
    program = shutil.which("postgres") or pytest.skip("postgres is not on PATH")
    with Postgres("fsync=off", program=program) as server:
        yield server


@pytest.fixture(params=["postgres", "newest_postgres"])
def each_postgres(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def minio():
    with Minio() as server:
        yield server


@pytest.fixture(scope="session")
def seaweed():
    with Seaweed() as server:
        yield server


@pytest.fixture(params=["minio", "seaweed"])
def each_s3(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def make_cluster(tmp_path):
    made = []

    def make(postgres, s3):
        made.append(Cluster(tmp_path / f"cluster{len(made)}", postgres, s3))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()


@pytest.fixture
def cluster(make_cluster, postgres, minio):
    """With no replica yet."""
    return make_cluster(postgres, minio)
