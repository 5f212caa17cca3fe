import os
import select
import subprocess
import sys

import pytest
from support.commands import error_of, json_of, run
from support.language import save_reciter
from support.machines import NO_DRIVER

from wgfuse.llm import Model

IM_END = 2
ESCAPE = "\x1b"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Whatever it is asked, its answer is the same."""
    script = lambda encode: [encode("assistant\n")[-1], *encode(f"4{ESCAPE}🦒"), IM_END]
    return save_reciter(tmp_path_factory.mktemp("reciter"), script)


def test_one_prompt(folder):
    done = run("chat", folder, "--prompt", "Hi")
    assert (done.exit_code, done.stdout) == (0, f"4{ESCAPE}🦒\n")


def test_json(folder):
    report = json_of("chat", folder, "--prompt", "Hi", "--stop", "🦒", "--system", "Be brief.")
    assert (report["text"], report["finish_reason"]) == (f"4{ESCAPE}", "stop")
    assert (report["model"], report["completion_tokens"]) == (folder.name, 6)


def test_a_raw_prompt_that_is_cut_short(folder):
    done = run("chat", folder, "--raw", "--prompt", "-", "--max-tokens", 1, input="4\n")
    assert done.stdout == f"{ESCAPE}\n"
    assert "cut short: --max-tokens" in done.stderr


def test_a_conversation_keeps_its_turns_until_it_is_cleared(folder, monkeypatch):
    asked, chat = [], Model.chat

    def recording(self, messages, **options):
        asked.append([message["content"] for message in messages])
        return chat(self, messages, **options)

    monkeypatch.setattr(Model, "chat", recording)
    lines = "\ufeffa\r\n\nb\n/clear\nc\n/exit\nd\n"
    done = run("chat", folder, "--system", "S", "--max-tokens", 1, input=lines)
    assert (done.exit_code, done.stdout) == (0, "4\n" * 3)
    assert asked[1:] == [["S", "a"], ["S", "a", "4", "b"], ["S", "c"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--temperature", -1], "`temperature` must be from 0 to 1,000, not -1.0."),
        (["--quantize", "q4"], '`quantize` must be "int4" or "int8"'),
        (["--context", 4], "leaves no room for a reply in a context of 4."),
        (["--port", 8080], "--port needs --web."),
        (["--raw", "--system", "S"], "--raw has no place for a --system message."),
    ],
)
def test_mistakes(folder, flags, message):
    assert message in error_of("chat", folder, "--prompt", "Hi", *flags)


@pytest.mark.parametrize("command", ["chat", "api"])
def test_the_help_does_not_offer_the_cpu_runner(command):
    assert "auto, gpu, or part of an adapter's name." in run(command, "--help").stdout


def test_input_that_is_not_text(folder):
    done = run("chat", folder, "--prompt", "-", input="café".encode("latin-1"))
    assert (done.exit_code, done.stderr) == (1, "Error: Standard input is not UTF-8 text.\n")


def test_a_file_that_was_cut_short(folder, tmp_path):
    for file in folder.iterdir():
        data = file.read_bytes()
        (tmp_path / file.name).write_bytes(data[:-9] if file.suffix == ".safetensors" else data)
    assert "model.safetensors is cut short" in error_of("chat", tmp_path, "--prompt", "Hi")


def test_no_adapter(folder):
    command = [sys.executable, "-m", "wgfuse", "chat", folder, "--prompt", "Hi"]
    done = subprocess.run(command, env=os.environ | NO_DRIVER, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Error: A language model needs a WebGPU adapter, and none was found." in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.skipif(os.name != "posix", reason="It needs a pseudo-terminal.")
def test_at_a_terminal(folder):
    """A message that is too long costs nothing, and a reply cannot drive the terminal."""
    import pty

    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "wgfuse", "chat", folder, "--context", "64"]
    environment = os.environ | {"TERM": "dumb", "PYTHONUTF8": "1"}
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)

    def until_prompt(typed, prompt=b"> "):
        os.write(ours, typed)
        seen = b""
        while not (seen.endswith(prompt) and b"\n" in seen):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)
        return seen.decode()

    try:
        assert "/clear" in until_prompt(b"")
        assert "leaves no room" in until_prompt(b"xq" * 50 + b"\n")
        assert "Ctrl-D leaves" in until_prompt(b"/help\n")
        assert until_prompt(b"Hi\\\nyou\n").count("4🦒") == 1
        os.write(ours, b"/exit\n")
        assert process.wait(60) == 0
    finally:
        process.kill()
        os.close(ours)
