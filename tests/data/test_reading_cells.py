"""From cells, as text or typed, to ids, numbers and groups."""

import csv
import pickle
from datetime import date, timedelta
from decimal import Decimal
from uuid import UUID

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from reading_helpers import selected

from dpconf.config.schema import Dataset
from dpconf.engine.fields import Groups, Number, PeriodOf, Present, Whole
from dpconf.engine.reading import in_order, open_reading
from dpconf.support.errors import InputError

X, KEY = Number("x"), Groups(("x",), (None,))


def values(data, field, **dataset):
    """In the order of the column `person`."""
    return [value for _, value in sorted(selected(data, [field], **dataset), key=lambda row: int(row[0]))]


@pytest.fixture
def read(tmp_path):
    def call(cells, field, delimiter=",", column=None, **dialect):
        with (path := tmp_path / "d.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=delimiter).writerows([("person", "x"), *enumerate(cells)])
        return dict(zip(cells, values(path, field, columns={"x": column or {}}, csv=dialect), strict=True))

    return call


def test_numbers_as_people_write_them(read):
    expected = {"True": 1, " NO ": 0, "y": 1, "12%": 12, "12,5 %": 12.5, "(1,234.50)": -1234.5, "($12)": -12}
    expected |= {"$ (12)": -12, "(5%)": -5, "12-": -12, "-$3": -3, "$-3": -3, "USD 1,200": 1200, "12.50 EUR": 12.5}
    expected |= {"R$ 1.234,5": 1234.5, "1'234.5 CHF": 1234.5, "1,23,456": 123456, "1.234.567": 1234567, " $ -  ": 0}
    expected |= {"007": 7, "'007": 7, '="007"': 7, "1E3": 1000, "+.5": 0.5, "1,5": 1.5, "0,125": 0.125, " 1,200 ": 1200}
    expected |= {"USD $12": 12, "CAD$12": 12, "\u201312": -12, "12,- €": 12, "1.200,-": 1200, "CHF 1'200.\u2013": 1200}
    missing = ["", "-", "NaN", "-inf", "1e999", "12 kg", "12 LBS", "1_0", "1d", "1-2", "1,2,3", "(-1)", "%", "$", "1 2"]
    expected |= dict.fromkeys(missing)
    assert read(list(expected), X) == expected


def test_a_percentage_is_a_share_where_the_bounds_are_those_of_one(read):
    assert read(["12%", "0.5"], X, column={"lower": 0, "upper": 1}) == {"12%": 0.12, "0.5": 0.5}


@pytest.mark.parametrize(
    ("delimiter", "column", "dialect", "point", "comma"),
    [
        (",", (0, 5000, None), {}, 1.2, 1200),
        (",", (0, 5000, None), {"decimal": "comma"}, 1200, 1.2),
        (";", (0, 5000, None), {"decimal": "point"}, 1.2, 1200),
        (";", (0, 500, None), {}, 1.2, 1.2),
        (";", (0, 5000, 0.01), {}, 1200, 1.2),
        (";", (1000, 5000, None), {}, 1200, 1200),
        ("\t", (0, 500, None), {}, 1.2, 1.2),
        ("\t", (0, 5000, None), {}, 1.2, 1200),
    ],
)
def test_the_config_settles_an_ambiguous_number(read, delimiter, column, dialect, point, comma):
    facts = dict(zip(("lower", "upper", "granularity"), column, strict=True))
    expected = {"1.200": point, "1.200 ": point, "€1.200": point, "1,200": comma, "1.5": 1.5, "1,5": 1.5}
    assert read(list(expected), X, delimiter, facts, **dialect) == expected


@pytest.mark.parametrize("granularity", [None, 0.001])
def test_an_ambiguous_number_is_asked_about_whatever_the_rows(read, granularity):
    with pytest.raises(InputError, match="decimal"):
        read([], X, ";", {"lower": 0, "upper": 5000, "granularity": granularity})


def test_ids_are_exact_but_for_spaces_and_the_case_of_addresses():
    same = [["a1", " a1", "a1\u00a0\n"], ["A1"], ["7"], ["07"], ["7.0"], ["a b"], ["a  b"], ["a@B"], ["a@b"]]
    same += [["jo@x.org", "Jo@X.org", " JO@x.org "], ["é@x.org", "É@x.org"]]
    ids = pa.table({"person": [*(spelling for one in same for spelling in one), " ", None]})
    assert [unit for (unit,) in selected(ids, [])] == [*(one[0] for one in same for _ in one), None, None]


DAYS = tuple(str(date(2024, 1, 1) + timedelta(days)) for days in range(366))
MARCH_15 = ["2024/3/15", "15.03.2024", "3/15/2024", "15/03/24", "15-Mar-24", "March 15th, 2024", "15 Mar 2024"]
MARCH_15 += ["20240315", "2024-03-15 00:00:00", "2024-03-15T08:30:00.000Z", "3/15/2024 12:00:00 AM", "15MAR2024"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (("01", "02", "10"), {"1": "01", "2.0": "02", "010": "10", '="01"': "01", "100": None, "": None}),
        (("1", "01", "a", "A"), {"1": "1", " 01": "01", "001": None, "a ": "a", "A": "A"}),
        (("0", "1.5", "1000"), {"00": "0", "1,50": "1.5", "1,000": "1000", "15": None}),
        (("Straße", "İzmir", "ΟΔΟΣ"), {"STRASSE": "Straße", "izmir": "İzmir", "İZMİR": "İzmir", "οδος": "ΟΔΟΣ"}),
        (("yes", "no"), {"TRUE": "yes", "0": "no", "maybe": None}),
        (("yes", "no", "Unknown"), {"TRUE": "yes", "0": "no", "unknown": "Unknown"}),
        (("18-25", "26\u201335"), {"18\u201325": "18-25", "26-35": "26\u201335"}),
        (
            ("North", "it's \\ :x", "a\x1fb"),
            {"N": None, "North.": "North", "IT'S \\ :x": "it's \\ :x", "a\x1fb": "a\x1fb"},
        ),
        (DAYS, dict.fromkeys(MARCH_15, "2024-03-15") | {"01.02.2024": "2024-02-01", "01/02/2024": None}),
        (("2024-01-01", "2024-02-01"), {"1/1/2024": "2024-01-01", "1/2/2024": None, "2/1/2024": None}),
        (("31/01/2024",), {"2024-01-31": "31/01/2024"}),
        (("2024-01", "2024-02"), {"Jan-24": "2024-01", "February 2024": "2024-02", "2/1/2024": "2024-02"}),
        (("2024-01-01 00:00:00", "08:00"), {"2024-01-01": "2024-01-01 00:00:00", "08:00:00": "08:00"}),
        (tuple(f"{n:05}" for n in range(2000)), {"01234": "01234", "1234": "01234", "2000": None}),
    ],
    ids=range(14),
)
def test_a_category_is_found_in_its_usual_spellings(read, labels, expected):
    found = read(list(expected), Groups(("x",), (labels,)))
    assert {cell: None if code is None else labels[code] for cell, code in found.items()} == expected


