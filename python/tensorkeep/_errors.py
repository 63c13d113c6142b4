"""The exceptions, and which reason each stands for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

_E = TypeVar("_E", bound="Error")
_MAX_LISTED = 8


class Error(Exception):
    """Base of every error that Tensorkeep raises.

    `reason` is the exact cause as the API spells it, such as "TAG_CONFLICT".
    """

    reason: str = "UNKNOWN"

    def __str__(self) -> str:
        # KeyError would quote the message.
        return str(self.args[0]) if self.args else ""


class InvalidRequestError(Error, ValueError):
    """An argument makes no sense, and nothing was done."""

    reason = "INVALID_REQUEST"


class InvalidNameError(InvalidRequestError):
    """A ref, tag, blob name or file path breaks the rules for names."""

    reason = "INVALID_NAME"


class InvalidSliceError(InvalidRequestError, IndexError):
    """An index does not fit its tensor."""

    reason = "INVALID_SLICE"


class InvalidFileError(InvalidRequestError):
    """A pushed file is damaged, incomplete, or not in the format named."""

    reason = "DAMAGED_FILE"


class LimitExceededError(InvalidRequestError):
    """Something is larger than the store allows."""

    reason = "LIMIT_EXCEEDED"


class MismatchError(Error, ValueError):
    """What is stored does not fit the names, shapes or dtypes that were given."""

    reason = "TYPE_MISMATCH"


class UnsupportedError(Error, TypeError):
    """The store, a framework or a file format cannot hold a value."""

    reason = "UNSUPPORTED_CONTENT"


class NotFoundError(Error, LookupError):
    """There is no such version, tag, weight set, blob or file."""

    reason = "VERSION_NOT_FOUND"


class BlobNotFoundError(NotFoundError, KeyError):
    """The version has no blob of that name."""

    reason = "BLOB_NOT_FOUND"


class MissingFileError(NotFoundError, FileNotFoundError):
    """There is no such file, in the version or on this host."""

    reason = "FILE_NOT_FOUND"


class ConflictError(Error):
    """The call would undo or lose something: a tag's move, a version, or a file."""

    reason = "TAG_CONFLICT"


class DataLossError(Error):
    """Bytes failed their checksum, and were not given out."""

    reason = "DAMAGED_DATA"


class StorageError(Error, OSError):
    """A disk is full or failed, here or on the server."""

    reason = "IO_ERROR"


class QuotaExceededError(StorageError):
    """The write would take its namespace past its quota."""

    reason = "QUOTA_EXCEEDED"


class UnavailableError(Error, ConnectionError):
    """The server stayed unreachable through every retry."""

    reason = "INTERRUPTED"


class TlsError(Error, ConnectionError):
    """A certificate or key is unusable or was refused, or only one end uses TLS."""

    reason = "TLS_FAILURE"


class UnauthenticatedError(Error, PermissionError):
    """The token is missing, unknown, revoked or expired."""

    reason = "UNAUTHENTICATED"


class PermissionDeniedError(Error, PermissionError):
    """The token lacks the right for this."""

    reason = "PERMISSION_DENIED"


class DeadlineExceededError(Error, TimeoutError):
    """The call outlasted its `timeout`."""

    reason = "DEADLINE_EXCEEDED"


class DeviceUnavailableError(Error, RuntimeError):
    """A device is missing or has failed, here or on the server."""

    reason = "DEVICE_UNAVAILABLE"


class DeviceFullError(Error, MemoryError):
    """A device has too little memory, here or on the server."""

    reason = "DEVICE_FULL"


class AttachError(Error, RuntimeError):
    """This process cannot map the server's memory."""

    reason = "CANNOT_ATTACH"


class ForkError(Error, RuntimeError):
    """This cannot be done in a fork of a process that had used a client."""

    reason = "FORKED"


def _family(base: type[Error]) -> list[type[Error]]:
    return [base, *(c for child in base.__subclasses__() for c in _family(child))]


_CLASSES = {member.reason: member for member in _family(Error)} | {
    "INVALID_TENSOR": InvalidRequestError,
    "MISSING_SHARD": InvalidFileError,
    "LFS_POINTER": InvalidFileError,
    "UNKNOWN_FORMAT": InvalidFileError,
    "TOO_LARGE_FOR_UNARY": LimitExceededError,
    "CANNOT_EXPORT": UnsupportedError,
    "NEWER_FORMAT": UnsupportedError,
    "TAG_NOT_FOUND": NotFoundError,
    "SET_NOT_FOUND": NotFoundError,
    "BACKUP_NOT_FOUND": NotFoundError,
    "VERSION_TAGGED": ConflictError,
    "TAG_PROTECTED": ConflictError,
    "MODEL_EXISTS": ConflictError,
    "MODEL_IN_USE": ConflictError,
    "VERSION_EXPIRES": ConflictError,
    "FILES_IN_THE_WAY": ConflictError,
    "CHECKSUM_MISMATCH": DataLossError,
    "DISK_FULL": StorageError,
    "OVERLOADED": UnavailableError,
}

# Tracebacks then name the classes as users catch them.
for _member in _family(Error):
    _member.__module__ = "tensorkeep"


def from_reason(reason: str, message: str) -> Error:
    error = _CLASSES.get(reason, Error)(message)
    error.reason = reason
    return error


def about(subject: str, error: _E, ending: str = "") -> _E:
    """A copy of `error` whose message begins with `subject`."""
    named = type(error)(f"{subject}: {error}{ending}")
    named.reason = error.reason
    return named


def quote(text: object) -> str:
    """Users' text for a message: escaped, and cut short."""
    quoted = repr(text)
    return quoted if len(quoted) <= 200 else f"{quoted[:200]}..."


def listed(items: Sequence[str], separator: str = ", ") -> str:
    """Joins the first few items for a message, and counts the rest."""
    more = f" and {len(items) - _MAX_LISTED} more" if items[_MAX_LISTED:] else ""
    return separator.join(items[:_MAX_LISTED]) + more


def type_name(value: object) -> str:
    kind = type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
