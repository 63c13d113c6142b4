"""Runs the C++ suites of tests/storage, which CTest runs on SQLite and a disk."""

import re

from harness import BIN, ENV, run

# Those that look into SQLite's file, its plans, or the disk that it is on.
SQLITE_ONLY = [
    "*/Sqlite",
    "BackupTest.*",
    "FailureTest.*",
    "FullDiskTest.AFullCatalog*",
    "GrowthTest.ShortLived*",
    "GrowthTest.TheLog*",
    "GrowthTest.ThePacksOfAKilledServer*",
    "OpenTest.*",
    "QueryPlanTest.*",
    "RecoderTest.OldPacksGo*",
    "RetentionTest.NoQuery*",
    "SmallDiskTest.*",
    "Sqlite/*",
    "Sqlite*Test.*",
]
PLANS = "PostgresPlanTest.*"


def run_suite(tests, **variables):
    command = [BIN / "storage_test", "--gtest_brief=1", f"--gtest_filter={tests}"]
    result = run(command, env=ENV | variables)
    assert result.returncode == 0, result.stdout[-8000:] + result.stderr[-2000:]
    assert "SKIPPED" not in result.stdout
    return int(re.search(r"PASSED  \] (\d+) test", result.stdout)[1])


def test_postgres_passes_the_suite_of_catalogs(each_postgres):
    assert run_suite("*/Postgres", TENSORKEEP_TEST_POSTGRES=each_postgres.url()) >= 10


def test_no_plan_grows_with_the_catalog(each_postgres):
    assert run_suite(PLANS, TENSORKEEP_TEST_POSTGRES=each_postgres.url()) == 1


def test_the_store_passes_its_suite_on_postgres(postgres):
    tests = "-" + ":".join([*SQLITE_ONLY, PLANS, "*/Postgres", "*/S3", "*/Disk"])
    assert run_suite(tests, TENSORKEEP_TEST_POSTGRES=postgres.url()) >= 100


def test_s3_passes_the_suite_of_pack_stores(each_s3):
    variables = each_s3.variables() | {"TENSORKEEP_TEST_S3": "s3://packs/suite"}
    assert run_suite("*/S3", **variables) >= 8
