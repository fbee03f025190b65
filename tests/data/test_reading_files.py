"""From the bytes of a CSV file to its rows."""

import csv
import gzip
import io
import itertools
import os
import threading
import tracemalloc
from collections import Counter
from contextlib import contextmanager

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading_helpers import selected

from dpconf.config.csv_header import CsvHeader
from dpconf.config.schema import Dataset
from dpconf.engine.fields import Groups, Number, Present, Whole
from dpconf.engine.reading import open_reading, quoting
from dpconf.simulation.losses import lost_rows
from dpconf.support.errors import InputError

PAY, TOWN = Number("pay"), Groups(("town",), (("Århus", "New York, NY", "7"),))
COLUMNS = {"pay": {"lower": -10, "upper": 5000, "granularity": 0.5}}
CLEAN = 'town,pay,note\nÅrhus,1234.5,a\n"New York, NY",-2,b\n7,,c\n'
READ = [(0, 1234.5), (1, -2.0), (2, None)]


def saved(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def read(path, content=None, **dataset):
    rows = selected(path if content is None else saved(path, content), [TOWN, PAY], columns=COLUMNS, **dataset)
    return sorted((row[1:] for row in rows), key=str)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "\n,,\n" + CLEAN.replace("\n", "\n\n , ,\n"),
        "TOWN ; Pay;note\n A\u030aRHUS\t;1.234,5;a\nnew  york,\u00a0ny; −2,0 ;b\n7.0;n/a;c\n",
        'town\tpay\tnote\nÅrhus\t"1,234.5"\nNew York, NY\t-2\t\t\t\n7\tinf\t"\n',
        '"town","pay","note"\n"Århus","1 234,5","say ""a"""\n "New York, NY", "-2",b\n"7","NaN",""\n',
        'note,town,pay\n"two\nlines",Århus,1234.5\n"x\n7,7\n","New York, NY",-2\n5" by 6",7,\n',
        '"long\nnote"|town|pay\n|Århus|1234,5\n"oops|New York, NY|-2\n|7|1e999\n',
        'town,pay\nÅrhus,"$1,234.50"\n"New York, NY",-２ €\n７,12 kg\n',
        CLEAN.encode().replace(b",a", b",\xff\x00"),
        "Salaries of 2026\n" + CLEAN + "3 rows selected\n",
        "Salaries,,\nExported:,2026-01-01,\n,,\n" + CLEAN + "Salaries,,\n",
        "Pay, by town, all years, in euros\n\n" + CLEAN,
        "# town, and pay, a, b\n" + CLEAN,
        "sep=,\r\n" + CLEAN,
        f"```csv\n{CLEAN}```\n",
        "sep=;\ntown;pay\nÅrhus;1234,5\nNew York, NY;-2\n7\n",
        'town,pay,note\nÅrhus,1234.5\n"New York, NY",-2\n7\n',
        'town,pay,note\nÅrhus,1234.5,a,\n"New York, NY",-2,b,\n7,1,2,3\n7,,c,""\n',
        CLEAN.replace("\n", ",\n"),
        CLEAN + "Grand Total,1232.5,\n\x1a",
        CLEAN.replace("-2", "KZT -2") + "TOTAL:,1232.5\n",
        CLEAN.replace("\n7", '\n\ufeff"town","pay","note"\ntown,pay,note\ntown,pay,note\n7'),
        " " + CLEAN.replace("\n7", "\n town,pay,note\n7"),
        CLEAN.encode("utf-16"),
        ("\ufeff" + CLEAN).encode("utf-16-be"),
        gzip.compress(CLEAN.encode("utf-16"), mtime=0),
    ],
)
def test_files_as_people_save_them_read_alike(tmp_path, content):
    assert read(tmp_path / "d [1]*.csv", content) == READ


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-32", "windows-1252"])
def test_another_encoding_is_named_in_the_config(tmp_path, encoding):
    assert read(tmp_path / "d.csv", CLEAN.encode(encoding), csv={"encoding": encoding}) == READ


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_may_be_a_pipe(tmp_path, pack):
    os.mkfifo(path := tmp_path / "pipe")
    content = pack(CLEAN.replace(",a", ',"a').encode())
    threading.Thread(target=path.write_bytes, args=[content], daemon=True).start()
    assert read(path) == READ


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "empty"),
        (b"Smith,towns,5\n", "no column 'town'"),
        (b"a,b,c\nSmith,town,pay\n", "no column 'town'"),
        (b"Smith's list\ntown,pai\n", "'pai'"),
        (b"town,pay,Pay ,pay\n", "more than one"),
        (CLEAN.encode("utf-16-le"), "UTF-8"),
        (b"\x1f\x8bSmith", "gzip"),
    ],
)
def test_a_bad_header_is_explained_and_not_quoted(tmp_path, content, says):
    with pytest.raises(InputError, match=says) as caught:
        read(tmp_path / "d.csv", content)
    assert "Smith" not in str(caught.value)
    assert "towns" not in str(caught.value)


