"""Every relative link and anchor in the documentation resolves."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def read_without_code_blocks(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.*)", read_without_code_blocks(page), re.M)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_relative_links(page):
    text = re.sub(r"`[^`\n]*`", "", read_without_code_blocks(page))
    return re.findall(r"\]\((?!\w+:)([^)\s]+)\)", text)


def is_resolvable(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in list_anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    assert [link for link in list_relative_links(page) if not is_resolvable(page, link)] == []


def test_readme_links_to_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages - set(list_relative_links(ROOT / "README.md")) == set()
