"""Runs a command in this process, so that it finds the kernels that other tests have compiled."""

import json
import sys

from typer.testing import CliRunner

from wgfuse.cli.app import app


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
