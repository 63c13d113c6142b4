"""Power cuts: a server is started on what the disk would hold after each step."""

import contextlib
import filecmp
import random

import grpc
import pytest

from audit import audit, audit_recovery
from disk import EVERYTHING, NOTHING, Disk, Luck, Replay
from harness import Server
from story import Story
from traffic import Traffic


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    with contextlib.closing(Disk(tmp_path_factory.mktemp("story"))) as disk:
        told = Story(disk)
        told.steps = told.tell()
    return told


def check_cut(folder, replay, luck, records):
    replay.cut_power(folder, luck)
    with contextlib.closing(Server(folder, "--grace", "0s")) as server:
        audit(server.start(), records)


def check_cuts(folder, steps, writers, cuts):
    """`cuts` has a list of lucks for each count of steps to cut after."""
    replay = Replay()
    for count, step in enumerate(steps, start=1):
        replay.apply(step)
        for luck in cuts.get(count, ()):
            records = [writer.record_at(count) for writer in writers]
            try:
                check_cut(folder, replay, luck, records)
            except (AssertionError, grpc.RpcError) as error:
                raise AssertionError(f"after step {count} ({step}), {luck}") from error
    return sum(map(len, cuts.values()))


def promises(writers):
    """The counts of steps at which something was acknowledged."""
    return sorted({at for writer in writers for at, _ in writer.history if at > 0})


def test_the_trace_has_every_change(story, tmp_path):
    Replay(story.steps).cut_power(tmp_path, EVERYTHING)
    real, replayed = story.server.data_dir, tmp_path / "data"
    names = [
        sorted(p.relative_to(folder) for p in folder.rglob("*") if p.is_file())
        for folder in (real, replayed)
    ]
    assert names[0] == names[1]
    _, different, _ = filecmp.cmpfiles(real, replayed, names[0], shallow=False)
    assert [str(name) for name in different] == ["catalog.sqlite-shm"]


def test_a_cut_after_each_step(story, tmp_path, full, seed, report):
    rng = random.Random(seed)
    counts = range(1, len(story.steps) + 1)
    syncs = [count for count in counts if story.steps[count - 1].call == "sync"]
    cuts = {count: [] for count in counts}
    # What is synced, or is promised, changes only at these.
    for count in promises(story.writers) + (syncs if full else []):
        cuts[count] = [NOTHING]
    for count in counts if full else rng.sample(counts, 5):
        cuts[count].append(EVERYTHING)
    # The most is at stake just before a sync.
    eves = [count - 1 for count in syncs if count > 1]
    for count in [*counts, *eves * 3] if full else rng.sample(eves, 15):
        cuts[count].append(Luck.random(rng))
    report("steps", len(counts))
    report("syncs", len(syncs))
    report("cuts", check_cuts(tmp_path, story.steps, story.writers, cuts))


def check_recoveries(folder, steps, writers, journaled, cuts):
    """`journaled` has the counts of steps at which the journal lacked nothing."""
    replay = Replay()
    for count, step in enumerate(steps, start=1):
        replay.apply(step)
        for luck in cuts.get(count, ()):
            replay.cut_power(folder, luck)
            since = max(at for at in journaled if at <= count)
            try:
                with contextlib.closing(Server(folder, "--grace", "0s")) as server:
                    audit_recovery(server, writers, since, count)
            except (AssertionError, grpc.RpcError) as error:
                raise AssertionError(f"after step {count} ({step}), {luck}") from error
    return sum(map(len, cuts.values()))


def test_a_cut_that_takes_the_catalog_too(story, tmp_path, full, seed, report):
    rng = random.Random(seed)
    counts = range(story.journaled[0], len(story.steps) + 1)
    removals = [n for n in counts if story.steps[n - 1].call in ("remove", "rename")]
    chosen = counts if full else rng.sample(removals, 5)
    cuts = {count: [EVERYTHING, Luck.random(rng)] for count in chosen}
    cuts |= {count: [NOTHING] for count in story.journaled}
    told = story.steps, story.writers, story.journaled
    report("cuts", check_recoveries(tmp_path, *told, cuts))


def test_cuts_under_concurrent_traffic(tmp_path, full, seed, report):
    rng = random.Random(seed)
    with contextlib.closing(Disk(tmp_path / "disk")) as disk:
        disk.server.flags = ("--grace", "0s", "--journal-interval", "50ms")
        traffic = Traffic(disk.server.start(), seed, disk.clock)
        disk.server.await_journal()
        begun = disk.clock()
        traffic.run(calls=1500 if full else 60)
    steps = disk.steps()
    checkpoints = [
        count
        for count, step in enumerate(steps)
        if count > begun and str(step) == "sync data/catalog.sqlite"
    ]
    counts = rng.sample(range(begun, len(steps)), 300 if full else 6)
    # SQLite folds its log into the database, and then writes over the log.
    counts += [at + d for at in checkpoints for d in range(-20, 60, 4)]
    cuts = {at: [Luck.random(rng)] for at in counts if at <= len(steps)}
    report("steps", len(steps))
    report("checkpoints", len(checkpoints))
    report("cuts", check_cuts(tmp_path / "cut", steps, traffic.writers, cuts))
    assert checkpoints or not full
    cuts = {at: cuts[at] for at in counts[: 100 if full else 3]}
    told = steps, traffic.writers, [begun]
    report("recoveries", check_recoveries(tmp_path / "cut", *told, cuts))


@pytest.mark.parametrize(
    "target",
    [
        "a pack",
        "data/packs",
        "data/packs/store.new",
        "data/catalog.sqlite-wal",
        "data/catalog.sqlite",
        "data",
        ".",
    ],
)
def test_a_sync_that_does_nothing_is_found_out(story, tmp_path, target):
    assert any(str(step) == f"sync {target}" for step in story.steps)
    replay = Replay(step for step in story.steps if str(step) != f"sync {target}")
    records = [writer.record for writer in story.writers]
    with pytest.raises((AssertionError, grpc.RpcError)):
        check_cut(tmp_path, replay, NOTHING, records)
