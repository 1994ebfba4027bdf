"""A file as people save it gives the values of a clean one, or an error that names the place."""

import gzip
import io
import tracemalloc
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from markovia.cli.tables.dates import following
from markovia.cli.tables.writing import write_table

CLEAN = """date,flow,place
2024-01-30,1234.5,Zürich
2024-01-31,,São Paulo
2024-02-01,-0.25,NA
2024-02-13,7,Zürich
"""
DATES = [datetime(2024, 1, 30), datetime(2024, 1, 31), datetime(2024, 2, 1), datetime(2024, 2, 13)]
FLOWS = [1234.5, None, -0.25, 7]
PLACES = ["Zürich", "São Paulo", "NA", "Zürich"]
HEADER, *BODY = CLEAN.splitlines(keepends=True)
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def workbook(sheets):
    xlsxwriter = pytest.importorskip("xlsxwriter")
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return content.getvalue()


def assert_clean(table):
    assert table.times("date").to_list() == DATES
    assert table.numbers("flow").to_list() == FLOWS
    assert table.words("place").to_list() == PLACES


SAVED = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "combining accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": SEMICOLONS,
    "thousands points": SEMICOLONS.replace("1234", "1.234"),
    "thousands spaces": SEMICOLONS.replace("1234", "1\u202f234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "currency": CLEAN.replace("1234.5", "$1234.5").replace("-0.25", "−$0.25"),
    "separator line": "sep=;\n" + SEMICOLONS,
    "title": "Flow, by date\n\nExported,2024-03-01\n" + CLEAN,
    "group names": "When,What,\n" + CLEAN,
    "units": HEADER + ",m³/s,\n" + "".join(BODY),
    "empty rows": HEADER + "\n,,\n".join(BODY) + "  \n,,\n",
    "totals and a footnote": CLEAN + "Total,1241.25,\nSource: the water board\n",
    "header's case and spaces": " DATE , Flow ,Place\n" + "".join(BODY),
    "all quoted": '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
    **{
        f"missing as {w}": CLEAN.replace(",,", f",{w},") for w in ("NA", "nan", "#N/A", "-", "NULL")
    },
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_saved_forms(read, content):
    assert_clean(read(content, ["date", "flow"]))


def test_parquet(read):
    content = io.BytesIO()
    days = [moment.date() for moment in DATES]
    columns = {"date": days, "flow": FLOWS, "place": PLACES, "tags": [[1]] * 4}
    pl.DataFrame(columns).write_parquet(content)
    assert_clean(read(content.getvalue()))


def test_parquet_keeps_its_types(read):
    columns = {
        "month": pd.period_range("2024-01", periods=2, freq="M"),
        "quarter": pd.period_range("2024Q3", periods=2, freq="Q"),
        "week": pd.period_range("2024-01-01", periods=2, freq="W"),
        "span": pd.interval_range(0, 2),
        "tick": pd.to_datetime([1, 3]),
        "day": pd.date_range("2024-03-31", periods=2, tz="Europe/London"),
        "wait": pd.to_timedelta([1500, 3000], "ms"),
        "single": np.float32([1.234, -999.9]),
        "id": [2**62 + 1, 2**62 + 2],
    }
    table = read(pd.DataFrame(columns).to_parquet(), decimal="comma", missing=("-999.9",))
    assert table.times("month").to_list() == [datetime(2024, 1, 1), datetime(2024, 2, 1)]
    assert table.times("quarter").to_list() == [datetime(2024, 7, 1), datetime(2024, 10, 1)]
    assert table.times("tick").to_physical().to_list() == [1, 3]
    assert [table.times("day", local=local)[1].day for local in (True, False)] == [1, 31]
    assert table.numbers("wait").to_list() == [1.5, 3]
    assert table.numbers("single").to_list() == [float(np.float32(1.234)), None]
    assert table.words("id").to_list() == [str(2**62 + 1), str(2**62 + 2)]


def test_a_stray_far_cell_matters_only_on_the_sheet_that_is_read(read):
    content = io.BytesIO()
    with pytest.importorskip("xlsxwriter").Workbook(content) as book:
        junk = book.add_worksheet("Junk")
        junk.write("A1", "y")
        junk.write("XFD1048576", "z")
        book.add_worksheet("Data").write_column("A1", ["x", 1, 2])
    assert read(content.getvalue(), ["x"]).numbers("x").to_list() == [1, 2]
    with pytest.raises(ValueError, match=r"sheet 'Junk' cannot be read.*stray cell"):
        read(content.getvalue(), ["y"])


def test_a_gzip_file_that_swells_too_far_is_refused_before_it_has(read):
    content = gzip.compress(b"1\n" * 2**22, 6) * 1200
    tracemalloc.start()
    with pytest.raises(ValueError, match=r"unpacks to about \d+\.\d GB, but the limit"):
        read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8


def test_text_too_large_for_the_memory(read, monkeypatch):
    monkeypatch.setattr("markovia.cli.tables.reading.memory_limit", lambda: 1000)
    with pytest.raises(ValueError, match="too much for the"):
        read("1\n" * 500)


def test_workbook_with_a_title_on_a_later_sheet(read):
    rows = [["Flows"], [], ["Date", "Flow", "Place"], *zip(DATES, FLOWS, PLACES, strict=True)]
    content = workbook({"Notes": [["About the data"]], "Data": rows})
    assert_clean(table := read(content, ["flow"]))
    assert table.place(0) == "row 5"
    with pytest.raises(ValueError, match="no sheet 'x'; choose from 'Notes', 'Data'"):
        read(content, sheet="x")


def test_workbook_tells_stored_numbers_from_typed_ones(read):
    table = read(workbook({"Data": [["stored", "id"], [1.234, 7], [2.5, "007"]]}))
    assert table.numbers("stored").to_list() == [1.234, 2.5]
    assert table.words("id").to_list() == ["7", "007"]
    table = read(workbook({"Data": [["a", "b"], ["1.234", "2,5"]]}))
    assert table.numbers("a").to_list() == [1234]


@pytest.mark.parametrize(
    ("content", "name", "expected"),
    [
        ("x\n1,5\n2\n3,25\n", "x", [1.5, 2, 3.25]),
        ('x\n1\n""\n\n2\n', "x", [1, None, 2]),
        ("5\n6\n7\n", "column1", [5, 6, 7]),
        ("1900 13\n1901 14\n", "column2", [13, 14]),
        ("x\tt\n1.234\t1\n", "x", [1.234]),
        ("x;y\n1.234;0,5\n", "x", [1234]),
        ("x;y\n1.234;0.5\n", "x", [1.234]),
        ("x;y\n1,234;5\n", "x", [1.234]),
        ('x,y\n"1,234",5\n', "x", [1234]),
        ("x\n12 kg\n1e1 kg\n", "x", [12, 10]),
        ("x\nYes\nno\nNA\n", "x", [1, 0, None]),
        ("x\n１３\n14\n", "x", [13, 14]),
        ("x\n3\n($1.5)\n2-\n", "x", [3, -1.5, -2]),
        ('t,x,y\n"13.03.2021","119.380","-0,11%"\n', "x", [119380]),
        ("host,x\n192.168.100.200,1.234\n", "x", [1.234]),
        ("x\n8.73M\n1.2B\n950K\n12\n-\n", "x", [8.73e6, 1.2e9, 950e3, 12, None]),
        ("x;y\n8,73M;1\n€2,5 Mio.;1\n", "x", [8.73e6, 2.5e6]),
        ("x\n273 K\n280.5 K\n", "x", [273, 280.5]),
        ("x\n5m\n6m\n", "x", [5, 6]),
        ("2019,2020\n1,2\n", "2020", [2]),
    ],
)
def test_numbers(read, content, name, expected):
    assert read(content, [name]).numbers(name).to_list() == expected


def test_options_settle_what_the_file_does_not(read):
    assert read("x;y\n1.234;1\n", decimal="comma").numbers("x").to_list() == [1234]
    assert read("x\n-999.0\n2\nlost\n", ["x"], missing=("-999", "lost")).numbers("x").count() == 1
    assert read("t\n01/02/2024\n", dates="day-first").times("t")[0] == datetime(2024, 2, 1)
    assert read("город\nТверь\n".encode("cp1251"), encoding="cp1251").words("город")[0] == "Тверь"


def test_words_and_ids_survive(read):
    table = read('id\tword\n007\tNA\n07\t"\n7\tnull\n007\t"\n007\t\n', ["word"])
    assert table.words("id").to_list() == ["007", "07", "7", "007", "007"]
    assert table.words("word").to_list() == ["NA", '"', "null", '"', None]
    assert not table.holds_numbers("id")
    assert read("dry\nwet\ndry\n").words("column1").to_list() == ["dry", "wet", "dry"]
    assert read("id,x\n1,a\n2,b\nsum,c\n").words("x").to_list() == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *((day, (2024, 1, 31)) for day in ("31/01/2024", "1/31/24", "31.1.2024", "2024/01/31")),
        *((day, (2024, 1, 31)) for day in ("31-Jan-24", '"Wednesday, January 31st, 2024"')),
        *((month, (1954, 7, 1)) for month in ("1954Q3", "Q3 1954", "1954-07", "Jul 1954")),
        ("1/31/2024 12:05 AM", (2024, 1, 31, 0, 5)),
        ("1/31/2024 1:05:09 pm", (2024, 1, 31, 13, 5, 9)),
        ("2024-01-31T23:30:00.25-02:00", (2024, 2, 1, 1, 30, 0, 250000)),
    ],
)
def test_dates(read, cell, expected):
    assert read(f"t,x\n{cell},1\n", ["t"]).times("t")[0] == datetime(*expected)


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("x\n01/01/2024\n01/02/2024\n", "times", "line 3.*--dates day-first or --dates month-f"),
        ("x\n31/12/68\n31/12/69\n", "times", "century is unclear"),
        ("x\n2024-01-31\nsoon\n", "times", "line 3: column 'x' has 'soon'"),
        ("x,y\n2024-01-31,1\n,2\n", "times", "line 3: column 'x' has no value"),
        ("x;y\n1.234;1\n", "numbers", "line 2.*--decimal point or --decimal comma"),
        ("x\nabout 3\n4\n5\n6\n", "numbers", "line 2: column 'x' has 'about 3'"),
        ('x,y\n1,"a\nb"\ninf,c\n', "numbers", "line 4: column 'x' has 'inf'"),
        ("x\n1\n1e999\n", "numbers", "line 3: column 'x' has '1e999'"),
        ("x\n1\n٣\n", "numbers", "line 3: column 'x' has '٣'"),
        ("x\n1\n10²\n", "numbers", "line 3: column 'x' has '10²'"),
        ("x\n5 kg\n6 g\n7 kg\n", "numbers", "line 2"),
        ("x\n$5\n€6\n", "numbers", "line 3.*one unit"),
        ("x,y\n1,2\n3,4,5\n", "numbers", "line 3: there are more cells than column names"),
        ('x,y\n1,2\n"3\n4,5\n', "numbers", "line 3: a quoted value does not end"),
        ("x,x\n1,2\n", "numbers", "several columns called 'x'"),
        ("xx,y\n1,2\n", "numbers", "did you mean 'xx'"),
        ("x,y\n", "numbers", "no rows of data"),
        ("", "numbers", "is empty"),
        (gzip.compress(b"x\n1\n", mtime=0)[:-6], "numbers", "damaged gzip"),
        (b"PK\x03\x04 cut short", "numbers", "cannot be read as a workbook"),
        (b"PAR1\x15 cut short", "numbers", "damaged Parquet"),
        ("@a\nACGT\n+\nIIII\n@b\nAC\n+\nI", "words", "record 2 is not FASTQ"),
        (">a\nAC7T\n", "words", "'7' at position 3 of record 'a'"),
    ],
)
def test_refusals(read, content, kind, message):
    with pytest.raises(ValueError, match=message):
        getattr(read(content, ["x"]), kind)("x")


