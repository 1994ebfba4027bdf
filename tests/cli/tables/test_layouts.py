"""Comments, headers and second tables, as programs and publishers write them."""

import io

import numpy as np
import pytest

SPEEDS, DEPTHS = [1.1, 2.5, 0.75], [103, 98, 120]
ROWS = "1.1 103\n2.5 98\n0.75 120\n"
COMMAS, TABS = ROWS.replace(" ", ","), ROWS.replace(" ", "\t")


def savetxt(header, **options):
    file = io.StringIO()
    np.savetxt(file, np.column_stack([SPEEDS, DEPTHS]), header=header, **options)
    return file.getvalue()


def labelled(rows, separator, labels=('"1"', '"2"', '"3"')):
    return "".join(f"{a}{separator}{b}\n" for a, b in zip(labels, rows.splitlines(), strict=True))


NAMED = {
    "savetxt": savetxt("speed depth"),
    "savetxt with commas": savetxt("speed,depth", delimiter=","),
    "savetxt with spaces above commas": savetxt("speed depth", delimiter=","),
    "savetxt with commas above spaces": savetxt("speed, depth"),
    "savetxt with a title and a footer": savetxt("Dive 7\nspeed depth", footer="the end"),
    **{
        f"mark {m}": savetxt("speed depth", comments=m)
        for m in ("#", "% ", "// ", "; ", "## ", "!")
    },
    "a mark in a cell of its own": "#\tspeed\tdepth\n" + TABS,
    "names and units as comments": "#speed depth\n#m/s m\n" + ROWS,
    "comments above a header": "# two words\n# and, more\nspeed depth\n" + ROWS,
    "many comments": "# a remark\n" * 300 + "speed,depth\n" + COMMAS,
    "comments among the rows": "speed,depth\n" + COMMAS.replace("\n2", '\n# a 5" gap\n#9,9\n2'),
    "aligned, with tabs too": "  speed \tdepth\n" + ROWS.replace(" ", "   "),
    "R": '"speed" "depth"\n' + labelled(ROWS, " "),
    "R with commas": '"speed","depth"\n' + labelled(COMMAS, ","),
    "R without quotes": "speed depth\n" + labelled(ROWS, " ", "abc"),
    "R with tabs": "speed\tdepth\n" + labelled(TABS, "\t", "123"),
    "row names and a second table": "  speed depth\n"
    + labelled(ROWS, " ", "123")
    + "\n Yearly means\n  speed depth\n1999 7 8\n",
    "rows of units and methods": '"TOA5","logger","7"\nspeed,depth\nm/s,m\nAvg,Smp\n' + COMMAS,
    "a repeated header": "speed,depth\n" + COMMAS.replace("\n2", "\nspeed,depth\n2"),
    "a second table": f"speed,depth\n{COMMAS}\n Yearly means: 1990-2020\nspeed,depth\n7,8\n",
    "a second table right below": f"speed,depth\n{COMMAS}Yearly\nspeed,depth\n7,8\n",
    "a second, wider table": f"speed,depth\n{COMMAS}\nyear,low,high\n7,8,9\n1,2,3\n",
    "a second table, padded": f"speed,depth\n{COMMAS},\nYearly,\nspeed,depth\n7,8\n",
}


@pytest.mark.parametrize("wanted", [(), ["depth"], ["speed", "depth"]], ids=len)
@pytest.mark.parametrize("content", NAMED.values(), ids=NAMED)
def test_each_name_gets_its_own_column(read, content, wanted):
    table = read(content, wanted)
    assert table.numbers("speed").to_list() == SPEEDS
    assert table.numbers("depth").to_list() == DEPTHS
    assert table.names[-2:] == ["speed", "depth"]


