"""save(wait=False)."""

import asyncio
import contextlib
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch

import tensorkeep
from support import MIB, PATIENCE_SECONDS, assert_same, random_bytes, wait_until

STATE = {"w": np.arange(4)}
# The server refuses this, so the failure comes only in the background.
DOOMED = {"wait": False, "server_device": "cuda:99"}


def test_the_snapshot_is_taken_before_it_returns(server, client, ref):
    array, tensor = random_bytes(3 * MIB), torch.ones(4, 3)
    steps, notes = [1], bytearray(b"old")
    state = {"a": array, "part": array[5:9], "t": tensor, "tT": tensor.T, "s": steps}

    with server.frozen():
        client.save(ref, STATE, wait=False)
        future = client.save(ref, state, files={"notes": notes}, wait=False)
        array[:], tensor[:], steps[0], notes[:] = 0, 0, 2, b"new"
        assert not future.done()

    old, ones = random_bytes(3 * MIB), torch.ones(4, 3)
    expected = {"a": old, "part": old[5:9], "t": ones, "tT": ones.T, "s": [1]}
    assert_same(client.load(future.result()), expected)
    assert client.read_file(ref, "notes") == b"old"


@pytest.mark.parametrize("layout", ["w", "w.T", "torch.from_numpy(w).T"])
def test_tied_weights_are_copied_once(server, ref, layout):
    code = f"""
        import support
        {"import torch" if "torch" in layout else ""}
        w = np.ones((8192, 8192), np.uint8)
        state = {{name: {layout} for name in "abcd"}}
        print(support.peak_growth(lambda: client.save(ref, state, wait=False)))
        os._exit(0)
        """
    assert 64 * MIB <= int(server.run(code, ref)[0]) < 128 * MIB


def test_snapshots_that_share_memory_in_turn_keep_their_values(server, client, ref):
    def state(seed):
        sizes = [0, 1, 4097, (seed % 3 + 1) * 5 * MIB + 1]
        return {str(size): random_bytes(size, seed) for size in sizes}

    for seed in range(0, 8, 2):
        with server.frozen():
            client.save(ref, state(seed), wait=False)
            client.save(ref, state(seed + 1), wait=False)
        client.flush()
    for seed in range(8):
        assert_same(client.load(f"{ref}@{seed + 1}"), state(seed))


def test_a_snapshots_memory_is_kept_for_the_next_and_can_be_reclaimed(server, ref):
    code = """
        def mib(field):
            with open("/proc/self/smaps_rollup") as lines:
                return next(int(x.split()[1]) >> 10 for x in lines if field in x)

        state = {"w": np.ones(256 << 20, np.uint8)}
        client.save(ref, state, wait=False)
        client.save(ref, {"w": np.ones(1)}, wait=False).result()
        before, spare = mib("Rss"), mib("LazyFree")
        saving = client.save(ref, state, wait=False)
        growth = mib("Rss") - before
        saving.result()
        if os.fork() == 0:
            print(before - mib("Rss"), flush=True)
            os._exit(0)
        os.wait()
        client.close()
        print(spare, growth, mib("LazyFree"))
        """
    spared_the_fork, spare, growth, left = map(int, server.run(code, ref)[0].split())
    assert min(spared_the_fork, spare) > 240
    assert growth < 128
    assert left < 16


def test_writes_commit_in_the_order_of_their_calls(client, ref, tmp_path):
    big = {"w": random_bytes(8 * MIB)}
    (tmp_path / "file").write_text("text")
    numbers = []
    for blocking in (
        lambda: client.save(ref, STATE),
        lambda: client.put(ref, STATE["w"]),
        lambda: client.push(tmp_path, ref),
    ):
        futures = [client.save(ref, s, wait=False) for s in (big, STATE, big)]
        last = blocking()
        numbers += [f.result(0).number for f in futures] + [last.number]
    assert numbers == list(range(1, 13))


def test_no_more_snapshots_are_held_than_allowed(server, ref):
    client = tensorkeep.Client(server.address, max_pending_saves=1)
    array = np.zeros(1)
    with ThreadPoolExecutor() as pool:
        with server.frozen():
            client.save(ref, STATE, wait=False)
            second = pool.submit(client.save, ref, {"w": array}, wait=False)
            wait_until(lambda: client._saves._changed._waiters, "the second waits")
            array[0] = 1
        assert client.load(second.result().result())["w"][0] == 1


def test_threads_share_a_client(client, ref):
    def save_some(thread):
        states = [{"w": np.array([thread, i])} for i in range(10)]
        futures = [client.save(ref, state, wait=False) for state in states]
        versions = [future.result() for future in futures]
        assert_same([client.load(version) for version in versions], states)
        return [version.number for version in versions]

    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(save_some, range(4)))
    assert all(own == sorted(own) for own in numbers)
    assert sorted(n for own in numbers for n in own) == list(range(1, 41))


