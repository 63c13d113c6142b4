"""Tables of a shared catalog that disagree."""

import calls
from harness import wait_until
from replicas import metric


def test_what_one_replica_finds_stops_the_writes_of_all(cluster):
    finder, other = cluster.start(2, "--scrub-interval", "off")
    for number in (1, 2):
        calls.put_number(finder.stub, "model", number)
    cluster.sql("UPDATE models SET last_number = 1")

    report = finder.try_cli("verify")

    assert report.returncode > 0
    assert "model@2 has a number that would be given out again" in report.stdout
    assert metric(finder, "catalog_damaged") == 1
    assert "the catalog is damaged" in other.cli_error("gc")
    wait_until(lambda: metric(other, "catalog_damaged"), "the other has looked")
    assert metric(other, "ready") == 0
    with calls.fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.put_number(other.stub, "model", 3)
    assert calls.get_number(other.stub, "model") == 2
