"""The arrays of any other framework, through DLPack."""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from . import _native, _numpy
from ._arrays import HOST, Blob, Region, Source, check_not_broadcast, origin_of
from ._dtypes import DTYPES, Kind, shape_in_bytes
from ._errors import InvalidRequestError, UnsupportedError

_CPU, _CUDA, _CUDA_HOST, _ROCM_HOST, _CUDA_MANAGED = 1, 2, 3, 11, 13
_ON_HOST = (_CPU, _CUDA_HOST, _ROCM_HOST)
_ON_GPU = (_CUDA, _CUDA_MANAGED)
_READ_ONLY, _IS_COPIED, _PADDED = 1, 2, 4
_MAX_VERSION = (1, 1)

# DLPack's type codes. Most stand for a kind, at any number of bits.
_KIND_CODES = {
    Kind.SIGNED: 0,
    Kind.UNSIGNED: 1,
    Kind.FLOAT: 2,
    Kind.COMPLEX: 5,
    Kind.BOOL: 6,
}
_CODES = {name: _KIND_CODES[info.kind] for name, info in DTYPES.items()} | {
    "bfloat16": 4,
    "float8_e4m3fn": 10,
    "float8_e4m3fnuz": 11,
    "float8_e5m2": 12,
    "float8_e5m2fnuz": 13,
    "float8_e8m0fnu": 14,
    "float6_e2m3fn": 15,
    "float6_e3m2fn": 16,
    "float4_e2m1fn": 17,
}
_NAMES = {(code, DTYPES[name].bits): name for name, code in _CODES.items()}

# For naming the types that DLPack has and the store does not.
_OTHER_CODES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    3: "opaque handle",
    4: "bfloat{}",
    5: "complex{}",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
}


def _dl_device(device: str) -> tuple[int, int]:
    return (_CPU, 0) if device == HOST else (_CUDA, int(device.partition(":")[2]))


def capsule_of(
    memory: _native.Memory, dtype: str, shape: tuple[int, ...], flags: int | None = None
) -> object:
    element = (_CODES[dtype], DTYPES[dtype].bits, 1)
    return _native.to_capsule(memory, _dl_device(memory.device), element, shape, flags)


