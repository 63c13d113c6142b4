"""What the server does at its limits, and with flags that make no sense."""

import queue
import resource
import subprocess

import numpy as np
import pytest

import calls
from calls import begin, commit, cut, fails, write
from harness import BIN, ENV, run, server_command, wait_until
from samples import MIB, assert_same, floats, noise, safetensors_file, weights
from stubs import pb


def test_a_stream_past_the_limit_is_refused_while_small_calls_go_on(
    start_server, model
):
    server = start_server("--max-streams", "1")
    stub = server.stub
    calls.put_number(stub, model, 7)
    requests = queue.Queue()
    requests.put(pb.WriteRequest(upload_id=begin(stub, model, {"a": b"x"})))
    held = stub.Write.future(iter(requests.get, None))
    active = 'tensorkeep_active_calls{method="Write"} 1'
    wait_until(lambda: active in server.metrics(), "the stream is open")

    with fails("RESOURCE_EXHAUSTED", "OVERLOADED") as failure:
        calls.manifest(stub, model)
    assert "--max-streams" in failure.message
    assert calls.get_number(stub, model) == 7

    requests.put(None)
    held.result()
    assert server.cli_json("show", model)["version"] == 1


def test_the_cli_gets_through_a_server_with_fewer_streams_than_it_uses(
    start_server, model, tmp_path
):
    server = start_server("--max-streams", "1")
    data = noise(20 * MIB)
    (tmp_path / "a.bin").write_bytes(data)

    server.cli("push", tmp_path / "a.bin", model)
    server.cli("pull", model, tmp_path / "out")

    assert (tmp_path / "out/a.bin").read_bytes() == data


def test_a_commit_that_cannot_fit_in_memory_is_refused_and_stays_open(
    start_server, model
):
    server = start_server("--decode-memory", "64KiB")
    arrays = {f"t{i}": np.zeros(0, np.int8) for i in range(100)}
    upload = begin(server.stub, model, arrays=arrays)

    with fails("OUT_OF_RANGE", "LIMIT_EXCEEDED") as failure:
        commit(server.stub, upload)
    assert "--decode-memory" in failure.message

    server.flags = ()
    server.crash_and_restart()
    assert commit(server.stub, upload).blob_count == 100


def test_a_large_version_is_cached_by_its_second_read(start_server, model):
    stub = start_server("--cache-size", "8MiB").stub
    calls.upload(stub, model, {"f": noise(6 * MIB)})
    seen = []
    for _ in range(3):
        calls.read_files(stub, model)
        (cache,) = calls.stats(stub).caches
        seen.append((cache.used_size // MIB, cache.hit_count))
    assert seen == [(0, 0), (6, 0), (6, 6)]


def test_the_cache_keeps_to_its_budget_and_spares_pins(start_server, model):
    stub = start_server("--cache-size", "8MiB").stub
    pinned, large = {"w": floats(3 * MIB // 4)}, {"w": floats(5 * MIB, seed=1)}
    calls.upload(stub, f"{model}:pinned", arrays=pinned)
    calls.upload(stub, f"{model}:large", arrays=large)
    stub.Pin(pb.PinRequest(ref=f"{model}:pinned"))

    assert_same(calls.read_arrays(stub, f"{model}:large"), large)
    for i in range(4):
        calls.put(stub, model, {"w": floats(MIB // 2, seed=2 + i)})
        calls.get(stub, model)
    (before,) = calls.stats(stub).caches
    assert_same(calls.read_arrays(stub, f"{model}:pinned"), pinned)
    (after,) = calls.stats(stub).caches

    assert 3 * MIB <= after.pinned_size < after.used_size <= 8 * MIB
    assert (after.miss_count, after.hit_count) == (
        before.miss_count,
        before.hit_count + 3,
    )


def test_a_write_for_a_device_is_read_from_memory(start_server, model):
    stub = start_server().stub
    files = {"model.safetensors": safetensors_file(weights())}
    calls.upload(stub, model, files, options=pb.WriteOptions(device="cpu"))
    (before,) = calls.stats(stub).caches

    assert_same(calls.read_arrays(stub, model), weights())

    assert calls.stats(stub).caches[0].miss_count == before.miss_count


def test_a_write_that_the_disk_refuses_loses_nothing_and_can_go_on(start_server, model):
    server = start_server()
    calls.put_number(server.stub, f"{model}:old", 7)
    data = noise(12 * MIB)
    upload = begin(server.stub, model, {"a": data})
    pid, unlimited = server.process.pid, resource.RLIM_INFINITY

    resource.prlimit(pid, resource.RLIMIT_FSIZE, (4 * MIB, unlimited))
    with fails("INTERNAL", "IO_ERROR") as failure:
        write(server.stub, upload, cut(data, file="a"))
    assert "File too large" in failure.message
    assert server.packs() == []
    assert calls.get_number(server.stub, model) == 7

    resource.prlimit(pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    write(server.stub, upload, cut(data, file="a"))
    commit(server.stub, upload)
    assert calls.read_files(server.stub, model) == {"a": data}


def test_an_export_never_hides_a_pushed_file(stub, model):
    files = {"model.safetensors": safetensors_file(weights())}
    calls.upload(stub, model, files, {"extra": floats(3)})

    pulled = calls.read_files(stub, model)

    assert sorted(pulled) == ["blobs-1/model.safetensors", "model.safetensors"]
    assert pulled["model.safetensors"] == files["model.safetensors"]


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--cache-size", "lots"),
        ("--grace", "-1h"),
        ("--listen", "7450"),
        ("--listen", ":7450"),
        ("--metrics-listen", "127.0.0.1:70000"),
        ("--max-streams", "0"),
        ("--stall-timeout", "0s"),
    ],
)
@pytest.mark.parametrize("as_variable", [False, True])
def test_a_bad_setting_is_named_and_nothing_starts(tmp_path, flag, value, as_variable):
    command, env = server_command(tmp_path / "data"), dict(ENV)
    if as_variable:
        env["TENSORKEEP" + flag[1:].replace("-", "_").upper()] = value
        if flag in command:
            del command[command.index(flag) : command.index(flag) + 2]
    else:
        command.append(f"{flag}={value}")

    result = run(command, env)

    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert flag in line
    assert value in line
    assert not (tmp_path / "data").exists()


def test_an_export_of_one_blob_many_times_is_refused(stub, model):
    calls.put(stub, model, {"w": floats(3)})
    view = pb.Export(format="npy", blobs=[calls.selector("w")] * 2)
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST") as failure:
        calls.read_files(stub, model, view=view)
    assert "'w' twice" in failure.message


def test_a_second_server_on_a_unix_socket_is_refused(tmp_path):
    address = "unix:socket"
    command = server_command(tmp_path / "first", address)
    with subprocess.Popen(
        command, cwd=tmp_path, env=ENV, stdout=subprocess.PIPE, text=True
    ) as first:
        try:
            assert first.stdout.readline() == f"listening on {address}\n"
            second = run(server_command(tmp_path / "second", address), cwd=tmp_path)
            listing = run([BIN / "tensorkeep", "--server", address, "ls"], cwd=tmp_path)
        finally:
            first.kill()
    assert second.returncode == 1
    assert "in use" in second.stderr
    assert listing.returncode == 0, listing.stderr