@pytest.mark.parametrize(("order", "day"), [("day-first", "2024-02-01"), ("month-first", "2024-01-02")])
def test_the_config_settles_an_ambiguous_date(read, order, day):
    assert read(["01/02/2024"], Groups(("x",), (DAYS,)), dates=order) == {"01/02/2024": DAYS.index(day)}


def test_private_keys_are_as_written(read):
    expected = {cell: cell for cell in ["ATL", "atl", "250", "250.0", "Straße", "a  b"]} | {" ATL ": "ATL", " ": None}
    assert read(list(expected), KEY) == expected


@pytest.mark.parametrize("second", [None, ("q", "p")])
def test_keys_of_several_columns_give_their_labels_back_in_order(second):
    field = Groups(("x", "y"), (("b", "a"), second))
    table = pa.table({"person": [0, 1, 2, 3], "x": ["a", "B", "c", "a"], "y": ["p", "q", "p", None]})
    keys = values(table, field)
    assert keys[2:] == [None, None]
    assert in_order(field, keys[:2]) == [(keys[1], ("b", "q")), (keys[0], ("a", "p"))]


@pytest.fixture(params=["parquet", "arrow"])
def typed(request, tmp_path):
    def call(column):
        table = pa.table({"person": range(len(column)), "x": column})
        if request.param == "arrow":
            return table
        pq.write_table(table, path := tmp_path / "x=1[1].parquet")
        return path

    return call


