"""Segments of sequences and tracks, as BED too, and letters too many to unpack."""

from pathlib import Path

import pytest

import markovia as mk
from markovia.cli.rows import Column, gather
from markovia.cli.source import Source

CHAIN = [0.5, 0.5], [[0.99, 0.01], [0.01, 0.99]]
FASTA = (
    f">one\n{'AT' * 50}{'GC' * 30}{'N' * 5500}{'GC' * 20}NNN{'GC' * 20}\n>two\n{'N' * 100}ATAT\n"
)
BED = "one\t0\t100\tpoor\none\t100\t160\trich\none\t5660\t5743\trich\ntwo\t100\t104\tpoor\n"


@pytest.fixture(autouse=True)
def models(run):
    bases = mk.Categorical([[0.45, 0.05, 0.05, 0.45], [0.05, 0.45, 0.45, 0.05]], "ACGT")
    mk.save(mk.HMM(*CHAIN, bases, ["poor", "rich"]), "bases.json")
    mk.save(mk.HMM(*CHAIN, mk.Poisson([1, 30]), ["low", "very high"], columns=["value"]), "x.json")


@pytest.fixture(params=["unpacked", "in blocks"])
def letters(request, monkeypatch):
    if request.param == "in blocks":
        for name in ("cli.tables.fasta._MOST_UNPACKED", "sequences.blocks.ENTRIES"):
            monkeypatch.setattr(f"markovia.{name}", 0)
        for name in ("cli.tables.fasta", "cli.segments", "cli.decode"):
            monkeypatch.setattr(f"markovia.{name}._BLOCK", 80)
        monkeypatch.setattr("markovia.sequences.blocks.MARGIN", 200)


@pytest.mark.parametrize("method", ["viterbi", "smooth"])
def test_no_segment_covers_a_long_run_of_n(run, letters, method):
    run(f"decode bases.json - --segments --method {method} -o out.bed", FASTA)
    assert Path("out.bed").read_text() == BED
    stays = run(f"decode bases.json - --segments --method {method}", FASTA)
    assert stays.column("start", int) == [1, 101, 5661, 101]


def test_letters_give_the_librarys_answers(run, letters):
    records = [[None if c == "N" else c for c in line] for line in FASTA.split()[1::2]]
    data, model = mk.Sequences(records), mk.load("bases.json")
    decoded = run("decode bases.json -", FASTA)
    assert decoded.column("p_rich", float) == pytest.approx(model.smooth(data)[:, 1])
    assert decoded.column("position")[-105:-103] == ["5743", "1"]
    scores = run("score bases.json -", FASTA).column("log_likelihood", float)
    assert scores == pytest.approx(model.log_likelihoods(data))
    assert run("forecast bases.json - -n 1", FASTA).column("record") == ["one", "two"]
    fit = run("fit - -k 1 --json", FASTA).json
    assert (fit["n_rows"], fit["model"]["emission"]["parameters"]["symbols"]) == (244, [*"ACGT"])
    error = run("score bases.json -", FASTA + "U", status=1).err
    assert "'U' at position 105 of record 'two'" in error


@pytest.mark.parametrize(
    ("content", "expected"),
    [(">a\nACGN\n", True), ("@a\nACGU\n+\nIIII\n", True), (">p\nMNEL\n", False), ("A\nA\n", False)],
)
def test_rows_know_whether_they_are_dna(content, expected):
    Path("data").write_text(content)
    source, table = Source.of({"files": ["data"], "by": None}).read([])
    (name,) = source.spare(table, [])
    assert gather(source, table, [Column(name, name, True)]).is_dna is expected


def test_several_fasta_files(run):
    for name, record in zip("ab", FASTA.split(">")[1:], strict=True):
        Path(f"{name}.fa").write_text(f">{record}")
    assert run("decode bases.json a.fa b.fa --bed").out == BED


def test_a_long_gap_in_time_parts_a_stay(run):
    content = "t,value\n300,1\n1,1\n2,1\n50,1\n"
    stays = run("decode x.json - --time t --step 1 --segments", content)
    assert stays.out == "start,end,rows,state\n1,50,3,low\n300,300,1,low\n"


BINS = [
    ("chr1", 400, 1),
    ("chr1", 600, 0),
    ("chr1", 800, 40),
    ("chr2", 0, 35),
    ("chr2", 90_000, 35),
]
BINS += [("chr2", 90_200, 35)]
TRACKS = {
    "bedGraph": ("track type=bedGraph\n", "{}\t{}\t{end}\t{}\n", ""),
    "with ends": ("chrom,start,end,value\n", "{},{},{end},{}\n", "--by chrom --time start"),
    "without ends": ("id,start,value\n", "{},{},{}\n", "--by id --time start"),
    "without options": ("#chrom\tstart\tvalue\n", "{}\t{}\t{}\n", ""),
}


@pytest.mark.parametrize("name", TRACKS)
def test_a_track_gives_bed(run, name):
    header, row, options = TRACKS[name]
    content = header + "".join(row.format(*cells, end=cells[1] + 200) for cells in BINS)
    assert run(f"decode x.json - --bed {options}", content).out.splitlines() == [
        "chr1\t400\t800\tlow",
        "chr1\t800\t1000\tvery_high",
        "chr2\t0\t200\tvery_high",
        "chr2\t90000\t90400\tvery_high",
    ]


def test_positions_count_from_one(run):
    content = "chr,pos,value\nX,1,0\nX,2,1\nX,3,40\n"
    assert run("decode x.json - --bed", content).out == "X\t0\t2\tlow\nX\t2\t3\tvery_high\n"
    error = run("decode x.json - --bed", content.replace("X,3", "X,3.5"), status=1).err
    assert "line 4: column 'pos' has '3.5'; BED needs whole numbers" in error


def test_a_bedgraph_needs_no_options(run):
    content = "chr1\t0\t50\t1\nchr1\t50\t100\t2\nchr2\t0\t50\t6\n"
    run("fit - -k 1 -o m.json", content)
    assert mk.load("m.json").emission.means.item() == pytest.approx(3)
    assert run("score m.json -", content).column("rows", int) == [2, 1]