@pytest.mark.parametrize("top", ["a,b,c", "sep=,\na,b,c", "Admissions\nperson,b,c", "Admissions, 2026\n\nid,b,c"])
def test_a_count_of_no_column_finds_the_header(tmp_path, top):
    assert len(selected(saved(tmp_path / "d.csv", f"{top}\n1,2,3\n,,\n4,5\n"), [Whole()])) == 2


@pytest.mark.parametrize("title", ["Admissions,Q1", "admissions"])
def test_a_count_of_no_column_keeps_its_rows_under_a_title_that_looks_like_a_header(tmp_path, title):
    rows = selected(saved(tmp_path / "d.csv", f"{title}\na,b,c\n" + "1,2,3\n" * 50), [Whole()])
    assert len(rows) == 51


@pytest.mark.parametrize(
    ("names", "cells"),
    [
        (("town", "person", "pay"), ("", " ", "7", "Total", "a note", "town", "person")),
        (("person", "town", "pay"), ("", "7", "Total", "town", "person")),
        (("person", "town", "pay"), ("7", "a", "-")),
    ],
)
def test_the_width_of_the_first_row_changes_no_other(tmp_path, names, cells):
    rows = [",".join(row) for width in range(1, 5) for row in itertools.product(cells, repeat=width)]
    fields = [Groups(("town",), (None,)), PAY, Present("pay"), Groups(("pay",), (("2024-01", "-"),))]

    def found(*lines):
        path = saved(tmp_path / "d.csv", "".join(f"{line}\n" for line in (",".join(names), *lines)))
        return Counter(row[0 if "person" in names else 1 :] for row in selected(path, fields))

    first_rows = ("1,1", "1,1,1", "1,1,1,1")
    usual, *others = (found(first, *rows) - found(first) for first in first_rows)
    assert usual.total() > 30
    assert others == [usual] * len(others)


def test_total_may_be_a_name_but_not_an_id(tmp_path):
    assert len(selected(saved(tmp_path / "d.csv", "firm,pay\nTotal,3\nShell,4\n"), [PAY])) == 2
    assert len(selected(saved(tmp_path / "d.csv", "person,pay\n1,3\n2,4\nTotal,7\n"), [PAY])) == 2


@pytest.mark.parametrize(
    "title", ["Admissions", "Admissions,,", "Admissions, 2026", "Admissions, North", "Exported:,today"]
)
def test_a_count_of_no_column_does_not_take_a_title_for_the_header(tmp_path, title):
    with pytest.raises(InputError, match="title or the header"):
        selected(saved(tmp_path / "d.csv", f"{title}\na,b,c\n1,2,3\n"), [Whole()])


