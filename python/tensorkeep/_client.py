"""`Client`, and its methods that move tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from typing import (
    TYPE_CHECKING,
    Any,
    Literal,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    overload,
)

from . import _load, _load_into, _many, _native, _pytrees
from ._arguments import (
    Ref,
    Refs,
    Seconds,
    dtype_text,
    mapping,
    optional_ref,
    optional_text,
    ref_text,
    text,
    texts,
    write_args,
)
from ._call import Call, Progress
from ._errors import InvalidRequestError
from ._files import Files
from ._inspection import Inspection
from ._live import Live
from ._management import Management
from ._placement import AS_SAVED, Device, Framework, Placement
from ._policies import Policies
from ._reader import Reader
from ._registry import Registry
from ._save import FileContent, Write
from ._target import Target
from ._types import Loaded, Version
from ._upkeep import Upkeep

if TYPE_CHECKING:
    from typing_extensions import Unpack  # In `typing` only from Python 3.11.


class _Module(Protocol):
    """A torch.nn.Module, whose type cannot be named without torch."""

    def state_dict(self) -> Mapping[str, Any]: ...


State: TypeAlias = Mapping[Any, Any] | _Module
_Tree = TypeVar("_Tree")


class _SaveOptions(TypedDict, total=False):
    """The keywords of `save` that do not affect its return type."""

    files: Mapping[str, FileContent] | None
    weights_file: str | None
    metadata: Mapping[str, str] | None
    ttl: Seconds | None
    keep_last: int | None
    message: str | None
    parents: Refs
    base: Ref | None
    server_device: str | None
    progress: Progress
    timeout: Seconds | None


class Client(Files, Inspection, Management, Policies, Registry, Upkeep):
    """A connection to a Tensorkeep server. Threads may share it.

    Calls release the GIL, and Ctrl-C interrupts them. Transient failures are
    retried; the rest raise a subclass of `tensorkeep.Error`. A call that names a
    model first waits for this client's background saves to it.

    Arguments that many methods share:
        ref: "team/bert" (the newest), "team/bert:prod", "team/bert@7", or a
            `Version`. Writing to "team/bert:prod" also tags the new version.
        framework: "numpy", "torch" or "dlpack". By default, torch tensors come
            back as torch tensors, and all else as NumPy arrays.
        device: Where tensors go in this process: "cpu" (the default), "cuda:N",
            another of torch's devices, or "as-saved".
        server_device: Where the server keeps a version in its own memory.
        keep_last: A write also deletes all but this many of the model's newest
            versions. Tagged and pinned ones stay, and `restore` can undo it.
        message: Why a version is written, or a tag moved. The log shows it.
        parents: The refs or URLs that a new version was made from, besides `base`
            and `derive_from`. They may be in other namespaces.
        base: A similar version in the same namespace, against which the new one is
            stored as deltas. The default is the model's previous version.
        dtype: float16, bfloat16, float32 or float64. The server casts floating
            tensors to it, rounding as torch does, and leaves the others alone.
            It also leaves quantized tensors and their scales alone, with a notice.
        set: One of several weight sets, in a version that was pushed from files.
        progress: True for a tqdm bar, or a callable that takes the bytes done and
            the total. An exception from it cancels the call.
        timeout: For the whole call, in seconds or as a timedelta.
    """

    def put(
        self,
        ref: str,
        array: object,
        *,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        server_device: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Version:
        """Stores one array as a new version: NumPy, torch, or anything with DLPack."""
        native = self._client()
        args = write_args(
            metadata, ttl, keep_last, server_device, message=message, parents=parents
        )
        write = Write(text(ref, "a ref"), args)
        call = Call(ref, timeout, progress)
        return self._write(native, write, lambda: write.add_array(array), call)

    def get(
        self,
        ref: Ref,
        name: str | None = None,
        *,
        framework: Framework | None = None,
        device: Device = None,
        dtype: object = None,
        set: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Any:
        """One array. It needs a `name` only if the version holds several."""
        name = None if name is None else text(name, "name")
        placement = Placement(framework, device)
        with self._begin(timeout, ref, progress=progress) as call:
            native = self._client()
            return _load.get(
                native if dtype is None else native.reading(dtype_text(dtype)),
                ref_text(ref),
                optional_text(set, "set"),
                name,
                placement,
                call,
            )

    def put_many(
        self,
        arrays: Mapping[str, object],
        *,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        server_device: str | None = None,
        timeout: Seconds | None = None,
    ) -> list[Version]:
        """As `put` for each ref and array, in few calls. Returns them in that order.

        A bad ref or array is refused before anything is sent. After any other error,
        some of the versions may be stored.
        """
        native = self._client()
        args = write_args(
            metadata, ttl, keep_last, server_device, message=message, parents=parents
        )
        call = Call("put_many", timeout)
        return self._saves.write_in_turn(
            call, lambda: _many.put_many(native, mapping(arrays, "arrays"), args, call)
        )

    def get_many(
        self,
        refs: Iterable[Ref],
        name: str | None = None,
        *,
        framework: Framework | None = None,
        device: Device = None,
        dtype: object = None,
        timeout: Seconds | None = None,
    ) -> list[Any]:
        """As `get` for each ref, in few calls. Any error fails all."""
        if isinstance(refs, Ref):
            raise TypeError("refs must be a list; for one ref, use get")
        named = [ref_text(ref) for ref in refs]
        placement = Placement(framework, device)
        if placement.device == AS_SAVED:
            raise InvalidRequestError(f"get_many needs one device, not {AS_SAVED!r}")
        call = Call("get_many", timeout)
        for ref in named:
            self._catch_up(ref, call)
        return _many.get_many(
            self._client().reading(dtype_text(dtype)),
            named,
            None if name is None else text(name, "name"),
            placement,
            call,
        )

    @overload
    def save(
        self,
        ref: str,
        state: State,
        *,
        wait: Literal[True] = ...,
        **options: Unpack[_SaveOptions],
    ) -> Version: ...

    @overload
    def save(
        self,
        ref: str,
        state: State,
        *,
        wait: Literal[False],
        **options: Unpack[_SaveOptions],
    ) -> Future[Version]: ...

    @overload
    def save(
        self, ref: str, state: State, *, wait: bool, **options: Unpack[_SaveOptions]
    ) -> Version | Future[Version]: ...

    def save(
        self,
        ref: str,
        state: State,
        *,
        files: Mapping[str, FileContent] | None = None,
        weights_file: str | None = None,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        base: Ref | None = None,
        server_device: str | None = None,
        wait: bool = True,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Version | Future[Version]:
        """Stores a state as a new version, whole or not at all.

        Writes commit in the order of their calls. If an earlier background save
        failed unseen, this one still goes ahead, and then raises that error.

        Args:
            state: A mapping of arrays, plain values, and containers, dataclasses and
                pytrees of them; or what has a `state_dict()` that gives one.
            files: Files to store with the state, by relative path. A str or bytes is
                the content; a pathlib.Path is read.
            weights_file: The name that the state has in a pull: "model.safetensors",
                or "adapter_model.safetensors" beside an adapter's config.
            metadata: Up to 1 MiB of strings.
            ttl: The version vanishes this long after its commit.
            wait: False returns a future once the state has been copied, so the
                caller may change it at once.
        """
        native = self._client()
        args = write_args(
            metadata,
            ttl,
            keep_last,
            server_device,
            base=base,
            message=message,
            parents=parents,
        )
        write = Write(text(ref, "a ref"), args)
        call = Call(ref, timeout, progress)

        def fill() -> None:
            write.add_state(state)
            given = mapping(files or {}, "files")
            write.name_weights(weights_file, given)
            write.add_files(given)

        if not wait:
            return self._saves.submit(native, write, fill, call)
        return self._write(native, write, fill, call)

    def derive(
        self,
        ref: str,
        arrays: Mapping[str, object],
        *,
        derive_from: Ref | None = None,
        set: str | None = None,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        server_device: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Version:
        """Stores a copy of a version in which some tensors are replaced or edited.

        Only `arrays` are sent. The server rewrites the files of `set` to hold them.

        Args:
            arrays: By a blob's name, its new tensor; or a `Box` of it, or rows to
                `Append` to it, or a list of those.
            derive_from: A version in the same namespace. By default, `ref`.
            metadata: Merged into the metadata of `derive_from`.
        """
        native = self._client()
        source = ref_text(ref if derive_from is None else derive_from)
        args = write_args(
            metadata,
            ttl,
            keep_last,
            server_device,
            source,
            set,
            message=message,
            parents=parents,
        )
        write = Write(text(ref, "a ref"), args)
        call = Call(ref, timeout, progress)
        self._catch_up(source, call)
        return self._write(native, write, lambda: write.add_replacements(arrays), call)

    def load(
        self,
        ref: Ref,
        *,
        names: Iterable[str] | None = None,
        framework: Framework | None = None,
        device: Device = None,
        dtype: object = None,
        set: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> dict[Any, Any]:
        """The state as it was saved, in new and writable arrays.

        With `names`, it returns a flat dict of only those blobs. A quantized tensor
        stays quantized for torch on the host; otherwise it becomes float32.
        """
        chosen = None if names is None else list(dict.fromkeys(texts(names, "a name")))
        placement = Placement(framework, device)
        with self._begin(timeout, ref, progress=progress) as call:
            return _load.load(
                self._client().reading(dtype_text(dtype)),
                ref_text(ref),
                optional_text(set, "set"),
                chosen,
                placement,
                call,
            )

    def load_like(
        self,
        ref: Ref,
        template: _Tree,
        *,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> _Tree:
        """The state as a new JAX pytree, with the template's classes and shardings.

        The template may come from `jax.eval_shape`. It must have the stored keys,
        shapes and dtypes, or this raises MismatchError.
        """
        state = self.load(ref, framework="numpy", progress=progress, timeout=timeout)
        fitted: _Tree = _pytrees.fit(template, state)
        return fitted

    def load_into(
        self,
        ref: Ref,
        target: State,
        *,
        prefix: str = "",
        strict: bool = True,
        held: Ref | None = None,
        set: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Loaded:
        """Fills a torch module, or a mapping of arrays, in place on its own devices.

        A module gets what its `load_state_dict` would give it, load hooks included.
        After a MismatchError, the target is as it was. After a failed transfer, it
        may be partly filled.

        Args:
            prefix: Read only the blobs whose names start with this, such as
                "model." for what was saved under the key "model".
            strict: False allows missing and unexpected keys, and returns them.
                At least one key must match.
            held: The version that the target has now, so that only a patch is sent.
                Any bytes that turn out to differ from that version are read in full.
        """
        weight_set, prefix = optional_text(set, "set"), text(prefix, "prefix")
        native = self._client().reading(held=optional_ref(held))
        with self._begin(timeout, ref, progress=progress) as call:
            return _load_into.load_into(
                native, ref_text(ref), weight_set, Target(target, prefix, strict), call
            )

    def follow(
        self,
        ref: str,
        target: State,
        *,
        prefix: str = "",
        strict: bool = True,
        set: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Live:
        """As `load_into`, and then stages each version that a tag or model moves to.

        The target changes only when you call the result's `swap`. `progress` and
        `timeout` apply to the first load only.
        """
        weight_set, prefix = optional_text(set, "set"), text(prefix, "prefix")
        with self._begin(timeout, text(ref, "a ref"), progress=progress) as call:
            return Live(
                self._client(), ref, weight_set, Target(target, prefix, strict), call
            )

    def open(
        self,
        ref: Ref,
        *,
        framework: Framework | None = None,
        device: Device = None,
        set: str | None = None,
        timeout: Seconds | None = None,
    ) -> Reader:
        """A version's tensors, each fetched or sliced when it is asked for.

        `timeout` also applies to each of those reads.
        """
        placement = Placement(framework, device)
        manifest = self._client().manifest(
            ref_text(ref), optional_text(set, "set"), self._begin(timeout, ref).args()
        )
        return Reader(self, manifest, placement, timeout)

    def attach(
        self,
        ref: Ref,
        *,
        framework: Framework | None = None,
        device: Device = None,
        set: str | None = None,
        timeout: Seconds | None = None,
    ) -> dict[Any, Any]:
        """As `load`, but maps the memory of a server on this host, with no copy.

        The mapping lasts as long as any of the arrays. NumPy arrays are read-only. A
        write to a torch tensor is private to this process on the host, and faults on
        a GPU.
        """
        placement = Placement(framework, device)
        with self._begin(timeout, ref) as call:
            return _load.attach(
                self._client(),
                ref_text(ref),
                optional_text(set, "set"),
                placement,
                call,
            )

    def _write(
        self, native: _native.Client, write: Write, fill: Callable[[], None], call: Call
    ) -> Version:
        def fill_and_send() -> Version:
            fill()
            return write.send(native, call)

        return self._saves.write_in_turn(call, fill_and_send)
