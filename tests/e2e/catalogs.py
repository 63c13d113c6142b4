"""Changes the SQLite catalog of a stopped server, from outside."""

import contextlib
import sqlite3
import struct

import xxhash

PAGE = 4096


def renew_checksums(path):
    """Hides the changes from the pages' checksums, as if a bug had made them."""
    data = bytearray(path.read_bytes())
    for number, end in enumerate(range(PAGE, len(data) + 1, PAGE), start=1):
        checksum = xxhash.xxh3_64_intdigest(data[end - PAGE : end - 8]) ^ number
        struct.pack_into("<Q", data, end - 8, checksum)
    path.write_bytes(data)


def run_sql(path, statement, parameters=()):
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute(statement, parameters)
    renew_checksums(path)
