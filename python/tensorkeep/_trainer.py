"""Keeps the checkpoints of a transformers Trainer in the store."""

from __future__ import annotations

import dataclasses
import importlib
import json
import os
import tempfile
import uuid
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from transformers import Trainer, TrainerCallback
from transformers.trainer_callback import ExportableState
from transformers.training_args import ParallelMode

from ._arguments import Ref
from ._checkpoints import (
    checkpoint_to_resume,
    discard,
    model_named,
    once_stored,
    versions_with,
)
from ._client import Client
from ._errors import InvalidRequestError, NotFoundError, UnsupportedError
from ._types import Version

# By the key in a checkpoint: the file that a Trainer reads it from.
_FILES = {
    "model": "pytorch_model.bin",
    "optimizer": "optimizer.pt",
    "scheduler": "scheduler.pt",
    "scaler": "scaler.pt",
}
_BEST = "best"
# A checkpoint names its run's best by this key of that one's metadata. The tag may
# move on, and a version has no number until it is stored.
_BEST_ID_KEY = "trainer.best_id"
# As model.safetensors, transformers would open a pull and find none of its names.
_WEIGHTS_FILE = "checkpoint.safetensors"


def _drop_former_bests(client: Client, model: str, keep_last: int) -> None:
    """Deletes what `keep_last` spared only because the tag was on it lately."""
    tags = client.tags(model)
    if _BEST not in tags:
        return

    def left_by(tag: str) -> set[int | None]:
        return {move.from_version for move in client.tag_history(f"{model}:{tag}")}

    former = left_by(_BEST).difference(tags.values())
    former = former.difference(*map(left_by, tags.keys() - {_BEST}))
    versions = client.versions(model)
    if not any(version.number in former for version in versions[keep_last:]):
        return
    namespace = model.partition("/")[0] + "/"
    rules = {rule.target: rule for rule in client.retentions(namespace)}
    if rule := rules.get(model, rules.get(namespace)):
        if not (rule.keep_last or rule.keep_for):
            return
        keep_last = max(keep_last, rule.keep_last or 0)
    pinned = {pin.ref for pin in client.stats().pins}
    for version in versions[keep_last:]:
        age = datetime.now(timezone.utc) - version.create_time
        is_young = rule and rule.keep_for and age < rule.keep_for
        if version.number in former and version.ref not in pinned and not is_young:
            discard(client, version)


