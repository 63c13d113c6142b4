"""Attaching with nothing but a stub and a socket, and pins from the CLI."""

import contextlib
import mmap
import os

import grpc
import numpy as np
import pytest

import calls
import following
from attaching import SIMULATED_DRIVER, connect, redeemed
from calls import MIB, begin, commit, cut, fails, write
from harness import run, server_command, wait_until
from samples import assert_same, floats, noise, safetensors_file, sharded_files, weights
from stubs import pb
from tokens import as_token, entry, write_tokens


def cache(server, device="cpu"):
    return next(c for c in calls.stats(server.stub).caches if c.device == device)


def test_a_stub_attaches_and_cannot_change_the_memory(stub, model):
    arrays = {"a": floats(3), "b": floats(100, seed=1)}
    calls.put(stub, model, arrays)
    offer = stub.Attach(pb.AttachRequest(ref=model))
    assert list(offer.blob_segments) == [0, 0]
    size = offer.segments[0].size

    with redeemed(offer) as (handle,):
        with mmap.mmap(handle, size, mmap.MAP_PRIVATE, mmap.PROT_READ) as memory:
            assert memory[:12] == arrays["a"].tobytes()
            assert memory[256:656] == arrays["b"].tobytes()
        with pytest.raises(PermissionError):
            os.pwrite(handle, b"x", 0)
        with pytest.raises(PermissionError):
            os.ftruncate(handle, 0)
        with pytest.raises(PermissionError):
            mmap.mmap(handle, size)


def test_a_ticket_works_once_and_a_guess_never(stub, model):
    calls.put_number(stub, model, 1)
    offer = stub.Attach(pb.AttachRequest(ref=model))
    for ticket, count in [("0" * 32, 0), (offer.ticket, 1), (offer.ticket, 0)]:
        with redeemed(offer, ticket) as handles:
            assert len(handles) == count


def test_silent_peers_and_unused_tickets_hold_nothing_for_long(start_server, model):
    server = start_server()
    calls.put_number(server.stub, model, 1)
    unused = server.stub.Attach(pb.AttachRequest(ref=model))
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(connect(unused)) for _ in range(300)]
        with redeemed(server.stub.Attach(pb.AttachRequest(ref=model))) as handles:
            assert len(handles) == 1
            wait_until(lambda: cache(server).lease_count == 1, "the ticket expires")
            assert [peer.recv(1) for peer in silent] == [b""] * len(silent)


def test_a_socket_file_in_use_is_left_alone(start_server, tmp_path, model):
    flags = ["--attach-socket", tmp_path / "attach"]
    server = start_server(*flags)
    second = run([*server_command(tmp_path / "second"), *flags])
    assert second.returncode == 1
    assert "attach" in second.stderr

    calls.put_number(server.stub, model, 1)
    with redeemed(server.stub.Attach(pb.AttachRequest(ref=model))) as handles:
        assert len(handles) == 1
    server.stop()
    assert not (tmp_path / "attach").exists()


def test_a_gpu_image_that_was_changed_is_never_served(start_server, model):
    server = start_server(env=SIMULATED_DRIVER)
    arrays = {"w": floats(MIB)}
    calls.upload(server.stub, model, arrays=arrays)
    server.stub.Pin(pb.PinRequest(ref=model, device="cuda:0"))
    request = pb.AttachRequest(ref=model, device="cuda:0")

    # The simulated driver's handle is a plain memory file.
    with redeemed(server.stub.Attach(request)) as (handle,):
        os.pwrite(handle, b"scribble", 2 * MIB)
        assert_same(calls.read_arrays(server.stub, model), arrays)
    assert "has been changed" in server.log()

    def restored():
        residents = calls.stats(server.stub).residents
        loaded = cache(server, "cuda:0").miss_count
        return loaded == 8 and [r.pinned for r in residents] == [True]

    wait_until(restored, "the pin is loaded again")
    hits = cache(server, "cuda:0").hit_count
    assert_same(calls.read_arrays(server.stub, model), arrays)
    assert cache(server, "cuda:0").hit_count == hits + 4


@pytest.mark.parametrize("trusted", [False, True])
def test_attaching_on_a_gpu_takes_write_rights(start_server, tmp_path, trusted):
    entries = [entry(right, {"team": right}) for right in ("read", "write")]
    flags = ["--tokens", write_tokens(tmp_path / "tokens.json", *entries)]
    flags += ["--trust-gpu-readers"] * trusted
    server = start_server(*flags, env=SIMULATED_DRIVER)
    reader, writer = as_token(server, "read"), as_token(server, "write")
    put = calls.put_request("team/m", {"w": floats(10)})
    put.blobs[0].spec.origin.type = "cuda"
    writer.Put(put)

    def attach(stub, **where):
        (segment,) = stub.Attach(pb.AttachRequest(ref="team/m", **where)).segments
        return segment

    uuid = attach(writer, device="cuda:1").device_identity
    ways = [{"device": name} for name in ("cuda", "cuda:1", uuid, "as-saved")]
    ways.append({"device": "as-saved", "saved_devices": {"cuda:0": uuid}})
    for where in ways:
        assert attach(writer, **where).device.startswith("cuda:")
        if trusted:
            assert attach(reader, **where).device.startswith("cuda:")
            continue
        with fails("PERMISSION_DENIED", "PERMISSION_DENIED") as failure:
            attach(reader, **where)
        assert "--trust-gpu-readers" in failure.message
    assert attach(reader).device == attach(reader, device="cpu").device == "cpu"


