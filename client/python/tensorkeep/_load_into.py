"""Reading a version into arrays that exist. Nothing is written until all fit."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from . import _native
from ._arrays import Destination
from ._call import Call, logger
from ._dtypes import can_convert
from ._errors import Error, MismatchError, UnsupportedError, about, quote, type_name
from ._frameworks import destination_of, is_module
from ._load import load
from ._placement import Placement
from ._structure import (
    BLOB_NAME,
    Flattened,
    describe,
    entries_under,
    stored_kind,
    with_modules,
)
from ._types import BlobInfo, Loaded, Manifest

# Tensors that need converting pass through the host this much at a time.
_STAGING_BYTES = 256 << 20
_MAX_LISTED = 8


def load_into(
    native: _native.Client,
    ref: str,
    weight_set: str,
    target: Any,
    prefix: str,
    strict: bool,
    call: Call,
) -> Loaded:
    own, computed = _split(target)
    destinations = _destinations(own, computed)
    manifest = native.manifest(ref, weight_set, call.quiet_args())
    stored = _stored_under(manifest, prefix)
    if computed:
        # Only the module can take these in, and its hooks may need the rest too.
        recorded = BLOB_NAME in manifest.blobs and stored_kind(manifest.metadata)
        placement = Placement(None if recorded == "torch" else "torch", None)
        whole = load(native, manifest.version.ref, manifest.set, None, placement, call)
        state = dict(entries_under(whole, prefix))
        loaded, _ = _match(manifest, destinations, stored, strict, computed, state)
        return _give_to_module(target, own, computed, state, loaded, strict)
    loaded, pairs = _match(manifest, destinations, stored, strict, computed, stored)
    _fill(native, manifest, pairs, call)
    return loaded


def plain_destinations(target: Any) -> tuple[dict[str, Destination], set[str]]:
    """Those that can be filled in place, and the keys of the rest."""
    own, computed = _split(target)
    return _destinations(own, computed), computed


def pair_up(
    manifest: Manifest,
    destinations: Mapping[str, Destination],
    prefix: str,
    strict: bool,
) -> list[tuple[BlobInfo, Destination]]:
    """Each distinct destination with its blob; or MismatchError."""
    stored = _stored_under(manifest, prefix)
    return _match(manifest, destinations, stored, strict, set(), stored)[1]


def _split(target: Any) -> tuple[Mapping[Any, Any], set[str]]:
    """Its state, and the keys that only a module's hooks can take in."""
    if is_module(target):
        from . import _torch

        return _torch.split_state(target)
    if not isinstance(target, Mapping):
        raise UnsupportedError(
            f"the target is a mapping or a torch module, not {type_name(target)}"
        )
    return target, set()


def _stored_under(manifest: Manifest, prefix: str) -> dict[str, BlobInfo]:
    return {
        name.removeprefix(prefix): info
        for name, info in manifest.blobs.items()
        if name.startswith(prefix) and name != BLOB_NAME
    }


def _give_to_module(
    module: Any,
    own: Mapping[str, Any],
    computed: set[str],
    state: Mapping[str, Any],
    loaded: Loaded,
    strict: bool,
) -> Loaded:
    """`own` is the module's state, and `state` has been matched against it."""
    failure = f"{loaded.version} does not fit the target"
    for name in sorted(computed & state.keys()):
        stored, wanted = (getattr(s[name], "shape", None) for s in (state, own))
        if stored != wanted and not name.endswith("_extra_state"):
            raise MismatchError(
                f"{failure}: {quote(name)} is stored with shape {stored}, not {wanted}"
            )
    # The names match the module's as it is, so they need no migration.
    marked = with_modules(state, getattr(own, "_metadata", None))
    missing, unexpected = module.load_state_dict(marked, strict=False)
    # Its hooks gave these keys, and did not take them back.
    missing = [name for name in missing if name not in own]
    unexpected = [name for name in unexpected if name in own]
    if strict and (missing or unexpected):
        keys = _listed([quote(name) for name in missing + unexpected])
        raise MismatchError(f"{failure}: its load_state_dict left out {keys}")
    return Loaded(
        loaded.version,
        (*loaded.missing_keys, *missing),
        (*loaded.unexpected_keys, *unexpected),
    )


