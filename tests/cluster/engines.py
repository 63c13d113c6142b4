"""Runs real PostgreSQL, MinIO and SeaweedFS servers, on loopback."""

import contextlib
import hashlib
import hmac
import http.client
import itertools
import json
import os
import pwd
import re
import secrets
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from harness import ENV, PATIENCE_SECONDS, run, wait_until

KEY_ID = "tensorkeep"
SECRET = "secret/+" + secrets.token_hex(16)
numbers = itertools.count()
# Below the range of outgoing connections, which could take one during a restart.
ports = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    for port in ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def find_program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    path = debian[-1] if debian else shutil.which(name)
    return path or pytest.skip(f"{name} is not on PATH")


class Engine:
    """A subclass gives `command` and `is_ready`. It keeps its port over restarts."""

    account = {}  # noqa: RUF012
    env = ENV

    def __init__(self):
        # Not pytest's folder, which another user could not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="tensorkeep-engine-"))
        self.port = free_port()
        self.process = None

    def start(self):
        log = self.folder / "log"
        with log.open("a") as out:
            self.process = subprocess.Popen(
                list(map(str, self.command())),
                stdout=out,
                stderr=out,
                cwd=self.folder,
                env=self.env,
                **self.account,
            )

        def ready():
            assert self.process.poll() is None, log.read_text()[-4000:]
            return self.is_ready()

        wait_until(ready, f"{type(self).__name__} is ready")
        return self

    def crash(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_):
        self.crash()
        shutil.rmtree(self.folder)


