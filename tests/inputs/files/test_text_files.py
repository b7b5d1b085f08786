import bz2
import contextlib
import csv
import gzip
import io
import json
import lzma
import pickle
import random

import pytest

from fastroc import InputError
from fastroc.cli.preview import preview
from fastroc.inputs.classes import ClassRules
from fastroc.inputs.files.header import find_header
from fastroc.inputs.source import column_names, open_source
from tests.inputs.loading import as_in_batch, decoded, load

CLEAN = "y,s\n1,0.5\n0,-0.25\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffy,s\r1,0.5\r0,-0.25",
        "y|s\r\n\r\n1|+.5\r\n|\r\n  \r\n|||\r\n0|-25e-2\r\n\r\n",
        'sep=;\nRun 3, "final;;\ny\n;\n Y ;S\n1,0;0,5\n0;-0,25\n"";""\n',
        'y,s\n1,"0,5"\n0,"-0,25"\n',
        '"y", "s"\n"1", "0.5"\n"0", "-0.25"\n',
        'y,"a\nb",s\n1,"x\n,\n""",\u00a00.5\n0,5" disk,-0.25\n',
        "y\ts\tx,y\n1\t0.5\ta,b\n0\t-0.25\t\n",
    ],
)
def test_forms(read, text):
    log = read(text)
    assert (log.named(), log.scores) == ([1, 0], [[0.5, -0.25]])


@pytest.mark.parametrize("seed", range(12))
def test_rows_survive_any_cut_into_blocks(read, seed):
    rng = random.Random(seed)
    separator, end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    letters = 'ab é,;"\n\r' if seed % 2 else "ab é"
    rows = [
        [rng.choice("ab"), rng.random(), "k" + "".join(rng.choices(letters, k=rng.randrange(9))) + "k"]
        for _ in range(900)
    ]
    lines = []
    for row in [["y", "s", "k"], *rows]:
        csv.writer(line := io.StringIO(), delimiter=separator).writerow(row)
        lines.append(line.getvalue()[:-2] + end + rng.choices(["", end, separator * 2 + end], [300, 1, 1])[0])
    text, encoding = "".join(lines), "utf-16" if seed % 3 == 0 else "utf-8"
    log = read(text.encode(encoding), by="k", batch_rows=1, encoding=encoding)
    assert len(log.batches) > 3 and list(map(list, zip(log.label, *log.scores, *log.by, strict=True))) == rows
    for cells, message in ((["a", "", ""], "missing"), (["a", "x", ""], "not a number"), (["a", "1"], "2 fields")):
        with pytest.raises(InputError, match=message) as caught:
            read(text + separator.join(cells) + end + lines[1], batch_rows=1)
        assert f"line {len(text.encode().splitlines()) + 1} of" in str(caught.value)


def test_what_is_missing(read):
    text = "y,s,k,x\n1,NA,a,\nn/a,1,a,\n0, nUll,a,\n0,NAN,a,\n,,,kept\n1,2, ,\n1,3,NA,\n0,4,KR,\n"
    log = read(text, cluster="k", missing="drop")
    assert (log.dropped, log.scores, log.field("cluster")) == (6, [[3, 4]], as_in_batch("cluster", ["NA", "KR"]))
    assert read("y,s,k\n1,1,\n0,2, 7\n", by="k").by == [[None, "7"]]
    log = read("y,p,x\n1,1,\n,,\n,,kept\n", score=None, pred="p", missing="drop")
    assert (log.label, log.dropped) == (["1"], 1)


def test_nothing_but_a_header(read):
    assert read("y,s").label == read("y,s\n\n,\n").label == read("y,s\n\n").label == []


@pytest.mark.parametrize("scores", [[2**53 + 1, -(2**62) - 1], [2**64 - 1, 3], [1e300, float("inf")]])
def test_whole_scores_stay_exact(read, scores):
    assert read("y,s\n" + "".join(f"1,{score:+}\n" for score in scores)).scores == [scores]


def test_a_column_serves_twice(read):
    log = read("y,s\n1,1.50\n0,2\n", by="s", weight="s")
    assert (log.by, log.scores, log.field("weight")) == ([["1.50", "2"]], [[1.5, 2]], [1.5, 2])


@pytest.mark.parametrize(
    ("name", "pack"), [("a.CSV.GZ", gzip.compress), ("a.tsv.bz2", bz2.compress), ("a.xz", lzma.compress)]
)
def test_compression(read, name, pack):
    packed = pack(CLEAN.encode())
    assert read(packed + pack(b"1,3\n"), name).scores == [[0.5, -0.25, 3]]
    with pytest.raises(InputError, match="truncated"):
        read(packed[:-5], name)


def test_standard_input_without_a_header(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'\n"a\tb";1;0,5\nc;0;0,25')))
    log = load("-", label="2", score="3", header=False)
    assert log.scores == [[0.5, 0.25]] and not log.source.fragments[0].portable


