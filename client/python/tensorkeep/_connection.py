"""A client's life: its options, closing it, and sending it to another process."""

from __future__ import annotations

from typing import Any, TypeVar

from . import _native
from ._arguments import Seconds, count, optional_text, seconds
from ._background import SaveQueue
from ._errors import InvalidRequestError
from ._load import keep_receive_buffers

_C = TypeVar("_C", bound="Connection")


class Connection:
    """The base of `Client`."""

    def __init__(
        self,
        address: str | None = None,
        *,
        streams: int = 4,
        connect_timeout: Seconds = 2,
        stall_timeout: Seconds = 60,
        retry_timeout: Seconds = 30,
        max_pending_saves: int = 2,
    ) -> None:
        """Makes a client. Its first call connects.

        Args:
            address: "HOST:PORT". By default $TENSORKEEP_SERVER, or else
                127.0.0.1:7450.
            streams: The connections that a large transfer is spread over.
            connect_timeout: How long to try a server that has never answered.
            stall_timeout: A call that moves nothing for this long is retried.
            retry_timeout: How long to retry while no attempt gets any further.
            max_pending_saves: How many snapshots `save(wait=False)` may hold.
        """
        self._options: dict[str, Any] = {
            "streams": count(streams, "streams", 1, _native.MAX_STREAMS),
            "connect_timeout": seconds(connect_timeout, "connect_timeout"),
            "stall_timeout": seconds(stall_timeout, "stall_timeout"),
            "retry_timeout": seconds(retry_timeout, "retry_timeout"),
        }
        native = _native.Client(
            optional_text(address, "address"), *self._options.values()
        )
        self._options["max_pending_saves"] = max_pending_saves
        self._saves = SaveQueue(count(max_pending_saves, "max_pending_saves", 1))
        self._native: _native.Client | None = native
        self._address = native.address
        keep_receive_buffers()

    @property
    def address(self) -> str:
        return self._address

    def flush(self) -> None:
        """Waits for the pending saves, and raises a failure that nobody has seen."""
        self._saves.flush()

    def close(self) -> None:
        """Flushes, and drops the connections. Arrays that it gave stay valid."""
        try:
            self.flush()
        finally:
            self._native = None

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the address and options, and connects by itself."""
        return {"address": self.address, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Connection.__init__(self, **state)

    def _client(self) -> _native.Client:
        if (native := self._native) is None:
            raise InvalidRequestError("the client is closed")
        return native
