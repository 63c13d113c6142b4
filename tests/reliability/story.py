"""A fixed sequence of calls, with every kind of write that a store makes."""

import random

from ledger import FILE, NAMESPACE, Content, Record, Writer, call, checkpoint
from stubs import pb

NO_UPKEEP = ("--collect-interval", "24h", "--scrub-interval", "off")
NO_UPKEEP += ("--journal-interval", "24h")


class Story:
    # After these acts, the journal has every change.
    JOURNALING = ("collect and repack", "give it another", "stop and start")

    def __init__(self, disk):
        self.journaled = []  # The counts of steps at which they ended.
        self.disk = disk
        self.server = disk.server
        self.writers = [
            Writer(Record(f"{NAMESPACE}/{name}"), self.send, disk.clock)
            for name in "ab"
        ]

    def send(self, method, request):
        return call(self.server, method, request)

    def start(self):
        self.server.start()

    def _start_with(self, grace):
        self.server.flags = ("--grace", grace, *NO_UPKEEP)
        self.start()

    def acts(self):
        """Yields the name of each act once it is done."""
        a, b = self.writers
        noise = random.Random(0).randbytes
        shared, other = noise(270_000), noise(270_000)

        self._start_with("24h")
        yield "make the store"
        a.put(Content(noise(100)), "prod")
        yield "put into the catalog"
        a.put(Content(shared, noise(270_000)))
        yield "put into a pack"

        # The cut is inside a chunk, so the commit has to write a pack.
        b.begin(Content(other, shared, in_file=True), "prod")
        b.write([(FILE, 0, 100_000)])
        yield "write a file's start"
        b.finish()
        yield "write the rest, and commit"

        content = Content(noise(5000), shared, noise(300))
        b.begin(content)
        parts = [(name, 0, len(data)) for name, data in content.parts.items()]
        b.write(parts[:2])
        yield "write one blob, and cite one"
        a.tag(2, "prod")
        yield "move a tag"
        a.delete(1)
        yield "delete"

        self.server.close()
        self._start_with("0s")
        yield "recover from kill -9"
        b.finish()
        yield "resume an upload"
        a.restore(1)
        yield "restore"

        content = Content(noise(270_000))
        a.begin(content)
        a.write([(name, 0, len(data)) for name, data in content.parts.items()])
        a.abort()
        yield "abort an upload"
        a.purge(2)
        yield "purge"
        self.collected = self.send("Collect", pb.CollectRequest())
        yield "collect and repack"

        for step in range(3):
            b.put(Content(checkpoint(270_000, step)))
            yield f"put checkpoint {step}"
        self.compressed = self.send("Collect", pb.CollectRequest())
        yield "compress one, and make a chain of two deltas"
        b.purge(b.state.last - 2)
        yield "purge its root"
        self.rebased = self.send("Collect", pb.CollectRequest())
        yield "give it another"

        self.server.stop()
        self._start_with("0s")
        yield "stop and start"
        a.put(Content(noise(100)))
        yield "put after a checkpoint"

    def tell(self):
        """Runs all acts, and gives the steps that they took."""
        for act in self.acts():
            if act in self.JOURNALING:
                self.journaled.append(self.disk.clock())
        self.server.close()
        assert self.collected.repacked_pack_count > 0
        assert self.collected.freed_size > 0
        assert self.compressed.compressed_chunk_count == 3
        assert self.rebased.removed_chunk_count == 1
        return self.disk.steps()
