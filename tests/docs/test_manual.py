"""The manual's examples run, its links lead somewhere, and its references leave nothing out."""

import re
import sys
from pathlib import Path
from types import ModuleType

import pytest

import drumbeat
from drumbeat.azure import triggers
from drumbeat.declaring import JobOptions
from drumbeat.settings import SETTING_NAMES
from drumbeat.using import CallOptions

ROOT = Path(__file__).parents[2]
PAGES = sorted(path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SERVED_BY_WEB_TESTS = "docs/how-to/web-apps.md"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def prose(page):
    return FENCED.sub("", read(page))


def examples(page):
    """Each is padded, so that a traceback gives the page's own line numbers."""
    text = read(page)
    blocks = (block for block in FENCED.finditer(text) if block[1] == "python")
    return ["\n" * text.count("\n", 0, block.start(2)) + block[2] for block in blocks]


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", prose(page))
    relative = (target.partition("#") for target in targets if "://" not in target)
    return [((ROOT / page).parent / path if path else ROOT / page, anchor) for path, _, anchor in relative]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def names_in_code(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose(page)))))


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page) and page != SERVED_BY_WEB_TESTS])
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in SETTING_NAMES:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(triggers, "served", [])
    # A page is one module, under the name that the tutorial's test imports.
    module = ModuleType("functions")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for example in examples(page):
        exec(compile(example, ROOT / page, "exec"), vars(module))
    for name, test in list(vars(module).items()):
        if name.startswith("test_"):
            test()


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {path.resolve() for path, _ in links("README.md")}
    assert [page for page in PAGES if page != "README.md" and (ROOT / page).resolve() not in linked] == []


def test_the_api_reference_names_every_export_and_option():
    public = {*drumbeat.__all__, *JobOptions.__annotations__, *CallOptions.__annotations__}
    assert public - names_in_code("docs/reference/api.md") == set()


def test_the_settings_reference_names_every_setting():
    assert set(SETTING_NAMES) - names_in_code("docs/reference/settings.md") == set()
