"""Lightning's Trainer, with its checkpoints in the store."""

import argparse
from pathlib import Path

import omegaconf
import pytest
import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint, OnExceptionCheckpoint

import tensorkeep
from kills import run_until_killed
from manual import first_block
from support import assert_same, python
from tensorkeep.lightning import CheckpointIO

DATA = torch.utils.data.DataLoader(torch.ones(2, 3))
SCORES = [5, 1, 4, 2, 3]


class Net(pl.LightningModule):
    def __init__(self, settings=None):
        super().__init__()
        self.save_hyperparameters(settings or {"layer": torch.nn.ReLU, "to": Path("a")})
        self.layer = torch.nn.Linear(3, 1)

    def training_step(self, batch):
        self.log("score", float(SCORES[self.current_epoch]))
        return self.layer(batch).sum()

    def test_step(self, batch):
        self.log("bias", self.layer.bias)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def trainer_with(store, callbacks, epochs):
    quiet = {"logger": False, "enable_progress_bar": False}
    return pl.Trainer(max_epochs=epochs, plugins=[store], callbacks=callbacks, **quiet)


def trainer_of(store, folder, epochs=5, **keeping):
    callback = ModelCheckpoint(folder, monitor="score", **keeping)
    return trainer_with(store, [callback], epochs)


def epochs_in(client, ref):
    return sorted(
        int(client.manifest(v).metadata["epoch"]) for v in client.versions(ref)
    )


def test_a_killed_run_ends_as_an_unbroken_one(default_client, tmp_path):
    program = first_block("guides/lightning.md", "python")
    run_until_killed(program)
    assert default_client.load("team/run")["global_step"] in (10, 20)
    resumed = python(program)["trainer"].model.state_dict()
    assert epochs_in(default_client, "team/run") == [3]
    assert not list(tmp_path.rglob("*.ckpt"))

    plain = program.replace(", plugins=[store]", "").replace("store.resume()", "None")
    assert_same(resumed, python(plain)["trainer"].model.state_dict())


def test_model_checkpoint_keeps_and_loads_the_best(client, ref, tmp_path):
    store = CheckpointIO(ref, client=client)
    trainer = trainer_of(store, tmp_path, save_top_k=2, save_last=True)
    trainer.fit(Net(), DATA)
    assert epochs_in(client, ref) in ([1, 3, 3], [1, 3, 4])
    (best,) = client.find(ref, metadata={"score": "1.0"})
    state = client.load(best.version)
    assert state["hyper_parameters"] == {"layer": repr(torch.nn.ReLU), "to": Path("a")}
    (tested,) = trainer.test(dataloaders=DATA, ckpt_path="best", verbose=False)
    assert tested["bias"] == state["state_dict"]["layer.bias"].item()


def test_a_new_run_leaves_an_earlier_ones_checkpoints(client, ref, tmp_path):
    for _ in range(2):
        trainer_of(CheckpointIO(ref, client=client), tmp_path, filename="same").fit(
            Net(), DATA
        )
    assert epochs_in(client, ref) == [1, 1]


@pytest.mark.parametrize(
    "make", [omegaconf.OmegaConf.create, lambda d: argparse.Namespace(**d)]
)
def test_hyperparameters_come_as_people_give_them(client, ref, tmp_path, make):
    trainer_of(CheckpointIO(ref, client=client), tmp_path, 1).fit(
        Net(make({"sizes": [1, 2]})), DATA
    )
    assert client.load(ref)["hyper_parameters"] == {"sizes": [1, 2]}


def test_a_failed_save_is_raised_and_removes_nothing(client, namespace, ref):
    store = CheckpointIO(ref, client=client)
    store.save_checkpoint({"epoch": 0}, "first")
    store.teardown()
    client.set_quota(namespace, 1)
    store.save_checkpoint({"epoch": 1}, "second")
    store.remove_checkpoint("first")
    with pytest.raises(tensorkeep.QuotaExceededError):
        store.teardown()
    assert store.load_checkpoint("first") == {"epoch": 0}