class DLPackArray:
    """A tensor for any framework's `from_dlpack`, which shares its memory.

    The memory lasts as long as this object or any array made from it.
    """

    __slots__ = ("_dtype", "_memory", "_shape")

    def __init__(self, blob: Blob) -> None:
        """Made by `Client`, with `framework="dlpack"`."""
        _, dtype, shape, self._memory, _ = blob
        if dtype not in DTYPES:
            dtype, shape = "uint8", shape_in_bytes(shape, self._memory.nbytes)
        self._dtype, self._shape = dtype, shape

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def nbytes(self) -> int:
        return self._memory.nbytes

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return self._memory.device

    def __repr__(self) -> str:
        return (
            f"DLPackArray(dtype={self.dtype!r}, shape={self.shape}, "
            f"device={self.device!r})"
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dl_device(self.device)

    def __dlpack__(
        self,
        /,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        # No stream has to wait: the bytes were complete before this was made.
        memory, here = self._memory, self.__dlpack_device__()
        wanted = here if dl_device is None else (int(dl_device[0]), dl_device[1])
        if wanted != here and (copy is False or wanted != (_CPU, 0)):
            raise BufferError(f"the array is on {self.device}, not device {wanted}")
        flags = _READ_ONLY if memory.read_only else 0
        if copy or wanted != here:
            memory, flags = _native.copy_to_host(memory.region), _IS_COPIED
            if wanted[0] == _CUDA:
                memory = upload(memory, self.device)
        legacy = max_version is None or max_version[0] < 1
        return capsule_of(memory, self.dtype, self.shape, None if legacy else flags)


def upload(memory: _native.Memory, device: str) -> _native.Memory:
    copy = _native.allocate(memory.nbytes, device)
    _native.copy_from_host(memory.region[0], copy.region)
    return copy


class _Pointer:
    """Exposes host memory to NumPy, and keeps the memory's `owner` alive."""

    def __init__(self, region: Region, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (region[0], False),
            "shape": (region[1],),
            "typestr": "|u1",
        }


class _Imported(NamedTuple):
    """A producer's memory. An item is one element, or the lanes of a vector."""

    owner: object
    dtype: str
    shape: tuple[int, ...]  # As it is stored, with any lanes.
    span: Region  # From the lowest byte to the highest.
    offset: int  # Of the first item in the span.
    item_bytes: int
    item_shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # In bytes; None if it is row-major.
    padded: bool  # Whether a 4- or 6-bit float takes a byte.
    flags: int

    def host_span(self) -> _numpy.Array:
        """The span itself, or a copy of it if it is on a GPU."""
        if self.span[2] == HOST and self.span[1] > 0:
            return np.asarray(_Pointer(self.span, self.owner))
        copy = _native.copy_to_host(self.span)
        return _numpy.view(copy, np.uint8, (copy.nbytes,))

    def items(self, span: _numpy.Array) -> _numpy.Array:
        item = np.dtype((np.void, self.item_bytes))
        items: _numpy.Array = np.ndarray(
            self.item_shape, item, span, self.offset, self.strides
        )
        return items


def _export(value: Any, writing: bool) -> object:
    options: dict[str, object] = {"max_version": _MAX_VERSION}
    device_type = int(value.__dlpack_device__()[0])
    if writing:
        options["copy"] = False
    elif device_type not in _ON_HOST + _ON_GPU:
        options |= {"dl_device": (_CPU, 0), "copy": True}
    try:
        try:
            return value.__dlpack__(**options)
        except TypeError:
            return value.__dlpack__()  # The producer predates DLPack 1.0.
    except BufferError as error:
        raise UnsupportedError(f"it cannot be exported by DLPack: {error}") from error


def _device_name(device: tuple[int, int]) -> str:
    if device[0] in _ON_HOST:
        return HOST
    if device[0] in _ON_GPU:
        return f"cuda:{device[1]}"
    raise UnsupportedError(f"DLPack device type {device[0]} is not the host or CUDA")


def _is_row_major(shape: list[int], strides: list[int]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != expected:
            return 0 in shape
        expected *= size
    return True


def _import(value: object, *, writing: bool) -> _Imported:
    owner, address, device, (code, bits, lanes), shape, strides, flags = (
        _native.from_capsule(_export(value, writing))
    )
    if (dtype := _NAMES.get((code, bits))) is None:
        name = _OTHER_CODES.get(code, f"code {code} with {{}} bits").format(bits)
        raise UnsupportedError(f"arrays of dtype {name} cannot be stored")
    if lanes == 0 or any(size < 0 for size in shape):
        raise UnsupportedError(f"shape {shape} with {lanes} lanes is malformed")
    padded = bits < 8 and bool(flags & _PADDED)
    item_bits = (8 if padded else bits) * lanes
    stored = tuple(shape)
    if lanes > 1:
        # PyTorch's pairs of 4-bit floats halve the last dimension.
        merge = bits < 8 and stored
        stored = (*stored[:-1], stored[-1] * lanes) if merge else (*stored, lanes)

    item_bytes, steps, low = item_bits // 8, None, 0
    if strides is None or _is_row_major(shape, strides):
        size, spare = divmod(math.prod(shape) * item_bits, 8)
    else:
        steps, spare = tuple(s * item_bytes for s in strides), item_bits % 8
        reaches = [(n - 1) * step for n, step in zip(shape, steps, strict=True)]
        low = sum(reach for reach in reaches if reach < 0)
        size = sum(map(abs, reaches)) + item_bytes
    if spare:
        raise UnsupportedError(f"packed {dtype} must be contiguous, in whole bytes")
    span = (address + low, size, _device_name(device))
    return _Imported(
        owner, dtype, stored, span, -low, item_bytes, tuple(shape), steps, padded, flags
    )


def source_of(value: object) -> Source:
    array = _import(value, writing=False)
    if array.strides is None and not array.padded:
        return Source(array.dtype, array.shape, array.span, array.owner, False)
    data = array.items(array.host_span()).copy(order="C")
    if array.padded:
        data = _numpy.pack(data, DTYPES[array.dtype].bits)
    region, origin = _numpy.region_of(data), origin_of(array.span[2])
    return Source(array.dtype, array.shape, region, data, True, origin)


class DlpackDestination:
    def __init__(self, value: object) -> None:
        self._array = array = _import(value, writing=True)
        if array.flags & (_READ_ONLY | _IS_COPIED):
            raise InvalidRequestError("the array is read-only")
        if array.strides is not None:
            check_not_broadcast(array.item_shape, array.strides)
        self.dtype, self.shape = array.dtype, array.shape
        self.identity: Hashable = (array.span, array.strides, self.dtype, self.shape)
        direct = array.strides is None and not array.padded
        self.region = array.span if direct else None
        _native.check_device(array.span[2])

    def check_source(self, dtype: str) -> None:
        _numpy.check_conversion(dtype, self.dtype)

    def will_change(self) -> None:
        """DLPack has no way to tell the producer."""

    def assign(self, blob: Blob) -> None:
        array, memory = self._array, blob[3]
        values: object = memory
        if array.padded:
            values = _numpy.unpack(memory, DTYPES[self.dtype].bits)
        elif blob[1] != self.dtype:
            values = _numpy.from_blob(blob).astype(_numpy.dtype_of(self.dtype))
            values = values.reshape(-1).view(np.uint8)
        # A GPU's whole span is copied out and back, so gaps keep their contents.
        span = array.host_span()
        items = array.items(span)
        items[...] = _numpy.view(values, items.dtype, items.shape)
        if array.span[2] != HOST:
            _native.copy_from_host(span.ctypes.data, array.span)