def test_a_preview_of_standard_input_names_it_in_errors(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"y,s\n\xe9,1\n")))
    with pytest.raises(InputError, match="line 2 of standard input as utf-8"):
        preview(["-"], header=True, encoding="utf-8")


def test_partitions_of_text(tmp_path):
    for label in "01":
        (tmp_path / f"y={label}").mkdir()
        (tmp_path / f"y={label}" / "a.csv").write_text(f"s\n{label}.5\n")
    log = load(tmp_path, label="y", score="s")
    assert (log.named(), log.scores) == ([0, 1], [[0.5, 1.5]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("Title\ny,score\n1,2\n", "no column 's'.*'y', 'score'"),
        ("a;b\n1;0,5\n", "'a', 'b'"),
        ("y,S, s\n1,2,3\n", "more than once"),
        (CLEAN + "1,0,5\n", "line 4 .* 3 fields, but 2"),
        (CLEAN + "1,75%\n", "'75%', but only some .* percent sign, at line 4"),
        (CLEAN + "1,0x10\n", "0x10"),
        ('y,s\n1,"1,250"\n0,900\n', "thousands"),
        ("y;s\n1;1.250\n0;0,5\n", "thousands"),
        ('y,s,x\n1,0.5,"open\n0,0.25,\n', "line 2 .* never closed"),
        ('y,s,x\n1,0.5,"open\n0,0.25,\n1,0.1,"again\n', "quote that opens at line 2"),
        (CLEAN.encode("utf-16-le"), "encoding"),
        (CLEAN.encode() + b"1,1\n" * 200 + b"\xe9,1\n", "line 204 .*encoding"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_encodings_that_do_not_fit(read):
    for encoding in ("utf-32", "nonsense", "hex"):
        with pytest.raises(InputError, match="encoding"):
            read(CLEAN, encoding=encoding)


def test_the_limit_on_a_line(read, monkeypatch):
    monkeypatch.setattr("fastroc.inputs.files.line_blocks.LONGEST_LINE", 2**16)
    for before in (0, 5000):
        start = "y,s,x\n" + "1,1,\n" * before + "0,1,"
        assert len(read(start + "x" * (2**16 - 10) + "\n1,1,\n", batch_rows=1).label) == before + 2
        for rest in ("x" * 2**16 + "\n", '"' + "x\n" * 2**17):
            with pytest.raises(InputError, match=f"line {before + 2} .* limit"):
                read(start + rest, batch_rows=1)


def test_columns_are_listed(tmp_path):
    (path := tmp_path / "a.csv").write_text("Results;;;\n\nid;ok;p;name\n1;TRUE;0,5;a\n2;false;NA;b\n")
    assert column_names(path) == {"id": "integer", "ok": "bool", "p": "number", "name": "text"}
    assert list(column_names(path, header=False)) == ["1", "2", "3", "4"]


def test_any_text_gives_a_result_or_an_input_error(read):
    rng = random.Random(0)
    parts = [*'ysY,,;\t| "\n\n\r10.é\0', "y,s\n", "y;s\n", "1,0.5\n", "NA", '""', "\ufeff"]
    for turn in range(3000):
        text = "".join(rng.choices(parts, k=rng.randrange(25)))
        lines = [line.decode() for line in text.encode().splitlines(keepends=True)]
        for wanted, header in ((["y", "s"], True), ([], True), (["1"], False)):
            with contextlib.suppress(InputError):
                row = find_header(lines, wanted, header=header)
                assert all(len(row.matches(name)) == 1 for name in wanted) and row.end <= len(lines)
        if turn % 4 == 0:
            with contextlib.suppress(InputError):
                log = read("y,s\n" + text, missing="drop")
                rows = [row for row in csv.reader(lines) if "".join(row).strip(" \t\r\n\ufeff")]
                assert len(log.label) + log.dropped == len(rows), repr(text)


def test_json_lines(read, tmp_path):
    rows = [{"y": at % 2 == 0, "s": at, "day": "2026-01-02", "junk": [at, "a"], "p": [0.5, 0.5]} for at in range(400)]
    rows[250]["s"], rows[390]["late"] = 0.5, 2**60 + 1
    text = "\ufeff" + "\r\n\n".join(map(json.dumps, rows))
    for batch_rows in (1, 2**16):
        log = read(text, "a.jsonl", by=["day", "late"], batch_rows=batch_rows)
        assert [log.label, *log.scores, *log.by] == [
            [row.get(key) for row in rows] for key in ("y", "s", "day", "late")
        ]
    assert read(text, "a.jsonl", score=None, proba="p").probas == [[[0.5, 0.5]] * 400]
    assert column_names(tmp_path / "a.jsonl") == {
        "y": "bool",
        "s": "integer",
        "day": "text",
        "junk": "other",
        "p": "list",
    }
    faults = {
        '{"y": true}': "missing.*line 800",
        '{"y": tr': "line 800",
        "null": "line 800",
        '{"y": true, "s": "high"}': "not a number, at line 800",
    }
    for line, message in faults.items():
        with pytest.raises(InputError, match=message):
            read(f"{text}\n{line}", "a.jsonl")
    for options in ({"score": "z"}, {"by": "z"}, {"score": "z", "missing": "drop"}):
        with pytest.raises(InputError, match="no column 'z'"):
            read(text, "a.jsonl", **options)


@pytest.mark.parametrize("again", ["y,p,id", '\ufeff"Y", p ,id', "p,id,y", "y,p,key"])
@pytest.mark.parametrize("model", [{}, {"score": None, "pred": "p"}])
def test_a_repeated_header_is_refused(read, again, model):
    with pytest.raises(InputError, match="header is repeated at line 4"):
        read(f"y,p,id\n1,1,a\n\n{again}\n0,0,b\n", **{"score": "p", **model})


def test_rows_that_only_look_like_the_header(read):
    assert read("y,p\ny,n\nn,y\n", score=None, pred="p").label == ["y", "n"]
    assert read("0,1\n0,1\n", label="0", score=None, pred="1").label == ["0"]
    assert read("y,p\ny,p\n", score=None, pred="p", classes=["y", "p"]).label == ["y"]


@pytest.mark.parametrize("batch_rows", [1, 2**16])
@pytest.mark.parametrize(("role", "field"), [("cluster", "cluster"), ("folds", "fold")])
def test_na_is_missing_among_numbered_ids_and_a_word_among_words(read, role, field, batch_rows):
    gaps = "1,1,NA\n" * 20_000
    text = f"y,s,k\n{gaps}0,0,7\n0,0,007\n0,0,1e+05\n1,1, null\n1,1,None\n{gaps}"
    log = read(text, **{role: "k"}, missing="drop", batch_rows=batch_rows)
    assert (log.dropped, log.field(field)) == (40_002, as_in_batch(role, ["7", "007", "1e+05"]))
    with pytest.raises(InputError, match=r"missing value.*line 2 "):
        read(text, **{role: "k"}, batch_rows=batch_rows)
    log = read(f"y,s,k\n{gaps}0,0,KR\n{gaps}", **{role: "k"}, batch_rows=batch_rows)
    assert log.field(field).count(*as_in_batch(role, ["NA"])) == 40_000


@pytest.mark.parametrize(("other", "dropped"), [("7", 1), ("KR", 0)])
def test_na_as_an_id_in_a_pipe_and_in_folders(tmp_path, monkeypatch, other, dropped):
    options = {"label": "y", "score": "s", "cluster": "k", "missing": "drop"}
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"y,s,k\n1,1,NA\n0,0,{other}\n".encode())))
    for key in ("NA", other):
        (tmp_path / f"k={key}").mkdir()
        (tmp_path / f"k={key}" / "a.csv").write_text("y,s\n1,1\n")
    assert load("-", **options).dropped == load(tmp_path, **options).dropped == dropped


