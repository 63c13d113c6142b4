"""Nested state as named arrays and one JSON document.

The encoding is stored, and docs/reference/python.md defines it: every later
release must read what this one writes.
"""

from __future__ import annotations

import base64
import enum
import json
import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, TypeAlias, get_args

import numpy as np

from . import _objects, _pytrees
from ._arrays import Kind
from ._errors import (
    Error,
    LimitExceededError,
    UnsupportedError,
    from_reason,
    quote,
    type_name,
)
from ._frameworks import kind_of

# A uint8 tensor, so that it survives every format that holds the others.
BLOB_NAME = "tensorkeep.structure"

# Metadata: the kind of the arrays that no structure describes, if not "numpy".
KIND_KEY = "tensorkeep.kind"

# Metadata: the `_metadata` of a flat state, which torch's `state_dict` attaches.
# Without it, `load_state_dict` assumes that each module has its oldest layout.
MODULES_KEY = "tensorkeep.modules"
_MAX_MODULES_BYTES = 256 << 10

_VERSION = 1
_MAX_DEPTH = 100
_DECODING_ERRORS = (ValueError, TypeError, KeyError, OverflowError, RecursionError)
# What NumPy and torch raise for an object that makes no sense.
_BUILDING_ERRORS = (*_DECODING_ERRORS, AttributeError, IndexError, RuntimeError)
_KINDS: tuple[Kind, ...] = get_args(Kind)
_MAPPINGS: dict[str, type[dict[Any, Any]]] = {
    "dict": dict,
    "ordered_dict": OrderedDict,
    "counter": Counter,
}
_COLLECTIONS: dict[str, Callable[[Iterable[Any]], object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}

Path: TypeAlias = tuple[object, ...]


def describe(path: Path) -> str:
    return "state" + "".join(f"[{quote(key)}]" for key in path)


@dataclass(slots=True)
class Leaf:
    """An array, and where it is in the state."""

    path: Path
    kind: Kind
    value: object
    name: str = ""


class Flattened:
    """Takes a state apart. Raises UnsupportedError for what cannot be stored."""

    def __init__(self, state: Mapping[Any, Any]) -> None:
        self.leaves: list[Leaf] = []
        self.plain_paths: list[Path] = []  # Of the values that are not arrays.
        self._size = len(state)
        self._modules = _modules_of(state)
        self._root = self._encode(state, ())
        self._name_leaves()

    def default_kind(self) -> Kind:
        kinds = {leaf.kind for leaf in self.leaves}
        if "torch" in kinds:
            return "torch"
        return "binary" if kinds == {"binary"} else "numpy"

    def document(self, metadata: dict[str, str]) -> bytes | None:
        """The JSON of the state's structure, or None for a flat state of arrays.

        A flat state's `_metadata` is added to `metadata` instead, if it is small.
        """
        kind = self.default_kind()
        if 0 < self._size == len(self.leaves) and all(
            leaf.path == (leaf.name,) and leaf.kind == kind for leaf in self.leaves
        ):
            if self._modules is None:
                return None
            modules = _dump(_encode_modules(self._modules, ()))
            if len(modules) <= _MAX_MODULES_BYTES:
                metadata[MODULES_KEY] = modules
                return None
        return _dump({"version": _VERSION, "state": self._root}).encode()

    def _encode(self, value: object, path: Path) -> object:
        value = _pytrees.plain(value)
        if kind := kind_of(value):
            self.leaves.append(Leaf(path, kind, value))
            return self.leaves[-1]
        if len(path) > _MAX_DEPTH:
            raise LimitExceededError(
                f"{describe(path[:3])} contains itself, or is over {_MAX_DEPTH} deep"
            )
        if not isinstance(value, Mapping) and (parts := _objects.take_apart(value)):
            return {parts.tag: [parts.label, self._encode(parts.contents, path)]}
        if isinstance(value, Mapping):
            tag = "dict"
            if isinstance(value, OrderedDict | Counter):
                tag = "counter" if isinstance(value, Counter) else "ordered_dict"
            pairs = [
                [_encode_key(key, path), self._encode(item, (*path, key))]
                for key, item in value.items()
            ]
            if (modules := _modules_of(value)) is not None:
                return {"state_dict": [pairs, _encode_modules(modules, path)]}
            return {tag: pairs}
        if isinstance(value, list | tuple):
            items = [self._encode(item, (*path, i)) for i, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        self.plain_paths.append(path)
        return _encode_plain(value, path)

    def _name_leaves(self) -> None:
        claims: dict[str, list[Leaf]] = {}
        for leaf in self.leaves:
            leaf.name = ".".join(map(str, leaf.path))
            claims.setdefault(leaf.name, []).append(leaf)
        for name, rivals in claims.items():
            if len(rivals) == 1 and name != BLOB_NAME:
                continue
            # The order of the keys must not decide who keeps the plain name.
            rivals.sort(key=lambda leaf: (len(leaf.path), repr(leaf.path)))
            number = 1
            for leaf in rivals if name == BLOB_NAME else rivals[1:]:
                while leaf.name in claims:
                    number += 1
                    leaf.name = f"{name}~{number}"


def _dump(node: object) -> str:
    return json.dumps(
        node, separators=(",", ":"), default=lambda leaf: {leaf.kind: leaf.name}
    )


def _modules_of(state: Mapping[Any, Any]) -> Mapping[Any, Any] | None:
    modules = getattr(state, "_metadata", None)
    is_torchs = isinstance(state, OrderedDict) and isinstance(modules, Mapping)
    return modules if is_torchs else None


def _encode_modules(modules: Mapping[Any, Any], path: Path) -> object:
    flattened = Flattened(modules)
    if flattened.leaves:
        raise UnsupportedError(f"{describe(path)}._metadata cannot hold arrays")
    return flattened._root


def with_modules(state: Mapping[Any, Any], modules: object) -> dict[Any, Any]:
    """The state as an OrderedDict with `_metadata`, as torch's `state_dict` makes."""
    marked = OrderedDict(state)
    vars(marked)["_metadata"] = modules
    return marked


def flat_state(arrays: dict[str, Any], metadata: Mapping[str, str]) -> dict[Any, Any]:
    """The state of a version that has no structure."""
    if MODULES_KEY not in metadata:
        return arrays
    try:
        modules = _decode(json.loads(metadata[MODULES_KEY]), lambda *_: None, _build)
    except _BUILDING_ERRORS as error:
        raise from_reason(
            "INVALID_TENSOR", f"metadata {MODULES_KEY!r} is malformed: {error!r}"
        ) from error
    return with_modules(arrays, modules)


def _encode_plain(value: object, path: Path) -> object:
    if value is None or isinstance(value, bool | str):
        return value
    if isinstance(value, int):
        return int(value) if abs(value) < 2**53 else {"int": hex(value)}
    if isinstance(value, float):
        number = float(value)
        return number if math.isfinite(number) else {"float": repr(number)}
    if isinstance(value, complex):
        return {"complex": [_encode_plain(v, path) for v in (value.real, value.imag)]}
    if isinstance(value, bytes | bytearray):
        return {"bytes": base64.b64encode(value).decode()}
    if isinstance(value, set | frozenset):
        # Sorted, so that the same state always has the same digest.
        members = sorted((_encode_key(member, path) for member in value), key=_dump)
        return {"set" if isinstance(value, set) else "frozenset": members}
    hint = "; give its state_dict()" if hasattr(value, "state_dict") else ""
    raise UnsupportedError(
        f"{describe(path)}: {type_name(value)} cannot be stored{hint}"
    )


def _encode_key(key: object, path: Path) -> object:
    if isinstance(key, np.number | np.bool_):
        key = key.item()  # The plain number finds the same dict entry.
    if isinstance(key, enum.Enum | PurePath) and (parts := _objects.take_apart(key)):
        return {parts.tag: [parts.label, _encode_key(parts.contents, path)]}
    if isinstance(key, tuple):
        return {"tuple": [_encode_key(part, path) for part in key]}
    if key is None or isinstance(key, str | int | float | bytes):
        return _encode_plain(key, path)
    raise UnsupportedError(f"{describe(path)}: {type_name(key)} cannot be a key")


class Structure:
    """A stored document. Raises if it is malformed, or of a later version."""

    def __init__(self, document: bytes) -> None:
        self.kinds: dict[str, Kind] = {}  # By blob name.
        try:
            parsed = json.loads(document)
            if parsed["version"] != _VERSION:
                raise from_reason(
                    "NEWER_FORMAT",
                    f"the state has encoding {quote(parsed['version'])}, and this "
                    f"release reads {_VERSION}; upgrade tensorkeep",
                )
            self._root = parsed["state"]
            if not isinstance(_decode(self._root, self._note), dict):
                raise ValueError("the state is not a mapping")
        except Error:
            raise
        except _DECODING_ERRORS as error:
            raise _malformed(repr(error)) from error

    def _note(self, name: str, kind: Kind) -> object:
        self.kinds[name] = kind
        return []  # Unhashable like an array, so that using it as a key fails.

    def outline(self) -> dict[Any, Any]:
        """The state with each array's blob name in its place, and objects in parts."""
        state: dict[Any, Any] = _decode(self._root, lambda name, _: name)
        return state

    def build(self, arrays: Mapping[str, object]) -> dict[Any, Any]:
        for name in self.kinds.keys() - arrays.keys():
            raise _malformed(f"it names blob {quote(name)}, which is missing")
        try:
            state: dict[Any, Any] = _decode(
                self._root, lambda name, _: arrays[name], _build
            )
        except _BUILDING_ERRORS as error:
            raise _malformed(repr(error)) from error
        return state


def _malformed(cause: str) -> Error:
    return from_reason("INVALID_TENSOR", f"blob {BLOB_NAME!r} is malformed: {cause}")


def _build(parts: _objects.Parts) -> object:
    return _objects.BUILDERS[parts.tag](parts.label, parts.contents)


def _decode(
    node: Any,
    array: Callable[[str, Kind], object],
    build: Callable[[_objects.Parts], object] = lambda parts: parts,
) -> Any:
    """By default objects stay in parts, which is enough to check a document."""

    def inner(part: object) -> Any:
        return _decode(part, array, build)

    if isinstance(node, list):
        return [inner(item) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag in _KINDS:
        return array(body, tag)
    if tag in _MAPPINGS:
        return _MAPPINGS[tag]({inner(key): inner(item) for key, item in body})
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](inner(item) for item in body)
    if tag in _objects.BUILDERS:
        label, contents = body
        return build(_objects.Parts(tag, label, inner(contents)))
    if tag == "state_dict":
        pairs, modules = body
        return with_modules(inner({"dict": pairs}), inner(modules))
    if tag == "complex":
        return complex(*inner(body))
    if tag == "int":
        return int(body, 16)
    if tag == "float":
        return float(body)
    if tag == "bytes":
        return base64.b64decode(body, validate=True)
    raise ValueError(f"unknown tag {quote(tag)}")


def stored_kind(metadata: Mapping[str, str]) -> Kind:
    word = metadata.get(KIND_KEY)
    return word if word in _KINDS else "numpy"


def _children(state: object) -> Iterator[tuple[str, object]]:
    items: Iterable[tuple[object, object]] = ()
    if isinstance(state, Mapping):
        items = state.items()
    elif isinstance(state, list | tuple):
        items = enumerate(state)
    elif attributes := _objects.attributes_of(state):
        items = attributes.items()
    return ((str(key), value) for key, value in items)


def entries_under(state: object, prefix: str) -> Iterator[tuple[str, object]]:
    """The values whose dotted names start with `prefix`, by the rest of the name."""
    for name, value in _children(state):
        if name.startswith(prefix):
            yield name.removeprefix(prefix), value
        elif prefix.startswith(f"{name}."):
            yield from entries_under(value, prefix.removeprefix(f"{name}."))


def modules_under(state: object, prefix: str) -> dict[str, Any] | None:
    """The `_metadata` that goes with `entries_under`, if the state has any."""
    if isinstance(state, Mapping) and (modules := _modules_of(state)) is not None:
        return {
            f"{path}.".removeprefix(prefix).removesuffix("."): entry
            for path, entry in modules.items()
            if f"{path}.".startswith(prefix)
        }
    for name, value in _children(state):
        if prefix.startswith(f"{name}."):
            rest = prefix.removeprefix(f"{name}.")
            if (found := modules_under(value, rest)) is not None:
                return found
    return None
