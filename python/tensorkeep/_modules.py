"""Loading a torch module through its own `load_state_dict`, so that its hooks run."""

from __future__ import annotations

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from . import _module_state, _native, _torch
from ._arrays import Blob
from ._errors import Error, about, listed
from ._load import structure_in
from ._matching import (
    find_differing_ties,
    mismatch,
    no_key_matches,
    stored_under,
    tied_but_different,
)
from ._placement import Placement
from ._structure import (
    BLOB_NAME,
    describe,
    entries_under,
    flat_state,
    modules_under,
    stored_kind,
    with_modules,
)
from ._types import BlobInfo, Loaded, Manifest


class ModuleTarget:
    """A snapshot of a module's keys and tensors, to check versions against."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.state: Mapping[str, Any] = module.state_dict(keep_vars=True)
        self.tensors = _module_state.all_tensors(module)
        self.only_copies = _module_state.only_copies(module, self.state, self.tensors)
        if not self.only_copies:
            self._check_loadable()

    def needs_own_loader(self, manifest: Manifest, prefix: str) -> bool:
        # Only its own loader knows whether a norm layer may go without its counter.
        return not self.only_copies or any(
            key.endswith("num_batches_tracked") and prefix + key not in manifest.blobs
            for key in self.state
        )

    def plan(self, manifest: Manifest, prefix: str, strict: bool) -> ThroughModule:
        """Hooks may rename and reshape, so little can be checked before they run."""
        stored = stored_under(manifest, prefix)
        ties = {key: _module_state.tie_of(t) for key, t in self.tensors.items()}
        if problems := find_differing_ties(ties, stored):
            raise mismatch(manifest.version, listed(problems, "; "))
        infos = list(stored.values())
        if BLOB_NAME in manifest.blobs:
            infos.append(manifest.blobs[BLOB_NAME])
        return ThroughModule(self, ties, manifest, prefix, strict, infos)

    def _check_loadable(self) -> None:
        """Refuses meta tensors, which torch would skip, and read-only attached ones."""
        for key, tensor in self.tensors.items():
            try:
                _torch.check_loadable(tensor)
            except Error as error:
                raise about(describe((key,)), error) from error.__cause__


@dataclass
class ThroughModule:
    """A plan that builds a state on the host, and passes it to `load_state_dict`."""

    target: ModuleTarget
    ties: Mapping[str, Hashable]
    manifest: Manifest
    prefix: str
    strict: bool
    infos: list[BlobInfo]

    def apply(self, blobs: Mapping[str, Blob], *, borrowed: bool) -> Loaded:
        needed = [blobs[info.name] for info in self.infos]
        # A hook may change the tensors that it is given, or keep them.
        state = self._state_of([_copy_of(b) for b in needed] if borrowed else needed)
        module, version = self.target.module, self.manifest.version
        with _module_state.restored_on_failure(module):
            try:
                with _ties_checked(module, self.ties):
                    # An override may return nothing, so torch has to be the strict one.
                    options = {} if self.strict else {"strict": False}
                    result = module.load_state_dict(state, **options)
            except Exception as error:
                problem = f"{type(error).__name__}: {' '.join(str(error).split())}"
                if self.target.state.keys().isdisjoint(state):
                    problem = f"{self._no_key_matches()}: {problem}"
                raise mismatch(version, problem) from error
            missing = tuple(getattr(result, "missing_keys", ()))
            unexpected = tuple(getattr(result, "unexpected_keys", ()))
            if self._took_nothing(state, result):
                raise mismatch(version, self._no_key_matches())
        return Loaded(version, missing, unexpected)

    def _no_key_matches(self) -> str:
        return no_key_matches(self.manifest, self.target.state, self.prefix)

    def _took_nothing(self, state: Mapping[str, Any], result: Any) -> bool:
        own = self.target.state.keys()
        if not own.isdisjoint(state):
            return False
        if not hasattr(result, "missing_keys"):
            return not (self.strict and state)  # Nothing shows that a hook took a key.
        return own <= set(result.missing_keys) or len(result.unexpected_keys) >= len(
            state
        )

    def _state_of(self, blobs: list[Blob]) -> dict[str, Any]:
        """The state under the prefix, plus the target's tied keys and `_metadata`."""
        whole = self._assemble({blob[0]: blob for blob in blobs})
        state = dict(entries_under(whole, self.prefix))
        by_tie = {tie: state[key] for key, tie in self.ties.items() if key in state}
        for key, tie in self.ties.items():
            if tie in by_tie and key in self.target.state:
                state.setdefault(key, by_tie[tie])

        modules = modules_under(whole, self.prefix)
        own_set = next(s for s in self.manifest.sets if s.name == self.manifest.set)
        if own_set.format in ("pytorch", "pytorch.dcp"):
            self._regroup(state, own_set.metadata)
            # A PyTorch file's `_metadata` is not decoded. If the keys match exactly,
            # assume that its layers have the same versions as the module's.
            if state.keys() == self.target.state.keys():
                modules = getattr(self.target.state, "_metadata", None)
        return with_modules(state, modules)

    def _assemble(self, blobs: dict[str, Blob]) -> dict[Any, Any]:
        """The whole state, with None for the arrays that were not read."""
        metadata = self.manifest.metadata
        structure = structure_in(blobs.pop(BLOB_NAME)) if BLOB_NAME in blobs else None
        # A state from torch keeps its kinds, since extra state may hold NumPy's arrays.
        as_saved = structure is not None and stored_kind(metadata) == "torch"
        placement = Placement(None if as_saved else "torch", None)
        kinds = structure.kinds if structure else {}
        arrays = {n: placement.wrap(b, kinds.get(n, "torch")) for n, b in blobs.items()}
        if structure:
            return structure.build(dict.fromkeys(self.manifest.blobs) | arrays)
        return flat_state(arrays, metadata)

    def _regroup(self, state: dict[str, Any], metadata: Mapping[str, str]) -> None:
        """Restores the tuples and dtypes of quantized layers, which decoding splits."""
        for key, own in self.target.state.items():
            if isinstance(own, tuple) and f"{key}.0" in state:
                state[key] = tuple(
                    state.pop(f"{key}.{i}", None) for i in range(len(own))
                )
            elif isinstance(own, torch.dtype) and metadata.get(
                self.prefix + key
            ) == str(own):
                state[key] = own


def _copy_of(blob: Blob) -> Blob:
    return *blob[:3], _native.copy_to_host(blob[3].region), blob[4]


@contextlib.contextmanager
def _ties_checked(module: Any, ties: Mapping[str, Hashable]) -> Iterator[None]:
    """Compares tied weights once the module's hooks have renamed or changed them."""
    given: dict[Hashable, tuple[str, torch.Tensor]] = {}

    def compare(part: Any, state: Mapping[str, Any], prefix: str, *_: object) -> None:
        for name, _tensor in _module_state.own_tensors(part):
            key = prefix + name
            if key in ties and isinstance(value := state.get(key), torch.Tensor):
                first_key, first = given.setdefault(ties[key], (key, value))
                if first is not value and not _same_values(first, value):
                    raise ValueError(tied_but_different(first_key, key))

    with contextlib.ExitStack() as hooks:
        if len(set(ties.values())) < len(ties):
            for part in module.modules():
                hooks.enter_context(
                    part._register_load_state_dict_pre_hook(compare, with_module=True)
                )
        yield


def _same_values(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a.isnan() & b.isnan())).all())
