"""Open a file or a frame for a config. That reads its header or schema, and no row."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
from sqlglot import exp

from dpconf.config.csv_header import doubtful_id_names, id_names
from dpconf.config.schema import Csv, Dataset
from dpconf.engine.fields import Field
from dpconf.engine.reading import selection
from dpconf.engine.reading.columns import named_unit_column, places_of
from dpconf.engine.reading.conversions import Converter
from dpconf.engine.reading.csv_source import CsvSource
from dpconf.engine.reading.pandas_source import PandasSource
from dpconf.engine.reading.selection import CELLS, MOST_TRIED, Selection
from dpconf.engine.reading.source import CellSource, Need, Use, schema_of
from dpconf.engine.reading.typed_sources import (
    ArrowSource,
    ParquetSource,
    TypedSource,
    has_parquet_ending,
)
from dpconf.engine.reading.values import ValueReader, ValueSelector
from dpconf.engine.sql import Dialect, Sql
from dpconf.support.errors import InputError, Problem, bad

#: A path keeps only one slash of an address's two.
_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+:[/\\]")


class _Stream:
    """Shows DuckDB the bare stream. Given a reader, it would read ahead without limit."""

    def __init__(self, schema: pa.Schema, batches: Iterator[pa.RecordBatch]) -> None:
        self._schema = schema
        self._batches = batches

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        reader: Any = pa.RecordBatchReader.from_batches(self._schema, self._batches)
        return reader.__arrow_c_stream__()


class Reading:
    """All that can be refused is refused by the constructor, from the config and the header alone."""

    def __init__(self, source: CellSource, unit: str, dataset: Dataset, fields: list[Field]) -> None:
        self.source = source
        self.name = source.name
        self.fields = fields
        self.values = ValueReader(dataset, source.delimiter, source.name)
        uses = [use for field in fields for use in self.values.uses(field)]
        studied = [*(column for column, _ in uses), *dataset.columns]
        self.unit_column = dataset.unit_column or named_unit_column(source, unit, studied)
        if self.unit_column:
            uses.insert(0, (self.unit_column, "id"))
        self._places = places_of([column for column, _ in uses], source)
        needs = [Need(self._places[column], use) for column, use in uses]
        self._layout = {need: source.column(need) for need in needs}
        self.schema = schema_of(self._layout)
        self.converter = Converter(source.names, self._layout)
        for column, use in uses:
            if use == "number":
                self.values.notation(column)  # it may refuse
        self._categories = [found for field in fields for found in self.values.looked_up(field)]

    @property
    def doubted_dates(self) -> list[str]:
        """The columns of text in which 03/04/2024 would be no date."""
        source = self.source
        doubted = self.values.doubted_dates(self.fields)
        return [
            name for name in doubted if not isinstance(source, TypedSource) or source.holds_text(self._places[name])
        ]

    @property
    def warnings(self) -> list[str]:
        """No row may decide whether they are given, so they are given even where no row is in doubt."""
        return [
            f"Nothing says whether 03/04/2024 in '{column}' is 3 April or March 4, so any row with such a date "
            "counts as having none. Set dataset.csv.dates to day-first or month-first; or to year-first for 2024-04-03."
            for column in self.doubted_dates
        ]

    def unreadable(self) -> InputError:
        """An engine's own errors can quote a row, so this is raised in their place."""
        fix = "Check that the file is whole, and that the temporary folder has room."
        return InputError(Problem("it could not be read to its end", fix, file=self.name))

    def batches(self) -> Iterator[pa.RecordBatch]:
        """The relation `CELLS`. It can be read once."""
        return self.source.batches(self._layout)

    def attach(self, db: Any, *, keep: bool = False) -> None:
        """Give DuckDB the relation `CELLS`, to scan once; or, to `keep` in memory, as often as it likes."""
        if any(max(len(found.exact), len(found.loose)) > MOST_TRIED for found in self._categories):
            # Not knowing a stream's length, DuckDB would hold all its rows and scan the categories.
            db.execute("SET disabled_optimizers = 'build_side_probe_side'").fetchall()
        batches = self.batches()
        db.register(CELLS, pa.Table.from_batches(batches, self.schema) if keep else _Stream(self.schema, batches))

    def _cell(self, column: str, use: Use) -> Sql:
        return exp.column(self._layout[Need(self._places[column], use)].name)

    def _unit(self, dialect: Dialect) -> Sql:
        if not (name := self.unit_column):
            return exp.convert("")
        return selection.unit_id(self._cell(name, "id"), self.values.id_codes(name), dialect)

    def _selector(self, query: Selection) -> ValueSelector:
        def cell(column: str, use: Use) -> tuple[Sql, bool]:
            found = self._cell(column, use)
            return found, self.schema.field(found.name).type == pa.string()

        return ValueSelector(self.values, query, cell)

    def _values(self, query: Selection) -> dict[str, Sql]:
        return {f"f{place}": self._selector(query).value(field) for place, field in enumerate(self.fields)}

    def select(self, dialect: Dialect) -> exp.Select:
        """The columns `unit`, `f0`, `f1`, …, one for each field. NULL is what cannot be read."""
        query = Selection(dialect)
        return query.select({"unit": self._unit(dialect)} | self._values(query))

    def select_to_store(self, dialect: Dialect) -> exp.Select:
        """The same in narrow types, and with the columns of `split_id` for `unit`, or none if there are no ids."""
        name = self.unit_column
        ids = selection.split_id(self._cell(name, "id"), self.values.id_codes(name), dialect) if name else {}
        query = Selection(dialect)
        values = zip(self._values(query).items(), self.fields, strict=True)
        return query.select(ids | {name: selection.narrowest(value, field) for (name, value), field in values})

    def select_beside_cell(self, field: Field) -> exp.Select:
        """For a rehearsal in DuckDB: the `unit`, the `value` of a field of one column, and the `cell` behind it."""
        query = Selection("duckdb")
        cell = self._cell(*self.values.uses(field)[0])
        return query.select({"unit": self._unit("duckdb"), "value": self._selector(query).value(field), "cell": cell})


