"""Keeps the checkpoints of a Lightning Trainer in the store.

Importing this module imports Lightning. docs/guides/lightning.md is its guide.
"""

from __future__ import annotations

import contextlib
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

from ._arguments import Ref
from ._checkpoints import checkpoint_to_resume, model_named
from ._client import Client
from ._errors import ConflictError, NotFoundError, UnsupportedError, from_reason, quote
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
        self._saves: dict[str, Future[Version]] = {}  # By path; the newest is last.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_saves": {}}

    def resume(self, ref: Ref | None = None) -> str | None:
        """Gives what `ckpt_path` takes, to go on from a checkpoint.

        By default that is the newest, and with none the run starts afresh.
        """
        version = checkpoint_to_resume(self._client, self._model, ref)
        return None if version is None else f"{_RESUMED}{version.ref}"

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
        metadata = _metrics(checkpoint) | {_PATH_KEY: os.fspath(path)}
        saving = self._client.save(
            self._model, state, metadata=metadata, keep_last=self._keep_last, wait=False
        )
        # Only a checkpoint of this run is replaced. Another may have had the same path.
        replaced = self._saves.pop(os.fspath(path), None)
        self._saves[os.fspath(path)] = saving
        if replaced is not None:
            self._once_saved(lambda: self._delete(_outcome(replaced)))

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
        elif version := self._saved_as(name):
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
        own = self._saves.get(name)
        self._once_saved(
            lambda: self._delete(_outcome(own) if own else self._saved_as(name))
        )
        self._saves.pop(name, None)

    def teardown(self) -> None:
        self._client.flush()

    def _saved_as(self, path: str) -> Version | None:
        found = self._client.find(self._model, metadata={_PATH_KEY: path})
        return next(
            (one.version for one in found if one.version.model == self._model), None
        )

    def _delete(self, version: Version | None) -> None:
        # `keep_last` may have taken it, or someone may have tagged it.
        with contextlib.suppress(NotFoundError, ConflictError):
            if version is not None:
                self._client.delete(version)

    def _once_saved(self, action: Callable[[], None]) -> None:
        """Until the newest checkpoint is stored, the one before may be the only one."""
        if not self._saves:
            action()
            return
        newest = next(reversed(self._saves.values()))
        newest.add_done_callback(lambda _: action() if _outcome(newest) else None)


def _outcome(saving: Future[Version]) -> Version | None:
    """Unlike `result`, this leaves a failure unseen, so that the client raises it."""
    failed = saving.cancelled() or Future.exception(saving) is not None
    return None if failed else saving.result()
