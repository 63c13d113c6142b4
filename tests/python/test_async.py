"""`AsyncClient`."""

import asyncio
import threading

import numpy as np
import pytest

import tensorkeep
from support import MIB, PATIENCE_SECONDS, assert_same


def run(server, main, **options):
    async def with_client():
        async with tensorkeep.AsyncClient(server.address, **options) as client:
            return await main(client)

    return asyncio.run(with_client())


def test_it_has_the_methods_of_client():
    missing = set(dir(tensorkeep.Client)) - set(dir(tensorkeep.AsyncClient))
    assert {name for name in missing if name[0] != "_"} == {"flush", "follow"}


def test_many_calls_share_a_few_threads(server, namespace):
    refs = [f"{namespace}/v{i}" for i in range(300)]
    arrays = [np.full(3, i) for i in range(len(refs))]

    async def main(client):
        before = threading.active_count()
        await asyncio.gather(*map(client.put, refs, arrays))
        assert_same(await asyncio.gather(*map(client.get, refs)), arrays)
        assert threading.active_count() <= before + 3
        with pytest.raises(tensorkeep.NotFoundError):
            await client.get(f"{namespace}/absent")
        return client

    closed = run(server, main, max_calls=3)
    with pytest.raises(tensorkeep.InvalidRequestError, match="closed"):
        asyncio.run(closed.stats())


def test_lazy_tensors_are_awaited(server, ref):
    async def main(client):
        await client.save(ref, {"w": np.eye(4)})
        reader = await client.open(ref)
        assert (list(reader), reader["w"].shape) == (["w"], (4, 4))
        assert_same(await reader["w"][[3, 1]], np.eye(4)[[3, 1]])
        assert_same(await reader.get_tensor("w"), np.eye(4))

    run(server, main)


def test_cancelling_ends_a_running_call_and_drops_a_waiting_one(own_server, ref):
    async def main(client):
        await client.put(ref, np.ones(1))
        with own_server.frozen():
            calls = client.get(ref), client.put(ref, np.zeros(1))
            running, waiting = map(asyncio.create_task, calls)
            await asyncio.sleep(0.1)
            for task in waiting, running:
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
        assert (await client.resolve(ref)).number == 1

    run(own_server, main, max_calls=1, stall_timeout=3600)


def test_a_watch_holds_up_no_call(server, ref):
    async def main(client):
        changes = client.watch(ref)
        assert (await anext(changes)).current is None
        change = asyncio.ensure_future(anext(changes))
        version = await client.put(ref, np.ones(1))
        assert (await change).commits == (version,)
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(changes), 0.1)

    run(server, main, max_calls=1)


def test_a_task_outlasts_its_call_however_often_it_is_cancelled(server, ref):
    began, may_end = threading.Event(), threading.Event()

    def hold(*_):
        began.set()
        may_end.wait(PATIENCE_SECONDS)

    async def main(client):
        task = asyncio.create_task(client.put(ref, np.ones(MIB), progress=hold))
        await asyncio.to_thread(began.wait, PATIENCE_SECONDS)
        for _ in range(3):
            task.cancel()
            await asyncio.sleep(0.02)
        ended_early = task.done()
        may_end.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        assert not ended_early

    run(server, main)


def test_closing_ends_the_watches(server, ref):
    async def main(client):
        pending, idle, unused = (client.watch(ref) for _ in range(3))
        await anext(pending), await anext(idle)
        change = asyncio.ensure_future(anext(pending))
        await asyncio.sleep(0.1)
        await client.close()
        assert not [t for t in threading.enumerate() if "tensorkeep-watch" in t.name]
        for step in change, anext(idle), anext(unused):
            with pytest.raises(tensorkeep.InvalidRequestError, match="closed"):
                await step

    run(server, main)


def test_a_used_client_works_in_a_fork(server, ref):
    code = """
        import asyncio
        client = tensorkeep.AsyncClient()
        asyncio.run(client.put(ref, np.arange(3)))
        time.sleep(0.1)  # Until its thread is idle.
        if not (child := os.fork()):
            signal.alarm(60)
            print(asyncio.run(client.get(ref)))
            asyncio.run(client.close())
            os._exit(0)
        print(os.waitpid(child, 0)[1], asyncio.run(client.get(ref)))
    """
    assert server.run(code, ref)[0] == "[0 1 2]\n0 [0 1 2]\n"