@pytest.mark.parametrize(
    "above", ["", "# Dive seven\n", "Dive seven of the year\n\n", "Dive\n", '@ title "a b c"\n']
)
@pytest.mark.parametrize("rows", [ROWS, TABS])
def test_without_a_header(read, above, rows):
    assert read(above + rows, ["column2"]).numbers("column2").to_list() == DEPTHS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("x,n\n#1,5\n#2,6\n", ["#1", "#2"]),
        ("x,n\nred,5\n#00ff00,6\n# a remark\n", ["red", "#00ff00"]),
        ("x\tn\nthe\tD\n#\t#\n%\tSYM\n@me\tN\n", ["the", "#", "%", "@me"]),
        ("x,n\n1,5\n#N/A,6\n#####,7\n", ["1", None, "#####"]),
        ("x;n\n1;5\n;6\n", ["1", None]),
        ('x,n\n"a\n# b",5\n"# c",6\n', ["a\n# b", "# c"]),
    ],
)
def test_data_that_start_like_comments(read, content, expected):
    assert read(content, ["x"]).words("x").to_list() == expected


@pytest.mark.parametrize("name", ["#", "% change", "# of cases"])
def test_names_that_start_like_comments(read, name):
    assert read(f"{name},y\n1,5\n2,6\n", [name, "y"]).numbers(name).to_list() == [1, 2]


def test_one_column_with_row_names(read):
    for content in ('"x"\n"1" 0.5\n"2" 7\n', "x\n1 0.5\n2 7\n"):
        assert read(content, ["x"]).numbers("x").to_list() == [0.5, 7]
    assert read("x\n1 234\n2 500\n", ["x"]).numbers("x").to_list() == [1234, 2500]


@pytest.mark.parametrize("ticker", ["ZZZ", "1234.T", "^ABC", "NA", "5678"])
@pytest.mark.parametrize("wanted", [(), ["Date"], ["Close", "Date"]], ids=len)
def test_one_ticker(read, ticker, wanted):
    header = f"Price,Close,Volume\nTicker,{ticker},{ticker}\nDate,,\n"
    table = read(header + "2024-03-01,1.1,100\n", wanted)
    assert table.names == ["Date", "Close", "Volume"]
    assert (table.times("Date").dt.day()[0], table.numbers(f"Close {ticker}")[0]) == (1, 1.1)


@pytest.mark.parametrize(
    "header",
    [
        "Price,Close,Close,Volume,Volume\nTicker,AAA,BBB,AAA,BBB\nDate,,,,\n",
        "Ticker,AAA,BBB,AAA,BBB\nPrice,Close,Close,Volume,Volume\nDate,,,,\n",
        "Date,Close,Close,Volume,Volume\n,AAA,BBB,AAA,BBB\n",
        "Date,Close,,Volume,\n,AAA,BBB,AAA,BBB\n",
    ],
)
def test_several_tickers(read, header):
    table = read(header + "2024-03-01,1,2,3,4\n2024-03-04,5,6,7,8\n", ["Close_BBB", "Date"])
    assert table.numbers("Close_BBB").to_list() == table.numbers("bbb close").to_list() == [2, 6]
    assert table.times("Date").dt.day().to_list() == [1, 4]
    with pytest.raises(ValueError, match="no column 'Close'"):
        table.numbers("Close")


def test_the_next_table_can_be_had(read, notes):
    content = (
        "This file was made up, for a test.\nIt has two tables.\n\n,A,B\n"
        "199911,  1.5, 2.5\n199912, -0.5, 3.5\n\n Annual: January-December \n,A,B\n"
        "1999, 1.0, 6.0\n\nCopyright 2024 Nobody\n"
    )
    assert read(content, ["A", "column1"]).numbers("A").to_list() == [1.5, -0.5]
    assert notes[0].endswith("ends at line 6; --header 9 reads the next")
    assert read(content, ["A"], header=9).numbers("B").to_list() == [6]


@pytest.mark.parametrize(
    "content",
    [
        "3,5,4,5\n",
        "3 5 4 5",
        "3;5;4;5\n",
        "[3, 5, 4, 5]\n",
        "x,3,5,4,5\n",
        "x\n3,5,4,5\n",
        "3,0 5,0 4,0 5,0",
    ],
)
def test_a_series_on_one_line(read, content):
    table = read(content)
    assert [table.numbers(name).to_list() for name in table.names] == [[3, 5, 4, 5]]


