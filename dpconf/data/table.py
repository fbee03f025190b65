"""A CSV or Parquet file as batches of whole units, in constant memory.

No message here depends on a row: DuckDB's own errors, which can quote one, are dropped.
"""

import glob
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from dpconf.config.csv_header import name_key, open_csv, read_header
from dpconf.config.schema import Dataset
from dpconf.data import cells
from dpconf.data.batch import BATCH_ROWS, PARTS, Batch, by_part
from dpconf.data.fields import Field, Groups
from dpconf.data.groups import NO_GROUP, GroupIndex
from dpconf.data.lines import plain_rows
from dpconf.errors import InputError, Problem, did_you_mean
from dpconf.files import unreadable

_SETTINGS: dict[str, Any] = {
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
}
_THREADS = min(pa.cpu_count(), 4)
T = TypeVar("T")


def _lines(piece: bytes, delimiter: str) -> pa.RecordBatch:
    """Each line ends in a delimiter, which is much cheaper than cutting its line break off."""
    offsets = np.append(0, np.flatnonzero(np.frombuffer(piece, np.uint8) == ord("\n")) + 1)
    buffers = [None, pa.py_buffer(offsets.data), pa.py_buffer(piece.replace(b"\n", delimiter.encode()))]
    return pa.RecordBatch.from_arrays([pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)], ["line"])


class _Stream:
    """Shows DuckDB the bare stream. Given the reader itself, it would read ahead without limit."""

    def __init__(self, pieces: Iterable[bytes], delimiter: str) -> None:
        self._schema, self._batches = _lines(b"", "").schema, (_lines(piece, delimiter) for piece in pieces)

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return pa.RecordBatchReader.from_batches(self._schema, self._batches).__arrow_c_stream__()  # type: ignore[no-untyped-call]


class Table:
    """Opening it reads the header alone. `map` reads the rows, once."""

    def __init__(self, path: Path, dataset: Dataset, fields: Iterable[Field]) -> None:
        self._path, self._dataset, self._fields = path, dataset, list(dict.fromkeys(fields))
        self._wanted = [*filter(None, [dataset.unit_column]), *(c for field in self._fields for c in field.columns)]
        self._delimiter, self._typed = ",", set[int]()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._db = stack.enter_context(duckdb.connect(config=_SETTINGS | {"threads": _THREADS}))
            self._db.execute("SET enable_progress_bar = false; SET streaming_buffer_size = '32MB'")
            self._places = self._find(self._open_parquet() if self._is_parquet() else self._open_csv(stack))
            self._db.execute(cells.macros(self._delimiter, self._dataset.csv.decimal))
            self.groups = {f: GroupIndex(f, self._delimiter) for f in self._fields if isinstance(f, Groups)}
            self._closing = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def _refuse(self, message: str, fix: str) -> InputError:
        return InputError(Problem(message, fix, file=str(self._path)))

    def _is_parquet(self) -> bool:
        if self._path.is_fifo():
            return False
        try:
            with self._path.open("rb") as file:
                return file.read(5) == b"PAR1\x15" or self._path.suffix.lower() in (".parquet", ".pq")
        except OSError as error:
            raise unreadable(self._path, error) from error

    def _open_parquet(self) -> list[str]:
        try:
            file = self._db.read_parquet(glob.escape(str(self._path.resolve())), hive_partitioning=False)
        except duckdb.Error:
            raise self._refuse("it is not a readable Parquet file", "Write it again.") from None
        file.create_view("file")
        self._typed = {place for place, kind in enumerate(file.types) if str(kind) != "VARCHAR"}
        self._source = cells.parquet_cells(len(file.columns), self._typed)
        return file.columns

    def _open_csv(self, stack: ExitStack) -> list[str]:
        dialect = self._dataset.csv
        file = stack.enter_context(open_csv(self._path, dialect.encoding))
        header = read_header(file, dialect.delimiter, self._wanted)
        self._db.register("lines", _Stream(plain_rows(file, header, dialect.multiline), header.delimiter))
        self._delimiter, self._source = header.delimiter, cells.split_lines(header)
        return header.names

    def _find(self, names: list[str]) -> dict[str, int]:
        places, problems = {}, []
        for column in dict.fromkeys(self._wanted):
            like = [place for place, name in enumerate(names) if name_key(name) == name_key(column)]
            like = [place for place in like if names[place] == column] or like
            if len(like) == 1:
                places[column] = like[0]
            else:
                problems.append((column, bool(like)))
        faults = []
        for column, repeated in problems:
            # Unless some name matches, the line may be a row, and a near miss would quote it.
            hint = did_you_mean(column, names) if places else ""
            fix = hint or "The first line must name the columns: remove any title above it, or correct the config."
            message = f"its header has {'more than one' if repeated else 'no'} column '{column}'"
            faults.append(Problem(message, "Rename one." if repeated else fix, file=str(self._path)))
        if faults:
            raise InputError(*faults)
        return places

    def _records(self, repeatable: bool) -> Iterator[pa.RecordBatch]:
        column = self._dataset.unit_column
        values = [f"{cells.unit(self._places[column]) if column else 'true'} AS unit"]
        values += [f"{cells.value(field, self._places, self._typed)} AS f{n}" for n, field in enumerate(self._fields)]
        query = (
            f"SELECT *, (hash(unit) % {PARTS})::UTINYINT AS part "
            f"FROM (SELECT {', '.join(values)} FROM ({self._source})) WHERE unit IS NOT NULL"
        )
        for records in self._db.sql(query + " ORDER BY ALL" * repeatable).to_arrow_reader(BATCH_ROWS):
            for number, field in enumerate(self._fields, 1):
                if isinstance(field, Groups):
                    encoded = records.column(number).dictionary_encode()
                    found = pa.array(map(self.groups[field].number, encoded.dictionary.to_pylist()), pa.int32())
                    records = records.set_column(
                        number, f"f{number - 1}", found.take(encoded.indices).fill_null(NO_GROUP)
                    )
            yield records

    def _batch(self, rows: pa.Table | pa.RecordBatch, random: np.random.Generator) -> Batch:
        fields: dict[Field, Any] = {}
        for number, field in enumerate(self._fields, 1):
            values = rows.column(number).to_numpy(zero_copy_only=False)
            is_group = isinstance(field, Groups)
            fields[field] = values.astype(np.int64) if is_group else np.where(np.isfinite(values), values, np.nan)
        if not self._dataset.unit_column:
            return Batch(np.arange(len(rows)), fields)
        units = pa.chunked_array(rows.column("unit")).combine_chunks().dictionary_encode().indices.to_numpy()
        return Batch(units.astype(np.int64), fields).shuffled(random)

    def _worked(self, work: Callable[[Batch], T], rows: pa.Table | pa.RecordBatch, random: np.random.Generator) -> T:
        return work(self._batch(rows, random))

    def map(self, work: Callable[[Batch], T], random: np.random.Generator, *, repeatable: bool = False) -> Iterator[T]:
        """`work` on each batch, a few at once. A row without a unit is left out, since nothing could bound it."""
        records, begun = self._records(repeatable), deque[Future[T]]()
        try:
            with ThreadPoolExecutor(_THREADS) as pool:
                for rows in by_part(records) if self._dataset.unit_column else records:
                    begun.append(pool.submit(self._worked, work, rows, random.spawn(1)[0]))
                    if len(begun) > _THREADS:
                        yield begun.popleft().result()
                yield from (future.result() for future in begun)
        except (duckdb.Error, pa.ArrowException, OSError):
            fix = "Check that the file is whole, and that the temporary folder has room."
            raise self._refuse("it could not be read to its end", fix) from None
