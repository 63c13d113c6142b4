"""The files and states of Flax, Keras, JAX and MLX. scripts/peers runs this."""

import json
import os
from pathlib import Path

import pytest

from checkpoints import assert_gives
from harness import BIN, ENV, run

PYTHON = os.environ.get("TENSORKEEP_PEER_JAX")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="$TENSORKEEP_PEER_JAX is not set; run scripts/peers"
)


@pytest.mark.parametrize("kind", ["flax", "keras", "npz"])
def test_we_give_the_tensors_that_they_load(server, model, tmp_path, kind):
    folder = tmp_path / "theirs"
    folder.mkdir()
    result = run([PYTHON, Path(__file__).parent / "peers/jax_files.py", kind, folder])
    assert result.returncode == 0, result.stderr
    sets = json.loads(result.stdout.splitlines()[-1])
    assert len(sets) > 1
    assert assert_gives(server, model, folder, sets, tmp_path) == []


def test_their_states_load_back_into_a_template(server, model):
    script = Path(__file__).parent / "peers/jax_states.py"
    env = ENV | {"PYTHONPATH": str(BIN.parent / "python")}
    result = run([PYTHON, script, server.address, model], env=env)
    assert result.returncode == 0, result.stderr
