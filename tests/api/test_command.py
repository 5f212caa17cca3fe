"""`wgfuse api`, up to the loading of the model."""

import socket
import sys

import pytest
import typer
from typer.testing import CliRunner

from wgfuse.api import server
from wgfuse.cli import api as command
from wgfuse.core.errors import ModelError


@pytest.fixture
def message_of(monkeypatch):
    def load(*_):
        raise ModelError("It came to loading.")

    def run(*args, key=None):
        app = typer.Typer()
        app.command()(command.api)
        done = CliRunner().invoke(app, ["tiny", "--port", "0", *args], env={"WGFUSE_API_KEY": key})
        assert (done.exit_code, done.stdout) == (1, "")
        return done.stderr

    monkeypatch.setattr(command, "load", load)
    return run


def test_a_busy_port_fails_before_the_model_loads(message_of):
    with server.claim("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        assert message_of("--port", str(port)) == (
            f"Error: Port {port} of 127.0.0.1 is in use. Choose another with --port, or any free "
            "one with --port 0.\n"
        )


def test_an_unknown_host(message_of, monkeypatch):
    def unknown(*_, **__):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", unknown)
    assert message_of("--host", "nowhere").startswith("Error: There is no host 'nowhere'.")


def test_an_empty_key_is_not_no_key(message_of):
    assert message_of("--api-key", "", key="sesame").startswith("Error: The API key is empty.")
    assert message_of(key="").startswith("Error: The API key is empty.")


def test_an_open_server_gets_a_warning(message_of, monkeypatch):
    assert message_of() == "Error: It came to loading.\n"
    monkeypatch.setattr(server, "is_loopback", lambda address: False)
    assert message_of().startswith("Warning: Anyone who can reach 127.0.0.1 can use the model.")
    assert message_of(key="sesame") == "Error: It came to loading.\n"


@pytest.mark.parametrize("missing", [["uvicorn"], ["fastapi", "tokenizers"]])
def test_one_command_installs_what_is_missing(message_of, monkeypatch, missing):
    for name in missing:
        monkeypatch.setitem(sys.modules, name, None)
    assert message_of().endswith('Run: pip install "wgfuse[hub]"\n')
