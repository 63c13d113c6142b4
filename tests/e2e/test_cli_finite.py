"""tag --require-finite vouches only for weights that were all checked."""

import collections
import io

import gguf
import numpy as np
import pytest
import torch

import calls
from samples import floats, noise, safetensors_file, write_folder


def torch_file(value):
    torch.save(value, out := io.BytesIO())
    return out.getvalue()


UNDECODED = torch_file({"w": torch.tensor([np.nan]).to_sparse()})
CHECKED = {"model.safetensors": safetensors_file({"w": floats(5)})}


@pytest.mark.parametrize("path", ["head/tf_model.h5", "ema.pt", "ema.pth.tar"])
def test_unchecked_weights_are_not_tagged_as_finite(server, model, path):
    content = noise(100) if path.endswith(".h5") else UNDECODED
    calls.upload(server.stub, model, CHECKED | {path: content})
    assert path in server.cli_error("tag", model, "prod", "--require-finite")


def test_nor_is_a_file_that_was_decoded_in_part(server, model):
    state = collections.OrderedDict(w=torch.ones(2))
    state.hidden = torch.tensor(np.nan)
    calls.upload(server.stub, model, {"model.pt": torch_file(state)})
    assert "model.pt" in server.cli_error("tag", model, "prod", "--require-finite")


def test_nor_are_blocks(server, model, tmp_path):
    writer = gguf.GGUFWriter(write_folder(tmp_path, CHECKED) / "small.gguf", "llama")
    blocks = np.full((1, 34), 0xFF, np.uint8)  # Its scale is a NaN.
    writer.add_tensor("q", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    server.cli("push", tmp_path, model)
    assert "q8_0" in server.cli_error("tag", model, "prod", "--require-finite")


def test_training_state_need_not_be_checked(server, model):
    state = dict.fromkeys(["training_args.bin", "random_states_0.pkl"], UNDECODED)
    calls.upload(server.stub, model, CHECKED | state | {"vocab.bin": noise(100)})
    server.cli("tag", model, "prod", "--require-finite")
