"""The methods of `Client` that manage versions, tags and pins."""

from __future__ import annotations

import dataclasses

from . import _native
from ._arguments import (
    Ref,
    Seconds,
    count,
    device_text,
    optional_text,
    read_ref,
    ref_text,
    text,
    users_metadata,
)
from ._call import Call, call_args, log_notices
from ._connection import Connection
from ._errors import ConflictError, InvalidRequestError, NotFoundError
from ._types import Deletion, Manifest, Pin, Stats, TagMove, Usage, Version


def _expiry_choice(end_ttl: bool, accept_expiry: bool) -> tuple[bool, bool]:
    if end_ttl and accept_expiry:
        raise InvalidRequestError("give end_ttl or accept_expiry, not both")
    return bool(end_ttl), bool(accept_expiry)


class Management(Connection):
    """A base of `Client`."""

    def resolve(self, ref: Ref, *, timeout: Seconds | None = None) -> Version:
        """The version that a ref names now."""
        return self._client().resolve(ref_text(ref), self._begin(timeout, ref).args())

    def manifest(
        self, ref: Ref, *, set: str | None = None, timeout: Seconds | None = None
    ) -> Manifest:
        """A version's metadata, files and weight sets, and the blobs of one set."""
        manifest = self._client().manifest(
            ref_text(ref), optional_text(set, "set"), self._begin(timeout, ref).args()
        )
        return dataclasses.replace(manifest, metadata=users_metadata(manifest.metadata))

    def models(
        self, prefix: str = "", *, timeout: Seconds | None = None
    ) -> list[Version]:
        """The newest version of each model whose "namespace/name" has the prefix."""
        return self._client().models(
            text(prefix, "prefix"), self._begin_under(timeout, prefix).args()
        )

    def versions(
        self,
        model: str,
        *,
        include_deleted: bool = False,
        timeout: Seconds | None = None,
    ) -> list[Version]:
        """A model's versions, newest first."""
        return self._client().versions(
            text(model, "a model"),
            bool(include_deleted),
            self._begin(timeout, model).args(),
        )

    def delete(
        self,
        ref: Ref,
        *,
        all_versions: bool = False,
        force: bool = False,
        purge: bool = False,
        timeout: Seconds | None = None,
    ) -> Deletion:
        """Deletes a version, which `restore` can undo for a while.

        Args:
            all_versions: `ref` is a model; delete every version of it.
            force: Delete even a version that has a tag.
            purge: Leave no chance to restore it.
        """
        flags = (bool(all_versions), bool(force), bool(purge))
        return self._client().delete(
            ref_text(ref), *flags, self._begin(timeout, ref).args()
        )

    def restore(self, ref: Ref, *, timeout: Seconds | None = None) -> Version:
        """Brings back a deleted version, within its grace period."""
        return self._client().restore(ref_text(ref), self._begin(timeout, ref).args())

    def tag(
        self,
        ref: Ref,
        tag: str,
        *,
        expect: int | Version | None = None,
        require_finite: bool = False,
        end_ttl: bool = False,
        accept_expiry: bool = False,
        message: str | None = None,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Points a tag at a version.

        With `expect`, raises ConflictError unless the tag is on that version now;
        0 stands for no such tag. With `require_finite`, raises InvalidRequestError
        if a tensor has a NaN or an infinity.

        Tagging a version that has a time to live raises ConflictError, unless `end_ttl`
        makes it permanent, or `accept_expiry` lets it expire and take the tag with it.
        """
        native, tag, named = self._client(), text(tag, "a tag"), ref_text(ref)
        expiry = _expiry_choice(end_ttl, accept_expiry)
        why = optional_text(message, "message")
        call = self._begin(timeout, ref)
        expected = self._expected(expect, named, call)
        if require_finite:
            named = ref_text(native.check_finite(named, call.args()))
        return native.tag(named, tag, expected, *expiry, why, call.args())

    def untag(
        self,
        ref: str,
        *,
        expect: int | Version | None = None,
        message: str | None = None,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Removes the tag that `ref` names, as in "team/bert:prod"."""
        call = self._begin(timeout, text(ref, "a ref"))
        return self._client().untag(
            ref,
            self._expected(expect, ref, call),
            optional_text(message, "message"),
            call.args(),
        )

    def undo_tag(
        self,
        ref: str,
        *,
        expect: int | Version | None = None,
        message: str | None = None,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Moves the tag that `ref` names back to where it was."""
        call = self._begin(timeout, text(ref, "a ref"))
        return self._client().undo_tag(
            ref,
            self._expected(expect, ref, call),
            optional_text(message, "message"),
            call.args(),
        )

    def tags(self, model: str, *, timeout: Seconds | None = None) -> dict[str, int]:
        """The number of the version that each of a model's tags is on."""
        native, model = self._client(), text(model, "a model")
        return dict(native.tags(model, self._begin(timeout, model).args()))

    def tag_history(self, ref: str, *, timeout: Seconds | None = None) -> list[TagMove]:
        """The moves of the tag that `ref` names, newest first."""
        return self._client().tag_history(
            text(ref, "a ref"), self._begin(timeout, ref).args()
        )

    def pin(
        self,
        ref: Ref,
        *,
        server_device: str | None = None,
        follow: bool = False,
        end_ttl: bool = False,
        accept_expiry: bool = False,
        set: str | None = None,
        timeout: Seconds | None = None,
    ) -> Pin:
        """Has the server hold a version in memory, across restarts.

        Args:
            server_device: "cpu" (the default), "cuda:N" as the server numbers its
                GPUs, or "as-saved".
            follow: `ref` is a tag or a model, and the pin moves whenever it does.
            end_ttl, accept_expiry: As in `tag`, for a pin that does not follow.
        """
        pin, notices = self._client().pin(
            ref_text(ref),
            optional_text(set, "set"),
            device_text(server_device),
            bool(follow),
            *_expiry_choice(end_ttl, accept_expiry),
            self._begin(timeout, ref).args(),
        )
        log_notices(notices)
        return pin

    def unpin(
        self,
        ref: Ref,
        *,
        server_device: str | None = None,
        timeout: Seconds | None = None,
    ) -> list[Pin]:
        """Ends the pins that follow `ref` or are on its version, and returns them."""
        return self._client().unpin(
            ref_text(ref), device_text(server_device), self._begin(timeout, ref).args()
        )

    def stats(self, *, timeout: Seconds | None = None) -> Stats:
        """The server's storage, caches and pins."""
        return self._client().stats(call_args(timeout))

    def usage(self, *, timeout: Seconds | None = None) -> list[Usage]:
        """The space that each namespace takes."""
        return self._client().usage(call_args(timeout))

    def _expected(
        self, expect: int | Version | None, ref: str, call: Call
    ) -> int | None:
        """The version number that `expect` stands for.

        The server compares only numbers, and a restore from a backup can reuse one.
        So a `Version` is first resolved, which checks its digest.
        """
        if not isinstance(expect, Version):
            return None if expect is None else count(expect, "expect", 0)
        failure = f"the tag is not on {expect}"
        if expect.model != _native.model_of(ref):
            raise ConflictError(f"{failure}, which is of another model")
        try:
            return self._client().resolve(read_ref(expect), call.args()).number
        except NotFoundError as error:
            raise ConflictError(f"{failure}: {error}") from error
