"""What `export_model` does to a folder."""

import json

import pytest
from support.commands import json_of, run
from support.language import small
from support.llm_files import save_safetensors
from support.vocabularies import save_tiny_tokenizer

import wgfuse
from wgfuse.llm import ModelError
from wgfuse.web import pages


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    return save_tiny_tokenizer(save_safetensors(small(num_hidden_layers=1), folder))


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_an_export_replaces_an_earlier_one_only_once_it_is_whole(model, tmp_path, monkeypatch):
    site, fresh = tmp_path / "site", tmp_path / "fresh"
    written = json_of("export", model, "--out", site, device=False)
    assert written["bytes"] == sum(map(len, contents(site).values()))
    (site / "files" / "notes.json").write_text("mine")
    before = contents(site)

    def full(*args, **options):
        raise OSError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(pages, "page", full)
        wgfuse.export_model(site, model, "int8")
    assert contents(site) == before

    for folder in site, fresh:
        wgfuse.export_model(folder, model, "int8")
    assert contents(site) == contents(fresh) | {"files/notes.json": b"mine"} != before


def test_a_place_that_holds_something_else_is_refused(model, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(ValueError, match="is not a chat page of wgfuse's"):
        wgfuse.export_model(tmp_path, model)
    with pytest.raises(NotADirectoryError):
        wgfuse.export_model(tmp_path / "index.html", model)
    assert contents(tmp_path) == {"index.html": b"mine"}


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        ("tokenizer.json", {"normalizer": {"type": "Lowercase"}}, "the normalizer Lowercase"),
        ("tokenizer_config.json", {"chat_template": "{{ messages }}"}, "a page cannot follow"),
    ],
)
def test_a_model_whose_prompts_would_differ_is_refused(model, tmp_path, file, change, message):
    for name, data in contents(model).items():
        changed = json.dumps(json.loads(data) | change).encode() if name == file else data
        (tmp_path / name).write_bytes(changed)
    with pytest.raises(ModelError, match=message):
        wgfuse.export_model(tmp_path / "site", tmp_path)
    assert not (tmp_path / "site").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prompt", "Hi"], "--prompt is not an option with --web"),
        (["--top-p", 2], "`top_p` must be from"),
        (["--max-tokens", 0], "`max_tokens` must be"),
    ],
)
def test_mistakes_with_web(model, flags, message):
    done = run("chat", model, "--web", "--port", 0, *flags, device=False)
    assert done.exit_code == 1 and message in done.stderr
