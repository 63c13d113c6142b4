"""`find` and each page's first view, on a large store beside a small one."""

import shutil
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from playwright.sync_api import Browser, sync_playwright

import tensorkeep
from growth import write_safetensors
from programs import Server, Setup, cost, free_port
from report import Row, interleave

FEW = 100
ONLY_THIS_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"

# The same versions, one or none, pass these in a store of any size.
SEARCHES = {
    "by metadata": ["--meta", "run=7"],
    "by tag, under a prefix": ["team/", "--tag", "prod"],
    "by parent": ["--parent", "team/wide@1"],
    "by time": ["--before", "2020-01-01"],
}
VIEWS = {
    "models": "",
    "models, searched": "?q=wide",
    "store": "store",
    "card": "model/team/wide",
    "history": "model/team/wide?tab=history",
    "tags": "model/team/wide?tab=tags&tag=prod",
    "lineage": "model/team/wide?tab=lineage",
    "tensors": "version/team/wide@2",
    "one tensor": "version/team/wide@2?tensor=model.layers.7.weight",
    "files": "version/team/wide@2?tab=files",
    "graph": "version/team/deep?tab=graph",
    "comparison": "compare/team/wide@2",
}

# Notes when nothing is loading any more. A comparison goes on filling its map.
STOPWATCH = """
window.shown = new Promise((resolve) => new MutationObserver(() => {
  const has = (selector) => document.querySelector(selector);
  if (has('[role=alert]')) resolve(-1);
  if (has('.map') || (has('main h1') && !has('.loading'))) resolve(performance.now());
}).observe(document, {childList: true, subtree: true}));
"""


@dataclass(frozen=True)
class Store:
    folder: Path
    count: int


def write_chain(path: Path, count: int) -> None:
    """An ONNX model of `count` nodes, each with a weight."""
    make = onnx.helper
    nodes = [
        make.make_node("Add", [f"x{i}", f"w{i}"], [f"x{i + 1}"], f"add{i}")
        for i in range(count)
    ]
    weights = [
        onnx.numpy_helper.from_array(np.full(64, i, np.float32), f"w{i}")
        for i in range(count)
    ]
    first, last = (
        make.make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, [64])
        for i in (0, count)
    )
    onnx.save(
        make.make_model(make.make_graph(nodes, "chain", [first], [last], weights)), path
    )


def fill(setup: Setup, store: Store) -> None:
    """Gives it `count` models, and three versions of `count` tensors."""
    with (
        setup.tensorkeep_on(store.folder) as server,
        tensorkeep.Client(server.address) as client,
        setup.scratch() as scratch,
        ThreadPoolExecutor(32) as pool,
    ):

        def put(number: int) -> None:
            metadata = {"run": str(number), "kind": "small"}
            client.put(f"team/m{number:06}", np.array(number), metadata=metadata)

        list(pool.map(put, range(store.count)))
        file = scratch / "model.safetensors"
        for parents in ([], ["team/wide@1"]):
            write_safetensors(file, store.count, tensor_size=256)
            client.push(file, "team/wide:prod", parents=parents)
        write_chain(scratch / "model.onnx", store.count)
        client.push(scratch / "model.onnx", "team/deep")
        cost(setup.cli(server, "gc"))


@contextmanager
def started(setup: Setup, store: Store) -> Iterator[tuple[Server, str]]:
    address = f"127.0.0.1:{free_port()}"
    with setup.tensorkeep_on(store.folder, "--http-listen", address) as server:
        yield server, f"http://{address}"


def milliseconds_to_show(browser: Browser, url: str) -> float:
    """In a new profile, so that the pages' files are fetched too."""
    with browser.new_page() as page:
        page.add_init_script(STOPWATCH)
        # The new tab's own start is not the page's.
        time.sleep(0.3)
        page.goto(url, wait_until="commit")
        milliseconds = float(page.evaluate("window.shown"))
    if milliseconds < 0:
        raise RuntimeError(f"{url} shows an error")
    return milliseconds


def trial(setup: Setup, browser: Browser, store: Store) -> Mapping[str, float]:
    took = {}
    with started(setup, store) as (server, _):
        for name, filters in SEARCHES.items():
            seconds = cost(setup.cli(server, "find", *filters)).seconds
            took[f"`find` {name}"] = 1000 * seconds
    for name, route in VIEWS.items():
        # Each is the first thing that its server is asked.
        with started(setup, store) as (_, url):
            took[f"Page: {name}"] = milliseconds_to_show(browser, f"{url}/#/{route}")
    return {f"{name}|{store.count}": value for name, value in took.items()}


def measure(setup: Setup) -> list[Row]:
    many = max(setup.count(100_000), FEW + 1)
    with setup.scratch() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--no-proxy-server", ONLY_THIS_HOST],
        )
        stores = [Store(folder / str(count), count) for count in (FEW, many)]
        for store in stores:
            fill(setup, store)
        got = interleave(
            setup.runs, [partial(trial, setup, browser, s) for s in stores]
        )
    return [
        Row(
            f"{name}, {many:,} models and tensors",
            "ms",
            got[f"{name}|{many}"],
            f"The same with {FEW}",
            got[f"{name}|{FEW}"],
            at_most=3,
        )
        for name in dict.fromkeys(key.partition("|")[0] for key in got)
    ]
