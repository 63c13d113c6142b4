"""Installs the package in new environments, as its users would."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

# Nothing of the development tree may reach what is installed.
ENV = {
    name: value
    for name, value in os.environ.items()
    if not name.startswith(("TENSORKEEP_", "PYTHONPATH", "GIT_"))
}


@dataclass(frozen=True)
class Venv:
    folder: Path

    @property
    def env(self):
        return ENV | {"PATH": f"{self.folder / 'bin'}:{ENV['PATH']}"}

    @property
    def site(self):
        (site,) = self.folder.glob("lib/python*/site-packages")
        return site

    def try_run(self, *command, **variables):
        return subprocess.run(
            command,
            cwd=self.folder.parent,
            env=self.env | variables,
            capture_output=True,
            text=True,
            timeout=3600,
        )

    def run(self, *command, **variables):
        result = self.try_run(*command, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout


def new_venv(folder):
    subprocess.run([sys.executable, "-m", "venv", folder / "a venv"], check=True)
    return Venv(folder / "a venv")


@pytest.fixture
def empty(tmp_path):
    return new_venv(tmp_path)


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """pip's URL for a repository of the working tree, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    variables = ENV | {"GIT_CONFIG_GLOBAL": os.devnull}
    for step in [["init", "-q"], ["add", "."], ["commit", "-qm", "All"]]:
        subprocess.run([*git, *step], cwd=folder, env=variables, check=True)
    return f"git+{folder.as_uri()}"


def install_wheel(folder):
    wheel = subprocess.check_output([ROOT / "scripts/wheel", folder], text=True)
    venv = new_venv(folder)
    venv.run("pip", "install", "--no-compile", wheel.strip())
    return venv


def install_source(folder, repository):
    venv = new_venv(folder)
    # With the development build's compiler and flags, ccache has every object.
    same = {"CXX": ENV.get("CXX", "c++"), "CMAKE_ARGS": "-DTENSORKEEP_WERROR=ON"}
    venv.run("pip", "install", "--no-compile", repository, **same)
    return venv


@pytest.fixture(scope="session")
def installs(tmp_path_factory, repository):
    """Both at once: once ccache has the objects, each keeps only one core busy."""
    with ThreadPoolExecutor() as pool:
        return (
            pool.submit(install_wheel, tmp_path_factory.mktemp("wheel")),
            pool.submit(install_source, tmp_path_factory.mktemp("source"), repository),
        )


@pytest.fixture
def from_wheel(installs):
    return installs[0].result()


@pytest.fixture
def from_source(installs):
    return installs[1].result()


@pytest.fixture(params=["from_wheel", "from_source"])
def installed(request):
    return request.getfixturevalue(request.param)
