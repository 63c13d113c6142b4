"""Lazy, sliceable tensors of one version."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _native, _numpy
from ._arguments import Seconds, read_ref, users_metadata
from ._arrays import HOST, Blob
from ._call import Call, call_args
from ._connection import Connection
from ._dtypes import DTYPES, STRING, has_whole_bytes, shape_in_bytes
from ._errors import InvalidRequestError, InvalidSliceError, quote
from ._indexing import Selection, select, split_rows
from ._load import check_has_blobs, find_blob, load_listed
from ._placement import Placement
from ._quantized import dequantize, values_dtype
from ._structure import BLOB_NAME, stored_kind
from ._types import BlobInfo, Manifest, Version

_ROWS_PER_CALL = 16_384  # The server's limit.


class LazyTensor:
    """A stored tensor. Indexing it fetches only the box or rows that it touches."""

    def __init__(self, reader: Reader, info: BlobInfo) -> None:
        """Made by `Reader`."""
        self._reader = reader
        self._info = info

    @property
    def dtype(self) -> str | None:
        """The dtype that indexing returns: float32 if the tensor is quantized."""
        return values_dtype(self._info)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._info.shape

    def get_shape(self) -> list[int]:
        """The shape, as safetensors gives it."""
        return list(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        name = self._info.name
        return f"LazyTensor({name!r}, dtype={self.dtype!r}, shape={self.shape})"

    def __getitem__(self, index: object) -> Any:
        """Takes ints, slices with any step, `...` and None, as NumPy does.

        The first item may also be a list, an array or a mask of rows.
        """
        return self._reader._read(self._info, index)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> _numpy.Array:
        # Without this, NumPy would see one opaque object.
        if copy is False:
            raise ValueError("a stored tensor cannot be viewed without a copy")
        blob = dequantize(self._reader._fetch(self._info, ()))
        return np.asarray(_numpy.from_blob(blob), dtype)


class Reader(Mapping[str, LazyTensor]):
    """The tensors of one version, by name. Made by `Client.open`.

    It stays on that version wherever the ref moves, and can read it until it is
    purged. Threads may share it.
    """

    def __init__(
        self,
        connection: Connection,
        manifest: Manifest,
        placement: Placement,
        timeout: Seconds | None,
    ) -> None:
        self._connection = connection
        self._manifest = manifest
        self._placement = placement
        self._timeout = timeout
        self._kind = stored_kind(manifest.metadata)
        check_has_blobs(manifest)
        if len(self) == 0:
            raise InvalidRequestError(
                f"{manifest.version} has no tensors, only plain values; use load"
            )

    @property
    def version(self) -> Version:
        return self._manifest.version

    def metadata(self) -> dict[str, str]:
        """The metadata of the weight set's file, overlaid with the version's."""
        manifest = self._manifest
        own = next((s.metadata for s in manifest.sets if s.name == manifest.set), {})
        return users_metadata({**own, **manifest.metadata})

    def keys(self) -> list[str]:  # type: ignore[override]
        """The tensors' names, as a list to match safetensors."""
        return list(self)

    def get_tensor(self, name: str) -> Any:
        """Fetches a whole tensor."""
        info = find_blob(self._manifest, name)
        if self._placement.device == HOST:
            return self._placement.wrap(self._fetch(info, ()), self._kind)
        native, listed = self._connection._client(), [(info, self._kind)]
        with Call(name, self._timeout) as call:
            arrays = load_listed(native, self._manifest, listed, self._placement, call)
        return arrays[name]

    def get_codes(self, name: str) -> Any:
        """Fetches the stored integers of a quantized tensor, and not its values.

        Its scales and zero points are in `Client.manifest`.
        """
        info = find_blob(self._manifest, name)
        if info.quantization is None:
            raise InvalidRequestError(f"blob {quote(name)} is not quantized")
        codes = (*self._fetch(info, ())[:4], None)
        return self._placement.move(codes, self._kind, info.saved_from)

    def get_slice(self, name: str) -> LazyTensor:
        """The same as `reader[name]`."""
        return self[name]

    def __getitem__(self, name: str) -> LazyTensor:
        return LazyTensor(self, find_blob(self._manifest, name))

    def __contains__(self, name: object) -> bool:
        return name != BLOB_NAME and name in self._manifest.blobs

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._manifest.blobs if name != BLOB_NAME)

    def __len__(self) -> int:
        return len(self._manifest.blobs) - (BLOB_NAME in self._manifest.blobs)

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *_: object) -> None:
        """A reader holds nothing that has to be released."""

    def __repr__(self) -> str:
        return f"Reader({self.version.ref!r}, {len(self)} tensors)"

    def _fetch(self, info: BlobInfo, box: tuple[tuple[int, int], ...]) -> Blob:
        return self._connection._client().get(
            read_ref(self.version),
            self._manifest.set,
            (info.name, box),
            call_args(self._timeout),
        )

    def _fetch_rows(
        self, info: BlobInfo, rows: _numpy.Array, box: tuple[tuple[int, int], ...]
    ) -> Blob:
        """The values of those rows of a box."""
        if not len(rows):
            return dequantize(self._fetch(info, ((0, 0), *box[1:])))
        # In order and once each, so that the server reads each chunk once.
        distinct, order = np.unique(rows, return_inverse=True)
        native, ref = self._connection._client(), read_ref(self.version)
        call, parts = Call(info.name, self._timeout), []
        for start in range(0, len(distinct), _ROWS_PER_CALL):
            some = distinct[start : start + _ROWS_PER_CALL].tolist()
            _, dtype, shape, memory, _ = dequantize(
                native.get_rows(
                    ref, self._manifest.set, (info.name, box), some, call.args()
                )
            )
            row_bytes = memory.nbytes // len(some)
            parts.append(_numpy.view(memory, np.uint8, (len(some), row_bytes)))
        fetched = parts[0] if len(parts) == 1 else np.concatenate(parts)
        memory = _native.allocate(len(rows) * row_bytes, HOST)
        out = _numpy.view(memory, np.uint8, (len(rows), row_bytes))
        np.take(fetched, order, axis=0, out=out, mode="clip")  # "raise" would copy.
        return info.name, dtype, (len(rows), *shape[1:]), memory, None

    def _read(self, info: BlobInfo, index: Any) -> Any:
        if info.dtype is None:
            raise InvalidSliceError(
                f"blob {quote(info.name)} is {info.kind}; use get_tensor"
            )
        rows, all_rows = split_rows(index, info.shape)
        selection = select(all_rows, info.shape)
        if info.dtype == STRING:
            # Strings vary in length, so the whole tensor is fetched and indexed here.
            return self.get_tensor(info.name)[index]
        keeps_rows = selection.keeps_rows and (rows is None or len(info.shape) > 1)
        if not has_whole_bytes(info.dtype) and not keeps_rows:
            raise InvalidSliceError(
                f"blob {quote(info.name)} is packed as {info.dtype}, so its last "
                "dimension can only be taken whole"
            )
        shape = selection.shape
        if rows is None:
            box = dequantize(self._fetch(info, selection.box))
        else:
            box = self._fetch_rows(info, rows.ravel(), selection.box)
            shape = (*rows.shape, *shape[1:])
        blob = (info.name, box[1], shape, _take_steps(box, selection), None)
        return self._placement.move(blob, self._kind, info.saved_from)


def _take_steps(box: Blob, selection: Selection) -> _native.Memory:
    name, dtype, shape, memory, _ = box
    if memory.nbytes == 0 or all(step == 1 for step in selection.steps):
        return memory
    bits = DTYPES[dtype].bits if dtype in DTYPES else 0
    if bits >= 8:
        items = _numpy.view(memory, (np.void, bits // 8), shape)
    elif shape[-1] * bits % 8 == 0:
        items = _numpy.view(memory, np.uint8, shape_in_bytes(shape, memory.nbytes))
    else:
        raise InvalidSliceError(f"the rows of blob {quote(name)} share bytes")
    items = items[tuple(slice(None, None, step) for step in selection.steps)]
    taken = _native.allocate(items.nbytes, HOST)
    _numpy.view(taken, items.dtype, items.shape)[...] = items
    return taken
