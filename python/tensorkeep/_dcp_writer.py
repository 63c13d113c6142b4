"""Writes a distributed checkpoint as one upload, which all ranks write to."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch.distributed.checkpoint import storage
from torch.distributed.checkpoint.default_planner import DefaultSavePlanner
from torch.distributed.checkpoint.metadata import Metadata
from torch.distributed.checkpoint.planner import SavePlan, SavePlanner, WriteItem
from torch.distributed.checkpoint.storage import WriteResult
from torch.futures import Future

from . import _dcp, _native, _numpy, _torch
from ._arguments import Refs, Seconds, text, write_args
from ._arrays import Region, Tile
from ._call import Call, call_args, log_notices
from ._client import Client
from ._errors import (
    Error,
    InvalidRequestError,
    LimitExceededError,
    UnsupportedError,
    about,
    quote,
)
from ._structure import KIND_KEY
from ._types import Version

_FIRST_SAFE_TORCH = "2.7"
_ABORT_SECONDS = 2
_MAX_PARTS = 1_000_000


class _Batch:
    """What one call writes, and the objects that keep its memory alive."""

    def __init__(self) -> None:
        self.tiles: list[Tile] = []
        self.objects: list[tuple[str, str, Region]] = []
        self.owners: list[object] = []
        self.copied_bytes = 0

    def add_object(self, name: str, type_name: str, data: bytes) -> int:
        array = np.frombuffer(data, np.uint8)
        self.objects.append((name, type_name, _numpy.region_of(array)))
        self.owners.append(array)
        self.copied_bytes += len(data)
        return len(data)

    def add(self, item: WriteItem, data: Any, borrows: bool) -> int:
        """Returns the item's size."""
        name = text(item.index.fqn, "a name")
        if isinstance(data, io.BytesIO):
            return self.add_object(name, _dcp.OBJECT_TYPE, data.getvalue())
        source = _torch.source_of(data, {})
        whole, start = source.shape, (0,) * len(source.shape)
        if (placed := item.tensor_data) is not None:
            whole = _dcp.in_elements(source.dtype, placed.size)
            start = _dcp.in_elements(source.dtype, placed.chunk.offsets)
        tile = (name, source.dtype, whole, start, source.shape, source.region)
        self.tiles.append(tile)
        self.owners.append(source.owner)
        self.copied_bytes += source.region[1] if source.private or not borrows else 0
        return source.region[1]


class StorageWriter(_dcp.Checkpoint, storage.StorageWriter):
    """Saves the shards of all ranks as one version, or nothing.

    Attributes:
        version: On the coordinator, the version that the last save made. Every
            rank finds it in the `storage_data` of the save's result.
    """

    def __init__(
        self,
        client: Client,
        ref: str | None = None,
        *,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        timeout: Seconds | None = None,
    ) -> None:
        """The options are those of `Client.save`; `timeout` is for each step."""
        _dcp.require_torch(
            _FIRST_SAFE_TORCH,
            "its async_save stores tensors while training changes them",
        )
        super().__init__(client, ref)
        self._args = write_args(
            metadata, ttl, keep_last, None, message=message, parents=parents
        )
        self._args[0][KIND_KEY] = "torch"
        self._call = call_args(timeout)
        self.version: Version | None = None

    def set_up_storage_writer(
        self, is_coordinator: bool, *args: Any, **kwargs: Any
    ) -> None:
        if not kwargs.get("use_collectives", True):
            raise UnsupportedError("ranks need collectives to save one version")
        self.version = None

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        return plan

    def prepare_global_plan(self, plans: list[SavePlan]) -> list[SavePlan]:
        if (count := sum(len(plan.items) for plan in plans)) >= _MAX_PARTS:
            raise LimitExceededError(
                f"the ranks have {count} shards, and a version takes under {_MAX_PARTS}"
            )
        native = self._connection._client()
        ref = self._given_ref()
        call = Call(ref, self._call[0])
        self._connection._saves.wait(_native.model_of(ref).__eq__, call)
        upload = native.begin_upload(ref, self._args, call.args())
        # The upload's id travels with the plans and results, since saves may overlap.
        return [dataclasses.replace(plan, storage_data=upload) for plan in plans]

    def write_data(
        self, plan: SavePlan, planner: SavePlanner
    ) -> Future[list[WriteResult]]:
        upload, results = plan.storage_data, []
        with self._abort_on_failure(upload):
            # A cached plan would name the last save's upload.
            if getattr(planner, "_enable_plan_caching", False):
                raise UnsupportedError("save with enable_plan_caching=False")
            # Another planner may make each tensor as it is asked for.
            borrows = type(planner) is DefaultSavePlanner
            batch = _Batch()
            for item in plan.items:
                try:
                    size = batch.add(item, planner.resolve_data(item), borrows)
                except Error as error:
                    raise about(quote(item.index.fqn), error) from error.__cause__
                results.append(WriteResult(item.index, size, upload))
                if batch.copied_bytes >= _dcp.STAGING_BYTES:
                    self._send(upload, batch)
                    batch = _Batch()
            self._send(upload, batch)
        return _dcp.completed(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        upload = next((each[0].storage_data for each in results if each), None)
        if upload is None:
            raise InvalidRequestError("the state is empty")
        with self._abort_on_failure(upload):
            batch = _Batch()
            if paths := _nested_paths(metadata.planner_data):
                document = json.dumps(paths, sort_keys=True).encode()
                batch.add_object(_dcp.PATHS_BLOB, _dcp.PATHS_TYPE, document)
            self._send(upload, batch)
            native = self._connection._client()
            self.version, notices = native.commit_upload(upload, self._call)
        # torch hands this back to every rank, even from a process of its own.
        metadata.storage_data = self.version
        log_notices(notices)

    def _send(self, upload: str, batch: _Batch) -> None:
        if batch.owners:
            native = self._connection._client()
            native.write_upload(upload, batch.tiles, batch.objects, self._call)

    @contextlib.contextmanager
    def _abort_on_failure(self, upload: str) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with contextlib.suppress(Error):  # The upload then expires.
                native = self._connection._client()
                native.abort_upload(upload, call_args(_ABORT_SECONDS))
            raise


def _nested_paths(planner_data: object) -> dict[str, Any]:
    """The default planner's path for each name that is nested in the state."""
    if planner_data is None:
        return {}
    if not isinstance(planner_data, Mapping) or not all(
        isinstance(path, tuple) for path in planner_data.values()
    ):
        raise UnsupportedError("only the default planner's planner_data can be saved")
    return {name: path for name, path in planner_data.items() if path != (name,)}
