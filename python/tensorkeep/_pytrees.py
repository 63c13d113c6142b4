"""JAX's pytrees. Saving one imports nothing, since its owner has imported JAX."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import MismatchError, quote, type_name
from ._objects import attributes_of


def _is_key(value: Any) -> bool:
    dtypes = sys.modules["jax"].dtypes
    return bool(dtypes.issubdtype(value.dtype, dtypes.prng_key))


def _split(tree: object) -> tuple[dict[object, Any], Any] | None:
    """A node's children by key, and the treedef that joins them; None for a leaf."""
    util = sys.modules["jax"].tree_util
    pairs, treedef = util.tree_flatten_with_path(tree, lambda part: part is not tree)
    if pairs and pairs[0][0] == ():
        return None
    keys = (
        getattr(k, "name", getattr(k, "key", getattr(k, "idx", k))) for (k,), _ in pairs
    )
    return dict(zip(keys, (child for _, child in pairs), strict=True)), treedef


def plain(value: Any) -> Any:
    """A pytree's own kind of node as a dict, and a JAX array in a form for DLPack.

    Anything else is returned as it is.
    """
    jax = sys.modules.get("jax")
    if jax is None or value is None or isinstance(value, Mapping | list | tuple):
        return value
    if isinstance(value, jax.Array):
        array = jax.random.key_data(value) if _is_key(value) else value
        return array if len(array.devices()) == 1 else np.asarray(array)
    node = _split(value)
    return value if node is None else node[0]


def _fit_array(template: Any, stored: object, where: str) -> object:
    jax = importlib.import_module("jax")
    is_key = _is_key(template)
    wanted = jax.eval_shape(jax.random.key_data, template) if is_key else template
    if isinstance(stored, int | float) and wanted.shape == ():
        stored = np.array(stored, wanted.dtype)  # Such as a step that is still 0.
    if not isinstance(stored, np.ndarray | np.generic):
        raise MismatchError(f"{where} is {type_name(stored)}, and not an array")
    if (stored.dtype, stored.shape) != (wanted.dtype, wanted.shape):
        raise MismatchError(
            f"{where} is {stored.dtype} {stored.shape}, and the template has "
            f"{wanted.dtype} {wanted.shape}"
        )
    if is_key:
        stored = jax.random.wrap_key_data(stored, dtype=template.dtype)
    return jax.device_put(stored, template.sharding)


def fit(template: Any, stored: Any, where: str = "state") -> Any:
    """A pytree like `template`, with the values of a state of NumPy arrays."""
    jax = importlib.import_module("jax")
    if isinstance(template, jax.Array | jax.ShapeDtypeStruct):
        return _fit_array(template, stored, where)
    if template is None or (node := _split(template)) is None:
        return stored
    children, treedef = node
    if isinstance(stored, list | tuple) and len(stored) == len(children):
        stored = dict(zip(children, stored, strict=True))
    elif (attributes := attributes_of(stored)) is not None:
        stored = attributes
    if not isinstance(stored, Mapping):
        raise MismatchError(
            f"{where} does not have the {len(children)} parts of the template"
        )
    for key in children.keys() ^ stored.keys():
        owner = "template" if key in children else "stored state"
        raise MismatchError(f"{where}[{quote(key)}] is only in the {owner}")
    return treedef.unflatten(
        fit(child, stored[key], f"{where}[{quote(key)}]")
        for key, child in children.items()
    )
