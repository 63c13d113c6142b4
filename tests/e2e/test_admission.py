"""What one client can hold of a server, and what the others are then told."""

import contextlib
import queue
import re
import resource
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

import calls
from bare_client import BareClient
from calls import begin, commit, cut, fails, write
from harness import (
    BIN,
    ENV,
    PATIENCE_SECONDS,
    SANITIZED,
    run,
    server_command,
    wait_until,
)
from samples import MIB, floats, noise
from stubs import Stub, pb
from tokens import as_token, entry, write_tokens

HINT = "grpc-retry-pushback-ms"


def series(server, name):
    match = re.search(rf"^tensorkeep_{re.escape(name)} (\S+)", server.metrics(), re.M)
    return float(match[1]) if match else 0


def active(server, method):
    return series(server, f'active_calls{{method="{method}"}}')


def ended(server, method, code):
    return series(server, f'calls_total{{code="{code}",method="{method}"}}')


def own_channel(server):
    """One that shares no connection."""
    options = [("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.address, options)


def answers(stub):
    try:
        calls.stats(stub)
    except grpc.RpcError:
        return False
    return True


@contextlib.contextmanager
def open_write(stub, *requests, **terms):
    pending = queue.Queue()
    for request in requests:
        pending.put(request)
    try:
        yield stub.Write.future(iter(pending.get, None), **terms)
    finally:
        pending.put(None)


def test_overload_comes_with_a_hint(start_server, model):
    server = start_server("--max-streams", "1")
    with open_write(server.stub) as _held:
        wait_until(lambda: active(server, "Write") == 1, "the stream is open")
        with pytest.raises(grpc.RpcError) as overloaded:
            calls.manifest(server.stub, model)
        with pytest.raises(grpc.RpcError) as absent:
            calls.resolve(server.stub, model)

    assert int(dict(overloaded.value.trailing_metadata())[HINT]) > 0
    assert HINT not in dict(absent.value.trailing_metadata())


def test_the_client_waits_as_long_as_it_is_told():
    arrivals = []

    def list_models(_request, context):
        arrivals.append(time.monotonic())
        if len(arrivals) == 1:
            trailers = [("tensorkeep-reason", "OVERLOADED"), (HINT, "1000")]
            context.set_trailing_metadata(trailers)
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")
        return b""

    handlers = {"ListModels": grpc.unary_unary_rpc_method_handler(list_models)}
    name = "tensorkeep.v1.TensorkeepService"
    service = grpc.method_handlers_generic_handler(name, handlers)
    busy = grpc.server(ThreadPoolExecutor(1), [service])
    address = f"127.0.0.1:{busy.add_insecure_port('127.0.0.1:0')}"
    busy.start()
    try:
        result = run([BIN / "tensorkeep", "--server", address, "ls"])
    finally:
        busy.stop(0)

    assert result.returncode == 0, result.stderr
    assert arrivals[1] - arrivals[0] >= 1


def test_a_client_waits_its_turn_past_the_retry_timeout(start_server, model, tmp_path):
    server = start_server("--max-streams", "1")
    files = {"f": noise(2 * MIB)}
    calls.upload(server.stub, model, files)
    wait_until(lambda: active(server, "Write") == 0, "the place is free")
    pull = server.cli_command("--retry-timeout", "1ms", "pull", model, tmp_path / "out")

    def refusals():
        return series(server, 'failures_total{reason="OVERLOADED"}')

    with open_write(server.stub) as _held:
        wait_until(lambda: active(server, "Write") == 1, "the stream is open")
        waiting = subprocess.Popen(pull, env=ENV, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: refusals() >= 4 or waiting.poll(), "it has tried again")

    errors = waiting.communicate(timeout=PATIENCE_SECONDS)[1]
    assert waiting.returncode == 0, errors
    assert (tmp_path / "out/f").read_bytes() == files["f"]


def test_a_timeout_ends_the_wait_and_names_the_limit(start_server, model):
    server = start_server("--max-streams", "1")
    with open_write(server.stub) as _held:
        wait_until(lambda: active(server, "Write") == 1, "the stream is open")
        error = server.cli_error("--timeout", "3s", "show", model)

    assert "timed out after 3s" in error
    assert "--max-streams" in error
    # Each pause is at least the server's hint of a quarter of a second.
    assert series(server, 'failures_total{reason="OVERLOADED"}') <= 13


def test_a_stranger_is_refused_before_it_holds_anything(start_server, tmp_path, model):
    tokens = write_tokens(tmp_path / "tokens", entry("ci", {"*": "admin"}))
    server = start_server("--tokens", tokens, "--max-streams", "1")
    with open_write(server.stub, metadata=as_token(server, "ci").headers) as _held:
        wait_until(lambda: active(server, "Write") == 1, "the stream is open")
        with fails("UNAUTHENTICATED", "UNAUTHENTICATED"):
            calls.manifest(server.stub, model)

    for method in ("Put", "ReadBlobs"):
        with BareClient(server.address) as stranger:
            stranger.call(method)
            wait_until(
                lambda method=method: ended(server, method, "UNAUTHENTICATED") == 1,
                "a call is refused by its headers alone",
            )
    with fails("OUT_OF_RANGE", "LIMIT_EXCEEDED"):
        server.channel.unary_unary("/grpc.health.v1.Health/Check")(bytes(MIB))


def test_a_request_or_a_handshake_that_never_comes_is_not_waited_for(start_server):
    server = start_server("--stall-timeout", "1s")
    with BareClient(server.address) as client, BareClient(server.address) as silent:
        client.call("Get")
        wait_until(lambda: ended(server, "Get", "CANCELLED") == 1, "it is cancelled")
        wait_until(silent.was_closed, "the connection is closed")


def test_a_frozen_reader_gives_up_its_place(start_server, model):
    server = start_server("--stall-timeout", "1s", "--max-streams", "1")
    calls.upload(server.stub, model, {"a": bytes(32 * MIB)})
    wait_until(lambda: active(server, "Write") == 0, "the place is free")
    with BareClient(server.address) as frozen:
        frozen.call("ReadFiles", pb.ReadFilesRequest(ref=model))
        wait_until(lambda: ended(server, "ReadFiles", "CANCELLED") == 1, "it is ended")
        assert server.cli_json("show", model)["version"] == 1


def test_connections_past_the_limit_are_closed(start_server):
    server = start_server("--max-connections", "3")
    assert answers(server.stub)
    with contextlib.ExitStack() as stack:
        kept = [stack.enter_context(BareClient(server.address)) for _ in range(2)]
        for client in kept:
            client.call("Write")
        for _ in range(50):
            with BareClient(server.address) as refused:
                wait_until(refused.was_closed, "one more is closed")
        error = server.cli_error("--connect-timeout", "1s", "ls")

        assert not any(client.was_closed() for client in kept)
        assert answers(server.stub)

    assert "--max-connections" in error
    assert 1 <= server.log().count("--max-connections") <= 20
    server.cli("--connect-timeout", "1m", "ls")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer's checks need descriptors too")
def test_the_server_accepts_again_after_running_out_of_descriptors(start_server):
    server = start_server()
    pid = server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with BareClient(server.address):
        wait_until(lambda: "Too many open files" in server.log(), "it says so")
        resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
        server.cli("ls")


def test_an_idle_connection_goes_and_a_busy_one_stays(start_server):
    server = start_server("--idle-timeout", "1s", "--stall-timeout", "1h")

    def connections():
        port = f":{int(server.address.rsplit(':', 1)[1]):04X}"
        table = Path(f"/proc/{server.process.pid}/net/tcp").read_text()
        rows = [line.split() for line in table.splitlines()]
        return sum(row[1].endswith(port) and row[3] == "01" for row in rows)

    with own_channel(server) as idle, open_write(server.stub) as busy:
        assert answers(Stub(idle))
        wait_until(lambda: active(server, "Write") == 1, "the stream is open")
        wait_until(lambda: connections() == 1, "only the busy one is left")
        wait_until(lambda: answers(Stub(idle)), "the idle one connects again")

    assert busy.code() == grpc.StatusCode.OK


def test_long_requests_of_streams_share_a_budget(start_server, model):
    server = start_server()
    calls.put(server.stub, model, {"w": floats(1000)})

    def selecting(count):
        # An empty selector is two bytes, and means the only blob.
        request = pb.ReadBlobsRequest(ref=model)
        request.MergeFromString(b"\x1a\x00" * count)
        return request

    with fails("OUT_OF_RANGE", "LIMIT_EXCEEDED"):
        next(server.stub.ReadBlobs(selecting(2_000_000)))
    held = server.stub.ReadBlobs(selecting(1_000_000))
    next(held)
    with fails("RESOURCE_EXHAUSTED", "OVERLOADED"):
        next(server.stub.ReadBlobs(selecting(1_000_000)))
    assert list(calls.read_arrays(server.stub, model)) == ["w"]

    held.cancel()
    wait_until(lambda: active(server, "ReadBlobs") == 0, "the stream has ended")
    assert next(server.stub.ReadBlobs(selecting(1_000_000))).pieces


@pytest.mark.large
def test_a_huge_message_is_dropped_before_it_is_whole(start_server):
    server = start_server("--max-streams", "16")
    put = server.channel.unary_unary("/tensorkeep.v1.TensorkeepService/Put")
    with pytest.raises(grpc.RpcError):
        put(bytes(1024 * MIB))

    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 < 600 * MIB
    server.cli("ls")


def test_a_compressed_request_is_refused_by_name(stub, model):
    request = calls.put_request(model, {"w": floats(1000) * 0})
    with pytest.raises(grpc.RpcError, match="'gzip' is disabled"):
        stub.Put(request, compression=grpc.Compression.Gzip)
    calls.assert_absent(stub, model)


def test_a_commit_is_not_told_what_an_earlier_one_missed(stub, model):
    data = noise(2000)
    upload = begin(stub, model, {"a": data})
    write(stub, upload, cut(data, stop=1000, file="a"))
    poll = pb.CommitUploadRequest(upload_id=upload, wait={})

    with fails("FAILED_PRECONDITION", "UPLOAD_INCOMPLETE"):
        wait_until(lambda: stub.CommitUpload(poll).HasField("version"), "it fails")
    # Most often this leaves a run whose failure nobody has heard yet.
    with contextlib.suppress(grpc.RpcError):
        stub.CommitUpload(poll)
    write(stub, upload, cut(data, start=1000, file="a"))

    assert commit(stub, upload).ref == f"{model}@1"


def test_a_port_in_use_is_refused_and_a_stale_socket_is_not(server, tmp_path):
    taken = run(server_command(tmp_path / "data", server.address))
    assert taken.returncode == 1
    assert "it is in use" in taken.stderr

    (tmp_path / "file").write_text("mine")
    assert run(server_command("data", "unix:file"), cwd=tmp_path).returncode == 1
    assert (tmp_path / "file").read_text() == "mine"

    for _ in range(2):
        command = server_command("data", "unix:socket")
        with subprocess.Popen(
            command, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE, text=True
        ) as killed:
            first_line = killed.stdout.readline()
            killed.kill()
        assert first_line == "listening on unix:socket\n"
