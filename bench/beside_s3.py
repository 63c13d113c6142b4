"""Saves and cold loads through a replica, beside a plain file in the same MinIO."""

import shutil
import sys
from collections.abc import Mapping
from functools import partial
from itertools import count, product

import real_state as states
import tensorkeep
from beside_file import Contest, row
from programs import ENV, GIB, MIB, Setup, cost, figures, peer
from report import Row, Trial, interleave
from scale import BUCKET, CURL, Cluster
from scale_engines import postgres

PLAIN_BUCKET = "plain"
# The streamer's threads, the size of its requests, and its buffer.
STREAMER_SETTINGS = list(product([2, 8], [8 * MIB, 32 * MIB], [256 * MIB, -1]))


def fastest(trials: Mapping[str, Trial]) -> tuple[str, Trial]:
    return max(trials.items(), key=lambda one: max(one[1]().values()))


def measure(setup: Setup) -> list[Row]:
    if not shutil.which("minio"):
        print("  skipped: MinIO is not installed", file=sys.stderr)
        return []
    contest = Contest(setup, setup.size(GIB))
    with postgres() as catalog, setup.minio() as s3, setup.scratch() as folder:
        for bucket in (BUCKET, PLAIN_BUCKET):
            cost([*CURL, "-XPUT", f"http://{s3.address}/{bucket}"])
        cluster = Cluster(setup, catalog, s3.address)
        file = folder / "model.safetensors"
        states.save_durably(contest.saved, file)

        def with_peer(task: str, *args: int, **settings: int) -> Trial:
            command = ["env", f"AWS_ENDPOINT_URL=http://{s3.address}"]
            command += [f"AWS_ACCESS_KEY_ID={ENV['MINIO_ROOT_USER']}"]
            command += [f"AWS_SECRET_ACCESS_KEY={ENV['MINIO_ROOT_PASSWORD']}"]
            command += ["AWS_REGION=us-east-1", "AWS_DEFAULT_REGION=us-east-1"]
            settings["S3_USE_VIRTUAL_ADDRESSING"] = 0
            command += [f"RUNAI_STREAMER_{k}={v}" for k, v in settings.items()]
            script = peer("s3_peer.py", task, str(file), PLAIN_BUCKET, *args)
            return partial(figures, [*command, *script])

        spaces = (f"space{number}" for number in count())

        def save(ref: str = "") -> dict[str, float]:
            with (
                cluster.replica() as replica,
                tensorkeep.Client(replica.server.address) as client,
            ):
                client.models()
                name = ref or f"{next(spaces)}/m"
                work = partial(client.save, name, contest.saved)
                got = contest.timed("save", work, replica.server)
                if ref:
                    cost(setup.cli(replica.server, "gc"))
                return got

        def load() -> dict[str, float]:
            with (
                cluster.replica() as replica,
                tensorkeep.Client(replica.server.address) as client,
            ):
                client.models()
                work = partial(client.load_into, "m")
                return contest.timed_load("load", work, replica.server)

        save("m")
        threads, upload = fastest(
            {f"{n} threads": with_peer("upload", n) for n in (2, 4, 10)}
        )
        setting, stream = fastest(
            {
                f"{n} threads, {size // MIB} MiB": with_peer(
                    "stream", CONCURRENCY=n, CHUNK_BYTESIZE=size, MEMORY_LIMIT=limit
                )
                for n, size, limit in STREAMER_SETTINGS
            }
        )
        got = interleave(setup.runs, [load, stream])
        got |= interleave(setup.runs, [save, upload])
    streamer = f"Run:ai Model Streamer, {setting}"
    return [
        row(got, "Save through a replica", "save", f"boto3, {threads}", "upload", 1.2),
        row(got, "Cold load through a replica", "load", streamer, "stream", 2),
    ]
