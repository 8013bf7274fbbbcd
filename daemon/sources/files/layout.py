"""Which column of a table is what."""

import re
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tidegauge.errors import InputError
from tidegauge.sources.files.account import Account, quoted
from tidegauge.sources.files.instants import DATE
from tidegauge.sources.files.numbers import NOTHING, share_of_numbers
from tidegauge.sources.files.options import ReadOptions
from tidegauge.sources.files.table import Rows, Table, is_text, matches, trimmed

# Each list has the best name first. Names are compared in lower case, without spaces, marks or a remark in brackets.
TIME_NAMES = ["timestamp", "time", "datetime", "date", "ts", "ds", "dt", "t", "epoch", "unixtime", "eventtime"]
TIME_NAMES += [
    "createdat",
    "zeitstempel",
    "zeit",
    "datum",
    "fecha",
    "period",
    "day",
    "week",
    "month",
    "quarter",
    "year",
]
_TIME_LIKE = re.compile(
    r"^(time(stamp)?|date(time)?|ts|epoch|unix(time)?)(utc|local|[mun]?s|millis|seconds)$|timestamp"
)
_SERIES_NAMES = ["series", "seriesname", "seriesid", "metric", "metricname", "uniqueid", "kpiid", "field", "name"]
_VALUE_NAMES = ["value", "y", "val", "values", "metricvalue"]
_REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description", "weekday", "dayofweek"}
_KEY = re.compile(r"(?i:(^|[\s_.-])(id|code|port|shard|partition|status|store|zip|sku))$|[a-z]I[dD]$")
_ROW_NUMBER = re.compile(r"|unnamed\d+|indexlevel\d+|index|row|no|id")
_CLOCK = r"^\d\d?:\d\d"
_SURVEYED_ROWS = 500


def simplified(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"\s*[(\[].*[)\]]$", "", name.lower()))


def time_rank(name: str) -> int | None:
    """How good a name this is for the time column; lower is better."""
    key = simplified(name)
    return TIME_NAMES.index(key) if key in TIME_NAMES else len(TIME_NAMES) if _TIME_LIKE.search(key) else None


@dataclass
class Layout:
    """Places of columns. A series is named by its `series` cell, or else by the header of its value column."""

    time: list[int]
    """One column, or a date and a time of day, or year, month, day and so on."""
    series: int | None = None
    truth: int | None = None
    values: list[int] = field(default_factory=list)
    labels: list[int] = field(default_factory=list)


def find_layout(table: Table, rows: Rows, options: ReadOptions, account: Account) -> Layout:
    spread = np.unique(np.linspace(0, len(rows) - 1, _SURVEYED_ROWS).astype(np.int64))
    ignored = {name.lower() for name in options.ignore}
    unwanted = {i for i, name in enumerate(table.header) if name.lower() in ignored}
    free: dict[int, pa.Array] = {}
    for i, cells in enumerate(rows.columns):
        if pa.types.is_nested(cells.type):
            account.note(f"Column {quoted(table.header[i])} is not used: it holds lists or objects.")
        elif i not in unwanted | table.label_columns:
            free[i] = cells.take(spread)

    layout = Layout(_find_time(table, free, options.time_column), labels=sorted(table.label_columns - unwanted))
    for i in layout.time:
        del free[i]

    def claim(names: list[str]) -> int | None:
        found = [i for name in names for i in free if re.sub(r"[\s_]+", "", table.header[i].lower()) == name]
        return found[0] if found else None

    layout.truth = claim(["label"])
    free.pop(layout.truth, None)  # type: ignore[arg-type]
    value, series = claim(_VALUE_NAMES), claim(_SERIES_NAMES)
    kinds = {i: _kind(cells) for i, cells in free.items()}
    numeric = [i for i in free if kinds[i] == "number" and i != series]
    named_outright = series is not None and simplified(table.header[series]) == "series"
    if value is None and named_outright and kinds[series] == "text" and len(numeric) == 1:  # type: ignore[index]
        value = numeric[0]
    if value is not None and series is not None and (kinds[series] != "number" or _whole(free[series])):
        layout.series, layout.values = series, [value]
        del free[series], free[value]

    for i, cells in free.items():
        role = "value" if i == value else _role(table.header[i], cells, kinds[i], layout.series is not None)
        if role == "key":
            role = "label" if _tells_rows_apart(rows, layout, i, kinds) else "the values are in another column"
        if role in ("value", "label"):
            (layout.values if role == "value" else layout.labels).append(i)
        elif table.header[i] or kinds[i] != "empty":
            account.note(f"Column {quoted(table.header[i] or i + 1)} is not used: {role}.")
    if not layout.values and not options.count_rows:
        raise InputError(
            f"{table.name}: no column holds numbers (to count the rows, give --aggregate count and --step). "
            f"The columns are {_listed(table)}"
        )
    return layout


def _listed(table: Table) -> str:
    return ", ".join(map(quoted, table.header[:10])) + (" and more" if len(table.header) > 10 else "")


def _mostly(cells: pa.Array, pattern: str) -> bool:
    if pa.types.is_nested(cells.type) or pa.types.is_duration(cells.type):
        return False
    cells = trimmed(cells)
    return bool(2 * matches(cells, pattern).sum() > (~matches(cells, NOTHING)).sum())


