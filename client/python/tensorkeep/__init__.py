"""The client of Tensorkeep, a store for tensors and whole models.

Start with `Client`, which connects to a server.
"""

import sys

from ._client import Client
from ._dlpack import DLPackArray
from ._errors import (
    AttachError,
    BlobNotFoundError,
    ConflictError,
    DataLossError,
    DeadlineExceededError,
    DeviceFullError,
    DeviceUnavailableError,
    Error,
    ForkError,
    InvalidFileError,
    InvalidNameError,
    InvalidRequestError,
    InvalidSliceError,
    LimitExceededError,
    MismatchError,
    MissingFileError,
    NotFoundError,
    StorageError,
    UnavailableError,
    UnsupportedError,
)
from ._reader import LazyTensor, Reader
from ._serve import LocalServer, ServerStartError, serve
from ._stubs import StubFinder as _StubFinder
from ._types import (
    BlobInfo,
    CacheStats,
    Deletion,
    FileInfo,
    Loaded,
    Manifest,
    Pin,
    Pulled,
    Quantization,
    Resident,
    Stats,
    TagMove,
    Usage,
    Version,
    WeightSet,
)

sys.meta_path.append(_StubFinder())

__all__ = [
    "AttachError",
    "BlobInfo",
    "BlobNotFoundError",
    "CacheStats",
    "Client",
    "ConflictError",
    "DLPackArray",
    "DataLossError",
    "DeadlineExceededError",
    "Deletion",
    "DeviceFullError",
    "DeviceUnavailableError",
    "Error",
    "FileInfo",
    "ForkError",
    "InvalidFileError",
    "InvalidNameError",
    "InvalidRequestError",
    "InvalidSliceError",
    "LazyTensor",
    "LimitExceededError",
    "Loaded",
    "LocalServer",
    "Manifest",
    "MismatchError",
    "MissingFileError",
    "NotFoundError",
    "Pin",
    "Pulled",
    "Quantization",
    "Reader",
    "Resident",
    "ServerStartError",
    "Stats",
    "StorageError",
    "TagMove",
    "UnavailableError",
    "UnsupportedError",
    "Usage",
    "Version",
    "WeightSet",
    "serve",
]
