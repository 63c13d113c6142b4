"""Checkpoints with more than tensors in them, as the real libraries save them."""

import argparse
import collections
import dataclasses
import enum
import os
import pathlib
import pickle
import random

import numpy as np
import pytest

import calls
from checkpoints import assert_gives, describe_all, stored

torch = pytest.importorskip("torch")

Pair = collections.namedtuple("Pair", "first second")
Phase = enum.Enum("Phase", "TRAIN TEST")


@dataclasses.dataclass
class Average:
    decay: float
    shadow: dict


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = torch.nn.Linear(4, 4)
        self.norm = torch.nn.BatchNorm1d(4)
        self.rest = torch.nn.Sequential(torch.nn.ReLU(), self.first)
        self.register_buffer("mean", torch.rand(4))

    def forward(self, x):
        return self.rest(self.norm(self.first(x - self.mean)))


@pytest.fixture
def folder(tmp_path):
    torch.manual_seed(0)
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


@pytest.fixture
def gives(server, model, folder, tmp_path):
    """Checks the tensors of each file, and returns the metadata of the primary set."""

    def check(files):
        sets = {path: describe_all(tensors) for path, tensors in files.items()}
        assert assert_gives(server, model, folder, sets, tmp_path) == []
        return calls.manifest(server.stub, model).sets[0].metadata

    return check


def under(prefix, tensors):
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize("zipped", [True, False], ids=["zip", "older"])
@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_a_research_checkpoint(folder, gives, zipped, protocol):
    weights, rng = Net().state_dict(), np.random.RandomState(1).get_state()
    table = np.random.default_rng(0).random((700, 500), np.float32)
    arrays = {
        "c": table,
        "f": table.T,
        "big": table[0].astype(">f8"),
        "none": table[:0],
    }
    state = {
        "model": weights,
        "args": argparse.Namespace(
            lr=0.1, out=pathlib.Path("runs/7"), phase=Phase.TEST
        ),
        "best": np.float64(0.75),
        "epoch": np.int64(3),
        "rng": {"numpy": rng, "python": random.Random(1).getstate()},
        "arrays": arrays,
        "ema": Average(0.99, {"w": table[1]}),
        "pair": Pair(1, weights["mean"]),
        "callbacks": {Average: {"score": torch.tensor(0.5)}},
    }
    torch.save(
        state,
        folder / "last.pth",
        pickle_protocol=protocol,
        _use_new_zipfile_serialization=zipped,
    )
    others = {
        "rng.numpy.1": rng[1],
        "ema.shadow.w": table[1],
        "pair.1": weights["mean"],
        f"callbacks.{__name__}.Average.score": torch.tensor(0.5),
    }
    metadata = gives(
        {"last.pth": under("model", weights) | under("arrays", arrays) | others}
    )
    expected = {
        "args.lr": "0.1",
        "args.out": "runs/7",
        "best": "0.75",
        "epoch": "3",
        "ema.decay": "0.99",
    }
    assert {key: metadata.get(key) for key in expected} == expected


def test_whole_modules_have_the_names_of_their_state_dicts(folder, gives):
    modules = {"net.pt": Net(), "lstm.pt": torch.nn.LSTM(3, 4, 2)}
    modules["net.pt"].register_buffer("cache", torch.ones(3), persistent=False)
    for path, module in modules.items():
        torch.save(module, folder / path)
    gives({path: module.state_dict() for path, module in modules.items()})