def test_the_label_is_no_model_under_any_spelling(read):
    for model in ({"score": "y"}, {"score": None, "pred": "Y"}, {"score": None, "proba": {0: "s", 1: "y"}}):
        with pytest.raises(InputError, match="also the label"):
            read(CLEAN, **model)


def rows_of(fragments):
    batches = [loader() for fragment in fragments for loader in fragment.loaders(1)]
    return [(decoded(batch.by[0]), batch.scores[0].tolist()) for batch in batches]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_byte_ranges_give_the_rows_and_errors_of_a_plain_read(tmp_path, name, end):
    def fragment(last):
        rows = [{"y": at % 2, "s": at, "k": f'é{end}1,"{at}"{end}'} for at in range(900)] + [last]
        if name == "a.jsonl":
            text = end.join(map(json.dumps, rows))
        else:
            writer = csv.DictWriter(lines := io.StringIO(), ["y", "s", "k"], lineterminator=end)
            writer.writeheader()
            writer.writerows(rows)
            text = f"Title{end}" + lines.getvalue().removesuffix(end)
        (tmp_path / name).write_bytes(text.encode("utf-8-sig"))
        return open_source(tmp_path / name, label="y", score="s", by="k", rules=ClassRules()).fragments[0]

    whole = fragment({"y": 1, "s": 1, "k": "last"})
    packed = [pickle.dumps(part) for part in whole.divided(1)]
    assert len(packed) > 4 and max(map(len, packed)) < 2500
    assert rows_of(map(pickle.loads, packed[::-1]))[::-1] == rows_of([whole])
    whole, messages = fragment({"y": 1, "s": None, "k": "last"}), []
    for fragments in ([whole], whole.divided(1)[-1:]):
        with pytest.raises(InputError, match=r"line \d+") as caught:
            rows_of(fragments)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_padding_makes_no_new_slice_or_cluster(read):
    log = read(
        'y,s,k,id\n1,1,New York,7\n0,0, New York\u00a0, 7\n0,0, "New York",7 \n1,1, ,007\n', by="k", cluster="id"
    )
    assert (log.by, log.field("cluster")) == (
        [["New York"] * 3 + [None]],
        as_in_batch("cluster", ["7", "7", "7", "007"]),
    )
