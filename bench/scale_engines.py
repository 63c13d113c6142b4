"""PostgreSQL, for the benchmark of replicas."""

import os
import pwd
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from programs import Command, cost


def unused_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextmanager
def postgres() -> Iterator[str]:
    """A new database server with its default durability. Gives its URL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    port = unused_port()
    with tempfile.TemporaryDirectory() as folder:
        user: list[str] = []
        if os.geteuid() == 0:  # It refuses to run as root.
            os.chown(folder, pwd.getpwnam("nobody").pw_uid, -1)
            user = ["setpriv", "--reuid=nobody", "env", "-C", folder]
        control: Command = [*user, programs / "pg_ctl", "-D", folder]
        cost([*control, "init", "-o", "-Ubench -Atrust -EUTF8 --no-locale"])
        cost([*control, "start", "-o", f"-h127.0.0.1 -p{port} -k{folder}"])
        try:
            yield f"postgresql://bench@127.0.0.1:{port}/postgres"
        finally:
            cost([*control, "stop", "-mimmediate"])
