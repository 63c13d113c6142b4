"""The catalog in PostgreSQL: its start, its failures and its restores."""

import contextlib
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import calls
from calls import fails
from engines import Postgres, free_port
from gateways import PostgresGateway
from harness import Server, run, server_command, wait_until
from replicas import metric
from samples import MIB, noise, write_folder
from stubs import ROOT, pb


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("mysql://u:hunter2@127.0.0.1/db", "is not postgresql://"),
        ("postgresql://u:hunter2@x@127.0.0.1/db", "write @ / ?"),
        ("postgresql://u:hunter2/hunter2@127.0.0.1/db", "write @ / ?"),
        ("postgresql://u:hunter2%zz@127.0.0.1/db", "write @ / ?"),
        ("postgresql://admin:hunter2@127.0.0.1:{port}/absent", "does not exist"),
        ("postgresql://admin:hunter2@127.0.0.1:{closed}/db", "Connection refused"),
    ],
)
def test_a_wrong_url_is_explained_and_its_password_kept(cluster, url, words):
    url = url.format(port=cluster.postgres.port, closed=free_port())
    line = cluster.refusal("--catalog", url)
    assert words in line
    assert "hunter2" not in line


def test_a_schema_that_is_foreign_or_newer_is_left_alone(cluster):
    owner = f"SET ROLE {cluster.database};"
    cluster.sql(f"{owner} CREATE SCHEMA tensorkeep; CREATE TABLE theirs ()")
    assert "not a Tensorkeep catalog" in cluster.refusal()
    cluster.sql("DROP TABLE theirs")
    calls.put_number(cluster.add().stub, "m", 7)

    cluster.sql("UPDATE tensorkeep_layout SET version = 9")
    assert "has format 9" in cluster.refusal()
    assert cluster.sql("SELECT version FROM tensorkeep_layout") == "9"


def test_the_last_release_is_named_and_then_kept_out(cluster):
    released = ROOT / "tests/storage/format-2-postgres"
    cluster.sql(
        f"SET ROLE {cluster.database};" + (released / "catalog.sql").read_text()
    )
    shutil.copytree(released / "packs", cluster.folder / "node/data/packs")
    server = Server(cluster.folder / "node", "--catalog", cluster.catalog)
    assert "packs are missing" in cluster.refusal()
    # Its sessions had this name, and began each write with this lock.
    url = f"{cluster.catalog}?application_name=tensorkeep"
    lock = "BEGIN; LOCK write_gate; COMMIT"
    cluster.sql(lock)
    psql = [cluster.postgres.program("psql"), url]
    with subprocess.Popen(psql, stdin=subprocess.PIPE):
        sessions = (
            "SELECT 1 FROM pg_stat_activity WHERE application_name = 'tensorkeep'"
        )
        wait_until(lambda: cluster.sql(sessions), "it has connected")
        refused = run([*server_command(server.data_dir), *server.flags], env=server.env)
        assert "older servers use it: 'tensorkeep' at 127.0.0.1" in refused.stderr
        assert cluster.sql("SELECT version FROM tensorkeep_layout") == "1"

    with contextlib.closing(server.start()):
        assert calls.read_files(server.stub, "team/big")["config.json"] == b"{}"
    with pytest.raises(AssertionError, match="write_gate"):
        cluster.sql(lock)


def test_the_wrong_packs_are_refused(cluster, make_cluster):
    cluster.add()
    other = make_cluster(cluster.postgres, cluster.s3)
    assert "packs are missing" in other.refusal("--catalog", cluster.catalog)
    other.add()
    assert "the packs are of store" in other.refusal("--catalog", cluster.catalog)


def test_a_folder_with_a_store_of_its_own_is_not_hidden(cluster):
    node = Server(cluster.folder / "node").start()
    node.stop()
    assert "tensorkeep copy" in cluster.refusal("--data-dir", node.data_dir)


def test_text_stays_text(cluster):
    server = cluster.add()
    model = "é'); DROP TABLE versions; --/$1 ?2 \\x"
    calls.put_number(server.stub, model, 1, idempotency_key="';--")
    (listed,) = server.stub.ListModels(pb.ListModelsRequest(prefix="é'")).newest
    assert listed.model == model
    with fails("INVALID_ARGUMENT", "INVALID_REQUEST"):
        calls.missing(server.stub, "a\0b")


