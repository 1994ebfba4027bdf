"""The verbs on files as people have them: remembered options, corpora, tracks and several files."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import markovia as mk

posix = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


def layout_of(path):
    return json.loads(Path(path).read_text())["layout"]


@pytest.mark.parametrize(
    ("content", "options", "mean"),
    [
        ("x\n1.100\n2.300\n1.200\n", "--decimal comma", 4600 / 3),
        ("x\n1\n-200\n3\n-200.0\n", "--missing -200", 2),
        ("t,x\n02/01/2024,1\n01/02/2024,3\n", "--time t --dates day-first", 2),
        ("x:y\n1:7\n3:7\n", "--separator :", 2),
        ("x\n7\nx\n1\n3\n", "--header 3", 2),
    ],
)
def test_a_model_remembers_how_its_file_was_read(run, content, options, mean):
    fit = run(f"fit - --observed x -k 1 {options} -o m.json --json", content).json
    assert mk.load("m.json").emission.means.item() == pytest.approx(mean)
    scored = run("score m.json - --json", content).json
    assert scored["log_likelihood"] == pytest.approx(fit["log_likelihood"])


def test_a_remembered_sheet_and_encoding(run):
    with pytest.importorskip("xlsxwriter").Workbook("book.xlsx") as book:
        book.add_worksheet("Old").write_column("A1", ["x", 7, 8, 9])
        book.add_worksheet("New").write_column("A1", ["x", 1, 3])
    run("fit book.xlsx --sheet New -k 1 -o m.json")
    assert run("decode m.json book.xlsx").column("x") == ["1", "3"]
    Path("sky.csv").write_text("небо\nясно\nснег\nясно\n", "cp1251")
    run("fit sky.csv --encoding cp1251 -k 1 -o m.json")
    assert run("decode m.json sky.csv").column("небо") == ["ясно", "снег", "ясно"]
    assert run("decode m.json -", "небо\nснег\n").column("небо") == ["снег"]


def test_what_is_remembered_gives_way_to_a_file_that_is_clear(run):
    content = "Flows\nt;x\n02/01/2024;1,5\n01/02/2024;-9\n03/02/2024;2,5\n"
    options = "--decimal comma --dates day-first --separator ';' --header 2 --missing -9"
    run(f"fit - --time t -k 1 {options} -o m.json", content)
    reading = {"separator": ";", "header": 2, "decimal": "comma", "dates": "day-first"}
    assert layout_of("m.json") == {"time": "t", "reading": reading | {"missing": ["-9"]}}

    def score(options=""):
        other = "t,x\n1/31/2024,1.5\n2/1/2024,-9\n2/2/2024,7\n"
        return run(f"score m.json - --json {options}", other).json["log_likelihood"]

    model = mk.load("m.json")
    assert score() == pytest.approx(model.log_likelihood([1.5, 7]))
    assert score("--missing 7") == pytest.approx(model.log_likelihood([1.5]))
    assert score("--missing ''") == pytest.approx(model.log_likelihood([1.5, -9, 7]))
    streamed = run("stream m.json", "-9\n1,5\n")
    assert streamed.column("x") == ["-9", "1,5"]


@pytest.mark.parametrize(
    ("reading", "message"),
    [
        (5, "layout.reading is 5; give an object"),
        ({"decimal": ["comma"]}, 'layout.reading.decimal is ["comma"]; give point or comma'),
        ({"missing": "-9"}, "layout.reading.missing is"),
        ({"header": True}, "layout.reading.header is true"),
        ({"encoding": "rot13"}, "layout.reading.encoding is"),
        ({"colour": "red"}, "unknown key 'colour'"),
    ],
)
def test_damaged_reading_options(run, quakes, reading, message):
    document = json.loads(Path("quakes.json").read_text()) | {"layout": {"reading": reading}}
    Path("quakes.json").write_text(json.dumps(document))
    error = run("score quakes.json -", "count\n1\n", status=1).err
    assert message in error
    assert error.count("\n") == 1


def conllu(*sentences):
    lines = []
    for number, sentence in enumerate(sentences):
        lines += [f"# sent_id = {number}", '# text = "a b c d e f g h']
        for token in sentence:
            place, word, tag = token.split()
            lines.append("\t".join([place, word, word, tag, "_", "_", "0", "dep", "_", "_"]))
        lines.append("")
    return "\n".join(lines) + "\n"


TAGGED = "the\tD\ncat\tN\n\ncats\tN\n"
CORPORA = {
    "tabs": (TAGGED, "column1", "column2"),
    "spaces": (TAGGED.replace("\t", " "), "column1", "column2"),
    "a header and commas": ("word,tag\n" + TAGGED.replace("\t", ","), "word", "tag"),
    "CoNLL-U": (conllu(["1-2 thecat _", "1 the D", "2 cat N"], ["1 form N"]), "form", "upos"),
    "CoNLL-U with quotes": (conllu(['1 " D', "2 # N"], ["1 x N", "1.1 y V"]), "column2", "column4"),
}


@pytest.mark.parametrize("name", CORPORA)
def test_blank_lines_part_sentences(run, name):
    content, word, tag = CORPORA[name]
    run(f"fit - --observed {word} --known-states {tag} -o m.json", content)
    model = mk.load("m.json")
    assert model.states == ("D", "N")
    assert model.initial == pytest.approx([0.5, 0.5], abs=0.01)
    assert run("score m.json -", content).column("rows", int) == [2, 1]
    assert run("decode m.json -", content).column("sentence", int) == [1, 1, 2]
    assert run("score m.json - --by ''", content).column("rows", int) == [3]


def test_a_stream_of_sentences(run):
    run("fit - --observed column1 --known-states column2 -o m.json", TAGGED)
    found = run("stream m.json", "# a remark\nthe\ncat\n\n\nthe\n")
    assert found.column("sentence", int) == [1, 1, 2]
    assert found.column("state") == ["D", "N", "D"]


def test_blank_lines_in_other_tables_part_nothing_unless_asked(run, quakes, weather):
    content = "count\n12\n13\n\n30\n"
    found = run("score quakes.json -", content)
    assert (found.column("rows", int), "add --by block" in found.err) == ([3], True)
    assert run("score quakes.json - --by block", content).column("rows", int) == [2, 1]
    days = "day\tsky\n1\tdry\n2\tdry\n\n3\tdry\n"
    assert run("score weather.json - --observed sky", days).column("rows", int) == [3]


@pytest.mark.parametrize("family", ["", "--family categorical", "--family words"])
@pytest.mark.parametrize(
    "content",
    [
        "ACGTTGCAACGTTGCAACGTTGCAACGTT\nTTGCAACGTTGCAACGTTGCAACGTTGCA\n" * 1 + "A" * 29,
        "a:1\nb:2\nc:3\nd:4\n",
    ],
    ids=["letters", "colons"],
)
def test_whole_lines_are_no_symbols(run, content, family):
    assert "was not split into columns" in run(f"fit - -k 1 {family}", content, status=1).err


def test_amounts_are_no_symbols(run):
    content = "t,x\n1,5 kg\n2,600 g\n3,7 kg\n4,800 g\n"
    assert "cannot be read as numbers" in run("fit - --time t -k 1", content, status=1).err
    run("fit - --family categorical -k 1 -o m.json", "x\n1B\n2B\n1B\n")
    assert mk.load("m.json").emission.symbols == ("1B", "2B")


@pytest.mark.parametrize("header", ["# b a", "#b,a", "# made up\n# b a"])
def test_a_stream_under_a_commented_header(run, header):
    emission = mk.Gaussian([[0, 9], [9, 0]], variances=np.ones((2, 2)))
    mk.save(mk.HMM([0.5, 0.5], np.full((2, 2), 0.5), emission, columns=["a", "b"]), "m.json")
    assert run("stream m.json", f"{header}\n9 0\n# later\n0 9\n").column("state") == ["0", "1"]


def test_one_line_is_a_row_for_a_model_of_several_columns(run):
    model = mk.HMM([1], [[1]], mk.Poisson([[1, 5]]))
    mk.save(model, "m.json")
    found = run("score m.json - --json", "2,4\n").json
    assert found["log_likelihood"] == pytest.approx(model.log_likelihood(np.array([[2, 4]])))


def test_fixes_near_the_hour_with_a_covariate(run):
    times = ["00:00:30", "00:59:25", "02:00:40", "03:59:50", "05:00:05"]
    rows = [f"13/03/2024,{time},{n},{n % 2}\n" for n, time in enumerate(times)]
    content = "date,clock,x,wet\n" + "".join(rows)
    options = "--observed x:poisson --covariate wet --time date --time clock --step 1h -k 2"
    assert "keep their last values" in run(f"fit - {options} -o m.json", content).err
    assert layout_of("m.json") == {"time": ["date", "clock"], "step": "1h"}
    assert run("score m.json -", content).column("rows", int) == [6]
    assert run("decode m.json - --segments", content).column("start")[0] == "13/03/2024 00:00:30"
    late = run("score m.json -", content.replace("02:00:40", "02:30:00"), status=1)
    assert "standard input, line 3 and line 4: the times, 2024-03-13T00:59:25" in late.err


def test_a_forecast_goes_on_from_periods_and_from_two_columns(run, quakes):
    months = "t,count\n1995M11,9\n1995M12,9\n"
    assert run("forecast quakes.json - -n 1 --time t", months).column("t") == ["1996-01-01"]
    days = "y,m,d,count\n1995,12,30,9\n1995,12,31,9\n"
    assert run("forecast quakes.json - -n 1 --time y,m,d", days).column("y_m_d") == ["1996-01-01"]


@pytest.fixture
def logs(run):
    Path("a.csv").write_text("t,mark_1,mark_2,mark_t\n1,0,1.5,7\n2,1,2.5,7\n")
    Path("b.csv").write_text("Log\nMARK_2;T;Mark 1;mark_t\n0,5;3;1;8\n1,5;4;1;8\n3,5;5;0;8\n")


def test_several_files_and_a_pattern(run, logs):
    run("fit a.csv b.csv --observed 'mark_?:gaussian' mark_1:bernoulli --by mark_t -k 1 -o m.json")
    model = mk.load("m.json")
    assert model.columns == ("mark_2", "mark_1")
    assert model.emission["mark_2"].means.item() == pytest.approx(1.9)
    scores = run("score m.json '*.csv'")
    assert (scores.column("file"), scores.column("rows", int)) == (["a.csv", "b.csv"], [2, 3])
    decoded = run("decode m.json a.csv b.csv")
    assert decoded.column("mark_2") == ["1.5", "2.5", "0,5", "1,5", "3,5"]
    assert run("decode m.json a.csv b.csv --segments").column("end", int) == [2, 3]


def test_files_that_continue_each_other(run, logs):
    run("fit b.csv a.csv --observed mark_2 --time t --join -k 1 -o m.json")
    assert run("score m.json b.csv a.csv").column("rows", int) == [5]
    assert run("score m.json b.csv a.csv --no-join").column("rows", int) == [3, 2]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit a.csv b.csv --observed mark_2:poisson", "at line 2 of a.csv"),
        ("fit a.csv c.csv --observed mark_1:bernoulli", "at line 3 of c.csv"),
        ("fit a.csv c.csv --observed mark_2", "c.csv has no column 'mark_2'"),
        ("fit a.csv ./a.csv --observed mark_2", "a.csv is named twice"),
        ("fit a.csv b.csv --observed mark_2 -o b.csv", "would replace b.csv"),
        ("fit a.csv examples/lambda_phage.fasta", "not all files do"),
        ("fit a.csv --observed 'x_*'", "no column like 'x_*'"),
        ("fit a.csv --separator ab", "--separator is"),
        ("forecast quakes.json examples/earthquakes.csv --steps 99999999999", "fewer --steps"),
        ("score quakes.json examples/earthquakes.csv -o out.bed", "only decode writes BED"),
    ],
)
def test_mistakes(run, logs, quakes, command, message):
    Path("c.csv").write_text("mark_1\n0\n2\n")
    assert message in run(command, status=1).err.splitlines()[-1]


def shell(command):
    line = f'"{sys.executable}" -m markovia {command}'
    return subprocess.run(line, shell=True, capture_output=True, text=True)


@posix
@pytest.mark.parametrize("command", ["- -o in.csv < in.csv", "in.csv >> in.csv"])
def test_the_input_is_safe_behind_a_redirection(run, quakes, command):
    Path("in.csv").write_text("count\n12\n")
    assert "would replace" in shell(f"score quakes.json {command}").stderr
    assert Path("in.csv").read_text() == "count\n12\n"


@posix
@pytest.mark.parametrize("redirection", ["/dev/stdout >>", "/dev/fd/3 3>>"])
def test_a_log_is_appended_to(run, quakes, redirection):
    Path("log.txt").write_text("earlier\n")
    shell(f"score quakes.json examples/earthquakes.csv -o {redirection} log.txt")
    assert Path("log.txt").read_text().startswith("earlier\nrows,log_likelihood\n107,")
