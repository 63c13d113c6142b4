"""What one replica writes wakes the watches and pins of another."""

import time

import calls
import following
from harness import PATIENCE_SECONDS
from replicas import metric
from stubs import pb

READS = 'catalog_transactions_total{kind="read"}'


def test_a_commit_wakes_a_watch_on_another_replica(cluster):
    following.check_commits_wake_a_watch(*cluster.start(2), "m")


def test_a_moved_tag_wakes_a_pin_on_another_replica(cluster):
    following.check_tags_wake_a_pin(*cluster.start(2), "m")


def test_replicas_listen_again_after_their_sessions_end(cluster):
    replicas = cluster.start(2)
    cluster.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
        "WHERE datname = current_database() AND pid <> pg_backend_pid()"
    )
    following.check_commits_wake_a_watch(*replicas, "m")


def test_idle_watches_and_pins_hardly_read_the_catalog(cluster):
    replica = cluster.add()
    calls.put_number(replica.stub, "m:prod", 1)
    replica.stub.Pin(pb.PinRequest(ref="m:prod", follow=True))
    request = pb.WatchRequest(ref="m")
    streams = [replica.stub.Watch(request, timeout=PATIENCE_SECONDS) for _ in range(50)]
    for stream in streams:
        next(stream)
    start, before = time.monotonic(), metric(replica, READS)
    for stream in streams:
        assert not next(stream).events  # Its heartbeat.
        stream.cancel()
    reads = metric(replica, READS) - before
    # Background work reads all the while: 14 in the usual five seconds.
    assert reads - 2 * (time.monotonic() - start) < 6


def test_no_replica_serves_a_moved_tag_or_a_deleted_version(cluster):
    writer, reader = cluster.start(2)
    for number in range(1, 30):
        calls.put_number(writer.stub, "m:prod", number)
        assert calls.get_number(reader.stub, "m:prod") == number
        assert calls.get_number(reader.stub, "m:prod") == number
    writer.stub.Delete(pb.DeleteRequest(ref="m@29", force=True))
    with calls.fails("NOT_FOUND", "TAG_NOT_FOUND"):
        calls.get_number(reader.stub, "m:prod")
