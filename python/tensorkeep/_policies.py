"""The methods of `Client` for quotas, retention and protected tags."""

from __future__ import annotations

from collections.abc import Iterable

from . import _native
from ._arguments import Seconds, count, kept_count, lifetime, text, texts
from ._call import Call, call_args
from ._connection import Connection
from ._types import Protection, Pruned, Retention, Usage


def _quota_bytes(size: int | str) -> int | None:
    if not isinstance(size, str):
        return count(size, "size", 0, 2**62)
    if size == "default":
        return None
    if size == "unlimited":
        return _native.UNLIMITED
    return _native.parse_bytes(text(size, "size"))


class Policies(Connection):
    """A base of `Client`."""

    def set_quota(
        self, namespace: str, size: int | str, *, timeout: Seconds | None = None
    ) -> Usage:
        """Limits the stored bytes of a namespace. Nothing is deleted.

        Args:
            size: Bytes, text such as "500GiB", "unlimited", or "default" for the
                server's default.
        """
        return self._client().set_quota(
            text(namespace, "a namespace"), _quota_bytes(size), call_args(timeout)
        )

    def set_retention(
        self,
        target: str,
        *,
        keep_last: int | None = None,
        keep_for: Seconds | None = None,
        dry_run: bool = False,
        timeout: Seconds | None = None,
    ) -> Pruned:
        """Sets a lasting rule, and deletes the versions that it does not keep.

        A version stays if `keep_last` or `keep_for` keeps it; with neither, all stay.
        The newest, pinned, tagged and recently tagged versions always stay.

        Args:
            target: "team/bert", or "team/" for its models with no rule of their own.
            keep_last: Keep this many of the newest versions.
            keep_for: Keep the versions that are younger than this.
            dry_run: Report what would go, and change nothing.
        """
        return self._client().set_retention(
            text(target, "a target"),
            kept_count(keep_last),
            lifetime(keep_for, "keep_for"),
            bool(dry_run),
            self._begin_rule(timeout, target).args(),
        )

    def clear_retention(
        self, target: str, *, dry_run: bool = False, timeout: Seconds | None = None
    ) -> Pruned:
        """Removes a rule. A model then falls under its namespace's, if there is one."""
        return self._client().clear_retention(
            text(target, "a target"),
            bool(dry_run),
            self._begin_rule(timeout, target).args(),
        )

    def retentions(
        self, prefix: str = "", *, timeout: Seconds | None = None
    ) -> list[Retention]:
        """The rules whose "namespace/name" or "namespace/" has the prefix."""
        return self._client().retentions(text(prefix, "prefix"), call_args(timeout))

    def protect(
        self,
        target: str,
        tag: str,
        *,
        by: str | Iterable[str] = (),
        require_finite: bool = False,
        timeout: Seconds | None = None,
    ) -> Protection:
        """Limits who may move a tag, and keeps its version from being deleted.

        Args:
            target: "team/bert", or "team/" for its models with no rule of their own.
            by: The names of the tokens that may move it, besides admins.
            require_finite: It goes only to weights with no NaN and no infinity.
        """
        return self._client().protect(
            text(target, "a target"),
            text(tag, "a tag"),
            texts(by, "a token's name"),
            bool(require_finite),
            self._begin_rule(timeout, target).args(),
        )

    def unprotect(
        self, target: str, tag: str, *, timeout: Seconds | None = None
    ) -> Protection:
        """Removes a rule of `protect`, and returns it."""
        return self._client().unprotect(
            text(target, "a target"), text(tag, "a tag"), call_args(timeout)
        )

    def protections(
        self, prefix: str = "", *, timeout: Seconds | None = None
    ) -> list[Protection]:
        """The rules of `protect` whose target has the prefix."""
        return self._client().protections(text(prefix, "prefix"), call_args(timeout))

    def _begin_rule(self, timeout: Seconds | None, target: str) -> Call:
        if target.endswith("/"):
            return self._begin_under(timeout, target)
        return self._begin(timeout, target)
