"""YAML with the line of every key, and without the surprises of YAML 1.1."""

import re
from collections.abc import Sequence
from typing import Any

import yaml

Location = Sequence[str | int]

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """`22:00` is not 1320, `NO` is not false and `2027-12-24` stays text: each key reads its own value."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _name, _pattern in {
    "null": r"|~|null|Null|NULL",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,30})",
    "float": r"[-+]?((\d+\.\d*|\.\d+)([eE][-+]?\d+)?|\d+[eE][-+]?\d+)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"({_pattern})$"), None)


class Document:
    """Raises `yaml.YAMLError`."""

    def __init__(self, text: bytes) -> None:
        loader = _Loader(text)
        self._root = loader.get_single_node()
        self.repeated: list[tuple[int, str, int]] = []
        """The line and the name of each key that its mapping already has, and the line on which it has it."""
        self._find_repeated(self._root, set())
        self.value: Any = self._root and loader.construct_document(self._root)

    def find(self, location: Location) -> tuple[int, tuple[str | int, ...]]:
        """The line of a pydantic error, and those parts of its location that the document has."""
        node, line, path = self._root, 0, []
        for part in location:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
            elif isinstance(node, yaml.MappingNode) and (found := [p for p in node.value if p[0].value == str(part)]):
                line, node, part = found[-1][0].start_mark.line, found[-1][1], str(part)
            else:
                continue
            path.append(part)
        return line + 1, tuple(path)

    def _find_repeated(self, node: yaml.Node | None, seen: set[int]) -> None:
        if id(node) in seen or not isinstance(node, yaml.CollectionNode):
            return
        seen.add(id(node))
        lines: dict[str, int] = {}
        for child in node.value:
            if isinstance(node, yaml.MappingNode):
                key, child = child
                if isinstance(key, yaml.ScalarNode):
                    if key.value in lines:
                        self.repeated.append((key.start_mark.line + 1, key.value, lines[key.value]))
                    lines[key.value] = key.start_mark.line + 1
            self._find_repeated(child, seen)
