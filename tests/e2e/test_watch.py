"""The stream of a model's commits and tag moves."""

import contextlib
import json
import signal
import subprocess

import grpc
import numpy as np
import pytest

import calls
import following
from calls import fails
from harness import ENV, PATIENCE_SECONDS, wait_until
from stubs import pb
from tokens import as_token, entry, write_tokens


def watch(stub, ref, **fields):
    return stub.Watch(pb.WatchRequest(ref=ref, **fields), timeout=PATIENCE_SECONDS)


def events_of(response):
    return [
        e.commit.number if e.HasField("commit") else (e.move.tag, e.move.to_version)
        for e in response.events
    ]


def next_change(stub, ref, cursor=""):
    return list(watch(stub, ref, cursor=cursor, once=True))[-1]


def test_it_tells_of_each_change_in_order(stub, model):
    stream = watch(stub, model)
    assert not next(stream).HasField("current")
    calls.put_number(stub, f"{model}:prod", 1)
    calls.put_number(stub, f"{model}-other", 1)
    response = next(r for r in stream if r.events)
    assert (events_of(response), response.current.number) == ([1, ("prod", 1)], 1)
    stub.DeleteTag(pb.DeleteTagRequest(ref=f"{model}:prod"))
    assert events_of(next(r for r in stream if r.events)) == [("prod", 0)]
    stream.cancel()


def test_a_commit_wakes_it(server, model):
    following.check_commits_wake_a_watch(server, server, model)


def test_it_wakes_when_a_time_to_live_runs_out(stub, model):
    stream = watch(stub, f"{model}:prod")
    next(stream)
    for number in range(following.ROUNDS):
        calls.put_number(stub, f"{model}:prod", number, options=following.BRIEF)
        expiry = next(r for r in stream if any(e.move.expired for e in r.events))
        assert not expiry.HasField("current")
    stream.cancel()


def test_watchers_that_share_reads_each_get_every_commit(stub, model):
    streams = [watch(stub, model) for _ in range(8)]
    for stream in streams:
        next(stream)
    puts = [calls.put_request(model, {"n": np.array(1)})] * 130
    for _ in range(3):
        stub.BatchPut(pb.BatchPutRequest(puts=puts))
        calls.put_number(stub, model, 1)
    for stream in streams:
        events = []
        while len(events) < 393:
            events += events_of(next(stream))
        assert events == list(range(1, 394))
        stream.cancel()


def test_a_cursor_outlives_its_server_and_misses_nothing(start_server):
    server = start_server()
    calls.put_number(server.stub, "m:old", 0)
    cursor = next_change(server.stub, "m").cursor
    server.crash_and_restart()
    puts = [calls.put_request("m:prod", {"n": np.array(1)})] * 600
    for _ in range(2):
        server.stub.BatchPut(pb.BatchPutRequest(puts=puts))
    events = []
    while len(events) < 2400:
        response = next_change(server.stub, "m", cursor)
        events, cursor = events + events_of(response), response.cursor
    numbers = list(range(2, 1202))
    assert events == numbers + [("prod", number) for number in numbers]


def test_a_tag_shows_its_own_moves_and_what_deletion_does_to_it(stub, model):
    tag = f"{model}:prod"
    cursor = next_change(stub, tag).cursor
    calls.put_number(stub, tag, 1)
    calls.put_number(stub, f"{model}:dev", 2)
    response = next_change(stub, tag, cursor)
    assert (events_of(response), response.current.number) == ([("prod", 1)], 1)
    stub.Delete(pb.DeleteRequest(ref=f"{model}@1", force=True))
    response = next_change(stub, tag, response.cursor)
    assert (events_of(response), response.HasField("current")) == ([], False)


def test_the_moves_of_another_tag_are_no_news(stub, model):
    cursor = next_change(stub, f"{model}:prod").cursor
    calls.put_number(stub, f"{model}:dev", 1)
    assert next(watch(stub, f"{model}:prod", cursor=cursor)).cursor == cursor


@pytest.mark.parametrize(
    "cursor", ["x", "1.2", "1.2.3.4", "-1.0.0", f"{2**63}.0.0", "1.0.0"]
)
def test_a_bad_cursor_is_refused(stub, model, cursor):
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        next_change(stub, model, cursor)


def test_a_version_cannot_be_watched(server, model):
    assert "never changes" in server.cli_error("watch", f"{model}@1")


def test_watchers_take_no_stream_and_do_not_hold_up_a_stop(start_server):
    server = start_server("--max-streams", "1", "--drain-timeout", "1h")
    calls.put_number(server.stub, "m", 1)
    streams = [watch(server.stub, "m") for _ in range(50)]
    assert {next(stream).current.number for stream in streams} == {1}
    assert calls.read_arrays(server.stub, "m")
    server.process.terminate()
    for stream in streams:
        with fails("UNAVAILABLE", "INTERRUPTED"):
            list(stream)
    server.channel.close()
    server.expect_clean_exit()


def test_a_watch_ends_with_its_token(start_server, tmp_path):
    writer, reader = entry("writer", {"*": "write"}), entry("reader", {"*": "read"})
    tokens = write_tokens(tmp_path / "tokens.json", writer, reader)
    server = start_server("--tokens", tokens)
    stream = watch(as_token(server, "reader"), "m")
    next(stream)
    write_tokens(tokens, writer)

    def refused():
        with contextlib.suppress(grpc.RpcError):
            return not as_token(server, "reader").ListModels(pb.ListModelsRequest())
        return True

    wait_until(refused, "the token is gone")
    calls.put_number(as_token(server, "writer"), "m", 1)
    with fails("UNAUTHENTICATED", "UNAUTHENTICATED"):
        next(response for response in stream if response.events)


def test_the_command_prints_a_line_for_each_change(server, stub, model):
    command = server.cli_command("watch", f"{model}:prod", "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env=ENV, **pipes) as process:
        try:
            first = json.loads(process.stdout.readline())
            calls.put_number(stub, f"{model}:prod", 1)
            second = json.loads(process.stdout.readline())
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 130
    assert (first["current"], second["current"]["version"]) == (None, 1)
    assert [move["to"] for move in second["moves"]] == [1]
    later = server.try_cli(
        "--timeout", "3s", "watch", model, "--after", first["cursor"]
    )
    assert f"committed {model}@1" in later.stdout
    assert f"{model} is now {model}@1" in later.stdout
