"""Periods, locales, counts from 1970, and times that take several columns."""

from datetime import datetime

import pytest

from markovia.cli.tables.times import read_times

MARCH_2 = ["2 März 2021", "2 mars 2021", "2 de marzo de 2021", "2 марта 2021 г.", "02mar2021"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        *(
            (cell, (1995, 7, 1))
            for cell in ("1995M07", "1995-M07", "1995m7", "1995-Jul", "1995MM07")
        ),
        *(
            (cell, (1995, 7, 1))
            for cell in ("1995-Q3", "Q31995", "3Q1995", "1995K3", "1995-T3", "3. Quartal 1995")
        ),
        *(
            (cell, (1995, 7, 1))
            for cell in ("1995-S2", "1995H2", "1995-182", "1995M07D01", "1995年7月")
        ),
        *((cell, (1995, 1, 30)) for cell in ("1995-W05", "1995W5", "1995U05")),
        *((cell, (2021, 3, 2)) for cell in MARCH_2),
        ("2. marraskuuta 2021", (2021, 11, 2)),
        *((cell, (2024, 1, 31)) for cell in ("January 31, 2024", "Jan 31 2024", "31 01 2024")),
        ("juil. 2021", (2021, 7, 1)),
        ("13/03/2004 18.00.05", (2004, 3, 13, 18, 0, 5)),
        ("13.3.2004 8.30", (2004, 3, 13, 8, 30)),
        ("13.03.04", (2004, 3, 13)),
        ("13/03/2004 18h30", (2004, 3, 13, 18, 30)),
        ("20040313T183005Z", (2004, 3, 13, 18, 30, 5)),
        ("2004-03-13_18-30-05", (2004, 3, 13, 18, 30, 5)),
        ("2004-03-13 18:30:05,25", (2004, 3, 13, 18, 30, 5, 250_000)),
    ],
)
def test_spellings(read, cell, expected):
    assert read(f"t;x\n{cell};1\n", ["t"]).times("t")[0] == datetime(*expected)


@pytest.mark.parametrize(
    "cell", ["1995M13", "1995Q5", "1995-W54", "1995-366", "1995X1", "1 Foo 1995"]
)
def test_impossible_periods(read, cell):
    with pytest.raises(ValueError, match=f"line 2: column 't' has '{cell}'"):
        read(f"t,x\n{cell},1\n", ["t"]).times("t")


def test_a_year_before_its_month(read):
    assert read("t,x\n1995 JUL,1\n1995 AUG,1\n", ["t"]).times("t")[1] == datetime(1995, 8, 1)


def test_years_that_straddle_two(read):
    table = read("t,x\n1999/00,1\n2000/01,1\n2001/02,1\n", ["t"])
    assert table.times("t").to_list() == [datetime(year, 1, 1) for year in (1999, 2000, 2001)]


@pytest.mark.parametrize(
    "form", ["2024-01-01 00:00:00.00000000{}", "1 Jan 2024 0:00:00.00000000{}Z"]
)
def test_nanoseconds_stay_apart(read, form):
    table = read(f"t,x\n{form.format(1)},1\n{form.format(3)},1\n", ["t"])
    assert table.times("t").diff().dt.total_nanoseconds()[1] == 2


@pytest.mark.parametrize(
    ("cell", "step", "expected"),
    [
        ("1700000000", "1d", (2023, 11, 14, 22, 13, 20)),
        ("1700000000.5", "1s", (2023, 11, 14, 22, 13, 20, 500_000)),
        ("1700000000000", "1h", (2023, 11, 14, 22, 13, 20)),
        ("1700000000000000000", "1h", (2023, 11, 14, 22, 13, 20)),
        ("1995", "1y", (1995, 1, 1)),
        ("199507", "1mo", (1995, 7, 1)),
        ("19950731", "1d", (1995, 7, 31)),
        ("1995032", "8d", (1995, 2, 1)),
        ("2004031318", "1h", (2004, 3, 13, 18)),
        ("200403131830", "30min", (2004, 3, 13, 18, 30)),
    ],
)
def test_numbers_that_a_step_shows_to_be_dates(read, cell, step, expected):
    assert read_times(read(f"t,x\n{cell},1\n", ["t"]), ["t"], step)[0] == datetime(*expected)


def test_numbers_that_stay_numbers(read):
    table = read("t,x\n199512,1\n199601,1\n", ["t"])
    assert read_times(table, ["t"], None).to_list() == [199512, 199601]
    assert read_times(read("t,x\n1200,1\n", ["t"]), ["t"], "1d").to_list() == [1200]
    with pytest.raises(ValueError, match=r"dates such as 199512.*--step 1mo"):
        read_times(table, ["t"], 1.0)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("Date,Time", "13/03/2004,18.00.05", (2004, 3, 13, 18, 0, 5)),
        ("Date,Time", "2004-03-13,6:05 PM", (2004, 3, 13, 18, 5)),
        ("Date,Time", "20040313,930", (2004, 3, 13, 9, 30)),
        ("day,hour", "2004-03-13,7", (2004, 3, 13, 7)),
        ("year,month", "2004,3", (2004, 3, 1)),
        ("year,quarter", "2004,3", (2004, 7, 1)),
        ("year,period", "2004,M03", (2004, 3, 1)),
        ("year,month,day", "2004,Mar,2", (2004, 3, 2)),
        ("year,doy,hour", "2004,61,24", (2004, 3, 2)),
        ("YY,MM,DD,hh,mi", "2004,03,02,18,5", (2004, 3, 2, 18, 5)),
    ],
)
def test_several_columns(read, header, row, expected):
    names = header.split(",")
    assert read_times(read(f"{header}\n{row}\n", names), names, None)[0] == datetime(*expected)


def test_days_and_months_follow_the_local_clock(read):
    table = read("t\n2023-10-01 00:00:00+01:00\n2023-11-01 00:00:00+00:00\n", ["t"])
    assert read_times(table, ["t"], "1mo").to_list() == [datetime(2023, m, 1) for m in (10, 11)]
    assert read_times(table, ["t"], "1h")[0] == datetime(2023, 9, 30, 23)
