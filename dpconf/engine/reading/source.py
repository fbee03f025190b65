"""What every kind of input offers: its column names at once, and its cells when asked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

#: An instant is a label, but that a timestamp with a time zone is written in UTC and says so.
Use = Literal["id", "label", "instant", "number", "presence"]
Skipped = Literal["too wide", "too long", "note", "totals"]


class Need(NamedTuple):
    """A column, by its place in the header, and what its cells are taken for."""

    place: int
    use: Use


#: Each need's column among the cells. Needs that are served by the same text share one.
CellColumns = Mapping[Need, "pa.Field[Any]"]


class CellSource(Protocol):
    #: For messages.
    name: str
    paths: list[Path]
    names: list[str]
    #: Only text files have one.
    delimiter: str | None
    #: How many lines were not rows, by cause. It depends on the rows, so only a rehearsal may look.
    skipped: Counter[Skipped]

    def column(self, need: Need) -> "pa.Field[Any]":
        """It holds text or doubles. Raises `InputError` if the column's type cannot serve."""

    def batches(self, layout: CellColumns) -> Iterator[pa.RecordBatch]:
        """The rows, in the schema `schema_of(layout)`."""


def schema_of(layout: CellColumns) -> pa.Schema:
    """With no column needed there is still one, since an engine cannot count the rows of none."""
    return pa.schema(list(dict.fromkeys(layout.values())) or [pa.field("nothing", pa.bool_())])


def batch_of(layout: CellColumns, columns: Mapping[str, Any], rows: int) -> pa.RecordBatch:
    schema = schema_of(layout)
    arrays = [columns[field.name] if layout else pa.nulls(rows).cast(field.type) for field in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)
