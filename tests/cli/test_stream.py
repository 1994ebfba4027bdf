"""A stream that is resumed or fed bad rows answers as if it had had the good ones at once."""

from pathlib import Path

import numpy as np
import pytest

import markovia as mk


def scores_of(model, rows):
    return np.diff([0, *(model.log_likelihood(rows[: n + 1]) for n in range(len(rows)))])


def test_decode_and_stream_score_each_row(run, quakes):
    expected = scores_of(quakes, [12, None, 70, 30])
    for verb in ("decode", "stream"):
        found = run(f"{verb} quakes.json -", "count\n12\nNA\n70\n30\n")
        assert found.column("log_likelihood", float) == pytest.approx(expected, abs=1e-9)


def test_each_id_resumes_under_the_old_header(run, quakes):
    command = "stream quakes.json --by id --state s.json"
    run(command, "id,count\na,12\nb,30\n")
    found = run(command, "b,28\nc,15\na,20\n")
    pasts = [30, 28], [15], [12, 20]
    assert found.column("p_2", float) == pytest.approx([quakes.filter(x)[-1, 2] for x in pasts])
    assert found.column("log_likelihood", float) == pytest.approx(
        [scores_of(quakes, x)[-1] for x in pasts]
    )
    assert "go by ['id']" in run("stream quakes.json --state s.json --skip-bad", "3\n", 1).err


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (mk.load(Path(__file__).parents[1] / "saved/1/Autoregressive.json"), [1, 2, None, 3, 1, 2]),
        # The second state falls far below the smallest double, and then wins.
        (mk.HMM([0.5, 0.5], np.eye(2), mk.Gaussian([0, 50], [1, 1])), [0, 0, 50, 50, 50]),
    ],
)
def test_a_run_for_each_row_equals_one_run(run, model, rows):
    mk.save(model, "m.json")
    lines = [f"{'NA' if row is None else row}\n" for row in rows]
    found = [run("stream m.json --state s.json --json", line).json for line in lines]
    assert [row["log_likelihood"] for row in found] == pytest.approx(
        scores_of(model, rows), abs=1e-9
    )


def test_the_rows_before_a_bad_one_are_saved(run, quakes):
    run("stream quakes.json --state s.json", "30\n-4\n12\n", status=1)
    found = run("stream quakes.json --state s.json", "20\n")
    assert found.column("p_2", float) == pytest.approx(quakes.filter([30, 20])[1:, 2])


def test_other_files_are_refused_and_left_alone(run, quakes, weather):
    run("stream quakes.json --state s.json", "30\n")
    saved = Path("s.json").read_text()
    assert "another model" in run("stream weather.json --state s.json", "dry\n", 1).err
    assert Path("s.json").read_text() == saved
    assert "would replace" in run("stream quakes.json --state quakes.json", "3\n", 1).err
    for text in (saved[:-9], saved.replace("[[[", "[[[7, "), Path("weather.json").read_text()):
        Path("s.json").write_text(text)
        assert "is damaged" in run("stream quakes.json --state s.json", "3\n", 1).err
        assert Path("s.json").read_text() == text


def test_bad_rows_are_skipped_and_counted(run, quakes):
    Path("rows.csv").write_bytes(b"id,count\na,12\na,many\na,-1\n\xff,3\na,1,2\na,30\n")
    found = run("stream quakes.json rows.csv --by id --skip-bad")
    assert found.column("p_2", float) == pytest.approx(quakes.filter([12, 30])[:, 2])
    assert "skipped line 3" in found.err
    assert "skipped 4 of 6 rows" in found.err
    assert "every row was bad" in run("stream quakes.json --skip-bad", "-1\n-2\n", 1).err


def test_json_lines(run, quakes):
    big = 2**63 + 1
    lines = [
        '{"cuont": 3, "id": 1}',
        f'{{"id": {big}, "count": 12, "=tags": [1]}}',
        "",
        f'{{"count": null, "id": {big}, "extra": 1}}',
        '{"id": 5, "count": 1',
        '{"id": 5}',
        f'{{"count": 3.0e1, "id": {big}}}',
    ]
    found = run("stream quakes.json --by id --skip-bad", "\n".join(lines))
    assert found.column("id", int) == [big] * 3
    assert found.column("p_2", float) == pytest.approx(quakes.filter([12, None, 30])[:, 2])
    assert "skipped 3 of 6 rows" in found.err
    assert "line 2 has no 'count'" in run("stream quakes.json", '{"count": 1}\n{"n": 2}', 1).err