class Postgres(Engine):
    """A primary or, with `primary`, a standby that the primary's commits wait for."""

    def __init__(self, *settings, primary=None, program=None):
        """`program` is any of the installation's; by default, Debian's."""
        self.program = Path(program or find_program("initdb")).resolve().with_name
        super().__init__()
        self.settings = settings
        self.data = self.folder / "data"
        if os.geteuid() == 0:  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self.account = {"user": nobody.pw_uid, "group": nobody.pw_gid}
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._leave_private_folders()
        if primary:
            self.tool("pg_basebackup", "-RNcfast", "-D", self.data, "-d", primary.url())
        else:
            # A collation that does not sort by bytes, as most databases have.
            locale = ["--locale=C.UTF-8", "--locale-provider=icu", "--icu-locale=en"]
            self.tool("initdb", "-NUadmin", "-Atrust", "-D", self.data, *locale)

    def _leave_private_folders(self):
        """Another user cannot run what is installed under root's home."""
        program = self.program("initdb")
        if not all(folder.stat().st_mode & stat.S_IXOTH for folder in program.parents):
            copy = self.folder / "programs"
            shutil.copytree(program.parents[1], copy, symlinks=True)
            self.program = (copy / "bin/initdb").with_name

    def tool(self, name, *args, **options):
        command = [self.program(name), *args]
        result = run(command, cwd=self.folder, **self.account, **options)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def command(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories="]
        settings += [f"port={self.port}", *self.settings]
        return [
            self.program("postgres"),
            "-D",
            self.data,
            *(f"--{s}" for s in settings),
        ]

    def is_ready(self):
        return run([self.program("pg_isready"), "-d", self.url()]).returncode == 0

    def crash(self):
        """Ends every process with no checkpoint, so the next start is a recovery."""
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGQUIT)
            self.process.wait(PATIENCE_SECONDS)

    def url(self, database="postgres", user="admin"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/{database}"

    def sql(self, text, database="postgres"):
        options = ["-XAtq", "-vON_ERROR_STOP=1", "-d", self.url(database)]
        return self.tool("psql", *options, input=text).strip()

    def new_database(self):
        """Returns its name, which is also that of its owner, who has no other right."""
        name = f"store{next(numbers)}"
        self.sql(f"CREATE ROLE {name} LOGIN; CREATE DATABASE {name} OWNER {name}")
        return name


class S3(Engine):
    """Has a small client of its own, to look at a bucket behind a server's back."""

    context = None  # For TLS.

    def variables(self, port=None):
        scheme = "https" if self.context else "http"
        return {
            "AWS_ENDPOINT_URL": f"{scheme}://localhost:{port or self.port}",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }

    def request(self, method, path, query=None, body=b"", service="s3", headers=None):
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        digest = hashlib.sha256(body).hexdigest()
        signed = {
            "host": f"127.0.0.1:{self.port}",
            "x-amz-content-sha256": digest,
            "x-amz-date": stamp,
        }
        pairs = sorted((query or {}).items())
        query = "&".join(f"{name}={quote(value, safe='')}" for name, value in pairs)
        lines = [method, path, query, *(f"{k}:{v}" for k, v in signed.items())]
        lines += ["", ";".join(signed), digest]
        scope = [stamp[:8], "us-east-1", service, "aws4_request"]
        canonical = hashlib.sha256("\n".join(lines).encode()).hexdigest()
        text = "\n".join(["AWS4-HMAC-SHA256", stamp, "/".join(scope), canonical])
        key = f"AWS4{SECRET}".encode()
        for word in [*scope, text]:
            key = hmac.digest(key, word.encode(), "sha256")
        signed["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{'/'.join(scope)}, "
            f"SignedHeaders={';'.join(signed)}, Signature={key.hex()}"
        )
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        if self.context:
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, timeout=60, context=self.context
            )
        with contextlib.closing(connection):
            connection.request(
                method, f"{path}?{query}", body, signed | (headers or {})
            )
            response = connection.getresponse()
            return response.status, response.read()

    def is_ready(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            self.request("PUT", "/packs")
            return self.request("PUT", "/packs/ready", body=b"x" * 5000)[0] == 200
        return False

    def new_prefix(self):
        return f"stores/{next(numbers)}"

    def put(self, key, body):
        # SeaweedFS turns some requests away when it is busy.
        path = f"/packs/{key}"
        wait_until(lambda: self.request("PUT", path, body=body)[0] == 200, "it is put")

    def get(self, key):
        status, body = self.request("GET", f"/packs/{key}")
        assert status == 200
        return body

    def delete(self, key):
        assert self.request("DELETE", f"/packs/{key}")[0] == 204

    def packs(self, prefix):
        """The keys of up to 1,000."""
        query = {"list-type": "2", "prefix": f"{prefix}/"}
        status, body = self.request("GET", "/packs", query)
        assert status == 200
        return re.findall(r"<Key>([^<]*\.pack)</Key>", body.decode())


class Minio(S3):
    env = {k: v for k, v in ENV.items() if not k.startswith("MINIO_")} | {
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET,
        "MINIO_DOMAIN": "localhost",
        "MINIO_BROWSER": "off",
        "MINIO_CALLHOME_ENABLE": "off",
        "MINIO_UPDATE": "off",
    }

    def __init__(self):
        self.program = find_program("minio")
        super().__init__()
        self.certs = self.folder / "certs"

    def command(self):
        folders = ["--certs-dir", self.certs, "--config-dir", self.folder / "config"]
        address = ["--address", f"127.0.0.1:{self.port}"]
        return [self.program, "server", "data", "--quiet", *address, *folders]

    def temporary_keys(self):
        """A key's id, its secret and its session's token."""
        form = b"Action=AssumeRole&Version=2011-06-15&DurationSeconds=3600"
        kind = {"content-type": "application/x-www-form-urlencoded"}
        status, body = self.request("POST", "/", body=form, service="sts", headers=kind)
        assert status == 200, body
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return [re.search(f"<{name}>(.*?)<", body.decode())[1] for name in names]


class Seaweed(S3):
    def __init__(self):
        self.program = find_program("weed")
        super().__init__()
        self.env = ENV | {"HOME": str(self.folder)}
        keys = [{"accessKey": KEY_ID, "secretKey": SECRET}]
        actions = ["Admin", "Read", "Write", "List"]
        user = {"name": "admin", "credentials": keys, "actions": actions}
        (self.folder / "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = ["master.port", "volume.port", "filer.port"]
        flags += [f"{flag}.grpc" for flag in [*flags, "s3.port"]]
        self.ports = [f"-{flag}={free_port()}" for flag in flags]

    def command(self):
        return [
            self.program,
            "server",
            "-dir=.",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=256",
            "-master.raftHashicorp",
            "-volume.max=64",
            "-volume.minFreeSpace=0",
            "-filer.localSocket=filer.sock",
            "-s3",
            "-s3.config=s3.json",
            "-s3.ip.bind=127.0.0.1",
            "-s3.localSocket=s3.sock",
            "-s3.port.iceberg=0",
            f"-s3.port={self.port}",
            *self.ports,
        ]
