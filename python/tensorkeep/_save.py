"""Turns a user's arrays and files into one write through the extension."""

from __future__ import annotations

import operator
import os
import re
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from . import _native, _numpy, _pytrees
from ._arguments import WriteArgs, count, mapping, text
from ._arrays import Kind, Source, origin_of
from ._call import Call, log_notices
from ._edits import Append, Box, Edit
from ._errors import (
    Error,
    InvalidNameError,
    InvalidRequestError,
    UnsupportedError,
    about,
    from_reason,
    quote,
    type_name,
)
from ._frameworks import kind_of, source_of
from ._structure import BLOB_NAME, KIND_KEY, Flattened, describe
from ._types import Version

FileContent: TypeAlias = str | bytes | bytearray | memoryview | os.PathLike[str]

# The name of the one blob that `put` stores, as in the C++ client.
VALUE_NAME = "value"

# The key ends in a tensor's name; the value names the tensor that it is tied to.
_TIED_KEY_PREFIX = "tensorkeep.tied."
# A limit, so that ties leave most of a version's metadata to the user.
_MAX_TIE_CHARACTERS = 200_000

# The value names the file that `pull` writes for a saved state.
_WEIGHTS_FILE_KEY = "tensorkeep.weights_file"
_WEIGHTS_FILE = re.compile(r"([^/]+)\.safetensors")
_MAX_WEIGHTS_FILE_BYTES = 200


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        missing = isinstance(error, FileNotFoundError)
        raise from_reason(
            "FILE_NOT_FOUND" if missing else "IO_ERROR",
            f"cannot read {quote(str(path))}: {error.strerror}",
        ) from error


def _check_not_a_path(path: str, content: str) -> None:
    """A str is the content, so a path given as one would be stored as its name."""
    if os.path.basename(content) == os.path.basename(path) and os.path.isfile(content):
        raise InvalidRequestError(
            f"file {quote(path)} would hold the text {quote(content)}; give a "
            "pathlib.Path to store that file, or bytes to store the text"
        )


def array_source(array: object, hint: str = "") -> tuple[Source, Kind]:
    """One array's bytes, and the kind that it comes back as."""
    if (kind := kind_of(array)) is None:
        hint = hint if isinstance(array, Mapping) else ""
        raise UnsupportedError(f"{type_name(array)} is not an array{hint}")
    return source_of(array, {}), "numpy" if kind == "scalar" else kind


def _start_of(edit: Edit, rank: int) -> list[int]:
    """Where the values begin in each dimension; empty to append them."""
    if isinstance(edit, Append):
        return []
    at: Any = edit.at
    # An array of rank 0 is one number, though its class is iterable.
    if not isinstance(at, Iterable) or getattr(at, "ndim", None) == 0:
        at = [at]
    start = [count(operator.index(position), "at", 0) for position in at]
    return start + [0] * (rank - len(start))