def test_backup_says_what_to_do_instead(cluster, tmp_path):
    assert "database's own tools" in cluster.add().cli_error("backup", tmp_path / "b")


def test_a_commit_whose_answer_is_lost_is_settled_by_its_key(cluster, tmp_path):
    with PostgresGateway(cluster.postgres.port) as gateway:
        url = cluster.catalog.replace(str(cluster.postgres.port), str(gateway.port))
        server = cluster.add("--catalog", url, "--scrub-interval", "off")
        gateway.lose_commit("the-key")
        with fails("UNAVAILABLE", "INTERRUPTED") as failure:
            calls.put_number(server.stub, "m", 1, idempotency_key="the-key")
        assert "may have been made" in failure.message
        assert (
            calls.put_number(server.stub, "m", 1, idempotency_key="the-key").number == 1
        )
        assert calls.resolve(server.stub, "m").number == 1

        # Only the commit of an upload names its tag alone.
        data = noise(3 * MIB)
        upload = calls.begin(server.stub, "n:the-tag", {"f": data})
        calls.write(server.stub, upload, calls.cut(data, file="f"))
        gateway.lose_commit("the-tag")
        assert calls.commit(server.stub, upload).number == 1

        gateway.lose_commit("default/pushed")
        folder = write_folder(tmp_path / "in", {"f": data})
        server.cli("push", folder, "pushed")
        assert gateway.lost == 3
        assert calls.resolve(server.stub, "pushed").number == 1
        assert calls.read_files(server.stub, "n") == {"f": data}


def test_a_failover_to_a_synchronous_standby_loses_nothing(make_cluster, minio):
    with Postgres("fsync=off") as primary:
        cluster = make_cluster(primary, minio)
        with Postgres("fsync=off", primary=primary) as standby:
            primary.sql("ALTER SYSTEM SET synchronous_standby_names = '*'")
            primary.sql("SELECT pg_reload_conf()")
            state = "SELECT sync_state FROM pg_stat_replication"
            wait_until(
                lambda: primary.sql(state) == "sync", "the standby is waited for"
            )
            # The standby comes first, and must be passed over.
            cluster.catalog = cluster.catalog.replace(
                "@", f"@127.0.0.1:{standby.port},"
            )
            server = cluster.add()
            for number in range(1, 21):
                calls.put_number(server.stub, "m", number)

            primary.crash()
            assert standby.sql("SELECT pg_promote()") == "t"
            assert calls.put_number(server.stub, "m", 21).number == 21
            for number in range(1, 22):
                assert calls.get_number(server.stub, f"m@{number}") == number
            server.cli("gc")


def test_a_primary_that_is_fenced_is_left(cluster):
    with Postgres("fsync=off") as old, Postgres("fsync=off") as new:
        hosts = f"127.0.0.1:{old.port},127.0.0.1:{new.port}"
        server = cluster.add("--catalog", f"postgresql://admin@{hosts}/postgres")
        calls.put_number(server.stub, "m", 1)
        new.sql(old.tool("pg_dump", "-d", old.url()))
        old.sql("ALTER SYSTEM SET default_transaction_read_only = on")
        old.sql("SELECT pg_reload_conf()")
        wait_until(
            lambda: old.sql("SHOW transaction_read_only") == "on", "it is fenced"
        )
        calls.put_number(server.stub, "m", 2)
        assert calls.get_number(server.stub, "m") == 2
        count = "SELECT count(*) FROM tensorkeep.versions"
        assert (old.sql(count), new.sql(count)) == ("1", "2")


def test_a_commit_that_no_standby_has_is_not_acknowledged(make_cluster, minio):
    with Postgres("fsync=off") as primary, ThreadPoolExecutor(1) as pool:
        server = make_cluster(primary, minio).add("--scrub-interval", "off")
        primary.sql("ALTER SYSTEM SET synchronous_standby_names = 'absent'")
        primary.crash()
        primary.start()
        put = pool.submit(calls.put_number, server.stub, "m", 1)
        cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
        wait_until(
            lambda: primary.sql(f"{cancel} WHERE wait_event = 'SyncRep'"), "it waits"
        )
        with fails("UNAVAILABLE", "INTERRUPTED"):
            put.result()


