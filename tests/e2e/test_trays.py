"""Bulk data through shared memory: with the CLI, and by hand as a careless client."""

import contextlib
import fcntl
import mmap
import os
import re
import socket
import threading
from pathlib import Path

import grpc
import pytest

import calls
from attaching import connect
from calls import MIB, begin, commit, fails, xxh3
from harness import BIN, run, wait_until
from relay import Relay
from samples import noise
from stubs import pb

TRAY = 8 * MIB
SEALS = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW
BOOT_ID = Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def offer_from(server, **fields):
    fields = {"boot_id": BOOT_ID, "port": server.address.split(":")[1]} | fields
    return server.stub.OpenTray(pb.OpenTrayRequest(**fields))


def memory_file(size=TRAY, seals=SEALS):
    handle = os.memfd_create("test-tray", os.MFD_ALLOW_SEALING)
    os.ftruncate(handle, size)
    fcntl.fcntl(handle, fcntl.F_ADD_SEALS, seals)
    return os.fdopen(handle, "r+b")


def hand_over(peer, offer, file):
    """Whether the server takes it."""
    peer.send(offer.tray.encode())
    assert peer.recv(99).decode() == offer.proof
    socket.send_fds(peer, [b"tray"], [file.fileno()])
    return peer.recv(99) != b""


@contextlib.contextmanager
def tray_of(server):
    offer = offer_from(server)
    with connect(offer) as peer, memory_file() as file:
        assert hand_over(peer, offer, file)
        with mmap.mmap(file.fileno(), TRAY) as memory:
            yield offer.tray, memory


def trays_in(server):
    links = []
    for handle in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with contextlib.suppress(OSError):
            links.append(os.readlink(handle))
    return sum(link.startswith("/memfd:") for link in links)


def copied_by(server):
    """What the server has passed to write(2) and had from read(2), not sockets."""
    text = Path(f"/proc/{server.process.pid}/io").read_text()
    return sum(map(int, re.findall(r"[rw]char: (\d+)", text)))


def write_from(server, upload, name, data, /, **fields):
    fields = {"file": "f", "tray_size": len(data), "xxh3": xxh3(data)} | fields
    request = pb.WriteRequest(upload_id=upload, tray=name, pieces=[pb.Piece(**fields)])
    server.stub.Write(iter([request]))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("trays") / "large"
    path.write_bytes(noise(48 * MIB + 5))
    return path


@pytest.mark.parametrize("flags", [(), ("--attach-socket", "off")], ids=["on", "off"])
def test_the_cli_uses_trays_where_it_can(start_server, large, tmp_path, flags):
    server = start_server(*flags)
    server.cli("push", large, "m")
    server.cli("pull", "m", tmp_path / "out")
    assert (tmp_path / "out/large").read_bytes() == large.read_bytes()
    # Each byte goes to the disk and comes back, and with trays twice that.
    assert round(copied_by(server) / (48 * MIB)) == (2 if flags else 4)
    for direction in ("received", "sent"):
        series = rf"^tensorkeep_{direction}_bytes_total\S* (\S+)$"
        moved = sum(map(float, re.findall(series, server.metrics(), re.MULTILINE)))
        assert round(moved / MIB) == 48
    wait_until(lambda: trays_in(server) == 0, "the trays go with their client")


def test_a_proxy_is_not_bypassed(start_server, large):
    server = start_server()
    with Relay(server.address, float("inf")) as relay:
        run([BIN / "tensorkeep", "--server", relay.address, "push", large, "m"])
        assert relay.forwarded > 48 * MIB


def test_no_tray_is_offered_to_another_host(server):
    assert offer_from(server).tray
    assert not offer_from(server, boot_id="another").tray
    assert not offer_from(server, port="1").tray


def test_only_sealed_memory_of_the_right_size_is_taken(server, tmp_path):
    (tmp_path / "plain").write_bytes(bytes(TRAY))
    for file in (
        memory_file(seals=fcntl.F_SEAL_GROW),
        memory_file(size=TRAY - 1),
        (tmp_path / "plain").open("r+b"),
    ):
        offer = offer_from(server)
        with file, connect(offer) as peer:
            assert not hand_over(peer, offer, file)


def test_a_read_fills_the_tray_and_sends_the_rest(server, model):
    data = noise(10 * MIB)
    calls.upload(server.stub, model, {"f": data})

    def read(name):
        request = pb.ReadFilesRequest(ref=model, transfer=pb.Transfer(tray=name))
        return [p for message in server.stub.ReadFiles(request) for p in message.pieces]

    with tray_of(server) as (name, memory):
        pieces = read(name)
        assert sum(piece.tray_size for piece in pieces) == TRAY
        parts = (p.data or memory[p.tray_offset :][: p.tray_size] for p in pieces)
        assert b"".join(parts) == data
    assert b"".join(piece.data for piece in read("unknown")) == data


def test_the_pages_that_the_server_wrote_go_with_the_tray(server, model):
    calls.upload(server.stub, model, {"f": noise(2 * MIB)})
    offer = offer_from(server)
    request = pb.ReadFilesRequest(ref=model, transfer=pb.Transfer(tray=offer.tray))
    with memory_file() as file:
        with connect(offer) as peer:
            assert hand_over(peer, offer, file)
            list(server.stub.ReadFiles(request))
            assert os.fstat(file.fileno()).st_blocks > 0
        wait_until(lambda: os.fstat(file.fileno()).st_blocks == 0, "they are freed")


def test_a_bad_piece_is_refused(server, model):
    data = noise(MIB)
    upload = begin(server.stub, model, {"f": data})
    with tray_of(server) as (name, memory):
        with fails("DATA_LOSS", "CHECKSUM_MISMATCH"):
            write_from(server, upload, name, data)
        memory[:MIB] = data
        for fields in (
            {"tray_offset": TRAY - 1},
            {"tray_offset": 2**32 - 1},
            {"tray_size": MIB + 1},
            {"xxh3": None},
            {"data": b"x"},
        ):
            with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
                write_from(server, upload, name, data, **fields)
        with fails("UNAVAILABLE", "INTERRUPTED"):
            write_from(server, upload, "unknown", data)
        write_from(server, upload, name, data)
    commit(server.stub, upload)
    assert calls.read_files(server.stub, model) == {"f": data}


def test_memory_that_changes_under_way_stores_nothing_wrong(start_server):
    server = start_server()
    outcomes = []
    with tray_of(server) as (name, memory):
        stop = threading.Event()

        def flip():
            while not stop.is_set():
                memory[MIB // 2] ^= 1

        data = bytearray(noise(MIB))
        memory[:MIB] = data
        flipper = threading.Thread(target=flip)
        flipper.start()
        try:
            while outcomes.count(True) < 10 or outcomes.count(False) < 10:
                memory[0] = data[0] = len(outcomes) % 256
                upload = begin(server.stub, "m", {"f": data})
                try:
                    write_from(server, upload, name, bytes(data))
                except grpc.RpcError as error:
                    outcomes.append(False)
                    refusal = error.details()
                else:
                    outcomes.append(True)
                    commit(server.stub, upload)
                    assert calls.read_files(server.stub, "m") == {"f": data}
        finally:
            stop.set()
            flipper.join()
    assert "checksum" in refusal
    server.cli("verify")
