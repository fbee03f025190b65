"""Parquet files, folders of them, and Arrow frames in memory."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from dpconf.engine.reading.conversions import Converter, converted_type, family
from dpconf.engine.reading.source import CellColumns, Need, Skipped
from dpconf.support.errors import InputError, Problem
from dpconf.support.files import unreadable

_PARQUET_ENDING = re.compile(r"\.(?:parquet|parq|pq)(?:\.(?:gzip|snappy|zstd|brotli|lz4))?$", re.IGNORECASE)
BATCH_ROWS = 1 << 15
_USES = {"id": "ids", "label": "labels", "instant": "dates", "number": "numbers"}
_NO_PARTITION_VALUE = "__HIVE_DEFAULT_PARTITION__"


def _spell_ids_alike(kinds: Sequence[Any]) -> bool:
    """For types of one family. A float loses digits, and decimals and times have units, so one id could become two."""
    if len(kinds) == 1 or all(map(pa.types.is_integer, kinds)):
        return True
    return family(kinds[0]) in ("nothing", "text", "bytes")


class TypedSource:
    delimiter: str | None = None

    def __init__(self, name: str, schemas: Sequence[pa.Schema], paths: Sequence[Path] = ()) -> None:
        self.name = name
        self.paths = list(paths)
        self.names = schemas[0].names
        self.skipped: Counter[Skipped] = Counter()
        self._schemas = schemas

    def _refuse(self, message: str, fix: str) -> InputError:
        return InputError(Problem(message, fix, file=self.name))

    def column(self, need: Need) -> "pa.Field[Any]":
        name = self.names[need.place]
        if any(schema.names.count(name) != 1 for schema in self._schemas):
            raise self._refuse(f"not all its parts have one column '{name}'", "Write them with the same columns.")
        kinds = list(dict.fromkeys(schema.field(name).type for schema in self._schemas))
        kinds = [kind for kind in kinds if family(kind) != "nothing"] or kinds
        if len({*map(family, kinds)}) > 1 or (need.use == "id" and not _spell_ids_alike(kinds)):
            raise self._refuse(f"its parts differ in the type of '{name}'", "Write them with the same types.")
        converted = [converted_type(kind, need.use) for kind in kinds]
        if converted[0] is None or None in converted:
            message = (
                f"its column '{name}' holds {family(kinds[0])} ({kinds[0]}), which cannot be read as {_USES[need.use]}"
            )
            plain = "numbers in the unit of its bounds" if need.use == "number" else "text"
            raise self._refuse(message, f"Convert it to {plain}.")
        return pa.field(f"{need.use}{need.place}", converted[0])

    def holds_text(self, place: int) -> bool:
        return any(family(schema.field(self.names[place]).type) in ("text", "bytes") for schema in self._schemas)

    def _rows(self, places: list[int]) -> Iterator[pa.RecordBatch]:
        raise NotImplementedError

    def batches(self, layout: CellColumns) -> Iterator[pa.RecordBatch]:
        return map(Converter(self.names, layout), self._rows(sorted({need.place for need in layout})))


def has_parquet_ending(path: Path) -> bool:
    """The name of the compression inside may follow, as pandas's manual has it."""
    return _PARQUET_ENDING.search(path.name) is not None


@contextmanager
def _open_parquet(path: Path) -> Iterator[ParquetFile]:
    """PyArrow gets an open file, since it would take some paths for addresses on a network."""
    with path.open("rb") as file:
        yield ParquetFile(file, pre_buffer=False, buffer_size=1 << 20, coerce_int96_timestamp_unit="us")


def _parts(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists() or (folder / ".hoodie").exists() or any(folder.glob("metadata/*.avro")):
        message = "it is a Delta, Hudi or Iceberg table, whose files also hold rows that were deleted"
        raise InputError(Problem(message, "Export it as Parquet, or pass it as a frame.", file=str(folder)))
    parts = []
    for path in sorted(folder.rglob("*")):
        is_hidden = any(name.startswith(("_", ".")) and "=" not in name for name in path.relative_to(folder).parts)
        if not is_hidden and (has_parquet_ending(path) or not path.suffix) and path.is_file():
            parts.append(path)
    if not parts:
        fix = "Name a CSV or Parquet file, or a folder of Parquet files."
        raise InputError(Problem("it is a folder with no Parquet file", fix, file=str(folder)))
    return parts


class ParquetSource(TypedSource):
    def __init__(self, path: Path) -> None:
        self._root = path
        paths = _parts(path) if path.is_dir() else [path]
        super().__init__(str(path), [self._schema(part) for part in paths], paths)

    def _partition(self, part: Path, own: pa.Schema) -> dict[str, str | None]:
        """The columns that the folders on the way stand for, as in region=North."""
        pairs = (name.split("=", 1) for name in part.relative_to(self._root).parts[:-1] if "=" in name)
        found = {unquote(key): None if value == _NO_PARTITION_VALUE else unquote(value) for key, value in pairs}
        return {key: value for key, value in found.items() if key not in own.names}

    def _schema(self, part: Path) -> pa.Schema:
        try:
            with _open_parquet(part) as file:
                own = file.schema_arrow
        except (pa.ArrowException, OSError) as error:
            # The names of a folder's parts can hold values of rows.
            if isinstance(error, OSError) and error.strerror:
                raise unreadable(self._root, error) from None
            message = f"{'it' if part == self._root else 'one of its parts'} is not a readable Parquet file"
            raise InputError(Problem(message, "Write it again.", file=str(self._root))) from None
        return pa.schema([*own, *(pa.field(key, pa.string()) for key in self._partition(part, own))])

    def _rows(self, places: list[int]) -> Iterator[pa.RecordBatch]:
        for part in self.paths:
            with _open_parquet(part) as file:
                partition = self._partition(part, file.schema_arrow)
                stored = [self.names[place] for place in places if self.names[place] not in partition]
                for rows in file.iter_batches(BATCH_ROWS, columns=stored or file.schema_arrow.names[:1]):
                    whole = rows
                    for key, value in partition.items():
                        whole = whole.append_column(key, pa.repeat(pa.scalar(value, pa.string()), len(rows)))
                    yield whole


class ArrowSource(TypedSource):
    """Any frame that offers the Arrow C stream."""

    def __init__(self, frame: Any) -> None:
        self._stream = pa.RecordBatchReader.from_stream(frame)
        super().__init__("the frame", [self._stream.schema])

    def _rows(self, places: list[int]) -> Iterator[pa.RecordBatch]:
        for rows in self._stream:
            yield from (rows.slice(start, BATCH_ROWS) for start in range(0, len(rows), BATCH_ROWS))
