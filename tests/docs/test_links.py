import re
from collections import Counter
from urllib.parse import urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, inline, tokens


def anchors(page):
    """As GitHub makes them."""
    seen = Counter()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            words = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", words.lower()).replace(" ", "-")
            yield f"{slug}-{seen[slug]}" if seen[slug] else slug
            seen[slug] += 1


def links(page):
    """The file and the anchor of each link within the project."""
    for link in inline(page, "link_open", "image"):
        parts = urlsplit(link.attrs.get("href") or link.attrs["src"])
        if not parts.scheme:
            yield (page.parent / parts.path).resolve() if parts.path else page, parts.fragment


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    broken = [(path, at) for path, at in links(page) if not path.exists() or (at and at not in anchors(path))]
    assert broken == []


def test_every_page_is_linked_from_another():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert {page.resolve() for page in PAGES[1:]} - linked == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_file_of_the_project_that_is_named_exists(page):
    named = [
        re.fullmatch(r"(daemon|tests|benchmarks|deploy|forecasters|detectors)/[\w/.-]*", span.content)
        for span in inline(page, "code_inline")
    ]
    assert [path[0] for path in named if path and not (ROOT / path[0]).exists()] == []
