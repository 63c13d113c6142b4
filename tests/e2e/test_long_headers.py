"""Files whose headers outgrow a message still go straight into their tensors."""

import json
import struct
import subprocess

import pytest

import calls
from harness import BIN, ENV, PATIENCE_SECONDS
from relay import Relay
from samples import MIB, entry, hashes, noise, with_header
from stubs import pb

TENSOR = noise(24 * MIB)


def safetensors_with(header_size):
    header = {
        "__metadata__": {"log": noise(header_size // 2, 1).hex()},
        "w": entry("I8", [len(TENSOR)], 0, len(TENSOR)),
    }
    return with_header(json.dumps(header), TENSOR)


def gguf_with(header_size):
    """Nothing in it says how long its header is."""

    def text(data):
        return struct.pack("<Q", len(data)) + data

    count = header_size // 1008
    header = b"GGUF" + struct.pack("<IQQ", 3, 1, 1)
    header += text(b"tokens") + struct.pack("<IIQ", 9, 8, count)
    header += b"".join(text(b"%1000d" % i) for i in range(count))
    header += text(b"w") + struct.pack("<IQIQ", 1, len(TENSOR), 24, 0)
    return header + bytes(-len(header) % 32) + TENSOR


def written_twice(server, data):
    """Until a collection, the packs hold all that was ever written."""
    return sum(pack.stat().st_size for pack in server.packs()) - len(data)


def assert_stored(server, model, data):
    assert hashes(calls.read_files(server.stub, model)) == hashes({"m": data})
    ((_, tensor),) = calls.read_blobs(server.stub, model, blobs=[calls.selector("w")])
    assert hashes({"w": tensor}) == hashes({"w": TENSOR})


@pytest.fixture
def own_server(start_server):
    return start_server()


@pytest.mark.parametrize("make", [safetensors_with, gguf_with])
def test_a_plain_stream_writes_each_byte_once(own_server, model, make):
    data = make(10_000_000)
    calls.upload(own_server.stub, model, {"m": data})
    assert written_twice(own_server, data) < MIB // 8
    assert_stored(own_server, model, data)


@pytest.mark.parametrize("header_size", [5_000_000, 15_000_000, 20_000_000])
@pytest.mark.parametrize("make", [safetensors_with, gguf_with])
def test_a_push_repeats_one_chunk_at_most(
    own_server, model, tmp_path, make, header_size
):
    data = make(header_size)
    (tmp_path / "m").write_bytes(data)
    own_server.cli("push", tmp_path / "m", model)
    assert written_twice(own_server, data) < MIB + MIB // 8
    assert_stored(own_server, model, data)


def plan_of(stub, upload, head):
    heads = [pb.FileHead(path="m", data=head)]
    return stub.PlanFiles(pb.PlanFilesRequest(upload_id=upload, heads=heads)).plans[0]


def test_a_written_head_gives_a_plan(stub, model):
    data = safetensors_with(5_000_000)
    upload = calls.begin(stub, model, {"m": data})
    needed = plan_of(stub, upload, data[:4096]).head_size_needed
    calls.write(stub, upload, calls.cut(data, stop=needed, file="m"))
    assert list(plan_of(stub, upload, b"").ends) == [needed, len(data)]


def test_a_plan_too_long_for_a_message_is_left_out(stub, model):
    count = 450_000
    header = b"GGUF" + struct.pack("<IQQ", 3, count, 0)
    header += b"".join(
        struct.pack("<Q6sIIQ", 6, b"%06d" % i, 0, 0, 32 * i) for i in range(count)
    )
    data = header + bytes(-len(header) % 32 + 32 * count)
    upload = calls.begin(stub, model, {"m": data})
    calls.write(stub, upload, calls.cut(data, stop=len(header), file="m"))
    plan = plan_of(stub, upload, b"")
    assert (plan.head_size_needed, list(plan.ends)) == (0, [len(data)])
    stub.AbortUpload(pb.AbortUploadRequest(upload_id=upload))


@pytest.mark.parametrize(
    ("make", "memory"),
    [(gguf_with, "1MiB"), (safetensors_with, "28MiB")],
    ids=["to hold the head", "to parse it"],
)
def test_without_memory_the_commit_cuts_the_file(start_server, model, make, memory):
    server, data = start_server("--decode-memory", memory), make(6_000_000)
    calls.upload(server.stub, model, {"m": data})
    assert written_twice(server, data) >= len(TENSOR)
    assert_stored(server, model, data)


def test_a_stream_that_runs_out_of_memory_plans_from_what_it_has(start_server, model):
    server, data = start_server("--decode-memory", "28MiB"), gguf_with(6_000_000)
    calls.upload(server.stub, model, {"m": data})
    assert written_twice(server, data) < MIB // 8
    assert_stored(server, model, data)


def test_a_break_within_the_head_repeats_only_the_head(own_server, model, tmp_path):
    data = gguf_with(10_000_000)
    (tmp_path / "m").write_bytes(data)
    with Relay(own_server.address, 9 * MIB) as relay:
        command = [BIN / "tensorkeep", "--server", relay.address, "push"]
        with subprocess.Popen([*command, tmp_path / "m", model], env=ENV) as push:
            assert relay.holding.wait(PATIENCE_SECONDS)
            relay.cut()
            assert push.wait(PATIENCE_SECONDS) == 0
    assert written_twice(own_server, data) < 11 * MIB
    assert_stored(own_server, model, data)


def test_heads_take_turns_on_a_busy_server(start_server, model, tmp_path):
    server = start_server("--max-streams", "1")
    files = {f"m{i}": gguf_with(10_000_000 + 2000 * i) for i in range(3)}
    (tmp_path / "in").mkdir()
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)
    server.cli("push", tmp_path / "in", model)
    # They share their tensor and nearly all of their header.
    assert written_twice(server, files["m0"]) < 8 * MIB
    assert hashes(calls.read_files(server.stub, model)) == hashes(files)


def test_a_truncated_file_is_refused(server, model, tmp_path):
    (tmp_path / "m").write_bytes(gguf_with(10_000_000)[:-1])
    assert "truncated: tensor 'w'" in server.cli_error("push", tmp_path / "m", model)
    calls.assert_absent(server.stub, model)
