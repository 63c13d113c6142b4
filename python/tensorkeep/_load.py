"""Reading a version into new arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import _native
from ._arguments import read_ref
from ._arrays import HOST, Blob, Kind, on_host
from ._call import Call, CallArgs, log_notices
from ._errors import BlobNotFoundError, InvalidRequestError, NotFoundError, quote
from ._placement import Placement
from ._structure import BLOB_NAME, Structure, flat_state, stored_kind
from ._types import BlobInfo, Manifest


def check_has_blobs(manifest: Manifest) -> None:
    """Raises, with the reason, if the version has no blobs, only undecoded files.

    The error is not a NotFoundError, since programs take that to mean that there is
    no checkpoint, and start from scratch.
    """
    if manifest.why_empty:
        raise InvalidRequestError(manifest.why_empty)


def find_blob(manifest: Manifest, name: str | None) -> BlobInfo:
    if name is None:
        check_has_blobs(manifest)
        infos = [info for info in manifest.blobs.values() if info.name != BLOB_NAME]
        if len(infos) != 1:
            advice = "name one" if infos else "use load"
            raise InvalidRequestError(
                f"{manifest.version} has {len(infos)} blobs; {advice}"
            )
        return infos[0]
    if name not in manifest.blobs:
        raise BlobNotFoundError(f"{manifest.version} has no blob {quote(name)}")
    return manifest.blobs[name]


def structure_in(blob: Blob) -> Structure:
    return Structure(bytes(on_host(blob[3])))


def read_blobs(
    native: _native.Client, manifest: Manifest, names: Sequence[str], args: CallArgs
) -> list[Blob]:
    """Reads the named blobs of a manifest into new memory on the host."""
    if not names:
        return []  # The extension would read them all.
    return native.load(read_ref(manifest.version), manifest.set, names, args)[1]


def _assemble(
    metadata: Mapping[str, str],
    blobs: Sequence[Blob],
    placement: Placement,
    *,
    nested: bool,
) -> dict[Any, Any]:
    stored = next((b for b in blobs if b[0] == BLOB_NAME), None) if nested else None
    structure = stored and structure_in(stored)
    kinds, default = structure.kinds if structure else {}, stored_kind(metadata)
    arrays: dict[str, Any] = {}
    # Tied weights share one Memory, and so become one array.
    wrapped: dict[tuple[_native.Memory, Kind], Any] = {}
    for blob in blobs:
        if blob is stored:
            continue
        key = blob[3], kinds.get(blob[0], default)
        if key not in wrapped:
            wrapped[key] = placement.wrap(blob, key[1])
        arrays[blob[0]] = wrapped[key]
    if structure:
        return structure.build(arrays)
    return flat_state(arrays, metadata) if nested else arrays


def _read_whole(
    native: _native.Client,
    ref: str,
    weight_set: str,
    placement: Placement,
    call: Call,
    read: Callable[[], tuple[dict[str, str], list[Blob], list[str]]],
) -> dict[Any, Any]:
    """Builds the state from the blobs that `read` returns. Raises if there is none."""
    try:
        metadata, blobs, notices = read()
    except NotFoundError as error:
        # A set that does not exist has this reason too, and stays a NotFoundError.
        if error.reason == "SET_NOT_FOUND":
            check_has_blobs(native.manifest(ref, weight_set, call.quiet_args()))
        raise
    log_notices(notices)
    return _assemble(metadata, blobs, placement, nested=True)


def load_listed(
    native: _native.Client,
    manifest: Manifest,
    blobs: Sequence[tuple[BlobInfo, Kind]],
    placement: Placement,
    call: Call,
) -> dict[str, Any]:
    """Allocates each blob on its device, and then reads them all in one call."""
    reserved = {info.name: placement.reserve(info, kind) for info, kind in blobs}
    if places := [(name, (), region) for name, (region, _) in reserved.items()]:
        native.load_into(read_ref(manifest.version), manifest.set, places, call.args())
    return {name: finish() for name, (_, finish) in reserved.items()}


def load(
    native: _native.Client,
    ref: str,
    weight_set: str,
    names: Sequence[str] | None,
    placement: Placement,
    call: Call,
) -> dict[Any, Any]:
    """Loads the named blobs, or the whole state if `names` is None."""
    if names is not None and not names:
        native.resolve(ref, call.quiet_args())
        return {}
    if placement.device == HOST:
        if names is None:
            read = functools.partial(native.load, ref, weight_set, [], call.args())
            return _read_whole(native, ref, weight_set, placement, call, read)
        metadata, blobs, notices = native.load(ref, weight_set, names, call.args())
        log_notices(notices)
        return _assemble(metadata, blobs, placement, nested=False)

    manifest = native.manifest(ref, weight_set, call.quiet_args())
    log_notices(manifest.notices)
    structure = None
    if names is not None:
        infos = [find_blob(manifest, name) for name in names]
    else:
        check_has_blobs(manifest)
        infos = [info for info in manifest.blobs.values() if info.name != BLOB_NAME]
        if BLOB_NAME in manifest.blobs:
            ref, selector = read_ref(manifest.version), (BLOB_NAME, ())
            structure = structure_in(
                native.get(ref, manifest.set, selector, call.quiet_args())
            )
    kinds = structure.kinds if structure else {}
    default = stored_kind(manifest.metadata)
    ties = manifest.ties if names is None else {}
    wanted = [(i, kinds.get(i.name, default)) for i in infos if i.name not in ties]
    loaded = load_listed(native, manifest, wanted, placement, call)
    arrays = {info.name: loaded[ties.get(info.name, info.name)] for info in infos}
    if structure:
        return structure.build(arrays)
    return flat_state(arrays, manifest.metadata) if names is None else arrays


def get(
    native: _native.Client,
    ref: str,
    weight_set: str,
    name: str | None,
    placement: Placement,
    call: Call,
) -> Any:
    if placement.device == HOST:
        # With no name, this fails or finds the structure blob if the version is a
        # nested state. The manifest is then needed to pick out its one array.
        try:
            metadata, (blob,), notices = native.load(
                ref, weight_set, [name], call.args()
            )
        except (InvalidRequestError, NotFoundError):
            if name is not None:
                raise
        else:
            if name is not None or blob[0] != BLOB_NAME:
                log_notices(notices)
                return placement.wrap(blob, stored_kind(metadata))
    manifest = native.manifest(ref, weight_set, call.quiet_args())
    log_notices(manifest.notices)
    wanted = [(find_blob(manifest, name), stored_kind(manifest.metadata))]
    (value,) = load_listed(native, manifest, wanted, placement, call).values()
    return value


def attach(
    native: _native.Client, ref: str, weight_set: str, placement: Placement, call: Call
) -> dict[Any, Any]:
    device = placement.attach_device()
    read = functools.partial(native.attach, ref, weight_set, device, call.args())
    return _read_whole(native, ref, weight_set, placement, call, read)
