"""Arrow Flight as a peer: a server of bytes in memory, and a timed reader.

Usage: flight_peer.py serve SIZE
       flight_peer.py read ADDRESS SIZE STREAMS BATCH_SIZE
"""

import ctypes
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import pyarrow
from pyarrow import flight

MIB = 1 << 20
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def payload(size: int) -> bytearray:
    """The same in both processes, so that the reader can check what it got."""
    source, data = random.Random(0), bytearray(size)
    for at in range(0, size, MIB):
        data[at : at + MIB] = source.randbytes(MIB)
    return data


class MemoryServer(flight.FlightServerBase):  # type: ignore[misc]
    """Streams ranges of one column. Python is not involved once a stream runs."""

    def __init__(self, size: int) -> None:
        super().__init__("grpc://127.0.0.1:0")
        buffers = [None, pyarrow.py_buffer(payload(size))]
        column = pyarrow.Array.from_buffers(pyarrow.uint8(), size, buffers)
        self._table = pyarrow.table({"bytes": column})

    def do_get(self, context: Any, ticket: Any) -> Any:
        start, stop, batch_size = json.loads(ticket.ticket)
        batches = self._table[start:stop].to_batches(batch_size)
        return flight.RecordBatchStream(pyarrow.Table.from_batches(batches))


def read(address: str, size: int, streams: int, batch_size: int) -> float:
    """Returns the seconds that a second read into the same buffer takes."""
    buffer = bytearray(size)
    base = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    own_connection = [("grpc.use_local_subchannel_pool", 1)]
    clients = [
        flight.connect(f"grpc://{address}", generic_options=own_connection)
        for _ in range(streams)
    ]

    def fetch(stream: int) -> None:
        at, stop = size * stream // streams, size * (stream + 1) // streams
        ticket = flight.Ticket(json.dumps([at, stop, batch_size]))
        for chunk in clients[stream].do_get(ticket):
            rows = chunk.data.num_rows
            # ctypes lets go of the GIL while it copies.
            ctypes.memmove(base + at, chunk.data.column(0).buffers()[1].address, rows)
            at += rows

    with ThreadPoolExecutor(streams) as pool:
        list(pool.map(fetch, range(streams)))
        ctypes.memset(base, 0, size)
        start = time.perf_counter()
        list(pool.map(fetch, range(streams)))
        seconds = time.perf_counter() - start
    if buffer != payload(size):
        sys.exit("Flight returned other bytes")
    return seconds


def main() -> None:
    # Our client raises malloc's thresholds, so Flight gets the same help.
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 8 * MIB)
    libc.mallopt(M_TRIM_THRESHOLD, 32 * MIB)

    match sys.argv[1:]:
        case ["serve", size]:
            server = MemoryServer(int(size))
            print(f"listening on 127.0.0.1:{server.port}", flush=True)
            server.serve()
        case ["read", address, size, streams, batch_size]:
            seconds = read(address, int(size), int(streams), int(batch_size))
            print("flight", int(size) / seconds / 1e9)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
