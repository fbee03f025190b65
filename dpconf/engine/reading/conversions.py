"""Typed columns as text or doubles. The type alone decides whether one is refused, and no value can raise."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from dpconf.config.csv_header import LONGEST_ROW, MARK_BAD_BYTES
from dpconf.engine.reading.source import CellColumns, Use, batch_of

_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY = 86_400
#: In seconds: the years 1 to 9999, less a day for the time zone.
_EARLIEST = -62_135_596_800 + _DAY
_LATEST = 253_402_300_800 - _DAY
_FAMILIES: dict[str, tuple[Callable[[Any], bool], ...]] = {
    "nothing": (types.is_null,),
    "text": (types.is_string, types.is_large_string, types.is_string_view),
    "bytes": (types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary),
    "numbers": (types.is_integer, types.is_floating, types.is_decimal),
    "booleans": (types.is_boolean,),
    "dates": (types.is_date,),
    "timestamps": (types.is_timestamp,),
    "times of day": (types.is_time,),
    "durations": (types.is_duration, types.is_interval),
}
_LABELS = {"nothing", "text", "bytes", "UUIDs", "numbers", "booleans", "dates", "timestamps", "times of day"}
_SERVING = {
    "id": _LABELS,
    "label": _LABELS,
    "instant": _LABELS,
    "number": {"nothing", "text", "bytes", "numbers", "booleans"},
}


def _plain_type(kind: Any) -> Any:
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType) and not kind.extension_name.startswith("pandas."):
        return _plain_type(kind.storage_type)
    return kind


def family(kind: Any) -> str:
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return "UUIDs"
    plain = _plain_type(kind)
    return next((name for name, tests in _FAMILIES.items() if any(test(plain) for test in tests)), "composite values")


def converted_type(kind: Any, use: Use) -> pa.DataType | None:
    """None if the type cannot serve. A duration is no number, since nothing says in which unit the bounds are."""
    if use != "presence" and family(kind) not in _SERVING[use]:
        return None
    if use == "label" and family(kind) == "timestamps":
        try:
            _timestamps(pa.array([0], _plain_type(kind)))
        except pa.ArrowInvalid:  # a time zone that this machine does not know
            return None
    return pa.float64() if use == "number" and family(kind) not in ("text", "bytes") else pa.string()


def _plain(column: Any) -> Any:
    if types.is_dictionary(column.type):
        labels = _plain(column.dictionary)
        is_view = types.is_string_view(labels.type) or types.is_binary_view(labels.type)  # which `take` cannot do
        if family(labels.type) == "text":
            labels = labels.cast(pa.large_string())
        elif is_view:
            labels = labels.cast(pa.large_binary())
        return labels.take(column.indices)
    return _plain(column.storage) if isinstance(column.type, pa.BaseExtensionType) else column


def _only(column: Any, where: Any) -> Any:
    return pc.if_else(where, column, pa.scalar(None, column.type))


def _bytes(column: Any) -> Any:
    raw = column.cast(pa.large_binary())
    return _only(raw, pc.less_equal(pc.binary_length(raw), pa.scalar(LONGEST_ROW))) if raw.nbytes > LONGEST_ROW else raw


def _decoded(column: Any) -> Any:
    """A bad byte spoils its own cell, not the file."""
    raw = _bytes(column)
    try:
        return raw.cast(pa.string())
    except pa.ArrowInvalid:
        cells = [None if cell is None else cell.decode(errors=MARK_BAD_BYTES) for cell in raw.to_pylist()]
        return pa.array(cells, pa.string())


def _hexadecimal(column: Any) -> Any:
    raw = _bytes(column)
    _, offsets, content = raw.buffers()
    ends = np.frombuffer(offsets, np.int64)[raw.offset : raw.offset + len(raw) + 1]
    digits = memoryview(content or b"")[ends[0] : ends[-1]].hex().encode()
    buffers = [None, pa.py_buffer(((ends - ends[0]) * 2).data), pa.py_buffer(digits)]
    return _only(pa.Array.from_buffers(pa.large_string(), len(raw), buffers), raw.is_valid())


def _ticks(column: Any) -> Any:
    return column.view(pa.int32() if column.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def _between(column: Any, low: int, high: int) -> Any:
    """The others become missing."""
    ticks = _ticks(column)
    limit = 2**63 - _DAY * 10**9
    is_late_enough = pc.greater_equal(ticks, pa.scalar(max(low, -limit)))
    return _only(column, pc.and_(is_late_enough, pc.less(ticks, pa.scalar(min(high, limit)))))


def _without_zero_fraction(text: Any) -> Any:
    return pc.replace_substring_regex(text, r"\.0+$|(\.\d*[1-9])0+$", r"\1")


def _timestamps(column: Any) -> Any:
    """In their own time zone. Midnight is written as the day."""
    second = _TICKS_A_SECOND[column.type.unit]
    distinct = _between(column, _EARLIEST * second, _LATEST * second).dictionary_encode()
    text = _without_zero_fraction(pc.local_timestamp(distinct.dictionary).cast(pa.string()))
    return pc.replace_substring_regex(text, " 00:00:00$", "").take(distinct.indices)


def _instants(column: Any) -> Any:
    second = _TICKS_A_SECOND[column.type.unit]
    in_utc = _between(column, _EARLIEST * second, _LATEST * second).cast(pa.timestamp(column.type.unit))
    return pc.binary_join_element_wise(in_utc.cast(pa.string()), pa.scalar("Z"), pa.scalar(""))


def _dates(column: Any) -> Any:
    ticks_a_day = 1 if types.is_date32(column.type) else _DAY * 1000
    return _between(column, _EARLIEST // _DAY * ticks_a_day, _LATEST // _DAY * ticks_a_day).cast(pa.string())


def _numerals(column: Any) -> Any:
    if types.is_decimal(column.type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"^0E-\d+$", "0")
    if not types.is_floating(column.type):
        return column.cast(pa.string())
    if types.is_float16(column.type):
        distinct = column.cast(pa.float32()).dictionary_encode()
        shortest = [float(str(np.float16(value))) for value in distinct.dictionary.to_pylist()]
        column = pa.array(shortest, pa.float64()).take(distinct.indices)
    # A whole number is written as an integer column would have it, so that a label is the same in every part.
    is_whole = pc.and_(pc.equal(pc.floor(column), column), pc.less(pc.abs(column), pa.scalar(2.0**63)))
    whole = _only(column, is_whole).cast(pa.int64(), safe=False).cast(pa.string())
    return pc.coalesce(whole, _only(column, pc.invert(pc.is_nan(column))).cast(pa.string()))


def _labels(column: Any, kind: str) -> Any:
    match kind:
        case "text" | "bytes":
            return _decoded(column)
        case "UUIDs":
            return pa.array([cell and str(UUID(bytes=cell)) for cell in column.to_pylist()], pa.string())
        case "numbers":
            return _numerals(column)
        case "dates":
            return _dates(column)
        case "timestamps":
            return _timestamps(column)
        case "times of day":
            day = _DAY * _TICKS_A_SECOND[column.type.unit]
            return _without_zero_fraction(_between(column, 0, day).cast(pa.string()))
    return column.cast(pa.string())


def converted(typed: Any, use: Use) -> Any:
    """The column as the cells that this use reads."""
    kind = family(typed.type)
    column = _plain(typed)
    if use == "presence" and kind not in ("text", "bytes"):
        return pc.if_else(column.is_null(nan_is_null=True), pa.scalar(None, pa.string()), pa.scalar("x"))
    if use == "number" and kind not in ("text", "bytes"):
        # Through its digits, a decimal becomes the same double as in a CSV file.
        exact = column.cast(pa.string()) if types.is_decimal(column.type) else column
        return exact.cast(pa.float64(), safe=False)
    if use in ("id", "presence") and kind in ("bytes", "UUIDs"):
        return _hexadecimal(column)
    if use == "id" and kind in ("dates", "timestamps", "times of day"):
        return _ticks(column)
    if use == "instant" and kind == "timestamps" and column.type.tz:
        return _instants(column)
    return _labels(column, kind)


@dataclass(frozen=True)
class Converter:
    """Turns rows with the source's own names and types into cells. It can be sent to another process."""

    names: list[str]
    layout: CellColumns

    def __call__(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        columns = {}
        for need, field in self.layout.items():
            columns[field.name] = converted(rows.column(self.names[need.place]), need.use).cast(field.type)
        return batch_of(self.layout, columns, len(rows))
