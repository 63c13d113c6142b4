"""`AsyncClient`, for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import weakref
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _native
from ._arguments import Ref, count
from ._client import Client, State
from ._errors import InvalidRequestError
from ._reader import LazyTensor, Reader
from ._types import Changes, Copied, Version

_P = ParamSpec("_P")
_T = TypeVar("_T")

_CLOSED = "the client is closed"
_clients: weakref.WeakSet[AsyncClient] = weakref.WeakSet()


async def _run_on(
    threads: ThreadPoolExecutor, work: Callable[[], _T], cancelled: _native.Flag
) -> _T:
    def run() -> _T:
        cancelled.cancel_this_thread()
        return work()

    try:
        job = threads.submit(run)
    except RuntimeError:
        raise InvalidRequestError(_CLOSED) from None
    outcome = asyncio.wrap_future(job)
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        cancelled.set()
        if not job.cancel():
            ended = asyncio.gather(outcome, return_exceptions=True)
            # However often the task is cancelled, the call still has its arrays.
            while not ended.done():
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.shield(ended)
        raise


def _awaitable(
    method: Callable[Concatenate[Client, _P], _T],
) -> Callable[Concatenate[AsyncClient, _P], Coroutine[Any, Any, _T]]:
    @functools.wraps(method)
    async def call(self: AsyncClient, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await self._run(lambda: method(self._client, *args, **kwargs))

    return call


class AsyncClient:
    """`Client` for asyncio: the same methods, awaited.

    All calls share a few threads, and the others wait for their turn with none.
    Cancelling a task cancels its call. The task ends only once the call has let go of
    its arrays, and a cancelled write has made a whole version or none.
    """

    def __init__(
        self, address: str | None = None, *, max_calls: int = 8, **options: Any
    ) -> None:
        """Takes `Client`'s arguments, and how many calls may run at once."""
        self._client = Client(address, **options)
        self._max_calls = count(max_calls, "max_calls", 1)
        self._closed = False
        self._reset_threads()
        _clients.add(self)

    def _reset_threads(self) -> None:
        self._threads = ThreadPoolExecutor(self._max_calls, "tensorkeep-async")
        self._watches: dict[ThreadPoolExecutor, _native.Flag] = {}

    @property
    def address(self) -> str:
        return self._client.address

    async def close(self) -> None:
        """Refuses new calls, ends the watches, and waits for the calls so far."""
        self._closed = True
        watches = self._watches.copy()
        for cancelled in watches.values():
            cancelled.set()

        def finish() -> None:
            for threads in (*watches, self._threads):
                threads.shutdown()
            self._client.close()

        await asyncio.to_thread(finish)

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"AsyncClient({self.address!r})"

    async def save(self, ref: str, state: State, **options: Any) -> Version:
        """As `Client.save`. Do not change the state until it returns."""
        save = functools.partial(self._client.save, ref, state, wait=True, **options)
        version: Version = await self._run(save)
        return version

    async def copy(self, ref: Ref, to: AsyncClient | Client, **options: Any) -> Copied:
        """As `Client.copy`."""
        target = to._client if isinstance(to, AsyncClient) else to
        return await self._run(lambda: self._client.copy(ref, target, **options))

    async def open(self, ref: Ref, **options: Any) -> AsyncReader:
        """As `Client.open`, but indexing is awaited: `await reader["w"][:2]`."""
        reader = await self._run(lambda: self._client.open(ref, **options))
        return AsyncReader(self, reader)

    async def watch(
        self, ref: str, *, after: str | None = None
    ) -> AsyncIterator[Changes]:
        """As `Client.watch`. It has a thread of its own, since it mostly waits."""
        changes = self._client.watch(ref, after=after)
        cancelled = _native.Flag()

        def next_changes() -> Changes:
            try:
                return next(changes)
            except BaseException:
                self._check_open()  # If `close` cut the call short, say so.
                raise

        with ThreadPoolExecutor(1, "tensorkeep-watch") as thread:
            self._watches[thread] = cancelled
            try:
                while True:
                    self._check_open()
                    yield await _run_on(thread, next_changes, cancelled)
            finally:
                self._watches.pop(thread, None)

    put = _awaitable(Client.put)
    get = _awaitable(Client.get)
    put_many = _awaitable(Client.put_many)
    get_many = _awaitable(Client.get_many)
    derive = _awaitable(Client.derive)
    load = _awaitable(Client.load)
    load_like = _awaitable(Client.load_like)
    load_into = _awaitable(Client.load_into)
    attach = _awaitable(Client.attach)
    push = _awaitable(Client.push)
    pull = _awaitable(Client.pull)
    read_file = _awaitable(Client.read_file)
    resolve = _awaitable(Client.resolve)
    manifest = _awaitable(Client.manifest)
    models = _awaitable(Client.models)
    versions = _awaitable(Client.versions)
    pickles = _awaitable(Client.pickles)
    graph = _awaitable(Client.graph)
    diff = _awaitable(Client.diff)
    blob_stats = _awaitable(Client.blob_stats)
    tag = _awaitable(Client.tag)
    untag = _awaitable(Client.untag)
    undo_tag = _awaitable(Client.undo_tag)
    tags = _awaitable(Client.tags)
    tag_history = _awaitable(Client.tag_history)
    details = _awaitable(Client.details)
    set_notes = _awaitable(Client.set_notes)
    find = _awaitable(Client.find)
    promote = _awaitable(Client.promote)
    rename = _awaitable(Client.rename)
    protect = _awaitable(Client.protect)
    unprotect = _awaitable(Client.unprotect)
    protections = _awaitable(Client.protections)
    delete = _awaitable(Client.delete)
    restore = _awaitable(Client.restore)
    pin = _awaitable(Client.pin)
    unpin = _awaitable(Client.unpin)
    stats = _awaitable(Client.stats)
    usage = _awaitable(Client.usage)
    set_retention = _awaitable(Client.set_retention)
    clear_retention = _awaitable(Client.clear_retention)
    retentions = _awaitable(Client.retentions)
    set_quota = _awaitable(Client.set_quota)
    verify = _awaitable(Client.verify)
    gc = _awaitable(Client.gc)
    uploads = _awaitable(Client.uploads)
    abort_upload = _awaitable(Client.abort_upload)
    formats = _awaitable(Client.formats)

    async def _run(self, work: Callable[[], _T]) -> _T:
        self._check_open()
        return await _run_on(self._threads, work, _native.Flag())

    def _check_open(self) -> None:
        if self._closed:
            raise InvalidRequestError(_CLOSED) from None


