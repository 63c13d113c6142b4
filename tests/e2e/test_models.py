"""Real models, pushed as the Hugging Face cache holds them."""

import hashlib
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors

import calls
from checkpoints import assert_gives, describe_all
from samples import folder_hashes

pytestmark = pytest.mark.models

DTYPES = {"F32": "float32", "BF16": "bfloat16", "F16": "float16", "I64": "int64"}


def describe(dtype, shape, data):
    return dtype, list(shape), hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize(
    "repository",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "openai-community/gpt2",
        "HuggingFaceTB/SmolLM2-135M-Instruct",
    ],
)
def test_a_real_model_survives_a_kill(start_server, model, tmp_path, repository):
    from huggingface_hub import snapshot_download

    # The repositories also hold gigabytes of the same weights in other formats.
    patterns = ["*.safetensors", "*.json", "*.txt", "*.md"]
    folder = Path(snapshot_download(repository, allow_patterns=patterns))
    assert (folder / "model.safetensors").is_symlink()
    server = start_server()
    server.cli("push", folder, model)
    server.crash_and_restart()

    server.cli("pull", model, tmp_path / "out")
    assert folder_hashes(tmp_path / "out") == folder_hashes(folder)

    tensors = dict(safetensors.deserialize((folder / "model.safetensors").read_bytes()))
    assert {
        piece.blob: describe(piece.spec.dtype, piece.spec.shape, data)
        for piece, data in calls.read_blobs(server.stub, model)
    } == {
        name: describe(DTYPES[t["dtype"]], t["shape"], t["data"])
        for name, t in tensors.items()
    }

    random = np.random.default_rng(0)
    for name in random.choice(sorted(tensors), 20, replace=False):
        shape = tensors[name]["shape"]
        # Each element is a row of bytes, since NumPy has no bfloat16.
        elements = np.frombuffer(tensors[name]["data"], np.uint8).reshape(*shape, -1)
        box = [slice(*sorted(random.choice(n + 1, 2, replace=False))) for n in shape]
        text = ",".join(f"{s.start}:{s.stop}" for s in box)
        server.cli("get", model, name, "--slice", text, "--raw", "-o", tmp_path / "box")
        same = (tmp_path / "box").read_bytes() == elements[tuple(box)].tobytes()
        assert same, f"{name}[{text}]"

    # A clean stop folds the catalog's log in, so both sizes count the same things.
    server.stop()
    before = server.disk_bytes()
    server.start().cli("push", folder, model)
    server.stop()
    assert server.disk_bytes() - before < before / 100


def loaded_by_their_libraries(path):
    if path.suffix == ".bin":
        return pytest.importorskip("torch").load(path)
    arrays = {}
    if path.suffix == ".h5":
        with pytest.importorskip("h5py").File(path) as file:
            file.visititems(
                lambda name, item: arrays.update(
                    {name: item[...]} if hasattr(item, "shape") else {}
                )
            )
        return arrays
    msgpack = pytest.importorskip("msgpack")

    def gather(prefix, tree):
        for key, value in tree.items():
            if isinstance(value, dict):
                gather(f"{prefix}{key}.", value)
            else:
                shape, dtype, data = msgpack.unpackb(value.data)
                arrays[prefix + key] = np.frombuffer(data, dtype).reshape(shape)

    gather("", msgpack.unpackb(path.read_bytes()))
    return arrays


@pytest.mark.parametrize(
    "name", ["pytorch_model.bin", "flax_model.msgpack", "tf_model.h5"]
)
@pytest.mark.parametrize("repository", ["openai-community/gpt2", "microsoft/resnet-50"])
def test_the_weights_of_other_frameworks(server, model, tmp_path, repository, name):
    from huggingface_hub import errors, hf_hub_download

    try:
        path = Path(hf_hub_download(repository, name, local_dir=tmp_path / "in"))
    except (errors.HfHubHTTPError, errors.LocalEntryNotFoundError) as error:
        pytest.skip(f"it cannot be downloaded: {error}")
    shutil.rmtree(tmp_path / "in/.cache")
    expected = {name: describe_all(loaded_by_their_libraries(path))}
    assert assert_gives(server, model, path.parent, expected, tmp_path) == []
