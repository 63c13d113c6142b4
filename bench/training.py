"""How long a save holds training up, and how soon a stored model answers."""

import copy
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from torch.distributed.checkpoint.state_dict_saver import async_save

import tensorkeep
from programs import Setup
from report import Row, interleave
from tensorkeep.transformers import from_pretrained

MODEL = "distilbert/distilgpt2"
TOKENS = torch.arange(16)[None]
AUTO: Any = transformers.AutoModelForCausalLM


def timed(name: str, work: Callable[[], Any]) -> Mapping[str, float]:
    """Background work is waited for, and a result is freed, off the clock."""
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    if hasattr(result, "result"):
        result.result()
    return {name: 1000 * seconds}


def saves(
    setup: Setup, client: tensorkeep.Client, model: Any, folder: Path
) -> list[Row]:
    optimizer = torch.optim.AdamW(model.parameters())
    model(TOKENS, labels=TOKENS).loss.backward()
    optimizer.step()
    state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    works: dict[str, Callable[[], Any]] = {
        "ours": lambda: client.save("bench/run", state, wait=False),
        "A plain copy of it": lambda: copy.deepcopy(state),
        "torch's `async_save`": lambda: async_save(state, checkpoint_id=folder / "dcp"),
    }
    got = interleave(setup.runs, [partial(timed, *item) for item in works.items()])
    measure = "A background save of weights and Adam's state holds training up for"
    return [
        Row(measure, "ms", got["ours"], peer, got[peer], at_most=most)
        for peer, most in zip(list(works)[1:], (1.2, 0.5), strict=True)
    ]


def loads(
    setup: Setup, client: tensorkeep.Client, model: Any, folder: Path
) -> list[Row]:
    def answer(load: Callable[[], Any]) -> Any:
        with torch.no_grad():
            return (loaded := load()), loaded(TOKENS)

    model.save_pretrained(folder)
    client.push(folder, "bench/model")
    client.pin("bench/model")
    ways: dict[str, Callable[[], Any]] = {
        "A warm folder": lambda: AUTO.from_pretrained(folder),
        "`from_pretrained`": lambda: from_pretrained(AUTO, "bench/model", client),
        "`from_pretrained`, attached": lambda: from_pretrained(
            AUTO, "bench/model", client, attach=True
        ),
    }
    if len({answer(load)[1].logits.sum().item() for load in ways.values()}) != 1:
        raise RuntimeError("the models answer differently")
    trials = [
        partial(timed, name, partial(answer, load)) for name, load in ways.items()
    ]
    got = interleave(setup.runs, trials)
    peer, *ours = ways
    return [
        Row(
            f"{name}, through a first forward pass",
            "ms",
            got[name],
            peer,
            got[peer],
            at_most=1,
        )
        for name in ours
    ]


def measure(setup: Setup) -> list[Row]:
    model = AUTO.from_pretrained(MODEL)
    with (
        setup.tensorkeep() as server,
        setup.scratch() as folder,
        tensorkeep.Client(server.address) as client,
    ):
        return loads(setup, client, model, folder) + saves(setup, client, model, folder)
