"""Loads to a GPU and saves from it, beside a safetensors file on the same disk."""

import os
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from torch.distributed.checkpoint.state_dict_saver import async_save

import tensorkeep
from programs import GIB, OVER_TCP, Setup
from real_state import drop_from_page_cache, sync
from report import Row, Trial, interleave
from tensorkeep.transformers import from_pretrained

GPU = "cuda:0"
AUTO: Any = transformers.AutoModelForCausalLM
CACHE_BYTES = 8 * GIB
WEIGHTS = "model.safetensors"

State = Mapping[str, torch.Tensor]


def random_llama(setup: Setup) -> Any:
    """Of 1.1 billion bfloat16 weights. Random ones need no download."""
    config: Any = transformers.LlamaConfig
    sizes = {"hidden_size": 2048, "intermediate_size": 5632, "num_key_value_heads": 4}
    layers = setup.count(22)
    with torch.device(GPU):
        return AUTO.from_config(
            config(num_hidden_layers=layers, **sizes), dtype=torch.bfloat16
        )


def timed(name: str, work: Callable[[], Any]) -> tuple[Mapping[str, float], Any]:
    """Until the GPU has finished too."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    result = work()
    torch.cuda.synchronize()
    return {name: 1000 * (time.perf_counter() - start)}, result


def rows(
    got: Mapping[str, list[float]], *pairs: tuple[str, str, float | None]
) -> list[Row]:
    return [
        Row(ours, "ms", got[ours], peer, got[peer], at_most=most)
        for ours, peer, most in pairs
    ]


@dataclass(frozen=True)
class Contest:
    setup: Setup
    folder: Path  # As `save_pretrained` wrote it.
    state: State

    def load(self, name: str, work: Callable[[], State]) -> Mapping[str, float]:
        figure, loaded = timed(name, work)
        if not all(torch.equal(loaded[key], self.state[key]) for key in self.state):
            raise RuntimeError(f"{name} gave other weights than were saved")
        return figure

    def load_file(self) -> Mapping[str, float]:
        load = partial(safetensors.torch.load_file, self.folder / WEIGHTS, GPU)
        drop_from_page_cache(self.folder)
        return {
            **self.load("`load_file`, cold", load),
            **self.load("`load_file`, warm", load),
        }

    def load_ours(self, data: Path, way: str, *flags: str) -> Mapping[str, float]:
        drop_from_page_cache(data)
        with (
            self.setup.tensorkeep_on(data, *flags, cache_size=CACHE_BYTES) as server,
            tensorkeep.Client(server.address) as client,
        ):
            client.models()
            load = partial(client.load, "m", device=GPU)
            got = dict(self.load(f"`load`{way}, cold", load))
            load()  # The cache takes what is read a second time.
            got |= self.load(f"`load`{way}, warm", load)
            if not flags:
                client.pin("m", server_device=GPU)
                got |= self.load("`attach`", partial(client.attach, "m", device=GPU))
        return got

    def loads(self) -> list[Row]:
        with self.setup.scratch() as data:
            with (
                self.setup.tensorkeep_on(data) as server,
                tensorkeep.Client(server.address) as client,
            ):
                client.save("m", self.state)
                client.gc()
            trials: list[Trial] = [
                self.load_file,
                partial(self.load_ours, data, ""),
                partial(self.load_ours, data, " over TCP", *OVER_TCP),
            ]
            got = interleave(self.setup.runs, trials)
        return rows(
            got,
            ("`load`, warm", "`load_file`, warm", 0.5),
            ("`load`, cold", "`load_file`, cold", 0.5),
            ("`load` over TCP, warm", "`load_file`, warm", None),
            ("`load` over TCP, cold", "`load_file`, cold", None),
            ("`attach`", "`load_file`, warm", 0.5),
        )

    def models(self, client: tensorkeep.Client) -> list[Row]:
        client.push(self.folder, "model")
        client.pin("model")
        client.pin("model", server_device=GPU)
        ours = partial(from_pretrained, AUTO, "model", client)
        ways: dict[str, Callable[..., Any]] = {
            "A warm folder": partial(AUTO.from_pretrained, self.folder),
            "`from_pretrained`": ours,
            "`from_pretrained`, attached": partial(ours, attach=True),
        }
        answers = set()

        def answer(load: Callable[..., Any]) -> Any:
            model = load(device_map=GPU)
            with torch.no_grad():
                logits = model(torch.arange(16, device=GPU)[None]).logits
            answers.add(logits.sum().item())
            return model

        def trial(name: str) -> Mapping[str, float]:
            return timed(name, partial(answer, ways[name]))[0]

        for load in ways.values():
            answer(load)
        got = interleave(self.setup.runs, [partial(trial, name) for name in ways])
        if len(answers) != 1:
            raise RuntimeError("the models answer differently")
        peer, *names = ways
        return rows(got, *((name, peer, 1) for name in names))

    def save_file(self, folder: Path) -> None:
        safetensors.torch.save_file(dict(self.state), folder / WEIGHTS)
        sync(folder / WEIGHTS)

    def saves(self, client: tensorkeep.Client) -> list[Row]:
        def save(wait: bool) -> Any:
            # In a namespace of its own, where all of it is new.
            return client.save(f"n{os.urandom(8).hex()}/m", self.state, wait=wait)

        ways: dict[str, Callable[[Path], Any]] = {
            "`save`": lambda _: save(wait=True),
            "`save(wait=False)`": lambda _: save(wait=False),
            "`save_file` and `fsync`": self.save_file,
            "A copy to the host": lambda _: [t.cpu() for t in self.state.values()],
            "`async_save`": lambda to: async_save(dict(self.state), checkpoint_id=to),
        }

        def trial(name: str) -> Mapping[str, float]:
            with self.setup.scratch() as folder:
                figure, result = timed(name, partial(ways[name], folder))
                if hasattr(result, "result"):
                    result.result()
            return figure

        return rows(
            interleave(self.setup.runs, [partial(trial, name) for name in ways]),
            ("`save`", "`save_file` and `fsync`", 1),
            ("`save(wait=False)`", "A copy to the host", 1.2),
            ("`save(wait=False)`", "`async_save`", 0.5),
        )


def measure(setup: Setup) -> list[Row]:
    if not torch.cuda.is_available():
        print("  skipped: torch finds no GPU", file=sys.stderr)
        return []
    print(f"  on {torch.cuda.get_device_name(GPU)}", file=sys.stderr)
    model = random_llama(setup)
    with (
        setup.scratch() as folder,
        setup.tensorkeep(cache_size=CACHE_BYTES) as server,
        tensorkeep.Client(server.address) as client,
    ):
        model.save_pretrained(folder)
        contest = Contest(setup, folder, model.state_dict())
        return contest.loads() + contest.models(client) + contest.saves(client)
