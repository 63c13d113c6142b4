"""What the integrations with training libraries share."""

from __future__ import annotations

from . import _native
from ._call import logger
from ._client import Client
from ._errors import InvalidNameError, NotFoundError, quote
from ._types import Version


def model_named(name: str) -> str:
    """Spells out a model's name. A tag would keep every checkpoint for a week."""
    if any(mark in name for mark in ":@"):
        raise InvalidNameError(
            f"checkpoints go to a model, such as team/run, and not to {quote(name)}"
        )
    return _native.model_of(name)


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