def test_a_run_on_files_goes_on_in_the_store(client, ref, tmp_path):
    first = pl.Trainer(max_epochs=1, logger=False, default_root_dir=tmp_path)
    first.fit(Net({"a": 1}), DATA)
    store = CheckpointIO(ref, client=client)
    path = first.checkpoint_callback.best_model_path
    trainer_of(store, tmp_path, 2).fit(Net(), DATA, ckpt_path=path)
    assert epochs_in(client, ref) == [1]
    with pytest.raises(FileNotFoundError, match="no checkpoint 'absent'"):
        store.load_checkpoint("absent")


def test_callbacks_that_want_one_path_keep_a_checkpoint_each(client, ref, tmp_path):
    for epochs in 2, 5:
        store = CheckpointIO(ref, client=client)
        both = [ModelCheckpoint(tmp_path, monitor="score"), ModelCheckpoint(tmp_path)]
        trainer_with(store, [*both], epochs).fit(Net(), DATA, ckpt_path=store.resume())
        kept = [store.load_checkpoint(each.best_model_path)["epoch"] for each in both]
        assert kept == epochs_in(client, ref) == [1, epochs - 1]


def test_the_top_few_may_have_one_filename(client, ref, tmp_path):
    store = CheckpointIO(ref, client=client)
    trainer_of(store, tmp_path, filename="same", save_top_k=2).fit(Net(), DATA)
    assert epochs_in(client, ref) == [1, 3]


def test_a_restart_replaces_the_paths_that_it_uses_again(client, ref, tmp_path):
    for epochs in 1, 3, 5:
        store = CheckpointIO(ref, client=client)
        latest = ModelCheckpoint(tmp_path, "latest", save_last=True)
        trainer_with(store, [latest], epochs).fit(Net(), DATA, ckpt_path=store.resume())
        assert epochs_in(client, ref) == [epochs - 1] * 2


def test_resuming_passes_over_weights_alone(client, ref, tmp_path):
    store = CheckpointIO(ref, client=client)
    light = ModelCheckpoint(tmp_path, "light", "score", save_weights_only=True)
    trainer_with(store, [ModelCheckpoint(tmp_path), light], 2).fit(Net(), DATA)
    newest, whole = client.versions(ref)
    assert "optimizer_states" not in client.load(newest)
    resumed = store.load_checkpoint(store.resume())
    assert (resumed["epoch"], len(resumed["optimizer_states"])) == (1, 1)
    client.delete(whole)
    with pytest.raises(tensorkeep.InvalidRequestError, match="only weights"):
        store.resume()


@pytest.mark.parametrize(("save_last", "copies"), [(True, 2), ("link", 1)])
def test_the_last_is_found_in_the_store(client, ref, tmp_path, save_last, copies):
    for epochs, steps in (2, 4), (3, 2):
        store = CheckpointIO(ref, client=client)
        callback = ModelCheckpoint(tmp_path, save_last=save_last)
        trainer, net, taken = trainer_with(store, [callback], epochs), Net(), []
        net.layer.register_forward_hook(lambda *_, taken=taken: taken.append(1))
        trainer.fit(net, DATA, ckpt_path="last")
        assert len(taken) == steps
        assert epochs_in(client, ref) == [epochs - 1] * copies
        assert store.load_checkpoint(callback.last_model_path)["epoch"] == epochs - 1
    (tested,) = trainer.test(Net(), DATA, ckpt_path="last", verbose=False)
    assert tested["bias"] == net.layer.bias.item()
    assert not list(tmp_path.iterdir())


def test_a_run_goes_on_from_where_it_raised(client, ref, tmp_path):
    def fit(epochs):
        callbacks = [OnExceptionCheckpoint(tmp_path), ModelCheckpoint(save_top_k=0)]
        trainer = trainer_with(CheckpointIO(ref, client=client), callbacks, epochs)
        trainer.fit(Net(), DATA)
        return trainer.ckpt_path

    with pytest.raises(IndexError):
        fit(len(SCORES) + 1)
    assert fit(len(SCORES)) == f"tensorkeep:{ref}@1"


def test_a_trainer_without_the_plugin_keeps_to_its_files(tmp_path):
    callback = ModelCheckpoint(tmp_path, save_last="link")
    trainer = pl.Trainer(max_epochs=1, logger=False, callbacks=[callback])
    trainer.fit(Net({"a": 1}), DATA)
    trainer.test(Net({"a": 1}), DATA, ckpt_path="last", verbose=False)
    assert Path(trainer.ckpt_path).resolve() == Path(callback.best_model_path)
