"""The methods of `Client` that move no bulk. `timeout` covers a whole call."""

from __future__ import annotations

import dataclasses

from ._arguments import (
    Ref,
    Seconds,
    count,
    device_text,
    optional_text,
    ref_text,
    text,
    users_metadata,
)
from ._call import Call, call_args, log_notices
from ._connection import Connection
from ._types import Deletion, Manifest, Pin, Stats, TagMove, Usage, Version


def _expected(expect: int | Version | None) -> int | None:
    if isinstance(expect, Version):
        return expect.number
    return None if expect is None else count(expect, "expect", 0)


class Management(Connection):
    """A base of `Client`."""

    def resolve(self, ref: Ref, *, timeout: Seconds | None = None) -> Version:
        """The version that a ref names now."""
        return self._client().resolve(ref_text(ref), call_args(timeout))

    def manifest(
        self, ref: Ref, *, set: str | None = None, timeout: Seconds | None = None
    ) -> Manifest:
        """A version's metadata, files and weight sets, and the blobs of one set."""
        manifest = self._client().manifest(
            ref_text(ref), optional_text(set, "set"), call_args(timeout)
        )
        return dataclasses.replace(manifest, metadata=users_metadata(manifest.metadata))

    def models(
        self, prefix: str = "", *, timeout: Seconds | None = None
    ) -> list[Version]:
        """The newest version of each model whose "namespace/name" has the prefix."""
        return self._client().models(text(prefix, "prefix"), call_args(timeout))

    def versions(
        self,
        model: str,
        *,
        include_deleted: bool = False,
        timeout: Seconds | None = None,
    ) -> list[Version]:
        """A model's versions, newest first."""
        return self._client().versions(
            text(model, "a model"), bool(include_deleted), call_args(timeout)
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
        return self._client().delete(ref_text(ref), *flags, call_args(timeout))

    def restore(self, ref: Ref, *, timeout: Seconds | None = None) -> Version:
        """Brings back a deleted version, within its grace period."""
        return self._client().restore(ref_text(ref), call_args(timeout))

    def tag(
        self,
        ref: Ref,
        tag: str,
        *,
        expect: int | Version | None = None,
        require_finite: bool = False,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Points a tag at a version.

        With `expect`, raises ConflictError unless the tag is on that version now;
        0 stands for no such tag. With `require_finite`, raises InvalidRequestError
        if a tensor has a NaN or an infinity.
        """
        native, tag, expected = self._client(), text(tag, "a tag"), _expected(expect)
        with Call(ref := ref_text(ref), timeout) as call:
            if require_finite:
                ref = native.check_finite(ref, call.args()).ref
            return native.tag(ref, tag, expected, call.args())

    def untag(
        self,
        ref: str,
        *,
        expect: int | Version | None = None,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Removes the tag that `ref` names, as in "team/bert:prod"."""
        return self._client().untag(
            text(ref, "a ref"), _expected(expect), call_args(timeout)
        )

    def undo_tag(
        self,
        ref: str,
        *,
        expect: int | Version | None = None,
        timeout: Seconds | None = None,
    ) -> TagMove:
        """Moves the tag that `ref` names back to where it was."""
        return self._client().undo_tag(
            text(ref, "a ref"), _expected(expect), call_args(timeout)
        )

    def tags(self, model: str, *, timeout: Seconds | None = None) -> dict[str, int]:
        """The number of the version that each of a model's tags is on."""
        return self._client().tags(text(model, "a model"), call_args(timeout))

    def tag_history(self, ref: str, *, timeout: Seconds | None = None) -> list[TagMove]:
        """The moves of the tag that `ref` names, newest first."""
        return self._client().tag_history(text(ref, "a ref"), call_args(timeout))

    def pin(
        self,
        ref: Ref,
        *,
        server_device: str | None = None,
        follow: bool = False,
        set: str | None = None,
        timeout: Seconds | None = None,
    ) -> Pin:
        """Has the server hold a version in memory, across restarts.

        Args:
            server_device: "cpu" (the default), "cuda:N" as the server numbers its
                GPUs, or "as-saved".
            follow: `ref` is a tag or a model; move with it.
        """
        pin, notices = self._client().pin(
            ref_text(ref),
            optional_text(set, "set"),
            device_text(server_device),
            bool(follow),
            call_args(timeout),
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
            ref_text(ref), device_text(server_device), call_args(timeout)
        )

    def stats(self, *, timeout: Seconds | None = None) -> Stats:
        """The server's storage, caches and pins."""
        return self._client().stats(call_args(timeout))

    def usage(self, *, timeout: Seconds | None = None) -> list[Usage]:
        """The space that each namespace takes."""
        return self._client().usage(call_args(timeout))