class Write:
    """One version's content, checked and ready. Borrows the caller's arrays."""

    def __init__(self, ref: str, args: WriteArgs) -> None:
        # Checked now, since a background save would report errors only later.
        _native.check_write(ref, args[0])
        self.ref = ref
        self.model = _native.model_of(ref)
        self._args = args
        self._tensors: dict[str, Source] = {}
        self._files: dict[str, _numpy.Array] = {}
        self._edits: list[tuple[str, str, list[int]]] = []
        self._stem = "model"

    def add_array(self, array: object) -> None:
        self._tensors[VALUE_NAME], kind = array_source(array, "; use save")
        self._record(kind)

    def add_state(self, state: Any) -> None:
        if hasattr(state, "state_dict") and not isinstance(state, Mapping):
            state = state.state_dict()
        if kind_of(state) is None:
            state = _pytrees.plain(state)
        if not isinstance(state, Mapping):
            hint = "; use put" if kind_of(state) else ""
            raise UnsupportedError(
                f"a state must be a mapping, not {type_name(state)}{hint}"
            )
        flattened = Flattened(state)
        copies: dict[Hashable, Source] = {}
        for leaf in flattened.leaves:
            try:
                self._tensors[text(leaf.name, "name")] = source_of(leaf.value, copies)
            except Error as error:
                raise about(describe(leaf.path), error) from error.__cause__
        self._record_ties(
            n.name for n in flattened.leaves if kind_of(n.value) == "torch"
        )
        if document := flattened.document(self._args[0]):
            source = _numpy.source_of(np.frombuffer(document, np.uint8))
            self._tensors[BLOB_NAME] = source._replace(private=True)
        self._record(flattened.default_kind())

    def add_replacements(self, arrays: Mapping[str, object]) -> None:
        for name, array in mapping(arrays, "arrays").items():
            text(name, "name")
            try:
                edits: Any = array if isinstance(array, list | tuple) else [array]
                if edits and all(isinstance(edit, Append | Box) for edit in edits):
                    for edit in edits:
                        self._add_edit(name, edit)
                else:
                    self._tensors[name] = array_source(array)[0]
            except Error as error:
                raise about(quote(name), error) from error.__cause__

    def _add_edit(self, target: str, edit: Edit) -> None:
        name = f"tensorkeep.edit.{len(self._edits)}"
        source = self._tensors[name] = array_source(edit.values)[0]
        self._edits.append((name, target, _start_of(edit, len(source.shape))))

    def name_weights(self, name: str | None, files: Mapping[str, object]) -> None:
        """Sets the file that the state is pulled as. Call it before `add_files`."""
        if name is None:
            name = "adapter_model.safetensors"  # Where PEFT looks.
            if "adapter_config.json" not in files or files.keys() & {
                name,
                "config.json",
            }:
                return
        _native.check_file_path(text(name, "weights_file"))
        match = _WEIGHTS_FILE.fullmatch(name)
        if not match or len(name.encode()) > _MAX_WEIGHTS_FILE_BYTES:
            raise InvalidNameError(
                f"weights_file {quote(name)} must be NAME.safetensors, in no folder, "
                f"of at most {_MAX_WEIGHTS_FILE_BYTES} bytes"
            )
        self._stem = match[1]
        self._args[0][_WEIGHTS_FILE_KEY] = name

    def add_files(self, files: Mapping[str, FileContent]) -> None:
        pulled = re.escape(self._stem) + r"(-\d+-of-\d+)?\.safetensors(\.index\.json)?"
        for path, content in files.items():
            _native.check_file_path(text(path, "a file's path"))
            if self._tensors and re.fullmatch(pulled, path):
                raise InvalidNameError(
                    f"file {quote(path)} would hide the state's own tensors in a "
                    "pull; leave it out, or give another weights_file"
                )
            if isinstance(content, str):
                _check_not_a_path(path, content)
                data = content.encode()
            elif isinstance(content, os.PathLike):
                data = _read(Path(content))
            elif isinstance(content, bytes | bytearray | memoryview):
                data = bytes(content)
            else:
                raise TypeError(
                    f"file {quote(path)} must be text, bytes or a pathlib.Path, "
                    f"not {type_name(content)}"
                )
            self._files[path] = np.frombuffer(data, np.uint8)

    def _record(self, kind: Kind) -> None:
        if kind != "numpy":
            self._args[0][KIND_KEY] = kind

    def _record_ties(self, names: Iterable[str]) -> None:
        """Records tied weights in the metadata, so that they stay tied."""
        firsts: dict[Hashable, str] = {}
        room = _MAX_TIE_CHARACTERS
        for name in names:
            dtype, shape, region, *_ = self._tensors[name]
            first = firsts.setdefault((dtype, shape, region), name)
            if first == name or 0 in shape:
                continue
            key = _TIED_KEY_PREFIX + name
            if (room := room - len(key) - len(first)) < 0:
                return
            self._args[0][key] = first

    def snapshot(self, snapshots: _native.Snapshots) -> None:
        """Copies the borrowed arrays to the host, so the caller may change them."""
        shared = {n: s for n, s in self._tensors.items() if not s.private}
        regions = list(dict.fromkeys(source.region for source in shared.values()))
        copies = dict(zip(regions, snapshots.take(regions), strict=True))
        for name, (dtype, shape, region, *_) in shared.items():
            copy = copies[region]
            origin = origin_of(region[2])
            self._tensors[name] = Source(dtype, shape, copy.region, copy, True, origin)

    def send(self, native: _native.Client, call: Call) -> Version:
        """Saves the content, then frees it, since a traceback may keep this object."""
        try:
            with call:
                version, notices = native.save(
                    self.ref,
                    [
                        (name, s.dtype, s.shape, s.region, s.origin)
                        for name, s in self._tensors.items()
                    ],
                    [(path, _numpy.region_of(d)) for path, d in self._files.items()],
                    self._edits,
                    self._args,
                    call.args(),
                )
        finally:
            self.discard()
        log_notices(notices)
        return version

    def discard(self) -> None:
        self._tensors.clear()
        self._files.clear()
