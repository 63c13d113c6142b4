"""The extension. Callers keep alive whatever a region or address points to."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias, final

from ._arguments import WriteArgs
from ._arrays import Blob, Origin, Region, Tile
from ._call import CallArgs
from ._types import (
    BlobStats,
    Changes,
    Collection,
    Copied,
    Deletion,
    Details,
    Difference,
    Format,
    Manifest,
    PickledFile,
    Pin,
    Protection,
    Pruned,
    Pulled,
    Renamed,
    Retention,
    Stats,
    TaggedVersion,
    TagMove,
    Upload,
    Usage,
    Verification,
    Version,
)

# Whether it is on, the CA, certificate and key files, and the server's name.
_Tls: TypeAlias = tuple[bool, bytes, bytes, bytes, str]
_Tensor: TypeAlias = tuple[str, str, Sequence[int], Region, Origin | None]
_Slice: TypeAlias = Sequence[tuple[int, int]]
_Notices: TypeAlias = list[str]
_Model: TypeAlias = tuple[dict[str, str], list[Blob], _Notices]  # Metadata first.
_DlDevice: TypeAlias = tuple[int, int]
_DlType: TypeAlias = tuple[int, int, int]  # Code, bits, lanes.

MAX_STREAMS: int
UNLIMITED: int

@final
class Memory:
    @property
    def read_only(self) -> bool: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> str: ...
    @property
    def region(self) -> Region: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

@final
class Snapshots:
    def take(self, regions: Sequence[Region], /) -> list[Memory]: ...

@final
class Flag:
    def set(self) -> None: ...
    def is_set(self) -> bool: ...
    def cancel_this_thread(self) -> None: ...
    @staticmethod
    def cancels_this_thread() -> bool: ...

def forked_after_work() -> bool: ...
def check_device(name: str, /) -> None: ...
def check_writable(region: Region, /) -> None: ...
def allocate(nbytes: int, device: str, /) -> Memory: ...
def copy_to_host(region: Region, /) -> Memory: ...
def copy_from_host(address: int, to: Region, /) -> None: ...

# Returns an owner, the address, device, type, shape, strides and flags.
def from_capsule(
    capsule: object,
) -> tuple[object, int, _DlDevice, _DlType, list[int], list[int] | None, int]: ...

# With no flags, the capsule is a legacy one.
def to_capsule(
    memory: Memory,
    device: _DlDevice,
    type: _DlType,
    shape: Sequence[int],
    flags: int | None,
    /,
) -> object: ...

# The name, bits and DTypeKind of each dtype but strings and blocks.
def numeric_dtypes() -> list[tuple[str, int, int]]: ...
def join_strings(values: Sequence[bytes], /) -> bytes: ...
def split_strings(memory: Memory, shape: Sequence[int], /) -> list[bytes]: ...
def check_write(ref: str, metadata: Mapping[str, str], /) -> None: ...
def model_of(ref: str, /) -> str: ...
def parse_bytes(text: str, /) -> int: ...
def check_file_path(path: str, /) -> None: ...

# Turns an exit status of 0 into 1.
def fail_the_exit() -> None: ...

@final
class Client:
    def __init__(
        self,
        address: str,
        streams: int,
        connect_timeout: float,
        stall_timeout: float,
        retry_timeout: float,
        tls: _Tls,
        token: str,
        token_file: bytes,
        plaintext: bool,
    ) -> None: ...
    @property
    def address(self) -> str: ...
    # The same connections, with these options for every read.
    def reading(self, dtype: str = "", held: str = "") -> Client: ...
    def save(
        self,
        ref: str,
        tensors: Sequence[_Tensor],
        files: Sequence[tuple[str, Region]],
        edits: Sequence[tuple[str, str, Sequence[int]]],
        write: WriteArgs,
        call: CallArgs,
        /,
    ) -> tuple[Version, _Notices]: ...
    def put_many(
        self, values: Sequence[tuple[str, _Tensor]], write: WriteArgs, call: CallArgs, /
    ) -> list[tuple[Version, _Notices]]: ...
    def get_many(
        self, refs: Sequence[str], name: str | None, call: CallArgs, /
    ) -> list[_Model]: ...
    def begin_upload(self, ref: str, write: WriteArgs, call: CallArgs, /) -> str: ...
    def write_upload(
        self,
        id: str,
        tiles: Sequence[Tile],
        objects: Sequence[tuple[str, str, Region]],
        call: CallArgs,
        /,
    ) -> None: ...
    def commit_upload(self, id: str, call: CallArgs, /) -> tuple[Version, _Notices]: ...
    def abort_upload(self, id: str, call: CallArgs, /) -> None: ...
    def get(
        self,
        ref: str,
        set: str,
        selector: tuple[str | None, _Slice],
        call: CallArgs,
        /,
    ) -> Blob: ...
    def get_rows(
        self,
        ref: str,
        set: str,
        selector: tuple[str | None, _Slice],
        rows: Sequence[int],
        call: CallArgs,
        /,
    ) -> Blob: ...
    def load(
        self, ref: str, set: str, names: Sequence[str | None], call: CallArgs, /
    ) -> _Model: ...
    def load_into(
        self,
        ref: str,
        set: str,
        places: Sequence[tuple[str, _Slice, Region]],
        call: CallArgs,
        /,
    ) -> None: ...
    def attach(self, ref: str, set: str, device: str, call: CallArgs, /) -> _Model: ...
    def read_file(self, ref: str, path: str, call: CallArgs, /) -> bytes: ...
    def push(
        self,
        ref: str,
        paths: Sequence[bytes],
        format: str,
        format_options: Mapping[str, str],
        decode: bool,
        exclude: Sequence[str],
        include_secrets: bool,
        write: WriteArgs,
        call: CallArgs,
        /,
    ) -> tuple[Version, _Notices]: ...
    def pull(
        self,
        ref: str,
        set: str,
        folder: bytes,
        include: Sequence[str],
        exclude: Sequence[str],
        format: str,
        drop: Sequence[str],
        format_options: Mapping[str, str],
        wait: bool,
        force: bool,
        call: CallArgs,
        /,
    ) -> tuple[Pulled, _Notices]: ...
    def resolve(self, ref: str, call: CallArgs, /) -> Version: ...
    def manifest(self, ref: str, set: str, call: CallArgs, /) -> Manifest: ...
    def blob_stats(self, ref: str, set: str, call: CallArgs, /) -> list[BlobStats]: ...
    def pickles(self, ref: str, call: CallArgs, /) -> list[PickledFile]: ...
    def check_finite(self, ref: str, call: CallArgs, /) -> Version: ...
    def diff(
        self, before: str, after: str, set: str, call: CallArgs, /
    ) -> Difference: ...
    def watch(self, ref: str, cursor: str, call: CallArgs, /) -> Changes: ...
    def models(self, prefix: str, call: CallArgs, /) -> list[Version]: ...
    def versions(
        self, model: str, deleted: bool, call: CallArgs, /
    ) -> list[Version]: ...
    def delete(
        self, ref: str, all: bool, force: bool, purge: bool, call: CallArgs, /
    ) -> Deletion: ...
    def restore(self, ref: str, call: CallArgs, /) -> Version: ...
    def tag(
        self,
        ref: str,
        tag: str,
        expected: int | None,
        end_ttl: bool,
        accept_expiry: bool,
        message: str,
        call: CallArgs,
        /,
    ) -> TagMove: ...
    def untag(
        self, ref: str, expected: int | None, message: str, call: CallArgs, /
    ) -> TagMove: ...
    def undo_tag(
        self, ref: str, expected: int | None, message: str, call: CallArgs, /
    ) -> TagMove: ...
    def details(self, ref: str, call: CallArgs, /) -> Details: ...
    def set_notes(
        self, ref: str, notes: dict[str, str], remove: list[str], call: CallArgs, /
    ) -> dict[str, str]: ...
    def find(
        self,
        prefix: str,
        metadata: dict[str, str],
        notes: dict[str, str],
        parent: str,
        tag: str,
        since: int | None,
        before: int | None,
        author: str,
        call: CallArgs,
        /,
    ) -> list[TaggedVersion]: ...
    def promote(
        self, ref: str, to: str, message: str, call: CallArgs, /
    ) -> Version: ...
    def rename(self, model: str, to: str, call: CallArgs, /) -> Renamed: ...
    def protect(
        self,
        target: str,
        tag: str,
        movers: list[str],
        require_finite: bool,
        call: CallArgs,
        /,
    ) -> Protection: ...
    def unprotect(self, target: str, tag: str, call: CallArgs, /) -> Protection: ...
    def protections(self, prefix: str, call: CallArgs, /) -> list[Protection]: ...
    def tags(self, model: str, call: CallArgs, /) -> list[tuple[str, int]]: ...
    def tag_history(self, ref: str, call: CallArgs, /) -> list[TagMove]: ...
    def pin(
        self,
        ref: str,
        set: str,
        device: str,
        follow: bool,
        end_ttl: bool,
        accept_expiry: bool,
        call: CallArgs,
        /,
    ) -> tuple[Pin, _Notices]: ...
    def unpin(self, ref: str, device: str, call: CallArgs, /) -> list[Pin]: ...
    def verify(self, ref: str, call: CallArgs, /) -> Verification: ...
    def collect(
        self, dry_run: bool, confirm_catalog: bool, call: CallArgs, /
    ) -> Collection: ...
    def copy(self, ref: str, target: Client, call: CallArgs, /) -> Copied: ...
    def graph(
        self, ref: str, name: str | None, set: str, tidy: bool, call: CallArgs, /
    ) -> str: ...
    def uploads(self, call: CallArgs, /) -> list[Upload]: ...
    def formats(self, call: CallArgs, /) -> list[Format]: ...
    def stats(self, call: CallArgs, /) -> Stats: ...
    def usage(self, call: CallArgs, /) -> list[Usage]: ...
    def set_quota(
        self, namespace: str, size: int | None, call: CallArgs, /
    ) -> Usage: ...
    def set_retention(
        self,
        target: str,
        keep_last: int,
        keep_for: float | None,
        dry_run: bool,
        call: CallArgs,
        /,
    ) -> Pruned: ...
    def clear_retention(
        self, target: str, dry_run: bool, call: CallArgs, /
    ) -> Pruned: ...
    def retentions(self, prefix: str, call: CallArgs, /) -> list[Retention]: ...