@pytest.mark.parametrize("fields", [[Whole()], [PAY]])
@pytest.mark.parametrize("header", ["kind,sales 2026", "kind,sales\n", "kind"])
def test_a_row_that_spells_a_name_changes_no_message(tmp_path, header, fields):
    def outcome(row):
        try:
            return len(selected(saved(tmp_path / "d.csv", f"{header}\n{row}\n"), fields))
        except InputError as error:
            return str(error)

    rest = ",1" * header.count(",")
    assert outcome(f"person{rest}") == outcome(f"pay{rest}") == outcome(f"other{rest}")


def test_ids_with_bad_bytes_stay_apart(tmp_path):
    path = saved(tmp_path / "d.csv", b"person,x\nRen\xe9,1\nRen\xe8,1\nRen\xe9,1\nRen,1\n")
    units = [unit for (unit,) in selected(path, [])]
    assert [units.index(unit) for unit in units] == [0, 1, 0, 3]


@pytest.mark.parametrize("address", ["https://example.invalid/d.csv", "s3://bucket.invalid/d.parquet"])
def test_a_url_is_refused(address):
    with pytest.raises(InputError, match="URL"):
        selected(address, [PAY])


def test_a_pattern_is_not_expanded(tmp_path):
    saved(tmp_path / "d.csv", CLEAN)
    with pytest.raises(InputError, match="cannot read"):
        read(tmp_path / "*.csv")


@contextmanager
def small_chunks(chunk, longest_row):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(quoting, "_CHUNK", chunk)
        patch.setattr(quoting, "_MOST_HELD", 2)
        patch.setattr(quoting, "LONGEST_ROW", longest_row)
        yield


def screened(file, multiline=True, can_seek=True):
    return quoting.ValidRecords(file, CsvHeader(",", ["a", "b", "c"]), multiline=multiline, can_seek=can_seek)


def rows_of(text, **options):
    return list(csv.reader(io.StringIO("".join(screened(io.StringIO(text), **options))), strict=True))


