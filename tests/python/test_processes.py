"""Signals, threads, forks and exits. Most cases are a new process."""

import pickle
import textwrap
import threading

import numpy as np
import pytest

import tensorkeep
from support import MIB, assert_same, random_bytes

FORK = """
import pytest, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # For forking with threads.

def in_child(action):
    if (pid := os.fork()) == 0:
        action()
        sys.exit()  # With every destructor and exit handler.
    assert os.waitpid(pid, 0)[1] == 0
"""


@pytest.fixture
def run_with_fork(server, ref):
    return lambda code: server.run(FORK + textwrap.dedent(code), ref)


@pytest.mark.parametrize(
    "call",
    [
        "client.resolve(ref)",
        "client.load(ref)",
        "client.put(ref, np.ones(1 << 20))",
        "client.save(ref, {}, wait=False), client.flush()",
    ],
)
def test_ctrl_c_ends_a_call_and_the_client_goes_on(server, client, ref, call):
    client.put(ref, np.ones(1))
    code = f"""
        client.resolve(ref)
        print("connected")
        input()
        # This thread can only run if the call has let go of the GIL.
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("interrupted")
        print(client.get(ref + "@1"))
        """
    with server.python(code, ref, PYTHONFAULTHANDLER="1") as process:
        assert process.stdout.readline() == "connected\n"
        with server.frozen():
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "interrupted\n"
        assert process.communicate() == ("[1.]\n", "")


def test_a_signal_handler_can_save_in_the_middle_of_a_call(server, client, ref):
    code = """
        signal.signal(signal.SIGALRM, lambda *_: client.save(ref, {"last": True}))
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        import tempfile
        with tempfile.TemporaryDirectory() as folder:
            print(client.pull(ref, folder, wait=True).version)
        """
    assert server.run(code, ref)[0] == f"{ref}@1\n"
    assert client.load(ref) == {"last": True}


def test_a_process_exits_cleanly_while_its_daemons_are_in_calls(server, client, ref):
    client.put(ref, random_bytes(4 * MIB))
    code = """
        busy = threading.Barrier(4)

        def read(progress):
            client.get(ref)
            busy.wait()
            while True:
                client.get(ref, progress=progress)

        for progress in (False, lambda *_: None, lambda *_: time.sleep(0.001)):
            threading.Thread(target=read, args=[progress], daemon=True).start()
        busy.wait()
        """
    for _ in range(3):
        assert server.run(code, ref) == ("", "")


def test_importing_and_using_numpy_loads_no_other_framework(server, ref):
    code = """
        client.save(ref, {"a": [np.ones(2)]})
        client.load_into(ref, client.load(ref))
        print(sorted({"torch", "ml_dtypes", "tqdm", "grpc"} & sys.modules.keys()))
        """
    assert server.run(code, ref)[0] == "[]\n"


def test_the_child_of_a_parent_that_made_no_call_just_works(run_with_fork):
    out, _ = run_with_fork("""
        in_child(lambda: client.save(ref, {"by": "child"}, wait=False))
        print(client.load(ref))
        """)
    assert out == "{'by': 'child'}\n"


def test_after_a_call_a_child_still_reads_and_writes(run_with_fork, tmp_path):
    assert run_with_fork(f"""
        from support import assert_same
        table = np.arange(1 << 20).reshape(-1, 4)
        client.put(ref, table)
        reader, attached = client.open(ref), client.attach(ref)["value"]

        def child():
            assert_same([client.get(ref), attached], [table, table])
            assert_same(reader["value"][[7, 2]], table[[7, 2]])
            assert_same(tensorkeep.Client().get_many([ref]), [table])
            target, done = {{"value": np.zeros_like(table)}}, []
            client.load_into(ref, target, progress=lambda n, _: done.append(n))
            assert_same([target["value"], done[-1]], [table, table.nbytes])

            state = {{"w": table[:3] / 2, "none": np.ones(0)}}
            client.save(ref + "2", state, files={{"a": "text"}}, wait=False)
            assert client.get(ref + "2", "w", dtype="float16").dtype == np.float16
            assert_same(client.load(ref + "2"), state)
            os.chdir({str(tmp_path)!r})
            client.pull(ref + "2", "out")
            assert os.path.exists("out/a")
            with pytest.raises(tensorkeep.BlobNotFoundError, match="absent"):
                client.get(ref, "absent")
            with pytest.raises(tensorkeep.ForkError, match="before the fork"):
                client.attach(ref)

        in_child(child)
        in_child(lambda: (child(), in_child(child), child()))
        assert_same(client.get(ref), table)
        """) == ("", "")


def test_a_child_outlives_an_interruption_and_its_relay(run_with_fork):
    assert run_with_fork("""
        client.put(ref, np.ones(3))

        def child():
            changes = client.watch(ref)
            next(changes)
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                next(changes)

            changes = client.watch(ref)
            next(changes)
            relay = tensorkeep._relay._relay._process.pid
            threading.Timer(0.1, os.kill, (relay, signal.SIGKILL)).start()
            with pytest.raises(tensorkeep.UnavailableError, match="has ended"):
                next(changes)
            assert client.get(ref).sum() == 3

        in_child(child)
        """) == ("", "")


