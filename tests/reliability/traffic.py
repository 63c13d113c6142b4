"""Random writes, reads and collections, all at once."""

import collections
import contextlib
import itertools
import random
import threading
import time

import grpc

from audit import read_tensors
from ledger import (
    NAMESPACE,
    Content,
    Record,
    Writer,
    call,
    checkpoint,
    named,
    reason_of,
)
from stubs import pb

WRITERS = 3
MOST_VERSIONS = 4
TAGS = ("", "", "prod", "best")
# Kept in the catalog, in a pack, written directly, and cut into two chunks.
SIZES = (100, 100, 20_000, 20_000, 200_000, 200_000, 300_000, 300_000, 1_100_000)


class Traffic:
    """`counts` has the calls that were answered, and `cut` those that were not."""

    def __init__(self, server, seed, clock=None):
        self.server = server
        self.has_grace = False
        self.counts = collections.Counter()
        self.cut = collections.Counter()
        self.writers = [
            Writer(Record(f"{NAMESPACE}/m{i}"), self.send, clock)
            for i in range(WRITERS)
        ]
        self._random = random.Random(seed)
        self._shared = [self._random.randbytes(size) for size in SIZES]
        self._changed = threading.Condition()
        self._ending = threading.Event()
        self._writes = 0
        self._failures = []

    def send(self, method, request):
        with self._counted(method):
            return call(self.server, method, request)

    @contextlib.contextmanager
    def _counted(self, method):
        early = not self._ending.is_set()
        try:
            yield
        except grpc.RpcError as error:
            with self._changed:
                if reason_of(error):
                    self.counts["refused"] += 1
                elif early:
                    self.cut[method] += 1
            raise
        with self._changed:
            self.counts[method] += 1
            self._writes += method not in ("Collect", "ReadBlobs")
            self._changed.notify()

    def run(self, calls, end=lambda: None, delay=0):
        """Calls `end`, `delay` seconds after the writers have made `calls` calls."""
        jobs = [lambda rng, w=writer: self._write(w, rng) for writer in self.writers]
        jobs.append(self._read)
        if not self.has_grace:
            jobs.append(self._collect)
        threads = [
            threading.Thread(
                target=self._repeat, args=(job, random.Random(self._random.random()))
            )
            for job in jobs
        ]
        self._writes = 0
        for thread in threads:
            thread.start()
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._writes >= calls or self._failures)
            time.sleep(delay)
        finally:
            self._ending.set()
            end()
            for thread in threads:
                thread.join()
            self._ending.clear()
        if self._failures:
            raise self._failures[0]

    def _repeat(self, job, rng):
        try:
            while not self._ending.is_set():
                job(rng)
        except BaseException as error:
            # An answer with a reason is the server's own, and no sign of its death.
            silence = isinstance(error, grpc.RpcError) and not reason_of(error)
            if not (silence and self._ending.is_set()):
                with self._changed:
                    self._failures.append(error)
                    self._changed.notify()

    def _content(self, rng, in_file=False):
        if rng.random() < 0.5:
            return Content(checkpoint(300_000, rng.getrandbits(32)), in_file=in_file)
        values = [
            rng.choice(self._shared)
            if rng.random() < 0.5
            else rng.randbytes(rng.choice(SIZES))
            for _ in range(rng.randint(1, 3))
        ]
        return Content(*values, in_file=in_file)

    def _write(self, writer, rng):
        state = writer.state
        action = rng.choice(["put", "upload", "upload", "tag", "delete", "refusal"])
        if writer.record.upload:
            writer.abort() if rng.random() < 0.2 else writer.finish()
        elif len(state.versions) >= MOST_VERSIONS:
            writer.purge(rng.choice(sorted(state.versions)))
        elif action == "upload":
            self._upload(writer, rng)
        elif action == "put" or not state.live:
            writer.put(self._content(rng), rng.choice(TAGS))
        elif action == "tag":
            writer.tag(rng.choice(state.live), rng.choice(TAGS[2:]))
        elif action == "refusal":
            self._ask_in_vain(writer, rng.choice(state.live))
        elif state.deleted:
            writer.restore(min(state.deleted))
        elif self.has_grace:
            writer.delete(rng.choice(state.live))
        else:
            writer.purge(rng.choice(state.live))

    def _upload(self, writer, rng):
        content = self._content(rng, in_file=rng.random() < 0.5)
        writer.begin(content, rng.choice(TAGS))
        ranges = []
        for part, data in content.parts.items():
            # Cuts that are not a chunk's make the commit write packs too.
            cuts = {0, len(data), *rng.sample(range(len(data)), rng.randint(0, 2))}
            ranges += [(part, *pair) for pair in itertools.pairwise(sorted(cuts))]
        writer.write(*filter(None, (ranges[i::3] for i in range(3))))

    def _ask_in_vain(self, writer, number):
        ref = f"{writer.model}@{number}"
        if number in writer.state.tags.values():
            request = pb.DeleteRequest(ref=ref, purge=True)
            writer.be_refused("VERSION_TAGGED", "Delete", request)
        else:
            request = pb.SetTagRequest(ref=ref, tag="prod", expected_version=1 << 40)
            writer.be_refused("TAG_CONFLICT", "SetTag", request)

    def _read(self, rng):
        model = rng.choice(self.writers).model
        try:
            with self._counted("ReadBlobs"):
                tensors = read_tensors(self.server.stub, model)
        except grpc.RpcError as error:
            if reason_of(error) != "VERSION_NOT_FOUND":
                raise
        else:
            whole = named([tensors[name] for name in sorted(tensors)])
            assert tensors, f"{model} was seen empty"
            assert sorted(tensors) == sorted(whole), f"{model} was seen in part"
        self._ending.wait(0.005)

    def _collect(self, rng):
        answer = self.send("Collect", pb.CollectRequest())
        with self._changed:
            self.counts["repacked"] += answer.repacked_pack_count
            self.counts["compressed"] += answer.compressed_chunk_count
        self._ending.wait(rng.uniform(0, 0.01))