@pytest.mark.parametrize("axis", [0, 1])
def test_tiles_are_resident_as_one_tensor(start_server, model, axis):
    server = start_server()
    whole = floats(600, 600)
    upload = begin(server.stub, model)
    for index, tile in enumerate(np.split(whole, 2, axis)):
        start = np.roll([300 * index, 0], axis).tolist()
        box = pb.Box(start=start, shape=tile.shape)
        info = pb.BlobInfo(spec=calls.spec_of("w", whole), tile=box)
        declaration = pb.ExtendUploadRequest(upload_id=upload, blobs=[info])
        server.stub.ExtendUpload(iter([declaration]))
        write(server.stub, upload, cut(tile.tobytes(), blob="w", tile_start=start))
    commit(server.stub, upload)

    with redeemed(server.stub.Attach(pb.AttachRequest(ref=model))) as (handle,):
        assert os.pread(handle, whole.nbytes, 0) == whole.tobytes()
        assert_same(calls.read_arrays(server.stub, model)["w"], whole)


def test_a_gpu_pin_waits_out_a_server_with_no_gpu(start_server, model):
    server = start_server(env=SIMULATED_DRIVER)
    calls.put_number(server.stub, f"{model}:prod", 1)
    pinned = server.cli("pin", f"{model}:prod", "--follow", "--device", "cuda:1")
    assert f"{model}:prod, now {model}@1, on cuda:1" in pinned.stdout
    metrics = server.metrics()
    assert f'tensorkeep_cache_pinned_bytes{{device="cuda:1"}} {2 * MIB}' in metrics
    assert metrics.count("# TYPE tensorkeep_cache_pinned_bytes") == 1

    server.env["CUDA_VISIBLE_DEVICES"] = ""
    server.crash_and_restart()

    def problem():
        return server.cli_json("stats")["pins"][0]["problem"]

    wait_until(lambda: "'cuda:1' is unavailable" in problem(), "the pin has failed")
    assert calls.get_number(server.stub, model) == 1
    (ended,) = server.cli_json("unpin", f"{model}:prod", "--device", "cuda:1")["pins"]
    assert ended["follows"] == f"{model}:prod"


def test_a_pin_by_uuid_stays_on_its_gpu_when_the_numbers_change(start_server, model):
    server = start_server(env=SIMULATED_DRIVER)
    calls.put_number(server.stub, model, 1)
    offer = server.stub.Attach(pb.AttachRequest(ref=model, device="cuda:1"))
    server.cli("pin", model, "--device", offer.segments[0].device_identity)

    server.env["CUDA_VISIBLE_DEVICES"] = "1,0"
    server.crash_and_restart()

    (resident,) = wait_until(lambda: calls.stats(server.stub).residents, "it is loaded")
    assert resident.device == "cuda:0"
    assert len(server.cli_json("unpin", model, "--device", "cuda:0")["pins"]) == 1


def test_a_moved_tag_wakes_the_pin_that_follows_it(start_server, model):
    server = start_server()
    following.check_tags_wake_a_pin(server, server, model)


def test_a_pin_is_released_when_its_version_expires(start_server, model):
    server = start_server()

    def pin(number):
        version = calls.put_number(server.stub, model, number, options=following.BRIEF)
        request = pb.PinRequest(ref=version.ref, if_expiring=pb.IF_EXPIRING_ACCEPT)
        # On a slow machine it may have expired already.
        with contextlib.suppress(grpc.RpcError):
            server.stub.Pin(request)

    def released(_):
        return 'tensorkeep_cache_pinned_bytes{device="cpu"} 0\n' in server.metrics()

    following.in_rounds(pin, released)


def test_small_resident_sets_leave_descriptors_for_the_rest(start_server, model):
    server = start_server(prefix=["prlimit", "--nofile=256"])
    for number in range(300):
        calls.put_number(server.stub, model, number, options={"device": "cpu"})
    assert len(server.cli_json("stats")["residents"]) == 16


def test_attachments_that_are_all_taken_are_not_worth_waiting_for(start_server, model):
    stub = start_server(prefix=["prlimit", "--nofile=256"]).stub
    calls.put_number(stub, model, 1)
    request = pb.AttachRequest(ref=model)
    with contextlib.ExitStack() as leases:
        for _ in range(15):
            leases.enter_context(redeemed(stub.Attach(request)))
        last = stub.Attach(request)
        with fails("RESOURCE_EXHAUSTED", "OVERLOADED"):
            stub.Attach(request)
        with redeemed(last), fails("OUT_OF_RANGE", "LIMIT_EXCEEDED") as failure:
            stub.Attach(request)
    assert "limit of 16 attachments" in failure.message


def test_a_folder_is_judged_by_its_primary_set_at_the_start(start_server, model):
    stub = start_server("--cache-size", "3MiB").stub
    options = pb.WriteOptions(device="cpu")
    shards = sharded_files({"a": floats(MIB // 2), "b": floats(MIB // 2, seed=1)})
    with fails("RESOURCE_EXHAUSTED", "DEVICE_FULL"):
        begin(stub, model, shards, options=options)

    with fails("RESOURCE_EXHAUSTED", "DEVICE_FULL"):
        begin(stub, model, {"unnamed": noise(4 * MIB)}, options=options)

    files = {"model.safetensors": safetensors_file(weights()), "data": noise(4 * MIB)}
    calls.upload(stub, model, files, options=options)
    assert [r.set for r in calls.stats(stub).residents] == ["model.safetensors"]


@pytest.mark.parametrize("sizes", ["", "lots", "cpu=1GiB", "cuda:=1GiB", "1GiB,"])
def test_a_bad_gpu_budget_is_refused(tmp_path, sizes):
    result = run([*server_command(tmp_path), "--gpu-cache-size", sizes])
    assert result.returncode == 2
    assert "--gpu-cache-size" in result.stderr