def test_a_child_frees_what_it_reads(run_with_fork):
    run_with_fork("""
        from support import SANITIZED, peak_growth
        client.put(ref, np.ones(1 << 19))

        def child():
            grown = peak_growth(lambda: [client.get(ref).sum() for _ in range(100)])
            assert grown < 100 << 20 or SANITIZED

        in_child(child)
        """)


@pytest.mark.parametrize("epochs", [10, pytest.param(200, marks=pytest.mark.large)])
def test_forked_workers_read_while_the_parent_saves(server, ref, epochs):
    code = f"""
        import torch, warnings
        warnings.simplefilter("ignore")
        rng = np.random.default_rng(0)
        table = rng.random((512, 1024), np.float32)
        client.put(ref, table)
        stored = client.open(ref)["value"]
        batches = [rows.tolist() for rows in rng.permutation(512).reshape(8, -1)]
        loader = torch.utils.data.DataLoader(
            stored, sampler=batches, batch_size=None, num_workers=2, timeout=60
        )
        for epoch in range({epochs}):
            state = {{"w": rng.random(1 << 20)}}
            saved = client.save(ref + "-run", state, keep_last=1, wait=False)
            for rows, batch in zip(batches, loader, strict=True):
                assert np.array_equal(batch, table[rows])
            assert np.array_equal(client.get(saved.result()), state["w"])
        """
    assert server.run(code, ref) == ("", "")


def test_only_the_parent_follows_a_ref(run_with_fork):
    assert run_with_fork("""
        client.save(ref, {"w": np.ones(3)})
        live = client.follow(ref, {"w": np.zeros(3)})

        def child():
            with pytest.raises(tensorkeep.ForkError, match="only the parent"):
                live.swap()
            live.close()

        in_child(child)
        client.save(ref, {"w": np.full(3, 2.0)})
        assert live.swap(wait=60).number == 2
        """) == ("", "")


def test_forks_amid_transfers_and_pending_saves_never_hang(run_with_fork):
    assert run_with_fork("""
        state = {str(i): np.full(1 << 17, i) for i in range(4)}
        client.save(ref, state)
        loaded, done = client.load(ref), threading.Event()

        def churn():
            while not done.is_set():
                client.load(ref + "@1")

        def child():
            loaded.clear()
            assert client.get(ref + "@1", "3")[-1] == 3
            client.flush()
            assert future.done()
            assert isinstance(future.exception(), tensorkeep.ForkError | None)

        (thread := threading.Thread(target=churn)).start()
        for _ in range(15):
            future = client.save(ref, state, wait=False)
            in_child(child)
        done.set()
        assert future.result().number == 16
        """) == ("", "")


def test_the_parents_unseen_failure_is_not_the_childs(run_with_fork):
    run_with_fork("""
        future = client.save(ref, {}, wait=False, server_device="cuda:99")
        while not future.done():
            time.sleep(0.01)
        in_child(client.flush)
        assert future.exception()
        """)


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_workers_take_a_client_and_finish_their_saves(server, ref, method):
    code = f"""
        import multiprocessing
        client.stats()
        state = {{"w": np.ones(1 << 20)}}
        worker = multiprocessing.get_context({method!r}).Process(
            target=client.save, args=(ref, state), kwargs={{"wait": False}}
        )
        worker.start()
        worker.join()
        print(worker.exitcode, client.load(ref)["w"].sum())
        """
    assert server.run(code, ref)[0] == "0 1048576.0\n"


def test_a_pickled_client_keeps_its_address_and_options(server, ref):
    client = tensorkeep.Client(server.address, streams=2, max_pending_saves=5)
    client.put(ref, np.arange(3))
    copy, reader = pickle.loads(pickle.dumps((client, client.open(ref))))
    client.close()

    assert copy.__getstate__() == client.__getstate__()
    assert_same([copy.get(ref), reader["value"][1:]], [np.arange(3), np.arange(1, 3)])


def test_progress_is_reported_on_the_calling_thread(client, ref, tmp_path):
    array = random_bytes(8 * MIB)
    for call in (
        lambda hook: client.put(ref, array, progress=hook),
        lambda hook: client.load(ref, progress=hook),
        lambda hook: client.pull(ref, tmp_path, progress=hook),
        lambda hook: client.push(tmp_path / "model.safetensors", ref, progress=hook),
    ):
        seen = []
        call(lambda *now, seen=seen: seen.append((*now, threading.get_ident())))
        assert seen[-1][0] == seen[-1][1] >= array.nbytes
        assert {thread for *_, thread in seen} == {threading.get_ident()}


def test_a_progress_bar(client, ref, capsys):
    client.put(ref, random_bytes(8 * MIB), progress=True)
    assert f"{ref}: 100%" in capsys.readouterr().err


def test_an_exception_from_the_hook_cancels_the_call(client, ref):
    def hook(done, total):
        raise ZeroDivisionError("from the hook")

    with pytest.raises(ZeroDivisionError, match="from the hook"):
        client.put(ref, random_bytes(64 * MIB), progress=hook)
    assert client.models(ref) == []
