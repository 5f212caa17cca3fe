"""Runs the command: in this process, where it finds other tests' kernels, unless it is a server."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager

from typer.testing import CliRunner

from wgfuse.cli.app import app

# This only ends a test that hangs. On a busy machine, a sound one may need its server for minutes.
WATCHDOG_SECONDS = 1200


def run(*args, input=None, device=True):
    path, modules = sys.path[:], set(sys.modules)
    try:
        arguments = [*map(str, args), *["--device", "gpu"] * device]
        return CliRunner().invoke(
            app, arguments, input, env={"COLUMNS": "200"}, catch_exceptions=False
        )
    finally:
        sys.path[:] = path
        for name in {"model", "neighbour"} - modules:
            sys.modules.pop(name, None)


def json_of(*args, device=True):
    done = run(*args, "--json", device=device)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def error_of(*args, device=True):
    done = run(*args, "--json", device=device)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr
    return done.stderr[done.stderr.index("Error: ") :]


@contextmanager
def serving(*args, **environment):
    """Gives the process, and the URL that it names."""
    command = [sys.executable, "-m", "wgfuse", *args, "--port", "0"]
    environment = {**os.environ, **environment}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        watchdog = threading.Timer(WATCHDOG_SECONDS, process.kill)
        watchdog.start()
        try:
            said = ""
            while not (url := re.search(r"http://127\.0\.0\.1:\d+/\w*", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, url[0]
        finally:
            watchdog.cancel()
            process.kill()
