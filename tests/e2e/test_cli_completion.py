"""Tab, pressed in real shells."""

import os
import pty
import select
import shutil
import subprocess

import pytest

import calls
from harness import BIN, ENV, PATIENCE_SECONDS

SHELLS = {
    "bash": (["bash", "--norc", "--noprofile"], ""),
    "zsh": (["zsh", "--no-rcs"], "bindkey -e; autoload compinit; compinit -D -u; "),
}


class Prompt:
    def __init__(self, keyboard):
        self.keyboard = keyboard

    def run(self, keys):
        """Types a line that prints <<TEXT>>, and returns the text."""
        os.write(self.keyboard, keys.encode() + b"\n")
        screen = b""
        while b">>\r\n" not in screen:
            assert select.select([self.keyboard], [], [], PATIENCE_SECONDS)[0], screen
            screen += os.read(self.keyboard, 4096)
        return screen.rpartition(b"<<")[2].partition(b">>")[0].decode()

    def completed(self, typed):
        return self.run(f"tensorkeep {typed}\t\x01show ").removeprefix("tensorkeep ")


@pytest.fixture(params=SHELLS)
def prompt(request, server, tmp_path):
    command, setup = SHELLS[request.param]
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    env = ENV | {"PATH": f"{BIN}:{ENV['PATH']}", "HOME": str(tmp_path), "TERM": "dumb"}
    keyboard, terminal = pty.openpty()
    with subprocess.Popen(
        ["setsid", "--ctty", *command, "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=tmp_path,
        env=env | {"TENSORKEEP_SERVER": server.address},
    ) as shell:
        try:
            started = Prompt(keyboard)
            script = f"source <(tensorkeep completion {request.param})"
            started.run(f'{setup}{script}; show() {{ echo "<<$*>>"; }}; show')
            yield started
        finally:
            shell.kill()
            os.close(keyboard)
            os.close(terminal)


def test_tab_completes_commands_flags_refs_and_files(prompt, stub, namespace, tmp_path):
    calls.put_number(stub, f"{namespace}x/bert:prod", 1)
    (tmp_path / "weights.bin").touch()
    for typed, rest in [
        ("line", "age"),
        ("token cr", "eate"),
        ("push --paren", "t"),
        (f"show {namespace}", "x/"),
        (f"--json show {namespace}x/b", "ert"),
        (f"show {namespace}x/bert:", "prod"),
        (f"show {namespace}x/bert:p", "rod"),
        (f"diff {namespace}x/bert {namespace}x/bert@", "1"),
        ("push wei", "ghts.bin"),
    ]:
        assert prompt.completed(typed) == typed + rest
