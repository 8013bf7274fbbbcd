"""PromQL series selectors, such as `orders{shop=~"eu.*"}`."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import promql_parser
import re2
from promql_parser import MatchOp

from tidegauge.errors import InputError
from tidegauge.series import Series

NAME = "__name__"

_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`[^`]*+`"""
_SHAPE = re.compile(rf"\s*+[\w:]*+\s*+(?:\{{(?:[\w\s,=!~]|{_QUOTED})*+\}})?\s*+")
_DOTTED_NAME = re.compile(r"([^\W\d][\w:-]*\.[\w:.-]*)(|\{.*\})", re.DOTALL)  # as Graphite and OTLP have them


def _not_raw(string: re.Match[str]) -> str:
    """The parser would read escapes between backticks too."""
    return json.dumps(string[0][1:-1], ensure_ascii=False) if string[0][0] == "`" else string[0]


def _compiled(pattern: str) -> Any:
    """RE2 has Prometheus's syntax, and takes linear time whatever the pattern."""
    options = re2.Options()
    options.dot_nl, options.never_capture, options.log_errors = True, True, False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")[:200]) from None


@dataclass(frozen=True)
class Matcher:
    label: str
    value: str
    pattern: Any = None
    """The value, compiled, if it is a regular expression."""
    negated: bool = False

    def accepts(self, value: str) -> bool:
        """An absent label has the empty value."""
        found = self.pattern.fullmatch(value.encode(errors="replace")) if self.pattern else value == self.value
        return bool(found) != self.negated


@dataclass(frozen=True)
class Selector:
    text: str
    matchers: tuple[Matcher, ...] = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """
        >>> Selector.parse('orders{shop=~"eu.*"}').matches(Series.of("orders", {"shop": "eu-1"}))
        True
        """
        try:
            dotted = _DOTTED_NAME.fullmatch(text)
            plain = "name" + dotted[2] if dotted else text
            # The parser takes minutes over a deeply nested expression, so none may reach it.
            parsed = promql_parser.parse(re.sub(_QUOTED, _not_raw, plain)) if _SHAPE.fullmatch(plain) else None
            if not isinstance(parsed, promql_parser.VectorSelector):
                raise ValueError('only a name and label matchers are allowed, as in orders{shop=~"eu.*"}')
            if parsed.matchers.or_matchers:
                raise ValueError("`or` is not allowed")
            matchers = [Matcher(NAME, dotted[1] if dotted else parsed.name)] if parsed.name else []
            for matcher in parsed.matchers.matchers:
                pattern = _compiled(matcher.value) if matcher.op in (MatchOp.Re, MatchOp.NotRe) else None
                negated = matcher.op in (MatchOp.NotEqual, MatchOp.NotRe)
                matchers.append(Matcher(matcher.name, matcher.value, pattern, negated))
        except ValueError as error:
            raise InputError(f"{text[:100]!r} is not a series selector: {error}") from None
        return cls(text, tuple(matchers))

    def matches(self, series: Series) -> bool:
        labels = {**dict(series.labels), NAME: series.name}
        return all(matcher.accepts(labels.get(matcher.label, "")) for matcher in self.matchers)

    def accepted(self, label: str, values: Iterable[str]) -> set[str]:
        """Those of these values that the label may have."""
        matchers = [matcher for matcher in self.matchers if matcher.label == label]
        return {value for value in set(values) if all(matcher.accepts(value) for matcher in matchers)}

    def exact_series(self, source: str) -> Series | None:
        """The series that this spells out, if it has a name and only `=` matchers."""
        labels = {one.label: one.value for one in self.matchers if not one.pattern and not one.negated}
        if len(labels) < len(self.matchers) or not labels.get(NAME):
            return None
        return Series.of(labels.pop(NAME), labels, source)
