"""Makes writes, and keeps a record of what the server has promised about them.

Each model has one writer, so at most one of its changes is ever in doubt, and a
server must show exactly the state before that change or the one after it.
"""

import functools
import hashlib
import struct
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import grpc
import numpy as np

import calls
from harness import PATIENCE_SECONDS
from samples import MIB, raw_safetensors_file
from stubs import pb

NAMESPACE = "proof"
FILE = "model.safetensors"


def reason_of(error):
    return dict(error.trailing_metadata() or ()).get("tensorkeep-reason")


def checkpoint(size, step):
    """Bytes that compress, and that differ little from those of any other step."""
    body = np.random.default_rng(size).geometric(0.3, size).astype(np.uint8)
    body[np.random.default_rng(step).integers(size, size=size // 50)] += 1
    return hashlib.sha256(body).digest() + body.tobytes()


def label(value):
    """Its hash; but all sound checkpoints share one, so that they become deltas."""
    if value[:32] == hashlib.sha256(value[32:]).digest():
        return "checkpoint"
    return hashlib.sha256(value).hexdigest()[:16]


def named(values):
    """Each name has its value's hash and place, so a part never passes for all."""
    return {f"{i}.{len(values)}.{label(v)}": v for i, v in enumerate(values)}


class Content:
    """Tensors of bytes, to be sent as blobs or in a file."""

    def __init__(self, *values, in_file=False):
        self.tensors = named(values)
        self.files = {}
        if in_file:
            entries = {n: ("U8", [len(v)], v) for n, v in self.tensors.items()}
            self.files[FILE] = raw_safetensors_file(entries)
        self.parts = self.files or self.tensors

    def specs(self):
        return [
            pb.BlobSpec(name=name, dtype="uint8", shape=[len(value)])
            for name, value in self.tensors.items()
        ]

    @functools.cached_property
    def chunks(self):
        """The hashes of all that a store needs for it."""
        headers = [f[: 8 + struct.unpack_from("<Q", f)[0]] for f in self.files.values()]
        return {
            hashlib.sha256(value[at : at + MIB]).digest()
            for value in [*self.tensors.values(), *headers]
            for at in range(0, len(value), MIB)
        }


@dataclass(frozen=True)
class State:
    last: int = 0
    versions: dict = field(default_factory=dict)  # All that are not purged.
    deleted: frozenset = frozenset()
    tags: dict = field(default_factory=dict)

    @property
    def live(self):
        return sorted(self.versions.keys() - self.deleted)

    def visible(self):
        tags = {tag: n for tag, n in self.tags.items() if n not in self.deleted}
        return self.live, sorted(self.deleted), tags

    def with_version(self, content, tag):
        number = self.last + 1
        versions = self.versions | {number: content}
        tags = self.tags | ({tag: number} if tag else {})
        return replace(self, last=number, versions=versions, tags=tags)

    def without(self, number):
        versions = {n: c for n, c in self.versions.items() if n != number}
        tags = {tag: n for tag, n in self.tags.items() if n != number}
        return State(self.last, versions, self.deleted - {number}, tags)


@dataclass(frozen=True)
class Change:
    method: str
    request: object
    after: State


@dataclass(frozen=True)
class Upload:
    id: str
    content: Content
    tag: str
    durable: tuple = ()  # (part, start, stop) of each write that was acknowledged.


@dataclass(frozen=True)
class Record:
    model: str
    state: State = field(default_factory=State)
    doubt: Change | None = None
    upload: Upload | None = None


def call(server, method, request):
    request = iter(request) if method == "Write" else request
    return getattr(server.stub, method)(request, timeout=PATIENCE_SECONDS)


class Writer:
    """Changes one model through `send(method, request)`, whose errors it passes on.

    `history` has each of its records, with the `clock` when that began to hold.
    """

    def __init__(self, record, send, clock=None):
        self.record = record
        self.model = record.model
        self.send = send
        self._clock = clock
        self.history = [(0, record)]

    @property
    def state(self):
        return self.record.state

    def note(self, **fields):
        self.record = replace(self.record, **fields)
        if self._clock:
            self.history.append((self._clock(), self.record))

    def record_at(self, time):
        return next(record for at, record in reversed(self.history) if at <= time)

    def make(self, change):
        self.note(doubt=change)
        answer = self.send(change.method, change.request)
        if change.method in ("Put", "CommitUpload"):
            assert answer.version.number == change.after.last, "a wrong number"
        upload = None if change.method == "CommitUpload" else self.record.upload
        self.note(state=change.after, doubt=None, upload=upload)

    def _change(self, method, after, **fields):
        request = getattr(pb, f"{method}Request")(**fields)
        request.idempotency_key = uuid.uuid4().hex
        self.make(Change(method, request, after))

    def _ref(self, tag):
        return f"{self.model}:{tag}" if tag else self.model

    def put(self, content, tag=""):
        pairs = zip(content.specs(), content.tensors.values(), strict=True)
        blobs = [pb.Blob(spec=spec, data=data) for spec, data in pairs]
        after = self.state.with_version(content, tag)
        self._change("Put", after, ref=self._ref(tag), blobs=blobs)

    def tag(self, number, tag):
        after = replace(self.state, tags=self.state.tags | {tag: number})
        self._change("SetTag", after, ref=f"{self.model}@{number}", tag=tag)

    def delete(self, number):
        after = replace(self.state, deleted=self.state.deleted | {number})
        self._change("Delete", after, ref=f"{self.model}@{number}", force=True)

    def restore(self, number):
        after = replace(self.state, deleted=self.state.deleted - {number})
        self._change("Restore", after, ref=f"{self.model}@{number}")

    def purge(self, number):
        ref, after = f"{self.model}@{number}", self.state.without(number)
        self._change("Delete", after, ref=ref, force=True, purge=True)

    def be_refused(self, reason, method, request):
        """The record stays as it is, so any effect of the request is a fault."""
        try:
            self.send(method, request)
        except grpc.RpcError as error:
            if reason_of(error) != reason:
                raise
        else:
            raise AssertionError(f"{method} was not refused with {reason}")

    def begin(self, content, tag=""):
        request = pb.BeginUploadRequest(
            ref=self._ref(tag), idempotency_key=uuid.uuid4().hex
        )
        for path, data in content.files.items():
            request.files.add(path=path, size=len(data))
        if not content.files:
            request.blobs.extend(pb.BlobInfo(spec=spec) for spec in content.specs())
        upload_id = self.send("BeginUpload", request).upload_id
        self.note(upload=Upload(upload_id, content, tag))

    def _pieces(self, part, start, stop):
        content = self.record.upload.content
        data = content.parts[part]
        if content.files:
            return calls.cut(data, MIB, start, stop, file=part)
        # A chunk of one of its own versions is sure to be there, and is cited.
        digest = hashlib.sha256(data[start:stop]).digest()
        if any(digest in held.chunks for held in self.state.versions.values()):
            return [pb.Piece(blob=part, offset=start, chunk_sha256=digest)]
        return calls.cut(data, MIB, start, stop, blob=part)

    def write(self, *streams):
        """Each stream is a list of (part, start, stop). They run at once."""
        upload = self.record.upload

        def run(ranges):
            pieces = [piece for each in ranges for piece in self._pieces(*each)]
            requests = [
                pb.WriteRequest(upload_id=upload.id, pieces=[p]) for p in pieces
            ]
            self.send("Write", requests)

        with ThreadPoolExecutor(len(streams)) as pool:
            running = [(pool.submit(run, ranges), ranges) for ranges in streams]
        done = [each for f, ranges in running if not f.exception() for each in ranges]
        self.note(upload=replace(upload, durable=(*upload.durable, *done)))
        for future, _ in running:
            future.result()

    def missing(self):
        request = pb.GetUploadRequest(upload_id=self.record.upload.id)
        gaps = self.send("GetUpload", request).missing
        return [(g.file or g.blob, g.offset, g.offset + g.size) for g in gaps]

    def finish(self):
        """Sends only what the server says it lacks, and commits."""
        if gaps := self.missing():
            self.write(gaps)
        upload = self.record.upload
        request = pb.CommitUploadRequest(upload_id=upload.id)
        after = self.state.with_version(upload.content, upload.tag)
        self.make(Change("CommitUpload", request, after))

    def abort(self):
        upload_id = self.record.upload.id
        self.note(upload=None)
        self.send("AbortUpload", pb.AbortUploadRequest(upload_id=upload_id))
