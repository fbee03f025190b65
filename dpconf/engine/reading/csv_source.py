"""A CSV file's cells as text. PyArrow cuts them, from runs of whole records, so it never guesses where a row starts."""

import csv
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from dpconf.config.csv_header import LONGEST_ROW, open_csv, read_header
from dpconf.config.schema import Csv
from dpconf.engine.reading.quoting import ValidRecords
from dpconf.engine.reading.source import CellColumns, Need, batch_of

_PIECE = 1 << 19
#: With the mark that DOS programs put at the end of a file.
_SPACES = " \t\n\x1a"
#: Rows with up to so many trailing separators are read as fast as any.
_SPARE_CELLS = 8


_TOTAL_WORDS = ("total", "totals", "subtotal", "sub-total", "grand total", "sum")
_TOTAL_CELLS = [
    spelling + colon
    for word in _TOTAL_WORDS
    for spelling in dict.fromkeys((word, word.capitalize(), word.title(), word.upper()))
    for colon in ("", ":")
]


def _pieces(runs: Iterable[str]) -> Iterator[str]:
    held: list[str] = []
    length = 0
    for run in runs:
        held.append(run)
        length += len(run)
        if length >= _PIECE:
            yield "".join(held)
            held.clear()
            length = 0
    if held:
        yield "".join(held)


def _name(place: int) -> str:
    return f"c{place}"


def _all_equal(columns: Iterable[Any], cells: Iterable[str]) -> Any:
    trimmed = (pc.utf8_trim(column, _SPACES) for column in columns)
    return reduce(pc.and_, (pc.equal(column, pa.scalar(cell)) for column, cell in zip(trimmed, cells, strict=False)))


def _blanks(rows: int) -> Any:
    """The cells that short rows leave out. They must be what `_padded` gives, since other rows decide which is used."""
    return pa.repeat(pa.scalar(""), rows)


def _starts_blank(cells: Any) -> Any:
    return pc.less(cells, pa.scalar("!"))


