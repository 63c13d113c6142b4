"""Validates users' arguments, and converts them to what the extension takes."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from numbers import Real
from typing import TypeAlias, TypeVar

import numpy as np

from ._errors import InvalidNameError, InvalidRequestError, quote, type_name
from ._types import Version

LocalPath: TypeAlias = str | os.PathLike[str]
Ref: TypeAlias = str | Version
Seconds: TypeAlias = float | timedelta
# Metadata, ttl, device, the ref and set to derive from, keep_last, the base, the
# message and the parents.
WriteArgs: TypeAlias = tuple[
    dict[str, str], float | None, str, str, str, int, str, str, list[str]
]
Refs: TypeAlias = Ref | Iterable[Ref]

# Metadata keys that start with this are the package's own.
RESERVED_PREFIX = "tensorkeep."

_SERVER_DEVICES = re.compile(r"|cpu|cuda(:\d+)?|GPU-.*|as-saved")
_V = TypeVar("_V")


def text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a str, not {type_name(value)}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidNameError(f"{what} {quote(value)} is not UTF-8") from None
    return value


def optional_text(value: object, what: str) -> str:
    return "" if value is None else text(value, what)


def texts(values: str | Iterable[str], what: str) -> list[str]:
    """A lone string is one item, not a list of letters."""
    return [text(v, what) for v in ([values] if isinstance(values, str) else values)]


def encoded_path(path: LocalPath) -> bytes:
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise InvalidNameError(f"{quote(path)} is not a path")
    return encoded


def ref_text(ref: Ref) -> str:
    """A `Version` is named by its number and its digest, which must both match."""
    return f"{ref.ref}@{ref.digest}" if isinstance(ref, Version) else text(ref, "a ref")


def read_ref(version: Version) -> str:
    """The ref for a read's later calls, which works even if the version is deleted."""
    return f"{ref_text(version)}?deleted"


def optional_ref(ref: Ref | None) -> str:
    return "" if ref is None else ref_text(ref)


def dtype_text(dtype: object) -> str:
    """A dtype's name, from a str, or NumPy's or torch's own; empty for None."""
    if dtype is None:
        return ""
    if type_name(dtype) == "torch.dtype":
        return str(dtype).removeprefix("torch.")
    if isinstance(dtype, np.dtype | type):
        return str(np.dtype(dtype).name)
    return text(dtype, "dtype")


def device_text(device: object) -> str:
    """A device's name, from a str, a GPU's number or a torch.device; empty for None."""
    if device is None:
        return ""
    if type(device) is int:
        return f"cuda:{device}"
    if type_name(device) == "torch.device":
        return str(device)
    return text(device, "a device")


def seconds(value: object, what: str) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if not isinstance(value, Real) or isinstance(value, bool):
        raise TypeError(f"{what} must be seconds or a timedelta, not {quote(value)}")
    if not float(value) >= 0:
        raise InvalidRequestError(f"{what} must be 0 or more, not {value}")
    return float(value)


def count(value: int, what: str, least: int, most: int = 2**63) -> int:
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{what} must be an int, not {type_name(value)}")
    if value < least:
        raise InvalidRequestError(f"{what} must be at least {least}, not {value}")
    if value > most:
        raise InvalidRequestError(f"{what} must be at most {most}, not {value}")
    return value


def lifetime(value: Seconds | None, what: str) -> float | None:
    if (checked := None if value is None else seconds(value, what)) == 0:
        raise InvalidRequestError(f"{what} must be above 0")
    return checked


def kept_count(keep_last: int | None) -> int:
    """The API has 0 for None, so a user's 0 would silently keep everything."""
    return 0 if keep_last is None else count(keep_last, "keep_last", 1, 2**32 - 1)


def mapping(values: Mapping[str, _V], what: str) -> Mapping[str, _V]:
    if not isinstance(values, Mapping):
        raise TypeError(f"{what} must be a mapping, not {type_name(values)}")
    return values


def text_map(values: Mapping[str, str] | None, what: str) -> dict[str, str]:
    if not values:
        return {}
    return {
        text(key, f"a key of {what}"): text(value, f"{what}[{quote(key)}]")
        for key, value in mapping(values, what).items()
    }


def write_args(
    metadata: Mapping[str, str] | None,
    ttl: Seconds | None,
    keep_last: int | None,
    server_device: object,
    derive_from: Ref | None = None,
    derive_set: str | None = None,
    base: Ref | None = None,
    *,
    message: str | None,
    parents: Refs,
) -> WriteArgs:
    checked = text_map(metadata, "metadata")
    for key in checked:
        if key.startswith(RESERVED_PREFIX):
            raise InvalidNameError(
                f"metadata key {quote(key)}: {RESERVED_PREFIX!r} is a reserved prefix"
            )
    if not _SERVER_DEVICES.fullmatch(device := device_text(server_device)):
        raise InvalidRequestError(
            f"unknown device {quote(device)}; devices are named cpu or cuda:N"
        )
    source = optional_ref(derive_from)
    if not source and (derive_from is not None or derive_set):
        raise InvalidRequestError("name the version to derive from")
    weight_set = optional_text(derive_set, "set")
    return (
        checked,
        lifetime(ttl, "ttl"),
        device,
        source,
        weight_set,
        kept_count(keep_last),
        optional_ref(base),
        optional_text(message, "message"),
        [ref_text(ref) for ref in ([parents] if isinstance(parents, Ref) else parents)],
    )


def users_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    return {k: v for k, v in metadata.items() if not k.startswith(RESERVED_PREFIX)}
