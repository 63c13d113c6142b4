"""The methods of `Client` that move files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from ._arguments import (
    LocalPath,
    Ref,
    Refs,
    Seconds,
    dtype_text,
    encoded_path,
    optional_text,
    ref_text,
    text,
    text_map,
    texts,
    write_args,
)
from ._call import Call, Progress, log_notices
from ._connection import Connection
from ._types import Pulled, Version


class Files(Connection):
    """A base of `Client`."""

    def push(
        self,
        paths: LocalPath | Iterable[LocalPath],
        ref: str,
        *,
        exclude: str | Iterable[str] = (),
        format: str | None = None,
        format_options: Mapping[str, str] | None = None,
        decode: bool = True,
        include_secrets: bool = False,
        derive_from: Ref | None = None,
        set: str | None = None,
        metadata: Mapping[str, str] | None = None,
        ttl: Seconds | None = None,
        keep_last: int | None = None,
        message: str | None = None,
        parents: Refs = (),
        base: Ref | None = None,
        server_device: str | None = None,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Version:
        """Stores files, and the contents of folders, as one version.

        Args:
            paths: Or "hf://org/model[@revision][/path]", to stream those files from
                the Hugging Face Hub, or from HF_ENDPOINT.
            exclude: Globs of the relative paths to leave out.
            format: The format of every file; by default each is recognised.
            format_options: What that format needs to know, such as a raw dtype.
            decode: False keeps the files as they are, even damaged ones.
            include_secrets: Also store .env files, private keys and the like.
                By default they are skipped, with a notice.
            derive_from, set: As in `derive`, with the tensors of these files.

        The other arguments are as in `save`.
        """
        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        native = self._client()
        call = Call(text(ref, "a ref"), timeout, progress)

        def send() -> Version:
            version, notices = native.push(
                ref,
                [encoded_path(path) for path in listed],
                optional_text(format, "format"),
                text_map(format_options, "format_options"),
                bool(decode),
                texts(exclude, "a glob"),
                bool(include_secrets),
                write_args(
                    metadata,
                    ttl,
                    keep_last,
                    server_device,
                    derive_from,
                    set,
                    base,
                    message=message,
                    parents=parents,
                ),
                call.args(),
            )
            log_notices(notices)
            return version

        with call:
            if derive_from is not None:
                self._catch_up(derive_from, call)
            return self._saves.write_in_turn(call, send)

    def pull(
        self,
        ref: Ref,
        folder: LocalPath,
        *,
        include: str | Iterable[str] = (),
        exclude: str | Iterable[str] = (),
        format: str | None = None,
        format_options: Mapping[str, str] | None = None,
        drop: str | Iterable[str] = (),
        dtype: object = None,
        set: str | None = None,
        wait: bool = False,
        force: bool = False,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> Pulled:
        """Writes a version's files into a folder; saved tensors become safetensors.

        Args:
            include, exclude: Globs of the relative paths to write or leave out.
            format: Convert the weights to this format.
            format_options: Options of that format, such as Caffe2's chunk_size.
            drop: What to leave out if that format cannot hold it: "graph",
                "bytes", "lod", "quantization" or "dtype".
            dtype: As in `load`. With no format, it writes safetensors.
            wait: Wait until the server answers and the ref exists.
            force: Overwrite or remove the files that are in the way. By default, a
                file that no pull wrote, or that was edited since, is a ConflictError.
        """
        native = self._client().reading(dtype_text(dtype))
        with self._begin(timeout, ref, progress=progress) as call:
            pulled, notices = native.pull(
                ref_text(ref),
                optional_text(set, "set"),
                encoded_path(folder),
                texts(include, "a glob"),
                texts(exclude, "a glob"),
                optional_text(format, "format"),
                texts(drop, "drop"),
                text_map(format_options, "format_options"),
                bool(wait),
                bool(force),
                call.args(),
            )
        log_notices(notices)
        return pulled

    def read_file(
        self,
        ref: Ref,
        path: str,
        *,
        progress: Progress = False,
        timeout: Seconds | None = None,
    ) -> bytes:
        """Reads one of the files that `pull` would write, such as "config.json"."""
        with Call(text(path, "a file's path"), timeout, progress) as call:
            self._catch_up(ref, call)
            return self._client().read_file(ref_text(ref), path, call.args())
