"""The client of Tensorkeep, a store for tensors and whole models.

client = tensorkeep.Client("127.0.0.1:7450")
client.save("team/bert:prod", model.state_dict())
client.load_into("team/bert:prod", model)
"""

import pkgutil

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
    NotFoundError,
    StorageError,
    UnavailableError,
    UnsupportedError,
)
from ._reader import LazyTensor, Reader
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

# Stubs that users generate from our protos are the package tensorkeep.v1.
__path__ = pkgutil.extend_path(__path__, __name__)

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
    "Manifest",
    "MismatchError",
    "NotFoundError",
    "Pin",
    "Pulled",
    "Quantization",
    "Reader",
    "Resident",
    "Stats",
    "StorageError",
    "TagMove",
    "UnavailableError",
    "UnsupportedError",
    "Usage",
    "Version",
    "WeightSet",
]