def test_fasta(read):
    table = read(gzip.compress(b";note\r\n>007 first\r\nacgT\r\nNr\r\n\r\n>empty\r\n>b\r\nGG"))
    assert table.words("symbol").to_list() == [*"ACGT", None, None, *"GG"]
    assert table.words("record").to_list() == ["007"] * 6 + ["b"] * 2
    assert table.place(7) == "position 2 of record 'b'"
    assert read(">p\nMNELX\n").words("symbol").to_list() == [*"MNEL", None]


@pytest.mark.parametrize(
    "content",
    [
        "# made up\n>a one\nACG\nn\n>b\nGG\n",
        "// made up\n\n>a\nACG\n;a remark\nN\n>b\nGG",
        ">a\rACGN\r>b\rGG\r",
        ">a\nACGN\n>b\nGG\n".encode("utf-16"),
        "@a one\nACGN\n+\n@>II\n@b\nGG\n+b\n>I\n\n",
        gzip.compress(b"# made up\r\n@a\r\nACGN\r\n+\r\nIIII\r\n@b\r\nGG\r\n+\r\nII"),
    ],
)
def test_other_files_of_letters(read, content):
    table = read(content)
    assert table.words("symbol").to_list() == [*"ACG", None, *"GG"]
    assert table.words("record").to_list() == [*"aaaabb"]


