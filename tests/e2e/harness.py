"""Runs the real server and CLI as processes, on loopback."""

import http.client
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import grpc

from stubs import ROOT, Stub

BIN = Path(os.environ.get("TENSORKEEP_BIN", ROOT / "build/bin")).resolve()

# Only there to turn a hang into a failure.
PATIENCE_SECONDS = 120

# The developer's own settings must not reach the programs under test.
THEIRS = ("TENSORKEEP_", "AWS_", "PG")
ENV = {k: v for k, v in os.environ.items() if not k.startswith(THEIRS)} | {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

# A sanitizer's own memory would drown what a test measures.
SANITIZED = "TENSORKEEP_SANITIZER" in os.environ


def wait_until(condition, what):
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.02)
    return result


def server_command(data_dir, listen="127.0.0.1:0"):
    addresses = ["--listen", listen, "--metrics-listen", "127.0.0.1:0"]
    return [BIN / "tensorkeep-server", "--data-dir", data_dir, *addresses]


class Server:
    """A server with its data and its log under `folder`."""

    def __init__(self, folder, *flags, env=None, prefix=()):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.data_dir = folder / "data"
        self.flags = flags
        self.prefix = prefix
        self.env = ENV | (env or {})
        self.process = None
        self.channel = None

    def start(self):
        stdout = self.folder / "stdout"
        with stdout.open("w") as out, (self.folder / "log").open("a") as log:
            command = [*self.prefix, *server_command(self.data_dir), *self.flags]
            self.process = subprocess.Popen(
                command, stdout=out, stderr=log, env=self.env
            )

        def address(label):
            assert self.process.poll() is None, f"the server ended:\n{self.log()}"
            match = re.search(rf"^{label} on (\S+)\n", stdout.read_text(), re.MULTILINE)
            return match and match[1]

        self.address = wait_until(lambda: address("listening"), "the server listens")
        self.metrics_address = wait_until(lambda: address("metrics"), "metrics are on")
        if "--http-listen" in self.flags:
            self.hub_url = wait_until(lambda: address("hub"), "the hub is on")
        self.channel = grpc.insecure_channel(self.address)
        self.stub = Stub(self.channel)
        return self

    def stop(self):
        """Sends SIGTERM, and expects a clean exit."""
        self.channel.close()
        self.process.terminate()
        self.expect_clean_exit()

    def expect_clean_exit(self):
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()

    def kill(self):
        """kill -9."""
        if self.process:
            self.process.kill()
            self.process.wait()
        if self.channel:
            self.channel.close()

    def crash_and_restart(self):
        self.kill()
        self.start()

    def close(self):
        """Ends the server, failing if it had crashed by itself."""
        status = self.process and self.process.poll()
        self.kill()
        assert status in (None, 0, -signal.SIGKILL), self.log()

    def log(self):
        return (self.folder / "log").read_text(errors="replace")[-4000:]

    def packs(self):
        return sorted(self.data_dir.glob("packs/*.pack"))

    def await_journal(self):
        """Until a recovery would find all that has been acknowledged."""
        wanted = "tensorkeep_journal_lag_seconds 0", "tensorkeep_journal_complete 1"
        wait_until(
            lambda: set(wanted) <= set(self.metrics().splitlines()), "it is journaled"
        )

    def lose_catalog(self):
        for path in self.data_dir.glob("catalog*.sqlite*"):
            path.unlink()

    def try_recover(self):
        command = [*server_command(self.data_dir), *self.flags, "--recover"]
        return run(command, env=self.env)

    def recover(self):
        result = self.try_recover()
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def disk_bytes(self):
        files = (p for p in self.data_dir.rglob("*") if p.is_file())
        return sum(p.stat().st_size for p in files if p.name != "ballast")

    def metrics(self):
        connection = http.client.HTTPConnection(self.metrics_address)
        try:
            connection.request("GET", "/metrics")
            response = connection.getresponse()
            assert response.status == 200
            return response.read().decode()
        finally:
            connection.close()

    def cli_command(self, *args):
        return [BIN / "tensorkeep", "--server", self.address, *map(str, args)]

    def try_cli(self, *args):
        return run(self.cli_command(*args))

    def cli(self, *args):
        result = self.try_cli(*args)
        assert result.returncode == 0, result.stderr
        return result

    def cli_json(self, *args):
        return json.loads(self.cli(*args, "--json").stdout)

    def cli_error(self, *args):
        """Expects a failure in one line, and returns it."""
        result = self.try_cli(*args)
        assert result.returncode > 0, result
        assert len(result.stderr.splitlines()) == 1, result.stderr
        return result.stderr


def run(command, env=ENV, **options):
    return subprocess.run(
        command,
        capture_output=True,
        encoding="utf-8",
        env=env,
        timeout=5 * PATIENCE_SECONDS,
        **options,
    )
