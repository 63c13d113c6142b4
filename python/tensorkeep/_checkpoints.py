"""What the integrations with training libraries share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from . import _native
from ._call import logger
from ._client import Client
from ._errors import ConflictError, InvalidNameError, NotFoundError, quote
from ._types import Version


def model_named(name: str) -> str:
    """Spells out a model's name. A tag would keep every checkpoint for a week."""
    if any(mark in name for mark in ":@"):
        raise InvalidNameError(
            f"checkpoints go to a model, such as team/run, and not to {quote(name)}"
        )
    return _native.model_of(name)


def versions_with(client: Client, model: str, **filters: Any) -> list[Version]:
    """As `Client.find`, which would also give models whose names only start so."""
    found = (one.version for one in client.find(model, **filters))
    return [version for version in found if version.model == model]


def checkpoint_to_resume(
    client: Client, model: str, ref: str | Version | None
) -> Version | None:
    """The version that `ref` names; by default the model's newest, if it has any."""
    if ref is not None:
        return client.resolve(ref)
    try:
        return client.resolve(model)
    except NotFoundError as error:
        logger.warning("training starts from the beginning: %s", error)
        return None


def once_stored(saving: Future[Version], action: Callable[[], None]) -> None:
    """Acts if the save succeeds. A failure stays unseen, so the client raises it."""

    def act(_: object) -> None:
        if not saving.cancelled() and Future.exception(saving) is None:
            action()

    saving.add_done_callback(act)


def discard(client: Client, version: Version) -> None:
    # Retention may have taken it, or someone may have tagged it.
    with contextlib.suppress(NotFoundError, ConflictError):
        client.delete(version)
