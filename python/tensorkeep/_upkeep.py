"""The methods of `Client` that look after a store."""

from __future__ import annotations

from ._arguments import Ref, Seconds, optional_ref, ref_text, text
from ._call import Progress, call_args, log_notices
from ._connection import Connection
from ._errors import type_name
from ._types import Collection, Copied, Format, Upload, Verification


class Upkeep(Connection):
    """A base of `Client`."""

    def verify(
        self, ref: Ref | None = None, *, timeout: Seconds | None = None
    ) -> Verification:
        """Checks every byte of a version, or of all. Damage is a result, not raised."""
        call = (
            self._begin_under(timeout, "") if ref is None else self._begin(timeout, ref)
        )
        return self._client().verify(optional_ref(ref), call.args())

    def gc(
        self,
        *,
        dry_run: bool = False,
        confirm_catalog: bool = False,
        timeout: Seconds | None = None,
    ) -> Collection:
        """Collects garbage and compresses now, as the server otherwise does by itself.

        Args:
            confirm_catalog: Agree that packs which the catalog lacks are garbage.
        """
        call = self._begin_under(timeout, "")
        done = self._client().collect(bool(dry_run), bool(confirm_catalog), call.args())
        log_notices(done.notices)
        return done

    def copy(
        self,
        ref: Ref,
        to: Connection,
        *,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Copied:
        """Gives another server a model's versions and tags, one tag, or one version.

        Only chunks that it lacks are sent. `to` needs admin rights on the namespace.
        """
        if not isinstance(to, Connection):
            raise TypeError(f"to must be a Client, not {type_name(to)}")
        with self._begin(timeout, ref, progress=progress) as call:
            copied = self._client().copy(ref_text(ref), to._client(), call.args())
        log_notices(copied.notices)
        return copied

    def uploads(self, *, timeout: Seconds | None = None) -> list[Upload]:
        """The uploads that are open, and hold their bytes."""
        return self._client().uploads(call_args(timeout))

    def abort_upload(self, id: str, *, timeout: Seconds | None = None) -> None:
        self._client().abort_upload(text(id, "id"), call_args(timeout))

    def formats(self, *, timeout: Seconds | None = None) -> list[Format]:
        """The file formats that the server decodes or exports."""
        return self._client().formats(call_args(timeout))
