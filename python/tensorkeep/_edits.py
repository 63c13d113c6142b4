"""What `derive` takes in place of a whole tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True, slots=True)
class Append:
    """Rows to add after a tensor's last. They need its dtype and its other sizes."""

    values: object


@dataclass(frozen=True, slots=True)
class Box:
    """New values for a box of a tensor. They need its dtype and rank.

    `at` is where they begin, in the leading dimensions; in the others, at 0.
    """

    values: object
    at: int | Sequence[int]


Edit: TypeAlias = Append | Box
