"""The methods of `Client` for notes, searches, promotion and renaming."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone

from ._arguments import Ref, Seconds, mapping, optional_text, ref_text, text, text_map
from ._connection import Connection
from ._errors import InvalidRequestError
from ._types import Details, Renamed, TaggedVersion, Version


def _microseconds(time: datetime | timedelta | None, what: str) -> int | None:
    if time is None:
        return None
    if isinstance(time, timedelta):
        time = datetime.now(timezone.utc) - time
    if not isinstance(time, datetime):
        raise InvalidRequestError(
            f"{what} must be a datetime, or a timedelta for an age"
        )
    return max(0, round(time.timestamp() * 1e6))


def _filter(value: str | None, what: str) -> str:
    if value == "":  # It would let every version pass.
        raise InvalidRequestError(f"{what} must not be empty")
    return optional_text(value, what)


class Registry(Connection):
    """A base of `Client`."""

    def details(self, ref: Ref, *, timeout: Seconds | None = None) -> Details:
        """A version's tags, parents and notes."""
        return self._client().details(ref_text(ref), self._begin(timeout, ref).args())

    def set_notes(
        self,
        ref: Ref,
        notes: Mapping[str, str | None],
        *,
        timeout: Seconds | None = None,
    ) -> dict[str, str]:
        """Changes some of a version's notes, and returns all. None removes one."""
        given = mapping(notes, "notes")
        return self._client().set_notes(
            ref_text(ref),
            text_map({k: v for k, v in given.items() if v is not None}, "notes"),
            [text(k, "a note's key") for k, v in given.items() if v is None],
            self._begin(timeout, ref).args(),
        )

    def find(
        self,
        prefix: str = "",
        *,
        metadata: Mapping[str, str] | None = None,
        notes: Mapping[str, str] | None = None,
        parent: Ref | None = None,
        tag: str | None = None,
        since: datetime | timedelta | None = None,
        before: datetime | timedelta | None = None,
        by: str | None = None,
        timeout: Seconds | None = None,
    ) -> list[TaggedVersion]:
        """The live versions that pass every filter given, newest first.

        Args:
            prefix: Of "namespace/name".
            parent: A version that they were made from, or "hf://org/model".
            since, before: When they were written. A timedelta is that long ago.
            by: The name of the token that wrote them.
        """
        return self._client().find(
            text(prefix, "prefix"),
            text_map(metadata, "metadata"),
            text_map(notes, "notes"),
            _filter(None if parent is None else ref_text(parent), "parent"),
            _filter(tag, "tag"),
            _microseconds(since, "since"),
            _microseconds(before, "before"),
            _filter(by, "by"),
            self._begin_under(timeout, prefix).args(),
        )

    def promote(
        self,
        ref: Ref,
        to: str,
        *,
        message: str | None = None,
        timeout: Seconds | None = None,
    ) -> Version:
        """Copies a version to another model, in any namespace, within the server.

        The copy has the same digest, metadata and notes, and `ref` as its parent.
        If `to` has a tag, as in "team/bert:prod", that moves to the copy.
        """
        call = self._begin(timeout, ref, text(to, "a ref"))
        return self._client().promote(
            ref_text(ref), to, optional_text(message, "message"), call.args()
        )

    def rename(self, model: str, to: str, *, timeout: Seconds | None = None) -> Renamed:
        """Gives a model another name in its namespace, with its history and tags."""
        call = self._begin(timeout, text(model, "a model"), text(to, "a model"))
        return self._client().rename(model, to, call.args())