def test_a_write_that_meets_a_deadlock_is_run_again(cluster):
    server = cluster.add("--scrub-interval", "off")
    cluster.sql("""CREATE SEQUENCE tensorkeep.tries;
        CREATE FUNCTION tensorkeep.fail_once() RETURNS trigger AS $$ BEGIN
          IF nextval('tensorkeep.tries') = 1 THEN RAISE deadlock_detected; END IF;
          RETURN NEW;
        END $$ LANGUAGE plpgsql SECURITY DEFINER;
        CREATE TRIGGER once BEFORE INSERT ON versions
          FOR EACH ROW EXECUTE FUNCTION tensorkeep.fail_once()""")
    assert calls.put_number(server.stub, "m", 7).number == 1
    assert calls.get_number(server.stub, "m") == 7
    assert metric(server, "catalog_conflicts_total") == 1


def test_the_first_read_after_a_restore_succeeds(cluster):
    server = cluster.add("--scrub-interval", "off")
    calls.put_number(server.stub, "m:prod", 1)
    url = cluster.postgres.url(cluster.database)
    dump = cluster.postgres.tool("pg_dump", "--clean", "-d", url)
    calls.put_number(server.stub, "m:prod", 2)
    listing = pb.ListTagsRequest(model="m")
    assert server.stub.ListTags(listing).tags[0].version == 2

    cluster.postgres.sql(dump, cluster.database)
    assert server.stub.ListTags(listing).tags[0].version == 1


def test_a_database_restored_under_its_replicas_holds_collection(cluster):
    server = cluster.add("--grace", "0s", "--scrub-interval", "off")
    calls.upload(server.stub, "m", {"f": noise(MIB, 1)})
    url = cluster.postgres.url(cluster.database)
    dump = cluster.postgres.tool("pg_dump", "--clean", "-d", url)
    calls.upload(server.stub, "m", {"f": noise(MIB, 2)})
    server.cli("gc")

    cluster.postgres.sql(dump, cluster.database)
    assert "older than the packs" in server.cli_error("gc")
    assert len(cluster.packs()) == 2
    at_stake = server.stub.Collect(
        pb.CollectRequest(confirm_catalog=True, dry_run=True)
    )
    assert at_stake.unknown_pack_count == 1
    assert at_stake.unknown_pack_size == at_stake.freed_size > MIB
    server.cli("gc", "--confirm-catalog")
    assert len(cluster.packs()) == 1
    assert calls.read_files(server.stub, "m") == {"f": noise(MIB, 1)}


def test_every_table_can_be_published(cluster):
    server = cluster.add("--scrub-interval", "off")
    keyless = """SELECT relname FROM pg_class c
        WHERE relnamespace = 'tensorkeep'::regnamespace AND relkind = 'r' AND NOT EXISTS
        (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"""
    assert cluster.sql(keyless) == ""
    cluster.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    calls.upload(server.stub, "m", {"f": noise(MIB)})
    server.cli("gc")


def test_a_sequence_that_was_left_behind_catches_up(cluster):
    server = cluster.add()
    calls.put_number(server.stub, "m:prod", 1)
    server.stub.SetTag(pb.SetTagRequest(ref="m@1", tag="old"))
    server.stop()
    cluster.sql("ALTER SEQUENCE ids RESTART")

    calls.put_number(server.start().stub, "m:prod", 2)
    assert [calls.get_number(server.stub, f"m@{n}") for n in (1, 2)] == [1, 2]
    assert cluster.sql("SELECT to_number FROM tag_moves ORDER BY id") == "1\n1\n2"


def test_a_transaction_that_times_out_runs_again(make_cluster, newest_postgres, minio):
    if int(newest_postgres.sql("SHOW server_version_num")) < 170_000:
        pytest.skip("transaction_timeout came with PostgreSQL 17")
    cluster = make_cluster(newest_postgres, minio)
    cluster.sql(f"ALTER ROLE {cluster.database} SET transaction_timeout = '2s'")
    server = cluster.add("--scrub-interval", "off")
    cluster.sql("""
        CREATE SEQUENCE tries; GRANT ALL ON tries TO PUBLIC;
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
          IF nextval('tries') = 1 THEN PERFORM pg_sleep(60); END IF; RETURN NEW;
        END $$;
        CREATE TRIGGER dawdle BEFORE INSERT ON uploads
          FOR EACH ROW EXECUTE FUNCTION dawdle()""")
    calls.begin(server.stub, "m", {"f": b"a"})
    assert cluster.sql("SELECT last_value FROM tries") == "2"