def test_fasta_below_a_title(read):
    assert len(read("Downloaded today\n>a\n" + "ACGT" * 10 + "\n")) == 40


@pytest.mark.parametrize(
    ("times", "span", "expected"),
    [
        ([1900, 1901, 1903], 4, [1904, 1905]),
        ([0.1, 0.2, 0.3], 3, [0.4, 0.5]),
        ([date(2023, 11, 30), date(2023, 12, 31)], 2, ["2024-01-31", "2024-02-29"]),
        ([date(2024, 2, 21), date(2024, 2, 28)], 2, ["2024-03-06", "2024-03-13"]),
        ([date(2024, 1, 4), date(2024, 1, 5), date(2024, 1, 8)], 3, None),
    ],
)
def test_following_times(times, span, expected):
    times = pl.Series(times)
    found = following(times.cast(pl.Datetime("us")) if times.dtype == pl.Date else times, span, 2)
    assert (found if found is None else found.to_list()) == expected


def test_written_text_is_no_formula():
    risky, safe = ["=1+1", "@x", "+cmd|a", "-2+3", " =A1"], ["-1.5", "-1e-3", "-", "007", "a=b"]
    file = io.StringIO()
    write_table(pl.DataFrame({"=name": risky + safe}), file)
    assert file.getvalue().splitlines() == [f"'{text}" for text in ["=name", *risky]] + safe