def written(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


JUNK = st.text('a,," ', min_size=1, max_size=8)
#: Only a quote before a delimiter or a line break can close a stray one, and these cells start with neither.
NOTES = st.text('ab,"\né', max_size=4).map("a{}".format)


@given(st.lists(st.lists(NOTES, min_size=3, max_size=3), max_size=5), JUNK, st.integers(0, 5))
def test_a_broken_row_changes_no_other(rows, junk, place):
    found = rows_of(written(rows[:place]) + junk + "\n" + written(rows[place:]))
    del found[min(place, len(rows))]
    assert found == rows


@given(st.lists(JUNK, max_size=6))
def test_without_multiline_every_line_stands_alone(junk):
    alone = [rows_of(line, multiline=False)[0] for line in junk]
    assert rows_of("".join(f"{line}\n" for line in junk), multiline=False) == alone


@settings(max_examples=300)
@given(st.lists(st.lists(st.text('aé,"\n', max_size=20), min_size=1, max_size=4), max_size=6), st.integers(1, 40))
def test_valid_records_are_whole_or_skipped_wherever_the_chunks_end(rows, chunk):
    with small_chunks(chunk, 12):
        assert rows_of(written(rows)) == [row for row in rows if len(written([row])) <= 12]


@settings(max_examples=300)
@given(st.text('aé,,"" \n', max_size=80), st.integers(1, 20), st.booleans(), st.booleans())
def test_where_the_chunks_end_changes_no_row_of_any_text(text, chunk, multiline, can_seek):
    found = []
    for size in (chunk, 1000):
        with small_chunks(size, 6):
            found.append(rows_of(text, multiline=multiline, can_seek=can_seek))
    assert found[0] == found[1]


def cells_of(path, text):
    saved(path, "a,b,c\n" + text)
    fields = [Groups(("b",), (None,)), Groups(("c",), (None,))]
    with open_reading(path, "person", Dataset(csv={"multiline": False}), fields) as reading:
        return [(row["c1"] or "", row["c2"] or "") for rows in reading.batches() for row in rows.to_pylist()]


@given(st.lists(st.text('abc,,," \0', max_size=8) | st.sampled_from(["a,b,c", "a,b", " a,b,c"]), max_size=5))
def test_no_line_raises_or_is_read_differently_beside_others(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "lines.csv"
    alone = [row for line in lines for row in cells_of(path, line)]
    assert sorted(cells_of(path, "\n".join(lines))) == sorted(alone)


@pytest.mark.parametrize(
    ("first", "last"),
    [('1,"x,3', '7,"y,9'), ('1,"x,3', '7,"",9'), ('1,"x,3', '7,", y",9'), ('1,5" x,3', '7,2",9'), ('1,"x,3', "7,8,9")],
)
def test_stray_quotes_do_not_swallow_the_rows_between(first, last):
    assert rows_of(f"{first}\n4,5,6\n{last}\n") == [*rows_of(first), ["4", "5", "6"], *rows_of(last)]


@pytest.mark.parametrize("record", ['1, "a,b,c\nd,e,f" ,3', '1","a,b,c\nd,e,f",3'])
def test_a_loosely_quoted_record_is_one_row(record):
    assert [row[1].strip() for row in rows_of(f"{record}\n4,5,6\n")] == ["a,b,c\nd,e,f", "5"]


def test_no_line_of_a_cell_is_a_row_wherever_it_lies_in_a_large_file(tmp_path):
    notes = ('Århus,1,"' + "7,5000,x\n" * (size * 997 % 30_000) + '"\n' for size in range(60))
    assert read(tmp_path / "d.csv", "town,pay,note\n" + "".join(notes)) == [(0, 1)] * 60


@pytest.mark.parametrize(("line", "count"), [("7,1,x\n", 900_000), ("x" * 2_500_000 + "\n7,1\n", 2)], ids=range(2))
def test_no_line_of_a_row_that_is_too_long_is_read(tmp_path, line, count):
    content = CLEAN + '7,1,"' + line * count + '"\n'
    assert read(tmp_path / "d.csv", content + CLEAN.partition("\n")[2]) == sorted(READ * 2, key=str)


def test_a_quote_that_never_closes_costs_no_row_and_little_memory(tmp_path):
    path = saved(tmp_path / "d.csv", '1,"x,3\n' + "4,5,6\n" * 1_000_000)
    tracemalloc.start()
    with path.open() as file, small_chunks(1 << 16, 1 << 16):
        count = sum(run.count("\n") for run in screened(file))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 1_000_001
    assert peak < path.stat().st_size / 4


def test_an_endless_row_is_skipped(tmp_path):
    assert read(tmp_path / "d.csv", CLEAN.replace("\n7,", '\n7,1,"' + "x" * 12_000_000 + "\n7,")) == READ


def test_a_rehearsal_names_the_cause_of_each_lost_row(tmp_path):
    lines = [b"person,town,pay", b"1,7,1", b",Oslo,x", b"2,Oslo,1", b"3,7,12 kg", b"4,7,", b"5,\xc5rhus,1", b"6,7,1,5"]
    path = saved(tmp_path / "d.csv", b"\n".join([*lines, b"The end", b"7,7," + b"1" * (1 << 20)]))
    with open_reading(path, "person", Dataset(), [TOWN, PAY, Whole()]) as reading, duckdb.connect() as db:
        reading.attach(db, keep=True)
        found = lost_rows(reading, db)
    causes = [
        "1 line with more cells",
        "1 line of over 1 MiB",
        "1 line of words",
        "1 row with no unit",
        "1 row (16.7%) whose town is not among the categories, such as 'Oslo'",
        "1 row (16.7%) whose town has a byte",
        "1 row (16.7%) whose pay is not a finite number, such as '12 kg'",
        "1 row (16.7%) whose pay is blank",
    ]
    assert len(found) == len(causes)
    assert [cause for cause in causes if not any(cause in warning for warning in found)] == []
