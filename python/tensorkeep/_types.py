"""The results of calls. Most mirror a list in tensorkeep/client/fields.h."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Literal

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


def time_of(unix_microseconds: int) -> datetime:
    try:
        return _EPOCH + timedelta(microseconds=unix_microseconds)
    except OverflowError:
        return datetime.max.replace(tzinfo=timezone.utc)


@dataclass(frozen=True, slots=True)
class Version:
    """One immutable version of a model. Any call takes it in place of a ref.

    Such a call checks the digest too, since a restore from a backup can give the
    number to another version.
    """

    ref: str  # "namespace/name@number".
    model: str = field(repr=False)
    number: int = field(repr=False)
    digest: str = field(repr=False)
    blob_count: int
    file_count: int
    nbytes: int
    create_time: datetime = field(repr=False)
    expire_time: datetime | None = field(repr=False)  # If it has a time to live.
    purge_time: datetime | None = field(repr=False)  # If it is deleted.
    author: str | None = field(default=None, repr=False)  # The name of a token.
    message: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return self.ref


@dataclass(frozen=True, slots=True)
class Quantization:
    """real = scale * (stored - zero_point), for the whole tensor or along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None


@dataclass(frozen=True, slots=True)
class BlobInfo:
    """The description of a stored blob, without its bytes."""

    name: str
    kind: Literal["tensor", "bytes", "graph"] = field(repr=False)
    dtype: str | None  # None unless it is a tensor.
    shape: tuple[int, ...]
    nbytes: int
    digest: str = field(repr=False)
    saved_from: str | None = field(repr=False)  # A device, such as "cuda:1".
    type_name: str | None = field(repr=False)  # What bytes or a graph hold.
    lod: tuple[tuple[int, ...], ...] = field(repr=False)
    quantization: Quantization | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class FileInfo:
    """A file of a version."""

    path: str
    nbytes: int
    format: str | None  # None if the file is stored but not decoded.
    notice: str | None = field(repr=False)  # Why it was not decoded.


@dataclass(frozen=True, slots=True)
class WeightSet:
    """The blobs of one file or group of shards. Blobs from no file are in set "."."""

    name: str
    format: str | None
    blob_count: int
    nbytes: int
    metadata: Mapping[str, str] = field(repr=False, hash=False)


@dataclass(frozen=True, slots=True)
class Manifest:
    """What a version holds."""

    version: Version
    metadata: Mapping[str, str] = field(hash=False)
    files: tuple[FileInfo, ...] = field(repr=False)
    sets: tuple[WeightSet, ...] = field(repr=False)  # The primary one first.
    set: str  # The one that `blobs` lists.
    blobs: Mapping[str, BlobInfo] = field(repr=False, hash=False)
    notices: tuple[str, ...] = field(repr=False)  # Tensors that a cast leaves alone.
    why_empty: str | None = field(repr=False)  # None unless `blobs` is empty.
    # The name of each tensor that was saved as one with an earlier, and that one's.
    ties: Mapping[str, str] = field(repr=False, hash=False)


@dataclass(frozen=True, slots=True)
class Loaded:
    """What `load_into` read. The names are as in torch's `load_state_dict`."""

    version: Version
    missing_keys: tuple[str, ...]
    unexpected_keys: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Pulled:
    """What `pull` wrote."""

    version: Version
    files: tuple[FileInfo, ...]
    removed: tuple[str, ...]  # The stale files of an earlier pull.
    unchanged: tuple[str, ...]  # The paths in `files` that were already up to date.


@dataclass(frozen=True, slots=True)
class TagMove:
    """One change of a tag. A version of None means that the tag did not exist."""

    model: str
    tag: str
    from_version: int | None
    to_version: int | None
    time: datetime = field(repr=False)
    expired: bool = False  # The tag went because its version's time to live ran out.
    author: str | None = field(default=None, repr=False)  # The name of a token.
    message: str | None = field(default=None, repr=False)