def test_a_save_that_has_not_begun_can_be_cancelled(server, client, ref):
    with server.frozen():
        client.save(ref, STATE, wait=False)
        assert client.save(ref, STATE, wait=False).cancel()
    assert client.save(ref, STATE).number == 2


def test_callbacks_and_asyncio(server, client, ref):
    finished = threading.Event()

    def promote(future):
        client.tag(future.result(), "best")
        client.save(ref, STATE, wait=False).add_done_callback(lambda _: finished.set())
        client.save(f"{ref}-log", STATE)

    with server.frozen():
        client.save(ref, STATE, wait=False).add_done_callback(promote)
    assert finished.wait(PATIENCE_SECONDS)
    assert client.tags(ref) == {"best": 1}

    async def save():
        return await asyncio.wrap_future(client.save(ref, STATE, wait=False))

    assert asyncio.run(save()).number == 3


NEXT_CALLS = {
    "save": (1, lambda client, ref: client.save(ref, STATE)),
    "put": (1, lambda client, ref: client.put(ref, STATE["w"])),
    "push": (1, lambda client, ref: client.push(__file__, ref)),
    "background save": (1, lambda client, ref: client.save(ref, STATE, wait=False)),
    "flush": (0, lambda client, _: client.flush()),
    "close": (0, lambda client, _: client.close()),
}


@pytest.mark.parametrize(("stored", "act"), NEXT_CALLS.values(), ids=NEXT_CALLS)
def test_an_unseen_failure_is_raised_once_and_costs_no_write(server, ref, stored, act):
    client = tensorkeep.Client(server.address)
    wait_until(client.save(ref, STATE, **DOOMED).done, "the save fails")

    with pytest.raises(tensorkeep.DeviceUnavailableError, match=f"save to {ref} fail"):
        act(client, ref)
    client.close()
    assert len(tensorkeep.Client(server.address).models(ref)) == stored


@contextlib.contextmanager
def held_up(client, ref):
    """Meanwhile, the client's later background saves cannot begin."""
    entered, release = threading.Event(), threading.Event()

    def hold(*_):
        entered.set()
        release.wait(PATIENCE_SECONDS)

    state = {"w": random_bytes(8 * MIB)}
    client.save(f"{ref}-blocker", state, wait=False, progress=hold)
    try:
        assert entered.wait(PATIENCE_SECONDS)
        yield
    finally:
        release.set()


NAMING_CALLS = {
    "attach": (),
    "blob_stats": (),
    "pickles": (),
    "delete": (),
    "diff": ("other/model",),
    "follow": ({"w": np.zeros(4, int)},),
    "get": (),
    "load": (),
    "load_into": ({"w": np.zeros(4, int)},),
    "manifest": (),
    "models": (),
    "open": (),
    "pin": (),
    "pull": ("/dev/null/never-written",),
    "read_file": ("model.safetensors",),
    "resolve": (),
    "restore": (),
    "set_retention": (),
    "tag": ("prod",),
    "tag_history": (),
    "tags": (),
    "undo_tag": (),
    "unpin": (),
    "untag": (),
    "versions": (),
}


def test_a_call_waits_for_the_saves_to_its_model_within_its_timeout(client, ref):
    other = client.save(f"{ref}-other", STATE)
    client.save(ref, STATE)
    with held_up(client, ref):
        client.save(f"{ref}:last", STATE, wait=False)
        for name, args in NAMING_CALLS.items():
            with pytest.raises(tensorkeep.DeadlineExceededError, match="background"):
                getattr(client, name)(ref, *args, timeout=0.01)
        with pytest.raises(tensorkeep.DeadlineExceededError, match="background"):
            client.save(ref, STATE, timeout=0.01)
        assert client.resolve(other.model) == other
    assert client.tag(ref, "prod").to_version == 2


def test_a_model_is_recognised_without_its_namespace(client, namespace, ref):
    with held_up(client, ref):
        client.save(namespace, STATE, wait=False)
        with pytest.raises(tensorkeep.DeadlineExceededError, match="background"):
            client.resolve(f"default/{namespace}", timeout=0.01)


def test_after_a_failed_save_the_old_version_is_not_promoted(client, ref):
    old = client.save(ref, STATE)
    client.save(ref, STATE, **DOOMED)
    assert_same(client.load(old), STATE)
    with pytest.raises(tensorkeep.DeviceUnavailableError, match="background save"):
        client.tag(ref, "prod")
    assert client.tags(ref) == {}


def test_a_callback_may_wait_for_a_thread_that_names_its_model(client, ref):
    numbers = []
    with ThreadPoolExecutor(1) as pool:

        def ask(_):
            numbers.append(
                pool.submit(client.resolve, ref).result(PATIENCE_SECONDS).number
            )

        with held_up(client, ref):
            client.save(ref, STATE, wait=False).add_done_callback(ask)
        client.flush()
    assert numbers == [1]


