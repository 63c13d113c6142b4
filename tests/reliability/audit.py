"""Holds a server, and its data folder, to the records of ledger.py."""

import contextlib
import functools
import sqlite3
from dataclasses import replace

import grpc

import calls
from ledger import Content, Record, Writer, call, reason_of
from stubs import pb

NUMBERS_SKIPPED = 100_000

# What each query finds is space that nothing will ever use or free.
LEAKS = {
    "a pack that is not sealed": "SELECT * FROM packs WHERE state <> 'sealed'",
    "a pack that is 1% dead": "SELECT * FROM packs WHERE live_size * 100 <= "
    "chunk_size * 99",
    "a wrong count of live bytes": "SELECT * FROM packs p WHERE live_size <> "
    "(SELECT total(stored_size) FROM chunks WHERE pack = p.id)",
    "a hold without a version": "SELECT * FROM holds WHERE held_by NOT IN "
    "(SELECT id FROM versions)",
    "a base without a delta": "SELECT delta FROM deltas EXCEPT "
    "SELECT id FROM chunks WHERE codec = 2",
    "a chain of five deltas": "SELECT * FROM deltas a, deltas b, deltas c, deltas d, "
    "deltas e WHERE a.base = b.delta AND b.base = c.delta AND c.base = d.delta "
    "AND d.base = e.delta",
    "a version left to compress": "SELECT * FROM version_marks WHERE mark = 'recode'",
    "bytes without a chunk": "SELECT chunk FROM inline_chunks WHERE chunk NOT IN "
    "(SELECT id FROM chunks WHERE pack = 0)",
    "a manifest without a version": "SELECT version FROM manifest_pages WHERE "
    "version NOT IN (SELECT id FROM versions)",
    "a tag without a version": "SELECT * FROM tags WHERE (model, number) NOT IN "
    "(SELECT model, number FROM versions)",
    "an open upload": "SELECT id FROM uploads WHERE committed = 0",
    "a part": "SELECT upload FROM parts",
    "a piece": "SELECT upload FROM pieces",
}


@contextlib.contextmanager
def catalog_of(server):
    """Gives a function that runs a query. The server must be running."""
    uri = f"{(server.data_dir / 'catalog.sqlite').as_uri()}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as db:
        yield lambda sql: db.execute(sql).fetchall()


def observe(stub, model):
    """What State.visible should give."""
    try:
        request = pb.ListVersionsRequest(model=model, include_deleted=True)
        versions = stub.ListVersions(request).versions[::-1]
    except grpc.RpcError as error:
        if reason_of(error) != "VERSION_NOT_FOUND":
            raise
        return [], [], {}
    tags = stub.ListTags(pb.ListTagsRequest(model=model)).tags
    return (
        [v.number for v in versions if not v.HasField("purge_time")],
        [v.number for v in versions if v.HasField("purge_time")],
        {tag.name: tag.version for tag in tags},
    )


def read_tensors(stub, ref):
    return {piece.blob: data for piece, data in calls.read_blobs(stub, ref)}


def settle(server, writer):
    """Checks all that was promised of a model, and ends the doubt about it.

    Returns whether a change that was in doubt had been made.
    """
    stub, doubt = server.stub, writer.record.doubt
    seen = observe(stub, writer.model)
    made = doubt is not None and seen == doubt.after.visible()
    if made:
        # Asked again, the server must answer as if it had only now done it.
        writer.make(doubt)
        seen = observe(stub, writer.model)
    writer.note(doubt=None)
    assert seen == writer.state.visible(), f"{writer.model} is not as acknowledged"

    for number in writer.state.live:
        ref, content = f"{writer.model}@{number}", writer.state.versions[number]
        same = read_tensors(stub, ref) == content.tensors
        if content.files:
            same &= calls.read_files(stub, ref) == content.files
        assert same, f"{ref} has changed"

    if upload := writer.record.upload:
        lost = [
            (part, start, stop)
            for gap_part, gap_start, gap_stop in writer.missing()
            for part, start, stop in upload.durable
            if part == gap_part and max(start, gap_start) < min(stop, gap_stop)
        ]
        assert not lost, f"an upload to {writer.model} lost acknowledged writes"
    return made


def assert_no_leaks(server, writers):
    """Ends all uploads, and collects. The server must have no grace period."""
    stub = server.stub
    for writer in writers:
        if writer.record.upload:
            writer.finish()
    for upload in stub.ListUploads(pb.ListUploadsRequest()).uploads:
        stub.AbortUpload(pb.AbortUploadRequest(upload_id=upload.id))
    stub.Collect(pb.CollectRequest())
    assert list(stub.Verify(pb.VerifyRequest()).damage) == []

    versions = {
        (writer.model, number): content
        for writer in writers
        for number, content in writer.state.versions.items()
    }
    needed = {chunk for content in versions.values() for chunk in content.chunks}
    with catalog_of(server) as query:
        assert query("PRAGMA integrity_check") == [("ok",)]
        assert {leak: rows for leak, sql in LEAKS.items() if (rows := query(sql))} == {}
        assert set(query("SELECT model, number FROM versions")) == versions.keys()
        assert {row[0] for row in query("SELECT hash FROM chunks")} == needed
        packs = dict(query("SELECT name, size FROM packs"))
    files = server.data_dir.glob("packs/*.pack")
    assert {file.stem: file.stat().st_size for file in files} == packs


def audit(server, records):
    """Checks the promises, that the store takes writes, and that nothing leaks."""
    writers = [Writer(record, functools.partial(call, server)) for record in records]
    for writer in writers:
        settle(server, writer)
        if writer.record.upload:
            writer.finish()
        for number in writer.state.deleted:
            writer.restore(number)
        writer.put(Content(b"the next number"))
    assert_no_leaks(server, writers)
    for writer in writers:
        settle(server, writer)


def recovered_record(server, model, states):
    """The last of `states` that is what the rebuilt catalog has."""
    with catalog_of(server) as query:
        last = query(f"SELECT total(last_number) FROM models WHERE name = '{model}'")
        tags = query(
            "SELECT name, number FROM tags JOIN versions USING (model, number) "
            f"WHERE model = '{model}' AND ends > 0"
        )
    last = int(last[0][0])
    # Unless the server was stopped cleanly, a model that is known skips numbers.
    lasts = last, last - NUMBERS_SKIPPED
    seen = dict(tags), observe(server.stub, model)
    fitting = [s for s in states if s.last in lasts and (s.tags, s.visible()) == seen]
    assert fitting, f"{model} was never like this since it was journaled: {last} {seen}"
    return Record(model, replace(fitting[-1], last=last))


def audit_recovery(server, writers, journaled, end):
    """Throws the catalog away, and audits what a recovery makes.

    Each model must be as it was at some time from `journaled` to `end`.
    """
    server.lose_catalog()
    server.recover()
    server.start()
    records = []
    for writer in writers:
        since = [r for at, r in writer.history if journaled < at <= end]
        held = [writer.record_at(journaled), *since]
        states = [r.state for r in held] + [r.doubt.after for r in held if r.doubt]
        records.append(recovered_record(server, writer.model, states))
        last, given = records[-1].state.last, max(r.state.last for r in held)
        assert last == 0 or last >= given, f"{writer.model} would reuse a number"
    audit(server, records)
