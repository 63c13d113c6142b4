"""Transfers that are cut off halfway."""

import contextlib
import signal
import subprocess

import pytest

import calls
from harness import BIN, ENV, PATIENCE_SECONDS, wait_until
from relay import Relay
from samples import MIB, floats, folder_hashes, hashes, safetensors_file, write_folder


def files(seed):
    return {
        "config.json": b'{"seed": %d}' % seed,
        "model.safetensors": safetensors_file({"w": floats(6 * MIB, seed=seed)}),
    }


@contextlib.contextmanager
def halfway(server, *args):
    """Runs the CLI, and gives it and its relay once 12 MiB have passed."""
    with Relay(server.address, limit=12 * MIB) as relay:
        command = [BIN / "tensorkeep", "--server", relay.address, *args]
        with subprocess.Popen(command, env=ENV) as cli:
            try:
                wait_until(
                    lambda: relay.holding.is_set() or cli.poll() is not None,
                    "the transfer is half done",
                )
                assert cli.poll() is None
                yield cli, relay
            finally:
                cli.kill()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=lambda s: s.name)
def test_an_interrupted_push_commits_nothing(server, model, tmp_path, how):
    write_folder(tmp_path, files(1))
    with halfway(server, "push", tmp_path, model) as (cli, _):
        cli.send_signal(how)
        assert cli.wait(PATIENCE_SECONDS) != 0
    calls.assert_absent(server.stub, model)

    server.cli("push", tmp_path, model)
    assert hashes(calls.read_files(server.stub, f"{model}@1")) == hashes(files(1))


def test_a_push_outlives_a_broken_connection(server, model, tmp_path):
    with halfway(server, "push", write_folder(tmp_path, files(1)), model) as (
        cli,
        relay,
    ):
        relay.cut()
        assert cli.wait(PATIENCE_SECONDS) == 0
    assert calls.resolve(server.stub, model).number == 1
    assert hashes(calls.read_files(server.stub, model)) == hashes(files(1))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=lambda s: s.name)
def test_an_interrupted_pull_leaves_no_half_file(server, model, tmp_path, how):
    calls.upload(server.stub, model, files(1))
    server.cli("pull", model, tmp_path)
    entries = set(tmp_path.rglob("*"))
    calls.upload(server.stub, model, files(2))

    with halfway(server, "pull", model, tmp_path) as (cli, _):
        cli.send_signal(how)
        assert cli.wait(PATIENCE_SECONDS) != 0
    whole = hashes(files(1)).items() | hashes(files(2)).items()
    assert folder_hashes(tmp_path).items() <= whole
    assert (tmp_path / "model.safetensors").exists()

    server.cli("pull", model, tmp_path)
    assert folder_hashes(tmp_path) == hashes(files(2))
    assert set(tmp_path.rglob("*")) == entries


def test_a_pull_resumes_on_the_version_that_it_began_with(server, model, tmp_path):
    calls.upload(server.stub, model, files(1))
    with halfway(server, "pull", model, tmp_path) as (cli, relay):
        calls.upload(server.stub, model, files(2))
        relay.cut()
        assert cli.wait(PATIENCE_SECONDS) == 0
    assert folder_hashes(tmp_path) == hashes(files(1))