@dataclass(frozen=True, slots=True)
class Parent:
    """What a version was made from. The record outlives the parent."""

    ref: str  # By the name that its model has now; or a URL.
    digest: str | None = field(repr=False)
    state: Literal["live", "deleted", "gone", "external"]


@dataclass(frozen=True, slots=True)
class TaggedVersion:
    version: Version
    tags: tuple[str, ...]  # Up to 100.


@dataclass(frozen=True, slots=True)
class Details:
    """What is known of a version, apart from what its digest covers."""

    version: Version
    tags: tuple[str, ...]  # Up to 100.
    parents: tuple[Parent, ...]  # Only those that the caller may read.
    notes: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Renamed:
    model: str
    to: str
    version_count: int


@dataclass(frozen=True, slots=True)
class Protection:
    """A rule that guards a tag: see `Client.protect`."""

    target: str
    tag: str
    movers: tuple[str, ...]
    require_finite: bool


@dataclass(frozen=True, slots=True)
class Changes:
    """What has happened to a watched ref. After a deletion it lists nothing."""

    commits: tuple[Version, ...]
    moves: tuple[TagMove, ...]
    current: Version | None  # What the ref names now.
    cursor: str = field(repr=False)  # For `watch(after=...)`.


@dataclass(frozen=True, slots=True)
class PickleGlobal:
    """What Python imports, and may call, as it loads a pickle."""

    name: str
    harmless: bool  # Whether it is on a short list of those that only make data.


@dataclass(frozen=True, slots=True)
class PickledFile:
    """A file with pickles in it."""

    path: str
    globals: tuple[PickleGlobal, ...]  # The harmless ones last.
    notice: str | None  # Why it may name others too.


@dataclass(frozen=True, slots=True)
class BlobStats:
    """A tensor's statistics. min, max and mean cover finite values, or are None."""

    name: str
    min: float | None
    max: float | None
    mean: float | None
    nan_count: int
    inf_count: int


@dataclass(frozen=True, slots=True)
class BlobDiff:
    """How a blob differs. Each pair is before and after."""

    name: str
    change: Literal["added", "removed", "reshaped", "changed"]
    dtypes: tuple[str | None, str | None]
    shapes: tuple[tuple[int, ...] | None, tuple[int, ...] | None]
    count: int  # The numbers, or blocks, compared; 0 if the two cannot be.
    changed_count: int
    nonfinite_count: int  # Changed from or to a NaN or an infinity.
    max_difference: float | None  # Among the finite changes.


@dataclass(frozen=True, slots=True)
class Difference:
    """How two versions differ."""

    before: Version
    after: Version
    blobs: Mapping[str, BlobDiff] = field(hash=False)
    files: Mapping[str, str] = field(hash=False)  # Outside the compared set.
    same_count: int  # Unchanged blobs.


@dataclass(frozen=True, slots=True)
class Deletion:
    """How many versions were deleted, and until when they can be restored."""

    count: int
    purge_time: datetime | None  # None if they were purged.


@dataclass(frozen=True, slots=True)
class Pin:
    """A weight set that the server keeps in memory."""

    ref: str | None  # None while the followed tag or model has no version.
    set: str
    device: str  # As the server numbers its devices.
    nbytes: int
    follows: str | None  # A tag or a model.
    problem: str | None  # In Stats: why it is not in memory now.


PinInfo = Pin  # The extension looks each class up by its C++ name.


@dataclass(frozen=True, slots=True)
class Resident:
    """The blobs of a weight set that lie on one of the server's devices."""

    ref: str
    set: str
    device: str
    nbytes: int
    pinned: bool
    lease_count: int


@dataclass(frozen=True, slots=True)
class CacheStats:
    """The memory of one of the server's devices."""

    device: str
    budget_bytes: int
    used_bytes: int
    pinned_bytes: int
    attached_bytes: int
    lease_count: int
    hit_count: int
    miss_count: int


