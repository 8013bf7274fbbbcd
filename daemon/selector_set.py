"""Many selectors matched at once, in a time that hardly grows with their number."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tidegauge.selector import NAME, Matcher
from tidegauge.series import Series

REMEMBERED_VALUES = 20_000  # of one label

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\{[\d,]*\}|.", re.DOTALL)


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


def required_texts(pattern: str) -> list[str]:
    """Every match of the regular expression contains one of these, which may be empty.

    >>> required_texts(r"api-v\\d+.*|(eu|us)-webs?")
    ['api-v', '-web']
    """
    if re.search(r"\(\?[^:]|\\[xpPQ\d]|\[:", pattern):  # flags, long escapes and named classes give letters a meaning
        return [""]
    branches, depth = [[""]], 0
    for token in _TOKEN.findall(pattern):
        runs = branches[-1]
        depth += (token == "(") - (token == ")")
        if token == "|" and not depth:
            branches.append([""])
        elif not depth and re.fullmatch(r"[\w\-/:= ]|\\\W", token):
            runs[-1] += token[-1]
        else:
            runs[-1:] = [runs[-1][:-1] if token[0] in "*?{" else runs[-1], ""]
    return [max(runs, key=len) for runs in branches]


class _Label:
    """The matchers on one label. A mask has a bit for each selector."""

    def __init__(self) -> None:
        self.users = 0
        self._matchers: dict[int, list[Matcher]] = defaultdict(list)
        self._equal: dict[str, int] = defaultdict(int)
        self._containing: dict[int, dict[str, int]] = defaultdict(lambda: defaultdict(int))
        self._unindexed = 0
        self._known: dict[str, tuple[int, int]] = {}

    def add(self, selector: int, matcher: Matcher) -> None:
        self._matchers[selector].append(matcher)
        if not self.users & (bit := 1 << selector):
            self.users |= bit
            if not matcher.pattern and not matcher.negated:
                self._equal[matcher.value] |= bit
            elif not matcher.negated and all(texts := required_texts(matcher.value)):
                for text in texts:
                    self._containing[len(text)][text] |= bit
            else:
                self._unindexed |= bit

    def narrow(self, alive: int, value: str) -> int:
        """Of these selectors, those that this value does not rule out. Only they are ever tried."""
        possible, unsure = self._known.get(value) or self._candidates(value)
        if trying := unsure & alive:
            for selector in bits(trying):
                if not all(matcher.accepts(value) for matcher in self._matchers[selector]):
                    possible ^= 1 << selector
            self._known[value] = possible, unsure ^ trying
        return alive & possible

    def _candidates(self, value: str) -> tuple[int, int]:
        found = self._equal.get(value, 0) | self._unindexed
        for size, masks in self._containing.items():
            # Through the texts or through the value's pieces, whichever are fewer.
            pieces = len(value) - size + 1
            for text in masks if len(masks) < pieces else (value[at : at + size] for at in range(pieces)):
                if text in value:
                    found |= masks.get(text, 0)
        if len(self._known) >= REMEMBERED_VALUES:
            self._known.clear()
        self._known[value] = result = found | ~self.users, found
        return result


class SelectorSet:
    """
    >>> selectors = SelectorSet([[Matcher("shop", "eu")], [Matcher(NAME, "visits")], []])
    >>> list(bits(selectors.matching(Series.of("orders", {"shop": "eu"}))))
    [0, 2]
    """

    def __init__(self, selectors: Sequence[Sequence[Matcher]]) -> None:
        labels: dict[str, _Label] = defaultdict(_Label)
        for selector, matchers in enumerate(selectors):
            for matcher in matchers:
                labels[matcher.label].add(selector, matcher)
        self._all = (1 << len(selectors)) - 1
        self._name = labels.pop(NAME, _Label())
        self._labels = sorted(labels.items(), key=lambda item: -item[1].users.bit_count())

    def matching(self, series: Series) -> int:
        """A mask with a bit for each selector that matches."""
        alive = self._name.narrow(self._all, series.name)
        if self._labels:
            values = dict(series.labels)
            for name, label in self._labels:
                if alive & label.users:
                    alive = label.narrow(alive, values.get(name, ""))
        return alive
