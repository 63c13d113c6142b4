"""Real servers and Python processes for the tests, on loopback."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("TENSORKEEP_BIN", ROOT / "build/bin")).resolve()
MIB = 1 << 20

# Only there to turn a hang into a failure.
PATIENCE_SECONDS = 120

# The developer's own settings must not reach the programs under test.
ENV = {k: v for k, v in os.environ.items() if not k.startswith("TENSORKEEP_")}
ENV["PYTHONPATH"] = os.pathsep.join(
    [str(Path(__file__).parent)]
    + [os.path.abspath(p) for p in ENV.get("PYTHONPATH", "").split(os.pathsep) if p]
)

# A sanitizer's own memory would drown what a test measures.
SANITIZED = "TENSORKEEP_SANITIZER" in os.environ

PRELUDE = """\
import os, signal, sys, threading, time
import numpy as np
import tensorkeep
client, ref = tensorkeep.Client(), sys.argv[1]
"""


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


class Server:
    def __init__(self, folder, *flags, env=ENV):
        folder.mkdir(parents=True, exist_ok=True)
        self._env = env
        command = [BIN / "tensorkeep-server", "--data-dir", folder / "data", *flags]
        command += ["--listen", "127.0.0.1:0", "--metrics-listen", "off"]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=log, env=env, text=True
            )
        line = self.process.stdout.readline()
        assert line.startswith("listening on "), (folder / "log").read_text()
        self.address = line.split()[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()

    @contextlib.contextmanager
    def frozen(self):
        """Meanwhile, every call waits."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @contextlib.contextmanager
    def python(self, code, ref, **variables):
        """Starts a process in which `client` and `ref` are defined."""
        with subprocess.Popen(
            [sys.executable, "-u", "-c", PRELUDE + textwrap.dedent(code), ref],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=self._env | {"TENSORKEEP_SERVER": self.address} | variables,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)

    def run(self, code, ref, status=0, **variables):
        """Returns what the process wrote to stdout and to stderr."""
        with self.python(code, ref, **variables) as process:
            out, err = process.communicate(timeout=PATIENCE_SECONDS)
        assert process.returncode == status, err
        return out, err


def random_bytes(count, seed=0):
    return np.frombuffer(np.random.default_rng(seed).bytes(count), np.uint8).copy()


def assert_same(actual, expected):
    """Equal in type, in order, and bit for bit, however deeply nested."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for a, e in zip(actual, expected, strict=True):
            assert_same(a, e)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
    elif type(expected).__module__ == "torch" and hasattr(expected, "shape"):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.device == expected.device
        assert_same(torch_bytes(actual), torch_bytes(expected))
    else:
        assert repr(actual) == repr(expected)


def torch_bytes(tensor):
    import torch

    plain = tensor.detach().cpu().resolve_conj().resolve_neg()
    if plain.element_size() == 1:
        plain = plain.view(torch.uint8)
    flat = plain.clone(memory_format=torch.contiguous_format).reshape(-1)
    return flat.view(torch.uint8).numpy()


def peak_growth(action):
    """By how many bytes `action` raises this process's peak resident size."""

    def status(field):
        lines = Path("/proc/self/status").read_text().splitlines()
        return next(int(x.split()[1]) for x in lines if x.startswith(field)) * 1024

    before = status("VmRSS")
    action()
    return status("VmHWM") - before


def python(code):
    """Returns the variables that the code leaves."""
    names = {"__name__": "guide"}
    exec(code, names)
    return names
