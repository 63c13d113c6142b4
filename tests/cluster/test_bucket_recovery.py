"""A bucket alone is a backup of a cluster."""

import pytest

import calls
from calls import fails
from samples import MIB, noise
from stubs import pb


def fill(first, second):
    calls.put_number(first.stub, "a/m:prod", 1)
    calls.put_number(second.stub, "a/m:prod", 2)
    calls.put_number(second.stub, "a/m", 3)
    first.stub.Delete(pb.DeleteRequest(ref="a/m@3", purge=True))
    calls.upload(second.stub, "b/m", {"f": noise(3 * MIB)})
    # More than one segment takes.
    for seed in range(40):
        calls.upload(first.stub, "b/small", {"f": noise(250_000, seed)})


def check(server):
    assert calls.get_number(server.stub, "a/m:prod") == 2
    assert calls.read_files(server.stub, "b/m") == {"f": noise(3 * MIB)}
    assert calls.put_number(server.stub, "a/m", 4).number in (4, 100_004)
    server.cli("gc")
    assert server.stub.Verify(pb.VerifyRequest()).version_count == 44
    server.cli("verify")


def test_a_new_database_is_filled_from_the_bucket(make_cluster, postgres, each_s3):
    cluster = make_cluster(postgres, each_s3)
    first, second = cluster.start(2)
    fill(first, second)
    # The other replica records what this one had no time to.
    first.kill()
    second.await_journal()
    second.kill()

    database = postgres.new_database()
    cluster.catalog = postgres.url(database, database)
    server = cluster.add()
    with fails("DATA_LOSS", "DAMAGED_DATA"):
        calls.put_number(server.stub, "a/m", 4)
    server.stop()
    assert "old catalog" not in server.recover().stdout
    check(server.start())


@pytest.mark.parametrize("damage", ["DROP TABLE versions", "DELETE FROM store"])
def test_a_damaged_schema_is_kept(cluster, damage):
    first, second = cluster.start(2)
    fill(first, second)
    first.stop()
    if "DROP" in damage:
        assert "while servers use it" in first.try_recover().stderr
    second.stop()
    cluster.sql(damage)

    assert "tensorkeep_replaced_1" in first.recover().stdout
    assert cluster.sql("SELECT count(*) FROM tensorkeep_replaced_1.tags") == "1"
    check(first.start())
