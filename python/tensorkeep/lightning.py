"""Keeps the checkpoints of a Lightning Trainer in the store.

Importing this module imports Lightning, and has it look in the store where it would
look on disk, for Trainers with this plugin. docs/guides/lightning.md is its guide.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import random
import sys
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ._arguments import Ref, read_ref
from ._checkpoints import (
    checkpoint_to_resume,
    discard,
    model_named,
    once_stored,
    versions_with,
)
from ._client import Client
from ._errors import InvalidRequestError, UnsupportedError, from_reason, quote
from ._structure import Flattened
from ._types import Version

__all__ = ["CheckpointIO"]

# Lightning ships under two names, and each knows only its own classes.
_PLUGINS = [
    importlib.import_module(f"{package}.plugins.io")
    for package in ("lightning.fabric", "lightning_fabric")
    if importlib.util.find_spec(package.partition(".")[0])
]
if not _PLUGINS:
    raise ImportError("tensorkeep.lightning needs: pip install lightning")
if TYPE_CHECKING:
    from lightning_fabric.plugins.io import CheckpointIO as _Base
else:
    _Base = type(_PLUGINS[0].CheckpointIO)(
        "_Base", tuple(each.CheckpointIO for each in _PLUGINS), {}
    )

# A Trainer wants a path. One with this prefix names a version.
_RESUMED = "tensorkeep:"
_PATH_KEY = "lightning.path"
_LINK_KEY = "lightning.link"  # A note, since the link is made after the save.
_WEIGHTS_ONLY_KEY = "lightning.weights_only"
_RNG_KEY = "tensorkeep.rng"
_HYPERPARAMETERS = ("hyper_parameters", "datamodule_hyper_parameters")


def _storable(value: object) -> object:
    """A hyperparameter may be any argument of a constructor. Resuming reads none."""
    if (omegaconf := sys.modules.get("omegaconf")) and omegaconf.OmegaConf.is_config(
        value
    ):
        value = omegaconf.OmegaConf.to_container(value)
    if isinstance(value, Mapping):
        return {key: _storable(item) for key, item in value.items()}
    try:
        Flattened({"": value})
    except UnsupportedError:
        return repr(value)
    return value


def _rng_state() -> dict[str, Any]:
    # Asking would start CUDA.
    started = torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
    cuda = torch.cuda.get_rng_state_all() if started else []
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),
        "torch": torch.get_rng_state(),
        "cuda": cuda,
    }


def _restore_rng(state: Mapping[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    torch.set_rng_state(state["torch"])
    torch.cuda.set_rng_state_all(state["cuda"][: torch.cuda.device_count()])


def _metrics(checkpoint: Mapping[str, Any]) -> dict[str, str]:
    metrics = {"step": checkpoint.get("global_step"), "epoch": checkpoint.get("epoch")}
    for state in checkpoint.get("callbacks", {}).values():
        if isinstance(state, Mapping) and state.get("current_score") is not None:
            metrics[state["monitor"]] = float(state["current_score"])
    return {name: str(value) for name, value in metrics.items() if value is not None}


class CheckpointIO(_Base):
    """A plugin that saves each checkpoint as a version of one model, in the background.

    The path that Lightning chose becomes metadata, so `ModelCheckpoint` can replace,
    remove and load checkpoints as it would files.
    """

    def __init__(
        self, model: str, *, client: Client | None = None, keep_last: int | None = None
    ) -> None:
        """
        Args:
            model: Such as "team/run".
            client: By default, one for $TENSORKEEP_SERVER.
            keep_last: As in `Client.save`. It may delete one that `ModelCheckpoint`
                holds to be the best, so prefer its `save_top_k`.
        """
        super().__init__()
        self._model = model_named(model)
        self._client = client or Client()
        self._keep_last = keep_last
        self._newest: Future[Version] | None = None
        self._paths: set[str] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_newest": None, "_paths": None}

    def resume(self, ref: Ref | None = None) -> str | None:
        """Gives what `ckpt_path` takes, to go on from a checkpoint.

        By default that is the newest that has more than weights. With no checkpoint
        at all, the run starts afresh.
        """
        version = checkpoint_to_resume(self._client, self._model, ref)
        if version is None:
            return None
        if ref is not None:
            return f"{_RESUMED}{version.ref}"
        for version in versions_with(self._client, self._model):
            if _WEIGHTS_ONLY_KEY not in self._metadata(version):
                return f"{_RESUMED}{version.ref}"
        raise InvalidRequestError(
            f"the checkpoints of {self._model} have only weights, so training cannot "
            "go on from them; add a ModelCheckpoint without save_weights_only"
        )

    def save_checkpoint(
        self,
        checkpoint: dict[str, Any],
        path: str | os.PathLike[str],
        storage_options: Any = None,
    ) -> None:
        if storage_options is not None:
            raise TypeError("tensorkeep's CheckpointIO takes no storage_options")
        state = {
            key: _storable(value) if key in _HYPERPARAMETERS else value
            for key, value in checkpoint.items()
            if not key.endswith("hparams_type")
        }
        # With several ranks, only the first saves, and the others have other states.
        if not torch.distributed.is_initialized():
            state[_RNG_KEY] = _rng_state()
        name = os.fspath(path)
        metadata = _metrics(checkpoint) | {_PATH_KEY: name}
        # Fabric's checkpoints have whatever keys the user chose.
        if "pytorch-lightning_version" in state and "optimizer_states" not in state:
            metadata[_WEIGHTS_ONLY_KEY] = "true"
        self._taken().add(name)
        self._newest = self._client.save(
            self._model, state, metadata=metadata, keep_last=self._keep_last, wait=False
        )
        self._once_saved(lambda: self._delete(name, keep=1))

    def load_checkpoint(
        self,
        path: str | os.PathLike[str],
        map_location: Any = None,
        weights_only: bool | None = None,
    ) -> dict[str, Any]:
        """Reads onto the host. A file that the store lacks is left to Lightning."""
        name = os.fspath(path)
        if name.startswith(_RESUMED):
            checkpoint = self._client.load(name.removeprefix(_RESUMED))
            if _RNG_KEY in checkpoint and not torch.distributed.is_initialized():
                _restore_rng(checkpoint[_RNG_KEY])
        elif version := self._found_at(name):
            checkpoint = self._client.load(version)
        elif os.path.exists(name):
            checkpoint = (
                _PLUGINS[0]
                .TorchCheckpointIO()
                .load_checkpoint(name, weights_only=weights_only)
            )
        else:
            raise from_reason(
                "FILE_NOT_FOUND", f"{self._model} has no checkpoint {quote(name)}"
            )
        checkpoint.pop(_RNG_KEY, None)
        return checkpoint

    def remove_checkpoint(self, path: str | os.PathLike[str]) -> None:
        name = os.fspath(path)
        self._taken().discard(name)
        self._once_saved(lambda: self._delete(name, keep=0))

    def teardown(self) -> None:
        self._paths = None
        self._client.flush()

    def _metadata(self, version: Version) -> Mapping[str, str]:
        return self._client.manifest(read_ref(version)).metadata

    def _taken(self) -> set[str]:
        """The paths in use. Asking the store each time would wait for the saves."""
        if self._paths is None:
            stored = map(self._metadata, versions_with(self._client, self._model))
            self._paths = {each[_PATH_KEY] for each in stored if _PATH_KEY in each}
        return self._paths

    def _saved_as(self, path: str) -> list[Version]:
        return versions_with(self._client, self._model, metadata={_PATH_KEY: path})

    def _found_at(self, path: str) -> Version | None:
        linked = versions_with(self._client, self._model, notes={_LINK_KEY: path})
        return max(self._saved_as(path) + linked, key=lambda v: v.number, default=None)

    def _link(self, target: str, link: str) -> None:
        def note() -> None:
            for version in self._saved_as(target)[:1]:
                self._client.set_notes(version, {_LINK_KEY: link})

        self._taken().add(link)
        self._once_saved(note)

    def _last(self, to_fit: bool) -> str | None:
        """What `ckpt_path="last"` stands for. Only training needs more than weights."""
        if to_fit:
            return self.resume()
        version = checkpoint_to_resume(self._client, self._model, None)
        return None if version is None else self._metadata(version).get(_PATH_KEY)

    def _delete(self, path: str, keep: int) -> None:
        for version in self._saved_as(path)[keep:]:
            discard(self._client, version)

    def _once_saved(self, action: Callable[[], None]) -> None:
        """Until the newest checkpoint is stored, the one before may be the only one."""
        if self._newest is None:
            action()
        else:
            once_stored(self._newest, action)


def _store_of(trainer: Any) -> CheckpointIO | None:
    plugin = trainer.strategy.checkpoint_io
    return plugin if isinstance(plugin, CheckpointIO) else None


def _look_in_the_store(package: str) -> None:
    """In three places Lightning goes to the disk, and no plugin is asked."""
    callbacks = importlib.import_module(f"{package}.callbacks")
    keeper = callbacks.ModelCheckpoint
    connector = importlib.import_module(
        f"{package}.trainer.connectors.checkpoint_connector"
    )._CheckpointConnector
    exists_on_disk, link_on_disk = keeper.file_exists, keeper._link_checkpoint
    parse_on_disk = connector._parse_ckpt_path

    # By this, two callbacks that want one path get one each.
    @functools.wraps(exists_on_disk)
    def file_exists(self: Any, filepath: Any, trainer: Any) -> Any:
        exists = exists_on_disk(self, filepath, trainer)
        if exists or not (store := _store_of(trainer)):
            return exists
        is_taken = trainer.is_global_zero and os.fspath(filepath) in store._taken()
        return trainer.strategy.reduce_boolean_decision(is_taken, all=False)

    def link(trainer: Any, filepath: str, linkpath: str) -> None:
        if not (store := _store_of(trainer)):
            link_on_disk(trainer, filepath, linkpath)
        elif trainer.is_global_zero:
            store._link(filepath, linkpath)

    def parse(self: Any, state_fn: Any, ckpt_path: Any, *args: Any, **more: Any) -> Any:
        store, to_fit = _store_of(self.trainer), state_fn == "fit"
        if store and ckpt_path is None and to_fit:
            for each in self.trainer.callbacks:
                is_rescue = isinstance(each, callbacks.OnExceptionCheckpoint)
                if is_rescue and store._saved_as(each.ckpt_path):
                    ckpt_path = "last"
        if store and ckpt_path == "last" and (last := store._last(to_fit)):
            return last
        return parse_on_disk(self, state_fn, ckpt_path, *args, **more)

    keeper.file_exists = file_exists
    keeper._link_checkpoint = staticmethod(link)
    connector._parse_ckpt_path = parse


for _package in ("lightning.pytorch", "pytorch_lightning"):
    if importlib.util.find_spec(_package.partition(".")[0]):
        _look_in_the_store(_package)
