"""Runs a guide's training program in a process that dies part of the way through."""

import signal
import subprocess
import sys

from support import PATIENCE_SECONDS

KILLER = """
import os, signal, time, tensorkeep
from torch.optim.optimizer import register_optimizer_step_post_hook

steps = 0

def die(*_):
    global steps
    steps += 1
    if steps == 25:
        # A save that is under way may be lost, so wait only for the first.
        while not tensorkeep.Client().models():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGKILL)

register_optimizer_step_post_hook(die)
"""


def run_until_killed(program):
    result = subprocess.run(
        [sys.executable, "-c", KILLER + program],
        capture_output=True,
        text=True,
        timeout=5 * PATIENCE_SECONDS,
    )
    assert result.returncode == -signal.SIGKILL, result.stderr
