"""The Python client beside the C++ one, and attaching beside loading a file."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from subprocess import Popen

from growth import MODEL, write_safetensors
from programs import GIB, MIB, Command, Server, Setup, cost, figures, peer, running
from report import Row, interleave

TENSORS = 128
PROCESSES = 8


def reader(task: str, server: Server, file: Path) -> Command:
    return peer("python_reader.py", task, server.address, MODEL, str(file))


def total_pss(pids: Iterable[int]) -> int:
    """Each process counts its share of a shared page, so the sum counts it once."""
    rollups = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(int(text.split("\nPss:")[1].split()[0]) * 1024 for text in rollups)


def advance(holders: list[Popen[str]], state: str) -> None:
    """Lets each holder take its next step, and waits until all are in `state`."""
    for holder in holders:
        print(file=holder.stdin, flush=True)
    for holder in holders:
        if not holder.stdout or holder.stdout.readline().strip() != state:
            raise RuntimeError(f"a process failed before it was {state}")


def sharing(setup: Setup, file: Path) -> Mapping[str, float]:
    with setup.tensorkeep() as server, ExitStack() as stack:
        cost(setup.cli(server, "push", file, MODEL))
        command = reader("hold", server, file)
        holders = [stack.enter_context(running(command)) for _ in range(PROCESSES)]
        pids = [server.pid, *(holder.pid for holder in holders)]
        advance(holders, "connected")
        before = total_pss(pids)
        cost(setup.cli(server, "pin", MODEL))
        advance(holders, "attached")
        return {"pss": (total_pss(pids) - before) / MIB}


def measure(setup: Setup) -> list[Row]:
    size = setup.size(GIB)
    with setup.scratch() as folder:
        file = folder / "model.safetensors"
        write_safetensors(file, TENSORS, size // TENSORS)
        with setup.tensorkeep() as server:
            cost(setup.cli(server, "push", file, MODEL))
            cost(setup.cli(server, "pin", MODEL))
            args = "--server", server.address, "--file", file, "--size", size
            commands = [
                setup.driver("load", *args),
                *(reader(task, server, file) for task in ("load", "attach", "file")),
            ]
            got = interleave(setup.runs, [partial(figures, c) for c in commands])
        got |= interleave(setup.runs, [partial(sharing, setup, file)])

    model = f"{size // MIB} MiB"
    return [
        Row(
            f"Python `load` of {model}",
            "GB/s",
            got["load"],
            "The C++ client's `Load`",
            got["cpp-load"],
            at_least=0.9,
        ),
        Row(
            f"Attach {model} and touch every page",
            "GB/s",
            got["attach"],
            "safetensors' NumPy `load_file`",
            got["file"],
            at_least=5,
        ),
        Row(
            f"Memory of a pin and {PROCESSES} attached processes",
            "MiB",
            got["pss"],
            "The model's size",
            [size / MIB],
            at_most=1.1,
            summary=max,
        ),
    ]
