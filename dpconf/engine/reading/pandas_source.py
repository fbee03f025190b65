"""A pandas frame.

One odd cell makes pandas hold a whole column as Python objects. So each object is read just as a column of its own type
would be, and that cell changes no other.
"""

import math
import re
import sys
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from dpconf.config.csv_header import MARK_BAD_BYTES
from dpconf.engine.reading.conversions import converted
from dpconf.engine.reading.source import CellColumns, Use, batch_of
from dpconf.engine.reading.typed_sources import BATCH_ROWS, TypedSource

_TRAILING_ZEROS = re.compile(r"(\.\d*[1-9])0+$")


def _without_point(number: float) -> str:
    """1.25 as 125e-2, which no setting for the decimal mark can read in another way."""
    if not math.isfinite(number):
        return str(number)
    is_negative, digits, exponent = Decimal(repr(number)).as_tuple()
    return f"{'-' * is_negative}{''.join(map(str, digits))}e{exponent}"


def _spelt(cell: object, use: Use) -> str:
    match cell:
        case str():
            return str(cell)
        case bytes():
            return cell.decode(errors=MARK_BAD_BYTES)
        case bool() | np.bool_():
            return str(int(cell)) if use == "number" else str(cell).lower()
        case float() if use == "number":
            return _without_point(float(cell))
        case datetime() | time() if use == "label" or (use == "instant" and not cell.tzinfo):
            as_written = str(cell.replace(tzinfo=None))
            return _TRAILING_ZEROS.sub(r"\1", as_written).removesuffix(" 00:00:00")
    return str(cell)


def _as_text(cell: object, use: Use) -> bytes | None:
    try:
        return _spelt(cell, use).encode(errors="surrogatepass")
    except ValueError:  # Python will not write out an integer of thousands of digits
        return None


def _from_objects(objects: list[object], use: Use) -> Any:
    """Arrow would guess one type from all the rows, and raise if they differ. So each becomes text by itself."""
    if use != "number":
        floats = pa.array([cell for cell in objects if isinstance(cell, float)], pa.float64())
        numerals = iter(converted(floats, "label").to_pylist())
        objects = [next(numerals) if isinstance(cell, float) else cell for cell in objects]
    cells = [None if cell is None else _as_text(cell, use) for cell in objects]
    return pa.array(cells, pa.large_binary()).view(pa.large_string())


def _from_pandas(series: Any, use: Use) -> Any:
    values = getattr(series.dtype, "categories", series)
    holds_objects = values.dtype == object or getattr(values.dtype, "storage", None) == "python"
    if not holds_objects:
        try:
            pa.array(series.iloc[:0], from_pandas=True)
        except (pa.ArrowException, TypeError):  # a type that Arrow lacks
            holds_objects = True
    if holds_objects or str(values.dtype).startswith(("period", "interval")):
        # Row by row, pandas would write every band's ends as floats as soon as one row has no band.
        objects = series if values is series else (values[code] if code >= 0 else None for code in series.cat.codes)
        return _from_objects(
            [None if absent else cell for cell, absent in zip(objects, series.isna(), strict=True)], use
        )
    column = pa.array(series, from_pandas=True)
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _from_index(index: Any, level: int, use: Use) -> Any:
    """One level, in its own type. `reset_index` would infer a type from all the rows, and could round every id."""
    pandas = sys.modules["pandas"]
    if not isinstance(index, pandas.MultiIndex):
        return _from_pandas(pandas.Series(index.array, dtype=index.dtype), use)
    codes = index.codes[level]
    is_present = codes >= 0
    present = _from_index(index.levels[level].take(codes[is_present]), 0, use)
    return present.take(pa.array(np.cumsum(is_present) - 1, mask=~is_present))


class PandasSource(TypedSource):
    """The named levels of its index come before its columns."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        levels = enumerate(frame.index.names)
        self._levels = [level for level, name in levels if name is not None and name not in frame.columns]
        names = [*(frame.index.names[level] for level in self._levels), *frame.columns]
        empty = frame.iloc[:0]
        fields = [pa.field(str(name), self._column(empty, place, "label").type) for place, name in enumerate(names)]
        super().__init__("the frame", [pa.schema(fields)])

    def _column(self, rows: Any, place: int, use: Use) -> Any:
        if place < len(self._levels):
            return _from_index(rows.index, self._levels[place], use)
        return _from_pandas(rows.iloc[:, place - len(self._levels)], use)

    def batches(self, layout: CellColumns) -> Iterator[pa.RecordBatch]:
        for start in range(0, len(self._frame), BATCH_ROWS):
            rows = self._frame.iloc[start : start + BATCH_ROWS]
            columns = {}
            for need, field in layout.items():
                columns[field.name] = converted(self._column(rows, need.place, need.use), need.use).cast(field.type)
            yield batch_of(layout, columns, len(rows))
