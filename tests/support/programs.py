"""Programs that some tests need and pip cannot install: a browser and a PostgreSQL server."""

import atexit
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest

# Where this is set, as in .ci/run, a missing program fails its tests instead of skipping them.
REQUIRED = "ANNEALTREE_TEST_REQUIRE_PROGRAMS"
# The connection string of a server to use, in place of starting one.
POSTGRES = "ANNEALTREE_TEST_POSTGRES"


def find(*names, also_in=()):
    """Return the path of the first of these programs that is installed, or end the test."""
    folders = os.pathsep.join([*os.get_exec_path(), *map(str, also_in)])
    for name in names:
        if path := shutil.which(name, path=folders):
            return Path(path)
    end = pytest.fail if os.environ.get(REQUIRED) else pytest.skip
    end(f"{' or '.join(names)} is not installed")


def chromium():
    """Return the path of a browser that Playwright can drive."""
    return find("chromium", "chromium-browser", "google-chrome")


@cache
def postgresql():
    """Return a connection string for a scratch server on loopback, which ends with this process."""
    if address := os.environ.get(POSTGRES):
        return address
    debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    programs = find("postgres", also_in=debians).resolve().parent
    folder, password = Path(tempfile.mkdtemp(prefix="annealtree-postgres-")), secrets.token_hex()
    atexit.register(shutil.rmtree, folder)
    (folder / "password").write_text(password)
    how = {"cwd": folder, "stdin": subprocess.DEVNULL}
    if os.geteuid() == 0:  # PostgreSQL refuses to run as root
        how["user"] = "nobody"
        for path in (folder, folder / "password"):
            shutil.chown(path, "nobody")
    options = ["--username=tests", "--pwfile=password", "--auth=scram-sha-256", "--no-sync"]
    options += ["--encoding=UTF8", "--no-locale"]
    subprocess.run([programs / "initdb", *options, "data"], check=True, **how)

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["-h", "127.0.0.1", "-p", str(port), "--unix_socket_directories=", "--fsync=off"]
    with (folder / "log").open("w") as log:
        server = subprocess.Popen(
            [programs / "postgres", "-D", "data", *options], stderr=log, **how
        )
    atexit.register(_stop, server)
    address = f"host=127.0.0.1 port={port} user=tests dbname=postgres"
    while subprocess.run([programs / "pg_isready", "--quiet", "--dbname", address]).returncode:
        assert server.poll() is None, (folder / "log").read_text()
        time.sleep(0.05)
    return f"{address} password={password}"


def _stop(server):
    server.send_signal(signal.SIGINT)  # which does not wait for clients to leave
    server.wait()