@pytest.mark.parametrize(
    ("ending", "status"), [("pass", 1), ("sys.exit(7)", 7), ("future.exception()", 0)]
)
def test_an_unseen_failure_fails_a_forked_worker(server, ref, ending, status):
    code = f"""
        import multiprocessing

        def work():
            future = client.save(ref, {{"n": 1}}, **{DOOMED})
            {ending}

        worker = multiprocessing.get_context("fork").Process(target=work)
        worker.start()
        worker.join()
        print(worker.exitcode)
        """
    out, err = server.run(code, ref)
    assert int(out) == status
    assert ("tensorkeep: the background save" in err) == (status != 0)


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_and_any_other_worker(server, ref, method):
    code = f"""
        import multiprocessing
        worker = multiprocessing.get_context({method!r}).Process(
            target=client.save, args=(ref, {{"n": 1}}), kwargs={DOOMED}
        )
        worker.start()
        worker.join()
        print(worker.exitcode)
        """
    assert server.run(code, ref)[0] == "1\n"


def test_a_failure_that_was_awaited_is_not_raised_again(client, ref):
    with pytest.raises(tensorkeep.DeviceUnavailableError):
        client.save(ref, STATE, **DOOMED).result()
    assert client.save(ref, STATE).number == 1


def test_bad_input_is_refused_at_once(client, ref):
    with pytest.raises(tensorkeep.UnsupportedError):
        client.save(ref, {"w": object()}, wait=False)
    with pytest.raises(tensorkeep.InvalidNameError):
        client.save("a/b/c", STATE, wait=False)


def test_pending_saves_finish_at_exit(server, client, ref):
    code = """
        import atexit
        atexit.register(lambda: tensorkeep.Client().save(ref, {"n": 3}, wait=False))
        for n in (1, 2):
            client.save(ref, {"n": n, "w": np.ones(1 << 21) * n}, wait=False)
        del client
        """
    assert server.run(code, ref) == ("", "")
    assert [client.load(v)["n"] for v in client.versions(ref)] == [3, 2, 1]


@pytest.mark.parametrize(("ending", "status"), [("pass", 1), ("sys.exit(7)", 7)])
def test_an_unseen_failure_fails_the_exit(server, ref, ending, status):
    code = f"""
        import atexit
        atexit.register(print, "other handlers run")
        client.save(ref, {{"n": 1}}, **{DOOMED})
        {ending}
        """
    out, err = server.run(code, ref, status)
    assert out == "other handlers run\n"
    assert f"tensorkeep: the background save to {ref} failed" in err


def test_ctrl_c_at_exit_abandons_the_save_and_says_so(server, ref):
    code = """
        def announce():
            while threading.main_thread().is_alive():
                time.sleep(0.01)
            print("exiting")

        client.save(ref, {"n": 1}, wait=False)
        threading.Thread(target=announce, daemon=True).start()
        """
    with server.frozen(), server.python(code, ref) as process:
        assert process.stdout.readline() == "exiting\n"
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode in (1, -signal.SIGINT)
    assert f"the background save to {ref} was abandoned" in err


def test_a_callback_that_exits_leaves_the_queue_working(server, client, ref):
    with server.frozen():
        client.save(ref, STATE, wait=False).add_done_callback(lambda _: sys.exit(1))
        later = client.save(ref, STATE, wait=False)
    assert later.result(PATIENCE_SECONDS).number == 2


def test_a_write_in_a_callback_leaves_a_failure_unseen(server, client, ref):
    with server.frozen():
        doomed = client.save(ref, STATE, **DOOMED)
        doomed.add_done_callback(lambda _: client.save(ref, STATE))
    with pytest.raises(tensorkeep.DeviceUnavailableError):
        client.flush()
    assert client.resolve(ref).number == 1


@pytest.mark.parametrize(
    ("suffix", "options", "error"),
    [
        ("@3", {}, tensorkeep.InvalidNameError),
        ("", {"files": {"../x": ""}}, tensorkeep.InvalidNameError),
        ("", {"files": {"model.safetensors": ""}}, tensorkeep.InvalidNameError),
        ("", {"files": {"x": Path("absent")}}, tensorkeep.MissingFileError),
        ("", {"files": ["x"]}, TypeError),
        ("", {"metadata": ["x"]}, TypeError),
        ("", {"metadata": {"k": "v" * 2 * MIB}}, tensorkeep.LimitExceededError),
        ("", {"server_device": "gpu"}, tensorkeep.InvalidRequestError),
    ],
)
def test_a_bad_argument_is_raised_at_once(client, ref, suffix, options, error):
    with pytest.raises(error):
        client.save(ref + suffix, STATE, wait=False, **options)