MIDNIGHT = 1704067200
TYPED = [
    (pa.array([2**64 - 1, 0], pa.uint64()), ["18446744073709551615", "0"], [2.0**64, 0]),
    (pa.array([1e15, -0.0, 1.5, np.inf]), ["1000000000000000", "0", "1.5", "inf"], [1e15, 0, 1.5, None]),
    (pa.array(np.array([0.1, 2], np.float16)), ["0.1", "2"], [float(np.float16(0.1)), 2]),
    (pa.array([Decimal("1.10"), Decimal(0)], pa.decimal128(9, 2)), ["1.10", "0.00"], [1.1, 0]),
    (pa.array([Decimal(10**50)], pa.decimal256(60, 0)), [str(10**50)], [1e50]),
    (pa.array([True, False]), ["true", "false"], [1, 0]),
    (pa.array([b"7", b"\xe9"]), ["7", None], [7, None]),
    (pa.array([b"7", b"\xe9"]).view(pa.string()).dictionary_encode(), ["7", None], [7, None]),
    (pa.array(["$7", "a"], pa.string_view()), ["$7", "a"], [7, None]),
    (pa.array([b" ", b"\t", b"\xff", b"\xfe"], pa.binary(1)), [None] * 4, [None] * 4),
    (pa.array([UUID(int=1).bytes], pa.uuid()), [str(UUID(int=1))], None),
    (pa.array([19723, 2**31 - 1], pa.date32()), ["2024-01-01", None], None),
    (pa.array([MIDNIGHT * 10**9, -(2**63)], pa.timestamp("ns")), ["2024-01-01", None], None),
    (pa.array([MIDNIGHT * 1000 + 500, 2**63 - 1], pa.timestamp("ms", "UTC")), ["2024-01-01 00:00:00.5", None], None),
    (pa.array([(MIDNIGHT - 3600) * 10**6, 2**62], pa.timestamp("us", "Europe/Berlin")), ["2024-01-01", None], None),
    (pa.array([3600 * 10**6, -1], pa.time64("us")), ["01:00:00", None], None),
    (pa.array([1, 2**62], pa.duration("s")), None, None),
    (pa.array([[1], [2]]), None, None),
]


@pytest.mark.parametrize(("column", "labels", "numbers"), TYPED, ids=[str(case[0].type) for case in TYPED])
def test_every_type_is_converted_or_refused_from_the_schema(typed, column, labels, numbers):
    data = typed(pa.concat_arrays([column, pa.nulls(1, column.type)]))
    for field, expected in ((KEY, labels), (X, numbers)):
        if expected is None:
            with pytest.raises(InputError, match="its column 'x' holds"), open_reading(data, "p", Dataset(), [field]):
                pass
        else:
            assert values(data, field) == [*expected, None]
    present = values(data, Present("x"))
    assert (present[0], present[-1]) == (0, None)
    if labels:
        units = [unit for (unit,) in selected(data, [], unit_column="x")]
        assert len(set(units) - {None}) == len(column)
        assert units[-1] is None


def test_uuids_from_a_database_are_read_as_such(tmp_path):
    """Its Parquet files carry no Arrow schema. Before version 21, pyarrow reads such a column as plain bytes."""
    path = tmp_path / "d.parquet"
    with duckdb.connect() as database:
        database.sql(f"SELECT 0 AS person, '{UUID(int=255)}'::UUID AS x").write_parquet(str(path))
    assert values(path, KEY) == [str(UUID(int=255))]


def test_a_parquet_file_may_be_named_after_its_compression(tmp_path):
    for person, name in enumerate(["a.parquet", "b.parquet.gzip", "c.parquet.bak"]):
        pq.write_table(pa.table({"person": [person], "x": [5]}), tmp_path / name, compression="gzip")
    assert selected(tmp_path / "b.parquet.gzip", [X]) == [("1", 5)]
    assert sorted(selected(tmp_path, [X])) == [("0", 5), ("1", 5)]


def test_bands_that_pandas_cut_are_labels():
    frame = pd.DataFrame({"person": [0, 1, 2], "x": pd.cut([3, 30, 300], [0, 18, 65])})
    assert values(frame, KEY) == ["(0, 18]", "(18, 65]", None]


def test_an_object_that_has_no_text_is_missing():
    assert values(pd.DataFrame({"person": [0, 1], "x": pd.Series([10**5000, 2], dtype=object)}), X) == [None, 2]


NEW_YEARS_EVE = pd.Timestamp("2026-12-31 23:30:00.25", tz="America/New_York")
MONTHS = {"every": "month", "first": "2026-12", "last": "2027-01"}


@pytest.mark.parametrize(
    "cells",
    [
        [True, False],
        [1e-5, 1e16, 1e22, 7.0, -1.234, np.inf],
        [1.7987e18, 20261231.0],
        [pd.Timestamp("2026-12-05"), pd.Timestamp("2026-12-05 08:30:00.000000010")],
        [NEW_YEARS_EVE, NEW_YEARS_EVE.normalize()],
    ],
    ids=["booleans", "floats", "counts of time", "timestamps", "zoned"],
)
def test_a_cell_that_turns_a_column_into_objects_changes_no_other(cells):
    typed, mixed = (pd.DataFrame({"person": range(len(x)), "x": x}) for x in (cells, [*cells, "unknown"]))
    assert typed.x.dtype != mixed.x.dtype == object
    by_month = PeriodOf("x", "month", range(2026 * 12, 2028 * 12))
    uses = [(KEY, {}), (by_month, {"columns": {"x": MONTHS}})]
    uses.append((by_month, {"columns": {"x": MONTHS | {"time_zone": "Europe/Paris"}}}))
    if not isinstance(cells[0], pd.Timestamp):
        uses += [(X, {}), (X, {"csv": {"decimal": "comma"}})]
    for field, dataset in uses:
        assert values(mixed, field, **dataset)[:-1] == values(typed, field, **dataset)


