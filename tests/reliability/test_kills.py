"""kill -9 at random moments, again and again, on one data folder."""

import collections
import contextlib
import os
import random
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

from audit import NUMBERS_SKIPPED, assert_no_leaks, audit, catalog_of, settle
from harness import server_command
from traffic import Traffic

# Between two, a collection has what several crashes have left to do.
ROUNDS_PER_LEAK_CHECK = 10
ROUNDS_PER_RECOVERY = 7


class EarlyKiller:
    """Kills servers between their opening the data folder and their listening."""

    def __init__(self, server, rng):
        self._server = server
        self._rng = rng
        self._window = 0.01  # In seconds. It follows how long a start takes.

    def _has_opened(self, pid):
        with contextlib.suppress(OSError):
            paths = [os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()]
            return str(self._server.data_dir.resolve()) in paths

    def kill(self):
        """Returns whether that was before the server listened."""
        command = server_command(self._server.data_dir)
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=self._server.env, **pipes) as process:
            try:
                while process.poll() is None and not self._has_opened(process.pid):
                    time.sleep(0.0005)
                time.sleep(self._rng.uniform(0, self._window))
            finally:
                process.kill()
            output, log = process.communicate()
        assert process.returncode == -signal.SIGKILL, log
        self._window *= 0.7 if output else 1.1
        return not output


def debris(server):
    """What shows that the last kill fell between two steps of one job."""
    packs = server.data_dir.glob("packs/*.pack")
    with catalog_of(server) as query:
        unsealed = {n for (n,) in query("SELECT name FROM packs WHERE size = 0")}
        retired = query("SELECT name FROM packs WHERE state = 'retired' AND size > 0")
        deltas = query("SELECT id FROM chunks WHERE codec = 2")
        deep = query("SELECT * FROM deltas WHERE base IN (SELECT delta FROM deltas)")
        bases = query("SELECT -chunk FROM holds WHERE held_by = 0")
    return {
        "a pack half written": unsealed & {pack.stem for pack in packs},
        "a pack half removed": set(retired),
        "new deltas": set(deltas),
        "new chains": set(deep),
        "a base half freed": set(bases),
    }


def recover(server, writers):
    """Throws the catalog away. All must come back but the open uploads."""
    server.await_journal()
    server.close()
    server.lose_catalog()
    server.recover()
    server.start()
    for writer in writers:
        state = writer.record.state
        last = state.last and state.last + NUMBERS_SKIPPED
        writer.note(state=replace(state, last=last), upload=None)
        settle(server, writer)


def test_kills(make_server, full, seed, report):
    rng = random.Random(seed)
    server = make_server()
    traffic = Traffic(server, seed)
    early = EarlyKiller(server, rng)
    kills, doubts, left = (collections.Counter() for _ in range(3))
    known = set()

    for number in range(1000 if full else 25):
        if number == 0 or rng.random() < 0.25:
            kills["in start-up and recovery" if early.kill() else "just after"] += 1
            continue
        checks_leaks = kills["under traffic"] % ROUNDS_PER_LEAK_CHECK == 0
        recovers = (kills["under traffic"] + 1) % ROUNDS_PER_RECOVERY == 0
        # A recovery keeps unneeded packs for the grace, and they would look leaked.
        traffic.has_grace = not (checks_leaks or recovers) and rng.random() < 0.2
        server.flags = ("--grace", "24h" if traffic.has_grace else "0s")
        server.flags += ("--journal-interval", "20ms")
        server.start()

        for what, packs in debris(server).items():
            left[what] += bool(packs - known)
            known |= packs
        for writer in traffic.writers:
            in_doubt = writer.record.doubt is not None
            doubts["made" if settle(server, writer) else "not made"] += in_doubt
        if recovers:
            recover(server, traffic.writers)
            kills["that took the catalog too"] += 1
        if checks_leaks:
            assert_no_leaks(server, traffic.writers)

        delay = rng.uniform(0, 0.005)
        traffic.run(rng.randint(1, 30), server.process.kill, delay)
        server.close()
        kills["under traffic"] += 1

    server.flags = ("--grace", "0s")
    audit(server.start(), [writer.record for writer in traffic.writers])

    report("kills", dict(kills))
    report("calls cut off", dict(traffic.cut))
    report("kills that left", dict(left))
    report("changes in doubt", dict(doubts))
    report("calls answered", dict(traffic.counts))
    assert traffic.cut
    if full:
        writes = {"Put", "BeginUpload", "Write", "CommitUpload", "SetTag", "Delete"}
        assert traffic.cut.keys() >= writes | {"Collect", "ReadBlobs"}
        assert min(*doubts.values(), *left.values(), traffic.counts["repacked"]) > 0
        assert kills["in start-up and recovery"] > 0
