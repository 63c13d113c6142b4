"""Many arrays, each a version of its own, in few calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from . import _load, _native
from ._arguments import WriteArgs, text
from ._arrays import HOST, Kind, Source
from ._call import Call, log_notices
from ._errors import Error, InvalidRequestError, about, quote
from ._placement import Placement
from ._save import VALUE_NAME, array_source
from ._structure import BLOB_NAME, KIND_KEY, stored_kind
from ._types import Version

# Into how many parts `get_many` cuts a list that it cannot read in one go.
_PARTS = 16


def put_many(
    native: _native.Client, arrays: Mapping[str, object], args: WriteArgs, call: Call
) -> list[Version]:
    # The kind is in the metadata, which all values of one call share. So each run of
    # one kind takes a call.
    runs: list[tuple[Kind, list[tuple[str, Source]]]] = []
    for ref, array in arrays.items():
        _native.check_write(text(ref, "a ref"), {})
        try:
            source, kind = array_source(array, "; use save")
        except Error as error:
            raise about(quote(ref), error) from error.__cause__
        if not runs or runs[-1][0] != kind:
            runs.append((kind, []))
        runs[-1][1].append((ref, source))

    versions = []
    for kind, run in runs:
        metadata = args[0] | ({} if kind == "numpy" else {KIND_KEY: kind})
        values = [
            (ref, (VALUE_NAME, s.dtype, s.shape, s.region, s.origin)) for ref, s in run
        ]
        for version, notices in native.put_many(
            values, (metadata, *args[1:]), call.args()
        ):
            log_notices(notices)
            versions.append(version)
    return versions


def get_many(
    native: _native.Client,
    refs: Sequence[str],
    name: str | None,
    placement: Placement,
    call: Call,
) -> list[Any]:
    try:
        models = native.get_many(refs, name, call.args())
    except InvalidRequestError:
        if name is not None:
            raise
        models = None
    if models is None:
        return _get_in_parts(native, refs, placement, call)
    arrays = []
    for ref, (metadata, (blob,), notices) in zip(refs, models, strict=True):
        if name is None and blob[0] == BLOB_NAME:
            raise InvalidRequestError(f"{ref} has 0 blobs; use load")
        if notices:
            log_notices(notices)
        kind = stored_kind(metadata)
        arrays.append(
            placement.wrap(blob, kind)
            if placement.device == HOST
            else placement.move(blob, kind, None)
        )
    return arrays


def _get_in_parts(
    native: _native.Client, refs: Sequence[str], placement: Placement, call: Call
) -> list[Any]:
    """The server counts a state's structure as a blob, and `get` sees past that.

    Only the refs close to such a state are read one at a time.
    """
    if len(refs) <= _PARTS:
        return [_load.get(native, ref, "", None, placement, call) for ref in refs]
    size = max(_PARTS, len(refs) // _PARTS)
    parts = (refs[start : start + size] for start in range(0, len(refs), size))
    return [a for part in parts for a in get_many(native, part, None, placement, call)]
