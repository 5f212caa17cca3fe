"""The commands that the manual shows are valid, and its links lead somewhere."""

import re
import shlex

import pytest
import typer
from markdown.extensions.toc import slugify
from support.manual import PAGES, ROOT, read, tokens_of

from wgfuse.cli.app import app

COMMAND = typer.main.get_command(app)
LANGUAGES = {"python", "pycon", "text", "sh", "html", "js", "json", "nginx", "wgsl"}


def fences_of(page):
    return [token for token in tokens_of(read(page)) if token.type in ("fence", "code_block")]


def inline_tokens_of(page):
    return [child for token in tokens_of(read(page)) for child in token.children or ()]


def commands_of(page):
    for fence in fences_of(page):
        for line in fence.content.replace("\\\n", " ").splitlines() if fence.info == "sh" else ():
            words = shlex.split(line, comments=True)
            while words and re.fullmatch(r"time|\w+=.*", words[0]):
                del words[0]
            if words[:1] == ["wgfuse"]:
                yield words[1:]


def parse(arguments):
    """Checks the names of the options and the types of their values, and runs nothing."""
    try:
        if arguments[0].startswith("-"):
            COMMAND.make_context("wgfuse", arguments)
        else:
            COMMAND.commands[arguments[0]].make_context(arguments[0], arguments[1:])
    except typer.Exit as done:  # After --help or --version.
        assert done.exit_code == 0


@pytest.mark.parametrize("page", PAGES)
def test_no_code_escapes_the_tests_by_its_label(page):
    assert {fence.info for fence in fences_of(page)} <= LANGUAGES


@pytest.mark.parametrize("page", [page for page in PAGES if any(commands_of(page))])
def test_each_command_parses(page):
    for arguments in commands_of(page):
        parse(arguments)


def test_a_wrong_command_does_not_parse():
    with pytest.raises(Exception, match="No such option"):
        parse(["evolve", "acrobot", "--generation", "5"])


def test_each_command_and_flag_in_the_text_exists():
    flags = {
        name: {flag for each in command.params for flag in [*each.opts, *each.secondary_opts]}
        for name, command in COMMAND.commands.items()
    }
    for page in PAGES:
        for token in inline_tokens_of(page):
            if token.type == "code_inline" and (found := re.match(r"wgfuse (\w+)", token.content)):
                shown = set(re.findall(r"--[\w-]+", token.content)) - {"--help"}
                assert found[1] in flags and shown <= flags[found[1]], (page, token.content)


def test_the_reference_lists_every_command():
    listed = re.findall(r"^\| `wgfuse (\w+)`", read("docs/reference/cli.md"), re.MULTILINE)
    assert sorted(listed) == sorted(COMMAND.commands)


@pytest.mark.parametrize(
    "page", ["CHANGELOG.md", *(it for it in PAGES if not it.startswith("docs/"))]
)
def test_links_from_outside_the_site(page):
    """MkDocs checks those of the pages under docs/."""
    for token in inline_tokens_of(page):
        link = token.attrGet("href") or token.attrGet("src")
        if link and "://" not in link:
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), link
            if anchor:
                headings = re.findall(r"^#+ (.*)", read(target), re.MULTILINE)
                assert anchor in {slugify(heading, "-") for heading in headings}, link