def test_a_folder_of_parts_is_one_table(tmp_path):
    for name, person in {"x=New%20York/a": 1, "x=7/b.parquet": np.int32(2), "_temporary/c.parquet": 3}.items():
        (tmp_path / name).parent.mkdir()
        pq.write_table(pa.table({"person": [person]}), tmp_path / name)
    (tmp_path / "_SUCCESS").touch()
    assert sorted(selected(tmp_path, [KEY])) == [("1", "New York"), ("2", "7")]
    for other_id in (b"1", 1.0, Decimal("1.00")):
        pq.write_table(pa.table({"person": [other_id]}), tmp_path / "x=7" / "d.parquet")
        with pytest.raises(InputError, match="differ in the type of 'person'"):
            selected(tmp_path, [KEY])


LONG_IDS = [10**18, 10**18 + 1]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([*LONG_IDS, None], dtype=object, name="person"),
        pd.Index([*LONG_IDS, "caf\udce9"], dtype=object, name="person"),
        pd.MultiIndex([["a"], LONG_IDS], [[0, 0, 0], [0, 1, -1]], names=["site", "person"]),
    ],
    ids=["a blank", "a bad byte", "a level"],
)
def test_one_odd_id_in_an_index_changes_no_other(index):
    found = selected(pd.DataFrame({"x": [1, 2, 3]}, index=index), [X])
    assert found[:2] == [(str(LONG_IDS[0]), 1), (str(LONG_IDS[1]), 2)]


@pytest.mark.parametrize(
    ("name", "says"), [("d.parquet", "not a readable"), ("d.csv", "no Parquet"), ("_delta_log", "Delta")]
)
def test_a_folder_that_is_no_plain_parquet_is_refused(tmp_path, name, says):
    (tmp_path / name).write_bytes(b"PAR1\x15 Smith")
    with pytest.raises(InputError, match=says):
        selected(tmp_path, [X])


COLUMNS = {"person": [0, 1, 2], "x": [1.5, None, 2]}


@pytest.mark.parametrize(
    "frame",
    [
        pa.table(COLUMNS),
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).set_index("person"),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype("category"),
        pd.DataFrame({"person": [0, "1", 2.0], "x": ["1.5", None, 2], 5: [object(), 1j, "\ud800"]}, dtype=object),
        pl.DataFrame(COLUMNS),
        pl.LazyFrame(COLUMNS),
        pl.DataFrame({"person": ["0", "1", "2"], "x": pl.Series(["1.5", None, "2"], dtype=pl.Categorical)}),
    ],
)
def test_frames_read_alike(frame):
    assert selected(frame, [X, KEY]) == [("0", 1.5, "1.5"), ("1", None, None), ("2", 2, "2")]


def test_a_frame_is_counted_with_no_column():
    assert selected(pd.DataFrame({"a": [1, 2]}), [Whole()]) == [("", 0)] * 2
    assert selected(pl.DataFrame({"a": [1, 2]}), [Whole()]) == [("", 0)] * 2


def test_what_is_no_table_is_refused():
    with pytest.raises(InputError, match="list"):
        selected([1, 2], [X])


def test_another_process_can_convert_rows():
    rows = pa.record_batch(COLUMNS)
    with open_reading(rows.schema.empty_table(), "person", Dataset(), [X]) as reading:
        cells = pickle.loads(pickle.dumps(reading.converter))(rows)
    assert cells.to_pydict() == {"id0": ["0", "1", "2"], "number1": [1.5, None, 2]}


TEMPORAL = [pa.timestamp(unit, zone) for unit in ("s", "ns") for zone in (None, "Pacific/Kiritimati", "-11:00")]


@pytest.mark.parametrize("kind", [*TEMPORAL, pa.date64(), pa.time64("ns"), pa.float64()], ids=str)
def test_no_bits_in_a_cell_raise(kind):
    edges = [-62_135_510_400, 253_402_214_399, 2**63 - 1, 2**63 - 86_400 * 10**9 - 1]
    random = np.random.default_rng(0)
    bits = [*edges, *(-edge for edge in edges), *(random.integers(-(2**63), 2**63, 640) >> np.arange(640) % 64)]
    table = pa.table({"x": pa.array(bits, pa.int64()).view(kind)})
    assert len(selected(table, [KEY, Present("x")], unit_column="x")) == len(bits)