def test_a_trainers_checkpoint(server, model, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(n_layer=1, n_embd=8, n_head=2, vocab_size=16)
    arguments = transformers.TrainingArguments(
        tmp_path, max_steps=1, use_cpu=True, report_to="none", disable_tqdm=True
    )
    row = torch.arange(5)
    transformers.Trainer(
        transformers.GPT2LMHeadModel(config),
        arguments,
        train_dataset=[{"input_ids": row, "labels": row}],
    ).train()
    folder = tmp_path / "checkpoint-1"

    assert server.cli_json("push", folder, model)["notices"] == []
    rng = torch.load(folder / "rng_state.pth", weights_only=False)
    assert stored(server, model, set="rng_state.pth") == describe_all(
        {"cpu": rng["cpu"], "numpy.1": rng["numpy"][1]}
    )
    moments = torch.load(folder / "optimizer.pt")["state"]
    assert stored(server, model, set="optimizer.pt") == describe_all(
        {
            f"state.{i}.{key}": tensor
            for i in moments
            for key, tensor in moments[i].items()
        }
    )
    assert calls.manifest(server.stub, model).sets[0].name == "model.safetensors"


@pytest.mark.filterwarnings("ignore")
def test_lightning_with_omegaconf(folder, gives, monkeypatch):
    lightning = pytest.importorskip("pytorch_lightning")
    omegaconf = pytest.importorskip("omegaconf")

    class Task(lightning.LightningModule):
        def __init__(self, config):
            super().__init__()
            self.save_hyperparameters()
            self.net = Net()

        def training_step(self, batch):
            return self.net(batch).sum()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), momentum=0.9)

    monkeypatch.chdir(folder.parent)
    trainer = lightning.Trainer(
        accelerator="cpu", max_steps=1, logger=False, enable_progress_bar=False
    )
    trainer.fit(
        Task(omegaconf.OmegaConf.create({"optim": {"lr": 0.25}, "tags": ["a"]})),
        torch.utils.data.DataLoader(torch.rand(2, 4), batch_size=2),
    )
    trainer.save_checkpoint(folder / "last.ckpt")

    loaded = torch.load(folder / "last.ckpt", weights_only=False)
    expected = under("state_dict", loaded["state_dict"])
    for index, moments in loaded["optimizer_states"][0]["state"].items():
        expected |= under(f"optimizer_states.0.state.{index}", moments)
    ((callback, state),) = loaded["callbacks"].items()
    expected[f"callbacks.{callback}.kth_value"] = state["kth_value"]
    metadata = gives({"last.ckpt": expected})
    assert metadata["hyper_parameters.config.optim.lr"] == "0.25"
    assert metadata["global_step"] == "1"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("config", ["Int8WeightOnlyConfig", "Float8WeightOnlyConfig"])
def test_torchao_gives_its_inner_tensors(folder, gives, config):
    quantization = pytest.importorskip("torchao.quantization")
    net = torch.nn.Sequential(torch.nn.Linear(32, 16)).bfloat16()
    quantization.quantize_(net, getattr(quantization, config)())
    torch.save(net.state_dict(), folder / "pytorch_model.bin")

    def inner(name, tensor):
        if type(tensor) is torch.Tensor:
            return {name: tensor}
        parts = (
            inner(f"{name}.{key}", getattr(tensor, key))
            for key in tensor.__tensor_flatten__()[0]
        )
        return dict(collections.ChainMap(*parts))

    expected = inner("0.weight", net[0].weight.data) | {"0.bias": net[0].bias}
    assert len(expected) > 2
    gives({"pytorch_model.bin": expected})


def test_what_cannot_be_a_tensor_is_named_and_skipped(server, model, folder, tmp_path):
    odd = {
        "sparse": torch.eye(2).to_sparse(),
        "conj": (torch.ones(2) * 1j).conj(),
        "meta": torch.ones(2, device="meta"),
        "dates": np.array(["2020"], "M8[Y]"),
    }
    torch.save(odd | {"w": torch.ones(2)}, folder / "m.pt")
    (notice,) = assert_gives(
        server, model, folder, {"m.pt": describe_all({"w": torch.ones(2)})}, tmp_path
    )
    assert all(f"'{name}' (" in notice for name in odd)


def test_show_marks_what_torch_load_would_run(server, model, folder, tmp_path):
    class Surprise:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    torch.save({"w": torch.ones(2), "x": Surprise()}, folder / "model.pt")
    torch.save(Surprise(), folder / "args.bin", _use_new_zipfile_serialization=False)
    (folder / "plain.pkl").write_bytes(pickle.dumps(Surprise()))
    (folder / "text.pkl").write_bytes(pickle.dumps(Surprise(), 0))
    (folder / "table.bin").write_bytes(bytes(99))
    server.cli("push", folder, model)

    files = {file["path"]: file for file in server.cli_json("show", model)["pickles"]}
    assert sorted(files) == ["args.bin", "model.pt", "plain.pkl", "text.pkl"]
    for path in "args.bin", "model.pt", "plain.pkl":
        assert [g["name"] for g in files[path]["globals"] if not g["harmless"]] == [
            "posix.mkdir"
        ]
    assert {"name": "torch.FloatStorage", "harmless": True} in files["model.pt"][
        "globals"
    ]
    assert files["text.pkl"]["notice"]
    lines = server.cli("show", model).stdout.splitlines()
    assert [line.split()[0] for line in lines if "NOT KNOWN" in line] == [
        "?",
        "posix.mkdir",
    ]
    assert not (tmp_path / "made").exists()
