"""Splits a NumPy-style index into a box to fetch and steps to apply locally."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from ._errors import InvalidSliceError, quote, type_name
from ._numpy import Array


class Selection(NamedTuple):
    box: tuple[tuple[int, int], ...]  # The smallest box with every selected element.
    steps: tuple[int, ...]  # One for each dimension; a negative one starts at the end.
    shape: tuple[int, ...]  # Of the result.
    keeps_rows: bool  # Whether the last dimension stays whole, and stays last.


def _integer(item: Any, axis: int, size: int) -> int:
    # NumPy and torch read a bool or an array as a mask or a list.
    if isinstance(item, bool | np.bool_) or getattr(item, "shape", ()) != ():
        raise _unsupported(item)
    try:
        position = operator.index(item)
    except TypeError:
        raise _unsupported(item) from None
    if not -size <= position < size:
        raise InvalidSliceError(
            f"index {position} is outside dimension {axis}, of size {size}"
        )
    return position % size


def _unsupported(item: object) -> InvalidSliceError:
    return InvalidSliceError(
        f"an index is made of ints, slices, ... and None, not {type_name(item)}; "
        "only its first item may be a list of rows"
    )


def _spell_out(index: object, rank: int) -> list[object]:
    """Expands `...` and missing items, so that each dimension has an item."""
    items = list(index) if isinstance(index, tuple) else [index]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    if len(ellipses) > 1:
        raise InvalidSliceError("an index may have only one '...'")
    given = sum(item is not None and item is not Ellipsis for item in items)
    if given > rank:
        raise InvalidSliceError(f"{given} indices are too many for rank {rank}")
    at = ellipses[0] if ellipses else len(items)
    items[at : at + 1] = [slice(None)] * (rank - given)
    return items


def split_rows(index: object, shape: tuple[int, ...]) -> tuple[Array | None, object]:
    """The rows that an index begins by listing, if any, and the index with all rows."""
    items: tuple[Any, ...] = index if isinstance(index, tuple) and index else (index,)
    first, *rest = items
    is_list = isinstance(first, list | range) or getattr(first, "ndim", 0) > 0
    if not is_list or not shape:
        return None, index
    try:
        rows = np.asarray(first.tolist() if hasattr(first, "cpu") else first)
    except ValueError:
        raise InvalidSliceError("the list of rows is ragged") from None
    size = shape[0]
    if rows.dtype == bool:
        if rows.shape != (size,):
            raise InvalidSliceError(f"a mask of {rows.shape} cannot select {size} rows")
        rows = np.flatnonzero(rows)
    if rows.size and rows.dtype.kind not in "iu":
        raise InvalidSliceError(f"rows are listed as ints, not as {rows.dtype}")
    for row in [rows.min(), rows.max()] if rows.size else []:
        _integer(int(row), 0, size)
    return rows.astype(np.int64) % max(size, 1), (slice(None), *rest)


def select(index: object, shape: tuple[int, ...]) -> Selection:
    box: list[tuple[int, int]] = []
    steps, result, keeps_rows = [], [], False
    for item in _spell_out(index, len(shape)):
        keeps_rows = False
        if item is None:
            result.append(1)
            continue
        size = shape[len(box)]
        if isinstance(item, slice):
            try:
                taken = range(size)[item]
            except (TypeError, ValueError) as error:
                raise InvalidSliceError(f"{quote(item)}: {error}") from None
            result.append(len(taken))
            keeps_rows = taken == range(size)
        else:
            position = _integer(item, len(box), size)
            taken = range(position, position + 1)
        ends = [*taken[:1], *taken[-1:]]
        box.append((min(ends), max(ends) + 1) if taken else (0, 0))
        steps.append(taken.step if len(taken) > 1 else 1)
    return Selection(tuple(box), tuple(steps), tuple(result), keeps_rows)
