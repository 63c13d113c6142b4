"""Descriptions of arrays that do not depend on their framework."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias

from . import _native
from ._errors import InvalidRequestError
from ._types import Quantization

HOST = "cpu"

# An address, a size in bytes, and a device as this process names it.
Region: TypeAlias = tuple[int, int, str]

# A name, a dtype (None unless it is a tensor), a shape, the stored bytes, and
# the scales and zero points if it is quantized.
Blob: TypeAlias = tuple[
    str, str | None, tuple[int, ...], _native.Memory, Quantization | None
]

# A tensor's name, dtype and shape; then the start, shape and memory of one tile of it.
Tile: TypeAlias = tuple[str, str, Sequence[int], Sequence[int], Sequence[int], Region]

# The type that a value is loaded as. "scalar" is a NumPy scalar, and "binary" a NumPy
# array of bytes. Saved versions contain these words, so they must not change.
Kind: TypeAlias = Literal["numpy", "torch", "scalar", "binary"]

# The type and number of a device.
Origin: TypeAlias = tuple[str, int | None]


class Source(NamedTuple):
    """An array to save, as little-endian row-major bytes."""

    dtype: str
    shape: tuple[int, ...]
    region: Region
    owner: object  # Keeps the region alive.
    private: bool  # Whether it is a copy on the host, which no user can change.
    origin: Origin | None = None  # The device that a private copy was made from.


class Destination(Protocol):
    """An array to fill. The constructor raises unless the array is writable."""

    dtype: str  # The dtype and shape are the stored ones.
    shape: tuple[int, ...]
    identity: Hashable  # Equal for tied weights.
    region: Region | None  # None unless stored bytes can be written to it unconverted.

    def check_source(self, dtype: str) -> None:
        """Raises unless `assign` can convert from this dtype."""

    def will_change(self) -> None:
        """Called before anything is written."""

    def assign(self, blob: Blob) -> None:
        """Copies a blob on the host in, converting it."""


def check_not_broadcast(shape: Sequence[int], strides: Sequence[int]) -> None:
    pairs = zip(shape, strides, strict=True)
    if 0 not in shape and any(size > 1 and step == 0 for size, step in pairs):
        raise InvalidRequestError("it is broadcast, so its elements share memory")


def origin_of(device: str) -> Origin | None:
    kind, _, number = device.partition(":")
    return None if kind == HOST else (kind, int(number) if number else None)


def on_host(memory: _native.Memory) -> _native.Memory:
    if memory.device == HOST:
        return memory
    return _native.copy_to_host(memory.region)