def _kind(cells: pa.Array) -> str:
    if pa.types.is_duration(cells.type):
        return "number"
    if pa.types.is_temporal(cells.type):
        return "time"
    share = share_of_numbers(cells)
    if share is None:
        return "empty"
    if share >= 0.5:
        return "number"
    return "time" if _mostly(cells, DATE) else "number" if _mostly(cells, "^(true|false)$") else "text"


def _whole(cells: pa.Array) -> bool:
    return _mostly(cells, r"^\d+$")


def _counts_rows(cells: pa.Array) -> bool:
    return _whole(cells) and len(cells.unique()) > 0.9 * len(cells)


def _role(name: str, cells: pa.Array, kind: str, long: bool) -> str:
    """`value`, `label`, `key` for whole numbers that may be a label, or else why the column is not used."""
    key = simplified(name)
    if kind == "time" or (time_rank(name) is not None and kind == "number" and _mostly(cells, r"^\d{10}")):
        return "another column has the time"
    if key in _REMARKS or (key in TIME_NAMES[-5:] and (kind == "text" or _whole(cells))):
        return "it describes rows, not series"
    if not name.strip() or (_ROW_NUMBER.fullmatch(key) and key and _counts_rows(cells)):
        return "it has no name" if not name.strip() else "it numbers the rows"
    if kind == "text":
        sparse = not long and matches(trimmed(cells), NOTHING).mean() > 0.9
        return "it has text in only a few rows" if sparse else "label"
    if kind == "empty":
        return "label" if long else "value"
    if _KEY.search(name) and _whole(cells) and (long or "status" not in key) and not _counts_rows(cells):
        return "label"
    if long:
        return "key" if _whole(cells) else "the values are in another column"
    return "value"


def _tells_rows_apart(rows: Rows, layout: Layout, column: int, kinds: dict[int, str]) -> bool:
    keys = {*layout.time, *layout.labels, *(i for i, kind in kinds.items() if kind == "text")}
    keys |= set() if layout.series is None else {layout.series}
    cells = pa.table({str(i): rows.columns[i] for i in keys | {column}})
    without = cells.group_by([str(i) for i in keys]).aggregate([]).num_rows
    few = 2 * len(rows.columns[column].unique()) <= len(rows)
    return few and bool(cells.group_by(cells.column_names).aggregate([]).num_rows > 1.2 * without)


def _find_time(table: Table, free: dict[int, pa.Array], chosen: str | None) -> list[int]:
    keys = {simplified(table.header[i]): i for i in reversed(free)}
    ranked = sorted((rank, i) for i in free if (rank := time_rank(table.header[i])) is not None)
    named = [i for _, i in ranked]
    if chosen is not None:
        if not (found := [i for i in free if table.header[i].lower() == chosen.lower()]):
            raise InputError(f"{table.name}: there is no column {quoted(chosen)}. The columns are {_listed(table)}")
        return found[:1]

    def dated(i: int) -> bool:
        kind = free[i].type
        return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or (is_text(free[i]) and _mostly(free[i], DATE))

    def epoch(i: int) -> bool:
        return _mostly(free[i], r"^[12]\d{9}(\d{3}){0,3}(\.\d+)?$|^1\.\d+e\+(09?|9|12|15|18)$")

    best = next((i for i in named if dated(i) or epoch(i)), None)
    best = next((i for i in free if dated(i)), None) if best is None else best
    if best is not None:
        clocks = [i for i in free if i != best and re.search("time|zeit|hour|heure|hora", table.header[i].lower())]
        clocks = [i for i in clocks if _mostly(free[i], _CLOCK)]
        if not _mostly(free[best], r"\d:\d\d") or _mostly(free[best], r"^\S+[ T]00:00:00[.0]*$"):
            hours = [keys["hour"]] if "hour" in keys and _whole(free[keys["hour"]]) else []
            return [best, *(clocks or hours)[:1]] if dated(best) else [best]
        return [best]
    parts = [keys.get(name) for name in ("year", "month", "day", "hour", "minute", "second", "")]
    if (count := [*parts[:-1], None].index(None)) >= 2:
        return [i for i in parts[:count] if i is not None]
    if found := named or [i for i in list(free)[:1] if epoch(i)]:
        return found[:1]
    raise InputError(
        f"{table.name}: no column holds dates or has a name such as timestamp, time or date. "
        f"Name one with --time-column. The columns are {_listed(table)}"
    )


def time_cells(rows: Rows, layout: Layout) -> pa.Array:
    """The time of each row as one cell."""
    if len(layout.time) == 1:
        return rows.columns[layout.time[0]]
    parts = [trimmed(rows.columns[i]) for i in layout.time]
    if matches(parts[0][:_SURVEYED_ROWS], DATE).any():
        date = pc.replace_substring_regex(parts[0], r"[ T]00:00:00[.0]*$", "")
        return pc.binary_join_element_wise(date, pc.replace_substring_regex(parts[1], r"^(\d\d?)$", r"\1:00"), " ")
    year, month, day, *clock = [pc.utf8_lpad(part, 2, "0") for part in parts] + ["01", "00", "00", "00"][
        len(parts) - 2 :
    ]
    date = pc.binary_join_element_wise(year, month, day, "-")
    return pc.binary_join_element_wise(date, pc.binary_join_element_wise(*clock, ":"), " ")