def _destinations(
    state: Mapping[Any, Any], computed: set[str]
) -> dict[str, Destination]:
    flattened = Flattened({key: state[key] for key in state if key not in computed})
    for path in flattened.plain_paths:
        raise UnsupportedError(
            f"{describe(path)} is not an array, so it cannot be filled in place; "
            "use load"
        )
    destinations = {}
    for leaf in flattened.leaves:
        try:
            destinations[leaf.name] = destination_of(leaf.value)
        except Error as error:
            raise about(describe(leaf.path), error) from error.__cause__
    return destinations


def _misfit(info: BlobInfo, destination: Destination) -> str | None:
    if info.dtype is None:
        return f"is stored as {info.kind}, not as a tensor"
    if info.shape != destination.shape:
        return f"is stored with shape {info.shape}, not {destination.shape}"
    if info.dtype != destination.dtype:
        if not can_convert(info.dtype, destination.dtype):
            return f"is stored as {info.dtype}, which {destination.dtype} cannot hold"
        try:
            destination.check_source(info.dtype)
        except UnsupportedError as error:
            return f"is stored as {info.dtype}: {error}"
    return None


def _listed(items: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _MAX_LISTED} more" if items[_MAX_LISTED:] else ""
    return separator.join(items[:_MAX_LISTED]) + more


def _match(
    manifest: Manifest,
    destinations: Mapping[str, Destination],
    stored: Mapping[str, BlobInfo],
    strict: bool,
    computed: set[str],
    offered: Mapping[str, object],
) -> tuple[Loaded, list[tuple[BlobInfo, Destination]]]:
    """Pairs each distinct destination with its blob, or raises MismatchError."""
    pairs: dict[Hashable, tuple[BlobInfo, Destination]] = {}
    misfits, conflicts = [], []
    for name, destination in destinations.items():
        if (info := stored.get(name)) is None:
            continue
        if misfit := _misfit(info, destination):
            misfits.append(f"{quote(name)} {misfit}")
        # Empty arrays share an address without being tied.
        key = name if 0 in destination.shape else destination.identity
        if key in pairs and pairs[key][0].digest != info.digest:
            conflicts.append((pairs[key][0].name, info.name))
        pairs[key] = (info, destination)

    missing = [
        name
        for name, destination in destinations.items()
        if name not in stored and destination.identity not in pairs
    ]
    missing += sorted(computed - offered.keys())
    unexpected = [n for n in offered if n not in destinations and n not in computed]
    problems = [_listed(misfits, "; ")] if misfits else []
    for label, names in (("missing", missing), ("unexpected", unexpected)):
        if strict and names:
            problems.append(f"{label} keys: {_listed([quote(n) for n in names])}")
    if problems:
        raise MismatchError(
            f"{manifest.version} does not fit the target: {'; '.join(problems)}"
        )
    for first, last in conflicts[:_MAX_LISTED]:
        logger.warning(
            "%s and %s differ, but are tied in the target; it gets the latter",
            quote(first),
            quote(last),
        )
    loaded = Loaded(manifest.version, tuple(missing), tuple(unexpected))
    return loaded, list(pairs.values())


def _batches(
    pairs: Sequence[tuple[BlobInfo, Destination]],
) -> Iterator[list[tuple[BlobInfo, Destination]]]:
    batch: list[tuple[BlobInfo, Destination]] = []
    size = 0
    for pair in pairs:
        if batch and size + pair[0].nbytes > _STAGING_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(pair)
        size += pair[0].nbytes
    if batch:
        yield batch


def _fill(
    native: _native.Client,
    manifest: Manifest,
    pairs: Sequence[tuple[BlobInfo, Destination]],
    call: Call,
) -> None:
    ref, weight_set = manifest.version.ref, manifest.set
    call.expect(sum(info.nbytes for info, _ in pairs))
    places, staged = [], []
    for info, destination in pairs:
        destination.will_change()
        if destination.region and info.dtype == destination.dtype:
            places.append((info.name, (), destination.region))
        else:
            staged.append((info, destination))
    if places:
        native.load_into(ref, weight_set, places, call.args())
        call.advance(sum(region[1] for *_, region in places))
    for batch in _batches(staged):
        names = [info.name for info, _ in batch]
        blobs = native.load(ref, weight_set, names, call.args())[1]
        for info, destination in reversed(batch):
            destination.assign(blobs.pop())
            call.advance(info.nbytes)