class CsvSource:
    def __init__(
        self, path: Path, dialect: Csv, wanted: Collection[str], known: Collection[str], stack: ExitStack
    ) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
        file = stack.enter_context(open_csv(path, dialect.encoding))
        self.name = str(path)
        self.paths = [path]
        header = read_header(file, self.name, dialect.delimiter, wanted, known)
        if len(header.names) == 1 and dialect.decimal == "comma" and not dialect.delimiter:
            header = header._replace(delimiter=";")
        self.names = header.names
        self.delimiter: str | None = header.delimiter
        self._delimiter = header.delimiter
        self._width = len(header.names)
        self._records = ValidRecords(file, header, multiline=dialect.multiline, can_seek=path.is_file())
        self.skipped = self._records.skipped
        #: The header, its titles and a blank line.
        self._not_rows = [self._padded(list(cells)) for cells in (*header.headings, [])]
        self._needs: Collection[Need] = ()

    @property
    def _starts_with_id(self) -> bool:
        return Need(0, "id") in self._needs

    def column(self, need: Need) -> "pa.Field[Any]":
        return pa.field(_name(need.place), pa.string())

    def _padded(self, cells: list[str]) -> list[str]:
        return cells[: self._width] + [""] * (self._width - len(cells))

    def _parsed(self, content: bytes, width: int, places: Iterable[int]) -> tuple[pa.Table, list[str]]:
        """These columns of the records that have `width` cells, and the text of the other records."""
        others: list[str] = []

        def set_aside(record: Any) -> Any:
            others.append(record.text)
            return "skip"

        names = [_name(place) for place in range(width)]
        table = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=self._delimiter, newlines_in_values=b'"' in content, invalid_row_handler=set_aside
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[place] for place in sorted({*places}) if place < width],
            ),
        )
        return table, others

    def _may_hold_other_lines(self, first_cells: Any) -> bool:
        """A quick test that never misses what `_only_rows` would drop."""
        suspects = pc.is_in(first_cells, pa.array([*(cells[0] for cells in self._not_rows), *_TOTAL_CELLS]))
        return any(pc.any(found).as_py() for found in (_starts_blank(first_cells), suspects))

    def _without_totals(self, table: pa.Table) -> pa.Table:
        """Such a row depends on every unit. Total can also be a name, so it must stand for an id or beside a blank."""
        is_total = pc.is_in(table.column(0), pa.array(_TOTAL_CELLS))
        if not self._starts_with_id:
            blanks = (_all_equal([column], [""]) for column in table.columns[: self._width])
            is_total = pc.and_(is_total, reduce(pc.or_, blanks))
        rows = table.filter(pc.invert(is_total))
        self.skipped["totals"] += len(table) - len(rows)
        return rows

    def _only_rows(self, table: pa.Table) -> pa.Table:
        for place in range(table.num_columns, self._width):
            table = table.append_column(_name(place), _blanks(len(table)))
        for cells in self._not_rows:
            is_same = _all_equal(table.columns, cells)
            if cells[0]:
                first = table.column(0)
                is_same = pc.and_(is_same, pc.or_(pc.equal(first, pa.scalar(cells[0])), _starts_blank(first)))
            table = table.filter(pc.invert(is_same))
        return self._without_totals(table)

    def _without_wide_rows(self, table: pa.Table) -> pa.Table:
        """With more cells than names, none can be told apart. That matters only if one is read."""
        spare = [_name(place) for place in range(self._width, self._width + _SPARE_CELLS)]
        columns = [table.column(name) for name in spare if name in table.column_names]
        if not columns or not self._needs:
            return table
        fitting = table.filter(_all_equal(columns, [""] * len(columns)))
        self.skipped["too wide"] += len(table) - len(fitting)
        return fitting

    def _is_note(self, cells: list[str]) -> bool:
        """Words on a line of their own, such as a footer."""
        return len(cells) == 1 < self._width and (" " in cells[0].strip() or cells[0].startswith(("#", "sep=", "```")))

    def _ragged(self, records: list[str]) -> pa.Table:
        """PyArrow reads records of one width only."""
        rows = []
        for cells in csv.reader(records, delimiter=self._delimiter):
            if self._needs and "".join(cells[self._width :]).strip(_SPACES):
                self.skipped["too wide"] += 1
            elif self._is_note(cells):
                self.skipped["note"] += 1
            else:
                rows.append(self._padded(cells))
        columns = ([row[place] for row in rows] for place in range(self._width))
        return pa.table({_name(place): pa.array(column, pa.string()) for place, column in enumerate(columns)})

    def _likely_width(self, piece: str) -> int:
        """It decides only how fast the piece is read."""
        first = next(csv.reader([piece[: piece.index("\n")]], delimiter=self._delimiter), [])
        return len(first) if 1 < len(first) <= self._width + _SPARE_CELLS else self._width

    def _tables(self, piece: str, places: Collection[int]) -> Iterator[pa.Table]:
        content = piece.encode(errors="replace")
        width = self._likely_width(piece)
        table, others = self._parsed(content, width, [0, *places, *range(self._width, width)])
        if self._may_hold_other_lines(table.column(0)):
            table, _ = self._parsed(content, width, range(width))
            yield self._only_rows(self._without_wide_rows(table))
        else:
            yield self._without_wide_rows(table)
        if others:
            yield self._only_rows(self._ragged(others))

    def batches(self, layout: CellColumns) -> Iterator[pa.RecordBatch]:
        self._needs = layout.keys()
        places = {need.place for need in layout}
        for piece in _pieces(self._records):
            for table in self._tables(piece, places):
                for rows in table.to_batches():
                    columns = dict(zip(rows.schema.names, rows.columns, strict=True))
                    left_out = {_name(place): _blanks(len(rows)) for place in places if _name(place) not in columns}
                    yield batch_of(layout, columns | left_out, len(rows))
