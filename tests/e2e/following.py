"""Checks that changes wake watches and pins, which otherwise poll every 10 seconds.

Each takes so many rounds that polling alone would outlast the tests' patience.
"""

import calls
from harness import PATIENCE_SECONDS, wait_until
from stubs import pb

ROUNDS = PATIENCE_SECONDS // 10 + 4
BRIEF = {"ttl": {"nanos": 300_000_000}}


def pinned(server):
    return {r.ref for r in calls.stats(server.stub).residents if r.pinned}


def in_rounds(step, done):
    """Takes each step, and waits until it is done, with one deadline for all."""
    rounds = iter(range(ROUNDS))
    state = step(next(rounds))

    def all_done():
        nonlocal state
        if not done(state):
            return False
        if (number := next(rounds, None)) is None:
            return True
        state = step(number)
        return False

    wait_until(all_done, "every round has been followed")


def check_commits_wake_a_watch(writer, watcher, model):
    stream = watcher.stub.Watch(pb.WatchRequest(ref=model), timeout=PATIENCE_SECONDS)
    next(stream)
    for number in range(ROUNDS):
        version = calls.put_number(writer.stub, model, number)
        assert next(r for r in stream if r.events).current == version
    stream.cancel()


def check_tags_wake_a_pin(writer, holder, model):
    tag = f"{model}:prod"
    calls.put_number(writer.stub, tag, 0)
    writer.stub.Pin(pb.PinRequest(ref=tag, follow=True))
    in_rounds(
        lambda number: calls.put_number(writer.stub, tag, number).ref,
        lambda ref: pinned(holder) == {ref},
    )
