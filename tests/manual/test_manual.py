"""The README's code runs, and the manual's links and quoted messages are real."""

import re
import sys
from pathlib import Path

import pytest

from support.processes import torchrun

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGES[0].read_text(), re.DOTALL)[1]


def test_the_readmes_script_prints_what_the_readme_shows(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(block("python"))
    # Buffered, each rank writes its line in one piece.
    printed = torchrun("--no_python", sys.executable, script, env={"PYTHONUNBUFFERED": ""}).stdout
    assert sorted(printed.splitlines()) == block("console").splitlines()[1:]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([^)#]+\.md)", PAGES[0].read_text()))
    assert listed == {page.name for page in PAGES[1:]}


def test_quoted_errors_are_in_the_source():
    source = "".join(
        path.read_text()
        for folder in ("npucore", "python", "shim")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".go", ".py", ".cpp") and not path.stem.endswith("_test")
    )
    source += (ROOT / "setup.py").read_text() + (ROOT / "Makefile").read_text()
    source = re.sub(r'"\s*\+?\s*f?"', "", source)  # joins literals that are split over lines
    quoted = re.findall(r"^\| `([^`]+)`", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    assert len(quoted) > 10
    assert [message for message in quoted if message not in source] == []