@dataclass(frozen=True, slots=True)
class Stats:
    """The state of a server.

    A token that cannot read every namespace gets an empty `store_id`. It is told only
    the versions, logical and stored bytes, pins and residents of its own namespaces,
    and the caches' budgets; the other numbers are 0.
    """

    server_version: str
    store_id: str = field(repr=False)
    version_count: int
    logical_bytes: int
    chunk_count: int = field(repr=False)
    stored_bytes: int
    pack_count: int = field(repr=False)
    pack_bytes: int = field(repr=False)
    open_upload_count: int
    damaged_chunk_count: int
    collection_held: str | None = field(repr=False)  # Why nothing is collected.
    disk_bytes: int = field(repr=False)
    disk_free_bytes: int
    disk_reserve_bytes: int = field(repr=False)  # Writes leave this much free.
    catalog_bytes: int = field(repr=False)
    near_quota_count: int = field(repr=False)  # Namespaces at 90% of quota.
    scrub_time: datetime | None = field(repr=False)  # When the last scrub ended.
    backup_time: datetime | None = field(repr=False)  # Of the last complete backup.
    format: int = field(repr=False)  # The store's format version.
    newest_format: int = field(repr=False)  # The newest the server supports.
    dedup_saved_bytes: int = field(repr=False)
    compression_saved_bytes: int = field(repr=False)
    delta_saved_bytes: int = field(repr=False)
    uncompressed_version_count: int = field(repr=False)  # Not yet compressed.
    caches: tuple[CacheStats, ...]
    pins: tuple[Pin, ...] = field(repr=False)
    residents: tuple[Resident, ...] = field(repr=False)  # The largest 1,000.


@dataclass(frozen=True, slots=True)
class Usage:
    """The space that one namespace takes."""

    namespace: str
    model_count: int
    version_count: int
    logical_bytes: int  # The sum of the sizes of its versions.
    deleted_bytes: int  # The same for restorable versions.
    stored_bytes: int  # Its chunks, each counted once.
    quota_bytes: int | None  # The limit on `stored_bytes`.


@dataclass(frozen=True, slots=True)
class Retention:
    """A retention rule. A version stays if either limit keeps it, or none is set."""

    target: str  # "team/bert", or "team/" for its models with no rule of their own.
    keep_last: int | None
    keep_for: timedelta | None


@dataclass(frozen=True, slots=True)
class Pruned:
    """The versions that a change of rules deleted, or would."""

    count: int
    refs: tuple[str, ...]  # The first 1,000.


@dataclass(frozen=True, slots=True)
class Damage:
    ref: str
    message: str


@dataclass(frozen=True, slots=True)
class Verification:
    """What `verify` read, and what it found."""

    version_count: int
    chunk_count: int
    nbytes: int
    damage_count: int
    damage: tuple[Damage, ...]  # The first 1,000.


@dataclass(frozen=True, slots=True)
class Collection:
    """What `gc` did, or would do."""

    deleted_version_count: int  # By rules of retention.
    purged_version_count: int
    expired_upload_count: int
    removed_chunk_count: int
    removed_chunk_bytes: int
    compressed_chunk_count: int
    saved_bytes: int
    repacked_pack_count: int
    freed_bytes: int
    retired_bytes: int  # A later run will free these.
    kept_base_bytes: int  # Kept only as the bases of deltas.
    unknown_pack_count: int  # Given up by `confirm_catalog`.
    unknown_pack_bytes: int
    notices: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class CopiedVersion:
    source: Version
    target: Version
    sent_bytes: int
    was_there: bool  # Whether the target had it already.


@dataclass(frozen=True, slots=True)
class Copied:
    """What `copy` gave to another server."""

    versions: tuple[CopiedVersion, ...]  # Oldest first.
    tags: tuple[TagMove, ...]
    notices: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Upload:
    """An upload that is neither committed nor expired."""

    id: str
    ref: str
    nbytes: int
    durable_bytes: int
    create_time: datetime = field(repr=False)
    expire_time: datetime = field(repr=False)


UploadInfo = Upload  # As PinInfo.


@dataclass(frozen=True, slots=True)
class Format:
    """A file format that the server knows."""

    name: str
    description: str = field(repr=False)
    extensions: tuple[str, ...]
    can_decode: bool
    can_encode: bool
    export_options: tuple[str, ...]
