"""What survives kill -9 and SIGTERM."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import grpc

import calls
from calls import begin, commit, cut, fails, write
from harness import run, server_command, wait_until
from samples import MIB, assert_same, hashes, noise, safetensors_file, weights
from stubs import pb

PATH = "model.safetensors"
FILES = {PATH: safetensors_file(weights())}


def test_versions_tags_and_keys_survive_a_kill(start_server, model):
    server = start_server()
    calls.upload(server.stub, f"{model}:prod", FILES)
    small = calls.put_number(server.stub, model, 7, idempotency_key="once")
    server.crash_and_restart()

    assert hashes(calls.read_files(server.stub, f"{model}:prod")) == hashes(FILES)
    assert calls.put_number(server.stub, model, 7, idempotency_key="once") == small
    assert calls.get_number(server.stub, model) == 7


def test_a_kill_amid_puts_loses_none_that_was_acknowledged(start_server, model):
    server = start_server()
    acknowledged = {}

    def put_until_killed(first):
        for number in itertools.count(first, 4):
            try:
                acknowledged[calls.put_number(server.stub, model, number).ref] = number
            except grpc.RpcError:
                return

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(put_until_killed, first) for first in range(4)]
        try:
            wait_until(lambda: len(acknowledged) >= 100, "puts are flowing")
        finally:
            server.process.kill()
    for writer in writers:
        writer.result()
    server.crash_and_restart()

    assert {r: calls.get_number(server.stub, r) for r in acknowledged} == acknowledged
    assert server.stub.Verify(pb.VerifyRequest()).damage_count == 0


def test_an_upload_resumes_after_a_kill(start_server, model):
    server = start_server()
    data, sent = FILES[PATH], MIB + 12_345
    upload = begin(server.stub, model, FILES)
    write(server.stub, upload, cut(data, stop=sent, file=PATH))
    server.crash_and_restart()

    calls.assert_absent(server.stub, model)
    (gap,) = calls.missing(server.stub, upload)
    assert (gap.file, gap.offset, gap.size) == (PATH, sent, len(data) - sent)
    write(server.stub, upload, cut(data, start=sent, file=PATH))
    version = commit(server.stub, upload)

    assert_same(calls.read_arrays(server.stub, model), weights())
    assert version.digest == calls.upload(server.stub, model, FILES).digest


def test_a_pin_returns_after_a_kill(start_server, model):
    server = start_server("--cache-size", "16MiB")
    version = calls.upload(server.stub, model, FILES)
    pin = server.stub.Pin(pb.PinRequest(ref=model)).pin
    size = sum(array.nbytes for array in weights().values())
    assert (pin.ref, pin.device, pin.size) == (version.ref, "cpu", size)
    server.crash_and_restart()

    def pinned_size():
        caches = calls.stats(server.stub).caches
        return next(cache.pinned_size for cache in caches if cache.device == "cpu")

    wait_until(lambda: pin in calls.stats(server.stub).pins, "the pin is loaded")
    assert pinned_size() >= size
    assert list(server.stub.Unpin(pb.UnpinRequest(ref=model)).pins) == [pin]
    assert pinned_size() == 0
    server.crash_and_restart()
    assert not calls.stats(server.stub).pins


def test_a_pin_larger_than_the_cache_is_refused(start_server, model):
    server = start_server("--cache-size", "1MiB")
    calls.upload(server.stub, model, FILES)
    with fails("RESOURCE_EXHAUSTED", "DEVICE_FULL"):
        server.stub.Pin(pb.PinRequest(ref=model))
    assert not calls.stats(server.stub).pins
    assert_same(calls.read_arrays(server.stub, model), weights())


def refuses_calls(server):
    try:
        calls.stats(server.stub)
    except grpc.RpcError:
        return True
    return False


def test_sigterm_lets_running_calls_finish(start_server, model):
    server = start_server()
    # Far more than flow control lets either end send unread.
    files = {"big.dat": noise(96 * MIB)}
    calls.upload(server.stub, model, files)
    upload = begin(server.stub, model, files)
    half_sent, draining = Event(), Event()

    def requests():
        for piece in cut(files["big.dat"], file="big.dat"):
            if piece.offset == 48 * MIB:
                half_sent.set()
                draining.wait()
            yield pb.WriteRequest(upload_id=upload, pieces=[piece])

    writing = server.stub.Write.future(requests())
    reading = server.stub.ReadFiles(pb.ReadFilesRequest(ref=model))
    try:
        first = next(reading)
        wait_until(half_sent.is_set, "the write is under way")
        server.process.terminate()
        wait_until(lambda: refuses_calls(server), "the server drains")
    finally:
        draining.set()

    writing.result()
    ((_, data),) = calls.gather(itertools.chain([first], reading))
    assert hashes({"big.dat": data}) == hashes(files)
    server.expect_clean_exit()
    server.crash_and_restart()
    assert commit(server.stub, upload).number == 2


def test_a_second_server_on_the_folder_is_refused(server, model):
    second = run(server_command(server.data_dir))
    assert second.returncode > 0
    assert str(server.data_dir) in second.stderr
    assert calls.put_number(server.stub, model, 1).number == 1


def test_a_second_server_on_the_port_is_refused(server, tmp_path):
    second = run(server_command(tmp_path / "data", listen=server.address))
    assert second.returncode > 0
    assert server.address in second.stderr
