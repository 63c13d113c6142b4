"""Small values from Python, beside Redis."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import partial

from programs import Server, Setup, figures, peer
from report import Row, interleave


def measure(setup: Setup) -> list[Row]:
    def trial(
        name: str, start: Callable[[], AbstractContextManager[Server]]
    ) -> Mapping[str, float]:
        with start() as server:
            count = setup.count(1000)
            return figures(peer("small_client.py", name, server.address, count))

    servers = {"tensorkeep": setup.tensorkeep, "redis": setup.redis}
    got = interleave(setup.runs, [partial(trial, *s) for s in servers.items()])
    return [
        Row(
            f"{title} of 4 KiB from Python, median",
            "µs",
            got[f"tensorkeep-{call}"],
            "redis-py, with appendfsync always",
            got[f"redis-{call}"],
            at_most=1.5,
        )
        for title, call in [("Get", "get"), ("Durable put", "put")]
    ]