class Checkpoints(TrainerCallback):
    """Has a Trainer save to the store, in the background, in place of its folder.

    The Trainer's arguments still say when to save. Each version has the whole state,
    the step's metrics as metadata, and the config and tokenizer as files.
    """

    def __init__(
        self,
        trainer: Trainer,
        model: str,
        *,
        client: Client | None = None,
        keep_last: int | None = None,
    ) -> None:
        """Adds itself to the trainer.

        Args:
            model: Such as "team/run".
            client: By default, one for $TENSORKEEP_SERVER.
            keep_last: As in `Client.save`. By default, `save_total_limit`.
        """
        mode = trainer.args.parallel_mode
        is_sharded = trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled
        if is_sharded or mode in (
            ParallelMode.TPU,
            ParallelMode.SAGEMAKER_MODEL_PARALLEL,
        ):
            raise UnsupportedError(
                "no process has this Trainer's whole state; push its checkpoint "
                "folders, or use tensorkeep.distributed"
            )
        self._trainer: Any = trainer
        self._model = model_named(model)
        self._client = client or Client()
        self._keep_last = keep_last or trainer.args.save_total_limit
        self._files: dict[str, bytes] | None = None
        self._best_id: str | None = None
        self._resumed_best: Version | None = None  # Until the first save.
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        trainer.add_callback(self)
        # No event of a callback comes between the decision to save and the writing.
        vars(trainer)["_save_checkpoint"] = self._save

    def resume(self, ref: Ref | None = None) -> str | None:
        """Gives what `resume_from_checkpoint` takes, to go on from a checkpoint.

        By default that is the newest, and with none the run starts afresh. It is
        put in a folder under `output_dir`, which goes after the first step.
        """
        version = checkpoint_to_resume(self._client, self._model, ref)
        if version is None:
            return None
        state = self._client.load(version)
        if "trainer" not in state:
            raise InvalidRequestError(f"{version} is not a Trainer's checkpoint")
        self._best_id = state.get("best_id")
        self._resumed_best = self._best_in(version.model)
        if self._trainer.args.load_best_model_at_end and self._best_id:
            self._require_best(version.model)
        return self._write_folder(state)

    def on_train_begin(self, *_: object, **__: object) -> None:
        if self._trainer.state.best_global_step is None:
            self._best_id = self._resumed_best = None  # They were another run's.

    def on_step_end(self, *_: object, **__: object) -> None:
        self._remove_folder()

    def on_train_end(self, *_: object, **__: object) -> None:
        self._remove_folder()
        self._client.flush()
        if not (self._trainer.args.load_best_model_at_end and self._best_id):
            return
        # The other ranks must not look for it before the first has stored it.
        self._trainer.accelerator.wait_for_everyone()
        best = self._client.load(self._resumed_best or self._require_best(self._model))
        weights = {key: best[key] for key in ("model", "adapters") if key in best}
        self._trainer._load_from_checkpoint(self._write_folder(weights))
        self._remove_folder()

    def _best_in(self, model: str) -> Version | None:
        if self._best_id is None:
            return None
        found = versions_with(
            self._client, model, metadata={_BEST_ID_KEY: self._best_id}
        )
        return found[-1] if found else None  # One derived from it has the key too.

    def _require_best(self, model: str) -> Version:
        if (best := self._best_in(model)) is None:
            raise NotFoundError(
                f"{model} no longer has this run's best checkpoint; restore that "
                "version, or turn off load_best_model_at_end"
            )
        return best

    def _adopt(self, best: Version) -> None:
        """Puts a resumed run's best under this model's tag, safe from retention."""
        if best.model != self._model:
            self._client.promote(best, f"{self._model}:{_BEST}")
        elif self._client.tags(self._model).get(_BEST) != best.number:
            self._client.tag(best, _BEST)

    def _shared_id(self) -> str:
        ids = [uuid.uuid4().hex]
        if self._trainer.args.world_size > 1:
            dist.broadcast_object_list(ids)
        return ids[0]

    def _save(self, *_: object, **__: object) -> None:
        trainer = self._trainer
        trainer.store_flos()
        rng = self._rng_of_each_rank()
        is_best = trainer.state.best_global_step == trainer.state.global_step
        metadata = self._metrics()
        if is_best:
            self._best_id = metadata[_BEST_ID_KEY] = self._shared_id()
        resumed_best, self._resumed_best = self._resumed_best, None
        if trainer.args.process_index != 0:
            return
        if resumed_best and not is_best:
            self._adopt(resumed_best)
        state = self._weights() | {
            "trainer": self._progress(),
            "best_id": self._best_id,
        }
        if not trainer.args.save_only_model:
            parts = {
                "optimizer": trainer.optimizer,
                "scheduler": trainer.lr_scheduler,
                "scaler": trainer.accelerator.scaler,
            }
            state |= {
                key: part.state_dict()
                for key, part in parts.items()
                if part is not None
            }
            state["rng"] = rng
        self._files = self._small_files() if self._files is None else self._files
        saving = self._client.save(
            f"{self._model}:{_BEST}" if is_best else self._model,
            state,
            files=self._files,
            weights_file=_WEIGHTS_FILE,
            metadata=metadata,
            keep_last=self._keep_last,
            wait=False,
        )
        if keep := self._keep_last:
            once_stored(
                saving, lambda: _drop_former_bests(self._client, self._model, keep)
            )

    def _unwrapped(self) -> Any:
        return self._trainer.accelerator.unwrap_model(
            self._trainer.model, keep_torch_compile=False
        )

    def _weights(self) -> dict[str, Any]:
        model = self._unwrapped()
        if not hasattr(model, "peft_config"):
            return {"model": model.state_dict()}
        of_adapter = importlib.import_module("peft").get_peft_model_state_dict
        return {
            "adapters": {
                name: of_adapter(model, adapter_name=name) for name in model.peft_config
            }
        }

    def _progress(self) -> str:
        """The text of trainer_state.json."""
        trainer = self._trainer
        states: dict[str, list[object]] = {}
        for callback in [*trainer.callback_handler.callbacks, trainer.control]:
            if isinstance(callback, ExportableState):
                states.setdefault(type(callback).__name__, []).append(callback.state())
        fields = dataclasses.fields(trainer.state)
        progress = {field.name: getattr(trainer.state, field.name) for field in fields}
        progress["stateful_callbacks"] = {
            name: some if len(some) > 1 else some[0] for name, some in states.items()
        }
        return json.dumps(progress)

    def _metrics(self) -> dict[str, str]:
        state = self._trainer.state
        metrics = {"step": state.global_step, "epoch": state.epoch}
        for logged in state.log_history:
            if logged.get("step") == state.global_step:
                metrics |= logged
        return {name: str(value) for name, value in metrics.items()}

    def _rng_of_each_rank(self) -> dict[str, object]:
        """By the names of the Trainer's files, since it knows every kind of device."""
        with tempfile.TemporaryDirectory(prefix="tensorkeep-") as folder:
            self._trainer._save_rng_state(folder)
            own = {
                path.name: torch.load(path, weights_only=False)
                for path in Path(folder).iterdir()
            }
        ranks = [own] * self._trainer.args.world_size
        if len(ranks) > 1:
            dist.all_gather_object(ranks, own)
        return {name: state for rank in ranks for name, state in rank.items()}

    def _small_files(self) -> dict[str, bytes]:
        model = self._unwrapped()
        parts = [getattr(model, name, None) for name in ("config", "generation_config")]
        with tempfile.TemporaryDirectory(prefix="tensorkeep-") as folder:
            for part in [*parts, self._trainer.processing_class]:
                if part is not None and hasattr(part, "save_pretrained"):
                    part.save_pretrained(folder)
            paths = (path for path in Path(folder).rglob("*") if path.is_file())
            return {str(path.relative_to(folder)): path.read_bytes() for path in paths}

    def _write_folder(self, state: dict[str, Any]) -> str:
        self._remove_folder()
        os.makedirs(output := self._trainer.args.output_dir, exist_ok=True)
        self._folder = tempfile.TemporaryDirectory(prefix=".tensorkeep-", dir=output)
        folder = Path(self._folder.name)
        for key in _FILES.keys() & state.keys():
            torch.save(state[key], folder / _FILES[key])
        rng, adapters = state.get("rng", {}), state.get("adapters", {})
        # The paths are made of our own names, and never of those in the store.
        for name in (
            "rng_state.pth",
            f"rng_state_{self._trainer.args.process_index}.pth",
        ):
            if name in rng:
                torch.save(rng[name], folder / name)
        for name, config in getattr(self._unwrapped(), "peft_config", {}).items():
            if name not in adapters:
                raise InvalidRequestError(f"the checkpoint has no adapter {name!r}")
            place = folder if name == "default" else folder / name
            config.save_pretrained(place)
            torch.save(adapters[name], place / "adapter_model.bin")
        if "trainer" in state:
            (folder / "trainer_state.json").write_text(state["trainer"])
        return str(folder)

    def _remove_folder(self) -> None:
        if self._folder is not None:
            self._folder.cleanup()
            self._folder = None
