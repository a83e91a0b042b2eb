import re
import shlex

import pytest
import typer

from coleman_cli.commands import build_app
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_python_page_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    exec("\n".join(list_code_blocks(ROOT / "docs" / "python.md", "python")), namespace)
    assert namespace["triggers"]["test"].to_list() == ["test_median.py::test_even_count"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), f"{target}#{anchor}"


def test_readme_links_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_documented_commands_and_flags_exist():
    scripts = "\n".join(block for page in PAGES for block in list_code_blocks(page, "sh")).replace("\\\n", " ")
    lines = re.findall(r"^coleman (.*)", scripts, re.M)
    assert len(lines) > 30
    for line in lines:
        arguments, command = shlex.split(line.partition(" | ")[0], comments=True), typer.main.get_command(build_app())
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        flags = {flag for option in command.params for flag in [*option.opts, *option.secondary_opts]}
        assert {argument.partition("=")[0] for argument in arguments if argument.startswith("--")} <= flags, line
