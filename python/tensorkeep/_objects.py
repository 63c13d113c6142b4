"""The objects that a state may hold besides arrays, containers and plain values.

Each is taken apart into a tag, a label and plain contents, and is put together again
with nothing imported, and no constructor of the user's called.
"""

from __future__ import annotations

import argparse
import dataclasses
import enum
import importlib
import os
import random
import sys
from collections.abc import Callable
from pathlib import Path, PurePath
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from ._call import logger
from ._errors import quote

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


class Parts(NamedTuple):
    tag: str
    label: str  # A class, as "module:name"; or all that a path or a dtype is.
    contents: object = None


def _label_of(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__qualname__}"


def attributes_of(value: Any) -> dict[str, Any] | None:
    """Those of a dataclass or a namespace; None for anything else."""
    if isinstance(value, argparse.Namespace | SimpleNamespace):
        return vars(value)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return None
    # `__post_init__` may have added attributes, and will not run again.
    names = [field.name for field in dataclasses.fields(value)]
    names += getattr(value, "__dict__", ())
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def take_apart(value: Any) -> Parts | None:
    """None if `value` is none of these objects."""
    if isinstance(value, enum.Enum):
        return Parts("enum", _label_of(value), (value.name, value.value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return Parts(
            "named_tuple", f"{_label_of(value)}:{','.join(value._fields)}", tuple(value)
        )
    if (attributes := attributes_of(value)) is not None:
        if dataclasses.is_dataclass(value):
            return Parts("dataclass", _label_of(value), attributes)
        simple = isinstance(value, SimpleNamespace)
        return Parts("namespace", "types" if simple else "argparse", attributes)
    if isinstance(value, PurePath):
        return Parts("path", os.fspath(value))
    if type(value) is random.Random:
        return Parts("rng", "random", value.getstate())
    if isinstance(value, np.random.RandomState):
        return Parts("rng", "RandomState", value.get_state(legacy=False))
    if isinstance(value, np.random.Generator):
        return Parts("rng", "Generator", dict(value.bit_generator.state))
    if torch := sys.modules.get("torch"):
        if isinstance(value, torch.dtype):
            return Parts("torch_dtype", str(value).removeprefix("torch."))
        if isinstance(value, torch.device):
            return Parts("torch_device", str(value))
    return None


def _imported_class(label: str) -> type | None:
    """Looks only in dictionaries, since an attribute of a module may import more."""
    module, name, *_ = label.split(":")
    found: object = sys.modules.get(module)
    for step in name.split("."):
        found = getattr(found, "__dict__", {}).get(step)
    # A finalizer would run on attributes that the store chose.
    return found if isinstance(found, type) and not hasattr(found, "__del__") else None


def _warn_of_stand_in(label: str, stand_in: str) -> None:
    logger.warning(
        "class %s is not imported, or has changed, so its object is loaded as %s",
        quote(label),
        stand_in,
    )


def _build_enum(label: str, contents: Any) -> object:
    name, value = contents
    kind = _imported_class(label)
    if kind is not None and issubclass(kind, enum.Enum):
        if name in kind.__members__:
            return kind[name]
        if issubclass(kind, enum.Flag):
            return kind(value)
    _warn_of_stand_in(label, "its value")
    return value


def _build_named_tuple(label: str, items: Any) -> object:
    kind = _imported_class(label)
    fields = label.split(":")[2]
    if kind is None or not issubclass(kind, tuple) or not hasattr(kind, "_fields"):
        return tuple(items)
    if ",".join(kind._fields) != fields or len(kind._fields) != len(items):
        return tuple(items)
    return tuple.__new__(kind, items)


def _build_dataclass(label: str, attributes: Any) -> object:
    kind = _imported_class(label)
    if kind is not None and dataclasses.is_dataclass(kind):
        fields = {field.name for field in dataclasses.fields(kind) if field.init}
        built: object = object.__new__(kind)
        if fields <= attributes.keys() and hasattr(built, "__dict__"):
            vars(built).update(attributes)
            return built
        if attributes.keys() == {field.name for field in dataclasses.fields(kind)}:
            for name, value in attributes.items():
                object.__setattr__(built, name, value)
            return built
    _warn_of_stand_in(label, "a SimpleNamespace")
    return SimpleNamespace(**attributes)


def _build_rng(label: str, state: Any) -> object:
    if label == "random":
        generator = random.Random()
        generator.setstate(state)
        return generator
    if state["bit_generator"] not in _BIT_GENERATORS:
        raise ValueError(f"unknown bit generator {quote(state['bit_generator'])}")
    bits = getattr(np.random, state["bit_generator"])()
    if label == "Generator":
        bits.state = state
        return np.random.Generator(bits)
    legacy = np.random.RandomState(bits)
    legacy.set_state(state)
    return legacy


def _build_torch_dtype(label: str, _: object) -> object:
    torch = importlib.import_module("torch")
    if not isinstance(dtype := vars(torch).get(label), torch.dtype):
        raise ValueError(f"torch has no dtype {quote(label)}")
    return dtype


# By tag. Each takes the label and the contents.
BUILDERS: dict[str, Callable[[str, Any], object]] = {
    "dataclass": _build_dataclass,
    "enum": _build_enum,
    "named_tuple": _build_named_tuple,
    "namespace": lambda label, attributes: (
        SimpleNamespace if label == "types" else argparse.Namespace
    )(**attributes),
    "path": lambda label, _: Path(label),
    "rng": _build_rng,
    "torch_device": lambda label, _: importlib.import_module("torch").device(label),
    "torch_dtype": _build_torch_dtype,
}