def _open_frame(frame: Any) -> CellSource:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(frame, pandas.DataFrame):
        return PandasSource(frame)
    if hasattr(frame, "collect_schema") and hasattr(frame, "collect"):  # a lazy Polars frame
        return ArrowSource(frame.collect())
    try:
        return ArrowSource(frame)
    except (TypeError, pa.ArrowInvalid):
        fix = "Pass a path, or a pandas, Polars, Arrow or Spark frame."
        raise bad("data", f"is a {type(frame).__name__}, not a table", fix) from None


def _open_path(
    path: Path, dialect: Csv, wanted: Collection[str], known: Collection[str], stack: ExitStack
) -> CellSource:
    if _ADDRESS.match(str(path)):
        # It is not repeated, since an address can hold a password.
        raise bad("data", "is a URL, and only local files are read", "Download it, and give its path.")
    if has_parquet_ending(path) or os.path.isdir(path):  # noqa: PTH112
        return ParquetSource(path)
    return CsvSource(path, dialect, wanted, known, stack)


@contextmanager
def open_reading(data: object, unit: str, dataset: Dataset, fields: Iterable[Field]) -> Iterator[Reading]:
    """`data` is the path of a CSV file, a Parquet file or a folder of those; or a pandas, Polars or Arrow frame."""
    distinct = list(dict.fromkeys(fields))
    wanted = [*filter(None, [dataset.unit_column]), *(column for field in distinct for column in field.columns)]
    known = ["id", *dataset.columns, *id_names(unit), *doubtful_id_names(unit)]
    with ExitStack() as stack:
        if isinstance(data, str | os.PathLike):
            source = _open_path(Path(data), dataset.csv, wanted, known, stack)
        else:
            source = _open_frame(data)
        yield Reading(source, unit, dataset, distinct)