def test_one_line_of_other_kinds(read):
    assert read("dry,wet,,dry\n").words("column1").to_list() == ["dry", "wet", None, "dry"]
    assert read("1900,13\n", ["column2"]).numbers("column2").to_list() == [13]
    assert read("# a b\n1 2\n", ["b"]).numbers("b").to_list() == [2]
    assert read("# a b\n1 2\n").names == ["a", "b"]
    assert read('"a" "b"\n"1" 1.1 -0.4\n').names == ["column1", "a", "b"]
    for track in ("", "track type=bedGraph\n"):
        assert read(track + "chr2\t0\t50\t1.1\n").numbers("value").to_list() == [1.1]
    assert len(read(",".join(["7"] * 100_000))) == 100_000


@pytest.mark.parametrize(
    "track", ["", "track type=bedGraph\n", 'browser hide all\ntrack name="a b" color=7\n']
)
@pytest.mark.parametrize("separator", ["\t", " "])
def test_a_track(read, track, separator):
    table = read(track + "chr2 0 50 1.1\nchr2 50 100 0.4\n".replace(" ", separator))
    assert table.numbers("value").to_list() == table.numbers("column4").to_list() == [1.1, 0.4]
    assert table.words("chrom").to_list() == ["chr2", "chr2"]


def test_the_first_row_of_named_things_is_no_header(read):
    assert read("ann,3\nbob,4\ncy,9\n").numbers("column2").to_list() == [3, 4, 9]
    assert read("ann,\nbob,4\ncy,9\n", header=0).numbers("column2").to_list() == [None, 4, 9]


def test_a_word_of_a_text_is_not_its_header(read):
    tokens = ["the", "cat", "the", "word", "7", *"abcdefghij"]
    assert read("\n".join(tokens), ["word"]).words("column1").to_list() == tokens


def test_a_spelling_of_missing_is_no_unit(read):
    table = read("x\nlost\n1\n2\n3\n", ["x"], missing=("lost",))
    assert table.numbers("x").to_list() == [None, 1, 2, 3]


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (",0,1\n0,7,4\n1,2,5\n", ["column1", "0", "1"]),
        (",0\n0,7\n1,2\n", ["column1", "0"]),
        ("0,1\n0.5,1.5\n2.5,3.5\n", ["0", "1"]),
        ("place,2019,2020\nPeru,7,4\nChad,2,5\n", ["place", "2019", "2020"]),
        ("0,1\n7,4\n", ["column1", "column2"]),
        ("x\nlevel 1\nlevel 2\n", ["x"]),
        ("x\n$ 12\n$ 14\n", ["x"]),
    ],
)
def test_headers_of_numbers_and_their_lookalikes(read, content, names):
    table = read(content)
    assert (table.names, len(table)) == (names, 2)


def test_options_settle_the_layout(read):
    assert read("a:b\n1:2\n", ["b"], separator=":").numbers("b").to_list() == [2]
    assert read("very wet\nvery dry\nvery wet\n", separator="none").names == ["column1"]
    assert read("id,2019\nPeru,7\n", header=1).numbers("2019").to_list() == [7]
    assert read("rain\nsun\n", header=0).words("column1").to_list() == ["rain", "sun"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# time (s) x\n1 2\n3 4\n", "line 1: there are 3 names for 2 columns"),
        ("# x y\n1 2 3\n4 5 6\n", "line 2: there are more cells than column names"),
        ("wind speed x\n1 2\n3 4\n", "line 1: there are 3 names for 2 columns"),
        ("x y z\n1 2 3\n4   6\n7 8 9\n", "line 3: between spaces it is unclear which value"),
        ("t,x\n1,2,5\n2,3,5\n", "line 2: there are more cells than column names"),
        ("t,x\n1,2\n\nYearly\n3,4\n5,6\n", "line 4: 'Yearly' is neither data nor the title"),
        ("id,x\na,1\n\nb,lost\nc,2\nd,3\n", "line 4: column 'x' has 'lost'"),
        ("x,y\n1,2\nlost,\n2,3\n", "line 3: column 'x' has 'lost'"),
        ("x,y\n1,2\n\nlost,lost\n2,3\n4,5\n", "line 4: column 'x' has 'lost'"),
        ("x\n1\n2\n\nlost\n3\n", "line 5: column 'x' has 'lost'"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, ["x"]).numbers("x")