def _after_fork() -> None:
    # An executor would leave its work to threads that stayed in the parent.
    for client in list(_clients):
        client._reset_threads()


os.register_at_fork(after_in_child=_after_fork)


class AsyncTensor:
    """A stored tensor, as `LazyTensor`. Await what indexing it gives."""

    def __init__(self, client: AsyncClient, tensor: LazyTensor) -> None:
        self._client = client
        self._tensor = tensor
        self.dtype = tensor.dtype
        self.shape = tensor.shape

    # Or Python would iterate by indexing, without end.
    __iter__ = None

    async def __getitem__(self, index: object) -> Any:
        return await self._client._run(lambda: self._tensor[index])


class AsyncReader(Mapping[str, AsyncTensor]):
    """The tensors of one version, as `Reader`. Made by `AsyncClient.open`."""

    def __init__(self, client: AsyncClient, reader: Reader) -> None:
        self._client = client
        self._reader = reader
        self.version = reader.version
        self.metadata = reader.metadata

    async def get_tensor(self, name: str) -> Any:
        """Fetches a whole tensor."""
        return await self._client._run(lambda: self._reader.get_tensor(name))

    def __getitem__(self, name: str) -> AsyncTensor:
        return AsyncTensor(self._client, self._reader[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._reader)

    def __len__(self) -> int:
        return len(self._reader)
