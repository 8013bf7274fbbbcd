"""The manual's pages, and the fenced blocks in them. docs/architecture.md says what each info string means."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    tag: str
    """The rest of the info string: a file's name, `reply` or `test=NAME`."""
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    @property
    def file(self):
        return self.tag if "." in self.tag else None

    @property
    def kind(self):
        """Which test takes it. None is a block that nothing would check."""
        if self.tag.startswith("test="):
            return "claimed"
        if self.language == "yaml" and self.tag in ("prometheus.yml", "alertmanager.yml"):
            return self.tag.removesuffix(".yml")
        if self.language == "yaml" and (self.file or not self.tag):
            return "config"
        if (self.language, self.tag) == ("json", "reply"):
            return "reply"
        if self.file:
            return "file"
        return (
            self.language if self.language in ("sh", "console", "python", "promql", "text") and not self.tag else None
        )

    def commands(self):
        """Each command of a shell block, with the output that is shown for it."""
        text = self.text.replace("\\\n", "")
        if self.language == "console":
            return [tuple(part.split("\n", 1)) for part in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        return [(line, "") for line in text.splitlines() if line.strip() and not line.startswith("#")]


@functools.cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]


def blocks(*kinds, page=None):
    found = [
        Block(one, token.map[0] + 1, *token.info.partition(" ")[::2], token.content)
        for one in ([page] if page else PAGES)
        for token in tokens(one)
        if token.type in ("fence", "code_block")
    ]
    return [block for block in found if not kinds or block.kind in kinds]


def pages_with(*kinds):
    return [page for page in PAGES if blocks(*kinds, page=page)]


def example(name):
    """The text of the block marked `test=NAME`."""
    [text] = [block.text for block in blocks("claimed") if block.tag == f"test={name}"]
    return text


def same_shape(shown, real):
    """Whether JSON in the manual has the keys and types of the real thing. An empty object stands for any."""
    if isinstance(shown, dict):
        return not shown or (shown.keys() == real.keys() and all(same_shape(shown[key], real[key]) for key in shown))
    if isinstance(shown, list):
        return all(any(same_shape(one, other) for other in real) for one in shown)
    return type(shown) is type(real) or {type(shown), type(real)} == {int, float}
