import re
import sys
import types
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if SNIPPET.search(text_of(page))], ids=lambda page: page.name
)
def test_every_snippet_runs(page, folder, monkeypatch):
    module = types.ModuleType("snippets")
    monkeypatch.setitem(sys.modules, "snippets", module)
    text = text_of(page)
    for snippet in SNIPPET.finditer(text):
        padding = "\n" * text.count("\n", 0, snippet.start(1))  # so tracebacks name the real line
        exec(compile(padding + snippet[1], str(page), "exec"), vars(module))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", text_of(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in text_of(PAGES[0])] == []
