"""Runs the Python examples of each page of the manual, in order, in an empty folder."""

import re
from pathlib import Path

import pytest

import hedgerow
from hedgerow.cli.app import COMMANDS

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        above = "\n" * text.count("\n", 0, example.start(1))  # A traceback then gives the page's own lines.
        exec(compile(above + example[1], page, "exec"), names)


def test_the_references_list_every_name_and_command():
    assert [
        name for name in hedgerow.__all__ if f"`{name}`" not in (ROOT / "docs/api.md").read_text("utf-8")
    ] == []
    assert [
        name for name in COMMANDS if f"| `{name}" not in (ROOT / "docs/commands.md").read_text("utf-8")
    ] == []


@pytest.mark.parametrize("page", [ROOT / "README.md", *ROOT.glob("docs/**/*.md")], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings], anchor
