"""Directories of large versions in SQLite. tests/cluster damages them."""

import contextlib
import sqlite3

import many_blobs
from harness import wait_until


def bucket_numbers(server):
    uri = f"file:{server.data_dir / 'catalog.sqlite'}?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as catalog:
        return [row[0] for row in catalog.execute("SELECT bucket FROM blob_buckets")]


def await_directory(server):
    wait_until(lambda: 0 in bucket_numbers(server), "the directory is saved")


def test_a_restarted_server_gives_the_same_answers_from_the_directory(start_server):
    server = start_server()
    many_blobs.upload(server.stub)
    await_directory(server)
    from_the_manifest = many_blobs.answers(server.stub)
    description = from_the_manifest[0][0].description
    assert description.metadata == {"k": "v"}
    assert "q.weight_scale" in description.notices[0]
    server.crash_and_restart()
    assert many_blobs.answers(server.stub) == from_the_manifest


def test_a_copy_gets_a_directory_and_a_purge_takes_it(start_server):
    source, target = start_server(), start_server()
    many_blobs.upload(source.stub)
    source.cli("copy", "m", "--to", target.address)
    await_directory(target)
    target.cli("rm", "--purge", "m@1")
    target.cli("gc")
    assert bucket_numbers(target) == []
