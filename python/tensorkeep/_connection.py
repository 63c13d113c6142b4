"""Constructing, closing and pickling a client."""

from __future__ import annotations

import os
from typing import Any, TypeVar, cast

from . import _native
from ._arguments import Ref, Seconds, count, optional_text, ref_text, seconds
from ._background import SaveQueue
from ._call import Call, Progress
from ._errors import InvalidRequestError
from ._relay import RelayedClient
from ._security import OptionalPath, Secret, choose_tls, choose_token, switch

_C = TypeVar("_C", bound="Connection")


class Connection:
    """The base of `Client`."""

    _address = ""  # For the repr, in the traceback of a failed __init__.

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        token_file: OptionalPath = None,
        tls: bool | None = None,
        ca_file: OptionalPath = None,
        cert_file: OptionalPath = None,
        key_file: OptionalPath = None,
        server_name: str | None = None,
        plaintext: bool | None = None,
        streams: int = 4,
        connect_timeout: Seconds = 2,
        stall_timeout: Seconds = 60,
        retry_timeout: Seconds = 30,
        max_pending_saves: int = 2,
    ) -> None:
        """Makes a client. Its first call connects.

        Each argument from `token` to `plaintext` defaults to an environment variable,
        such as $TENSORKEEP_TOKEN_FILE. Pass an empty string to ignore the variable.

        Args:
            address: "HOST:PORT", or several replicas separated by commas. By default
                $TENSORKEEP_SERVER, or else 127.0.0.1:7450.
            token: A token's secret. It or `token_file` overrides both variables.
            token_file: A file that holds a secret, and is read again when it changes.
            tls: Use TLS. The next four imply it; False ignores their variables.
            ca_file: The authorities to trust, in place of the system's.
            cert_file, key_file: For a server that asks for a certificate.
            server_name: The name in the server's certificate, if not its host.
            plaintext: Let a token leave this host without TLS.
            streams: The connections that a large transfer is spread over.
            connect_timeout: How long to try a server that has never answered.
            stall_timeout: A call that moves nothing for this long is retried.
            retry_timeout: How long to retry while no attempt gets any further.
            max_pending_saves: How many snapshots `save(wait=False)` may hold.
        """
        if isinstance(token, str):
            token = Secret(token)
        secret, secret_file = choose_token(token, token_file)
        channel = choose_tls(tls, ca_file, cert_file, key_file, server_name)
        self._options: dict[str, Any] = {
            "streams": count(streams, "streams", 1, _native.MAX_STREAMS),
            "connect_timeout": seconds(connect_timeout, "connect_timeout"),
            "stall_timeout": seconds(stall_timeout, "stall_timeout"),
            "retry_timeout": seconds(retry_timeout, "retry_timeout"),
            "plaintext": switch(plaintext, "plaintext"),
        }
        settings: dict[str, Any] = self._options | {
            "token": secret,
            "token_file": os.fsencode(secret_file),
            "tls": (
                channel["tls"],
                os.fsencode(channel["ca_file"]),
                os.fsencode(channel["cert_file"]),
                os.fsencode(channel["key_file"]),
                channel["server_name"],
            ),
        }
        native = _native.Client(optional_text(address, "address"), **settings)
        self._relayed = RelayedClient(settings | {"address": native.address})
        self._options.update(channel, max_pending_saves=max_pending_saves)
        # A secret that came from the variable stays out of pickles.
        if token is not None or not secret:
            self._options.update(token=secret, token_file=secret_file)
        self._saves = SaveQueue(count(max_pending_saves, "max_pending_saves", 1))
        self._native: _native.Client | None = native
        self._address = native.address

    @property
    def address(self) -> str:
        return self._address

    def flush(self) -> None:
        """Waits for the pending saves, and raises a failure that nobody has seen."""
        self._saves.flush()

    def close(self) -> None:
        """Flushes, and drops the connections. Arrays already loaded stay valid."""
        try:
            self.flush()
        finally:
            self._native = None
            self._saves.free_spare_memory()

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.address!r})"

    def __getstate__(self) -> dict[str, Any]:
        """Pickles only the address and options; the copy opens its own connections."""
        return {"address": self.address, **self._options}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Connection.__init__(self, **state)

    def _client(self) -> _native.Client:
        if (native := self._native) is None:
            raise InvalidRequestError("the client is closed")
        if _native.forked_after_work():
            return cast(_native.Client, self._relayed)
        return native

    def _begin(
        self, timeout: Seconds | None, *refs: Ref, progress: Progress = False
    ) -> Call:
        """Starts a call's clock, and waits for the pending saves to these models."""
        call = Call(str(refs[0]), timeout, progress)
        for ref in refs:
            self._catch_up(ref, call)
        return call

    def _begin_under(self, timeout: Seconds | None, prefix: str) -> Call:
        """As `_begin`, for every model whose "namespace/name" has the prefix."""
        call = Call(prefix, timeout)
        self._saves.wait(lambda model: model.startswith(prefix), call)
        return call

    def _catch_up(self, ref: Ref, call: Call) -> None:
        if self._saves.is_idle():
            return
        named = ref_text(ref)
        is_its_model = _native.model_of(named).__eq__
        self._saves.wait(is_its_model, call)
        # After a failed save, a model or a tag names an older version than the caller
        # expects. A ref with a number or a digest is not affected.
        if "@" not in named:
            self._saves.raise_failure(is_its_model)
