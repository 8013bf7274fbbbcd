"""Walk JSON without building it. A place of `BROKEN` means that the text is not JSON there."""

from tidegauge.compiler import inlined, subroutine
from tidegauge.sources.scanning.numbers import COLON, read_float
from tidegauge.sources.scanning.raw import (
    BACKSLASH,
    COMMA,
    QUOTE,
    SPACE,
    Bytes,
    among,
    as_bytes,
    find,
    peek,
    skip_space,
    starts_with,
)

BROKEN, TOO_DEEP, CLOSED = -1, -2, -3
OPEN_OBJECT, CLOSE_OBJECT, OPEN_ARRAY, CLOSE_ARRAY = b"{}[]"
NULL, TRUE, FALSE = as_bytes(b"null"), as_bytes(b"true"), as_bytes(b"false")


def key(name: str) -> Bytes:
    """What `starts_with` finds at a member of this name."""
    return as_bytes(f'"{name}"'.encode())


@inlined
def skip_string(data: Bytes, at: int) -> int:
    """From the opening quote to just after the closing one."""
    if peek(data, at) != QUOTE:
        return BROKEN
    while True:
        at = find(data, at + 1, SPACE, QUOTE, BACKSLASH)
        if peek(data, at) != BACKSLASH or peek(data, at + 1) < SPACE:
            return at + 1 if peek(data, at) == QUOTE else BROKEN
        at += 1


@subroutine
def skip_value(data: Bytes, at: int, max_depth: int) -> int:
    """To just after the value, or `TOO_DEEP`. This finds where it ends, and does not check all that is inside."""
    depth, after_value = 0, False
    while True:
        at = skip_space(data, at)
        byte = peek(data, at)
        if among(byte, CLOSE_OBJECT, CLOSE_ARRAY) and depth:
            at, depth, after_value = at + 1, depth - 1, True
        elif after_value:
            at, after_value = at + 1 if among(byte, COMMA, COLON) else BROKEN, False
        elif among(byte, OPEN_OBJECT, OPEN_ARRAY):
            at, depth = at + 1 if depth < max_depth else TOO_DEEP, depth + 1
        elif byte == QUOTE:
            at, after_value = skip_string(data, at), True
        elif starts_with(data, at, NULL) or starts_with(data, at, TRUE):
            at, after_value = at + 4, True
        elif starts_with(data, at, FALSE):
            at, after_value = at + 5, True
        else:
            end = read_float(data, at)[1]
            at, after_value = end if end > at else BROKEN, True
        if at < 0 or not depth:
            return at


@subroutine
def next_member(data: Bytes, start: int, at: int) -> tuple[int, int]:
    """In the object at `start`, from there or from the end of a value: the places of the next key and its value.

    After the last member the key is `CLOSED`, and the second place is the object's end.
    """
    more, at = _next(data, start, at, OPEN_OBJECT)
    if more < 0:
        return more, at
    colon = skip_space(data, skip_string(data, at))
    return (at, skip_space(data, colon + 1)) if peek(data, colon) == COLON else (BROKEN, at)


@subroutine
def next_item(data: Bytes, start: int, at: int) -> tuple[int, int]:
    """As `next_member`, in an array: 0 and the place of the next item."""
    return _next(data, start, at, OPEN_ARRAY)


@inlined
def _next(data: Bytes, start: int, at: int, opening: int) -> tuple[int, int]:
    closing = opening + 2  # true of both kinds of bracket
    if at == start:
        if peek(data, at) != opening:
            return BROKEN, at
        at = skip_space(data, at + 1)
        return (CLOSED, at + 1) if peek(data, at) == closing else (0, at)
    at = skip_space(data, at)
    if peek(data, at) == COMMA:
        return 0, skip_space(data, at + 1)
    return (CLOSED, at + 1) if peek(data, at) == closing else (BROKEN, at)


@inlined
def read_number(data: Bytes, start: int) -> tuple[float, int]:
    """A number, bare or in quotes, and its end, which is `start` if there is none."""
    quoted = int(peek(data, start) == QUOTE)
    value, end = read_float(data, start + quoted)
    return value, end + quoted if end > start + quoted and (not quoted or peek(data, end) == QUOTE) else start
