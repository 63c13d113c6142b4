"""Compression of real weights, beside ZipNN and zstd."""

import json
import subprocess
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import tensorkeep
from link import LINK_BITS_PER_SECOND, Link, relayed
from programs import ENV, Server, Setup, cost, figures, peer
from report import Row, interleave

MODELS = {
    "bfloat16": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "float32": "openai-community/gpt2",
}
MB = 1e6

# Or the cost of fresh pages, which varies tenfold, would hide that of a codec.
REUSING_MEMORY = ["env", "MALLOC_MMAP_MAX_=0", f"MALLOC_TRIM_THRESHOLD_={2**40}"]


def ask(setup: Setup, server: Server, *args: str | Path) -> Any:
    command = list(map(str, setup.cli(server, *args, "--json")))
    return json.loads(subprocess.check_output(command, env=ENV))


def packed(setup: Setup, server: Server) -> int:
    """Collects, and gives the bytes of the packs and of the catalog's chunks."""
    ask(setup, server, "gc")
    stats = ask(setup, server, "stats")
    return int(max(stats["pack_bytes"], stats["stored_bytes"]))


def weights_of(setup: Setup, dtype: str) -> Path:
    """The files stay in the folder for data, to serve later runs."""
    path = setup.dir / "weights" / f"{dtype}.safetensors"
    if not path.with_suffix(".raw").exists():
        path.parent.mkdir(exist_ok=True)
        subprocess.run(peer_words("fetch", MODELS[dtype], path), check=True)
    return path


def peer_words(*args: object) -> list[str]:
    return list(map(str, peer("weights.py", *map(str, args))))


def codec(setup: Setup, dtype: str) -> list[Row]:
    path = weights_of(setup, dtype)
    raw = path.with_suffix(".raw")
    with setup.tensorkeep("--grace", "0s") as server:
        cost(setup.cli(server, "push", path, "m"))
        size = packed(setup, server)
    ours = setup.driver("codec", "--file", raw, "--dtype", dtype)
    commands = [ours, peer_words("zipnn", dtype, raw), peer_words("zstd", dtype, raw)]
    got = interleave(
        setup.runs,
        [partial(figures, [*REUSING_MEMORY, *command]) for command in commands],
    )

    stored = partial(
        Row, f"Stored size, {dtype}", "%", [100 * size / path.stat().st_size]
    )
    encode = partial(Row, f"Encoding {dtype}", "GB/s", got["encode"])
    decode = partial(Row, f"Decoding {dtype}", "GB/s", got["decode"])
    limit = [got["zipnn-size"][0] + 0.3]
    return [
        stored("ZipNN, plus 0.3 points", limit, at_most=1),
        stored("zstd 1", got["zstd-size"][:1]),
        Row(
            f"The codec alone, {dtype}",
            "%",
            got["size"][:1],
            "ZipNN",
            got["zipnn-size"][:1],
        ),
        encode("ZipNN", got["zipnn-encode"], at_least=1),
        encode("zstd 1", got["zstd-encode"]),
        decode("ZipNN", got["zipnn-decode"], at_least=1.5),
        decode("zstd 1", got["zstd-decode"]),
    ]


def load(address: str, ref: str, size: int, name: str) -> Mapping[str, float]:
    """By a new client, which knows nothing of its link."""
    client = tensorkeep.Client(address)
    start = time.perf_counter()
    state = client.load(ref)
    seconds = time.perf_counter() - start
    del state
    return {name: size / seconds / MB}


def slow_link(setup: Setup) -> list[Row]:
    path = weights_of(setup, "bfloat16")
    size = path.stat().st_size
    with (
        setup.tensorkeep("--grace", "0s") as server,
        relayed(server.address, Link(LINK_BITS_PER_SECOND)) as address,
    ):
        cost(setup.cli(server, "push", path, "m"))
        packed(setup, server)

        def push() -> Mapping[str, float]:
            ref = f"n{time.monotonic_ns()}/m"
            command = setup.cli(Server(address, server.pid), "push", path, ref)
            rate = size / cost(command).seconds / MB
            ask(setup, server, "rm", "--all", "--purge", ref)
            return {"push": rate}

        got = interleave(setup.runs, [partial(load, address, "m", size, "load"), push])
    line = [LINK_BITS_PER_SECOND / 8 / MB]
    return [
        Row("Load over 1 Gbit/s", "MB/s", got["load"], "The line", line, at_least=1.35),
        Row("Push over 1 Gbit/s", "MB/s", got["push"], "The line", line),
    ]


def measure(setup: Setup) -> list[Row]:
    rows = [row for dtype in MODELS for row in codec(setup, dtype)]
    return rows + slow_link(setup)
