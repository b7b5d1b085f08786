import asyncio
import errno
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

from fastroc import evaluation
from fastroc.cli import flags, main

LOG = "y,old,p(y=1),land\n1,0.75,0.9,KR\n0,0.625,0.1,KR\n1,0.5,0.8,BR\n0,0.25,0.3,BR\n"
EVAL = "eval log.csv --label y --score old"
SIGNALS = {signal.SIGINT: "Interrupted.", signal.SIGTERM: "Terminated.", signal.SIGHUP: "Terminated."}


@pytest.fixture(autouse=True)
def log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.csv").write_text(LOG)


def run(line, **options):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False, **options)


def values(result):
    assert result.exit_code == 0, result.stderr
    return {(row["model"], row["metric"]): row["value"] for row in json.loads(result.stdout)["metrics"]}


def test_eval_prints_and_saves():
    result = run(f"{EVAL} --positive 1 --out r.json --out r.md")
    assert result.exit_code == 0 and result.stdout.startswith("4 rows;") and "\x1b" not in result.stdout
    assert Path("r.json").read_text() == run(f"{EVAL} --json").stdout
    assert "| AUC | 0.7500 [" in Path("r.md").read_text()


def test_models_weights_and_cutoffs():
    found = values(run(f"{EVAL} --score 'new=p(y=1)' --weight 0=3 --cutoff 0.7 --cutoff new=0.2 --json"))
    assert [found[model, name] for model in ("old", "new") for name in ("auc", "fp")] == [0.75, 0, 1, 3]


def test_standard_input():
    assert values(run("eval - --label y --score old --json", input=LOG))["old", "auc"] == 0.75


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"score": ("p(y=1)", "b,c")}, {"score": {"p(y=1)": "p(y=1)", "b": "b", "c": "c"}}),
        ({"proba": ("<=50K=b", ">50K=p(y=1)")}, {"proba": {"<=50K": "b", ">50K": "p(y=1)"}}),
        ({"proba": ("b",), "ci": "none"}, {"proba": "b", "ci": None}),
        ({"proba": ("b,c",), "classes": ('x,"y,z"',)}, {"proba": {"x": "b", "y,z": "c"}, "classes": ["x", "y,z"]}),
        ({"weight": ("0=100,1=0.5",)}, {"weight": {"0": 100, "1": 0.5}}),
        ({"weight": ("<=50K=2",)}, {"weight": {"<=50K": 2}}),
        ({"by": ("a,b", "b,c")}, {"by": ["a,b", "b", "c"]}),
        ({"folds": "10", "seed": 0, "level": None}, {"folds": 10, "seed": 0}),
        ({"folds": "3", "cutoff": ("top=10%",)}, {"folds": "3", "cutoff": "top=10%"}),
    ],
)
def test_flags_become_arguments(given, expected):
    assert flags.evaluation_arguments(given, lambda: ["p(y=1)", "a,b", "b", "c", "3"]) == expected


def test_gates_add_their_metric_and_set_the_status():
    assert set(values(run(f"{EVAL} --metrics auc --require 'ks>=0.5' --json"))) == {("old", "auc"), ("old", "ks")}
    failed = run(f"{EVAL} --by land --in-slices --require 'accuracy>0.6' --out r.json")
    assert failed.exit_code == 1 and "has 0.5 where land=KR" in failed.stderr and Path("r.json").exists()


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("--out r.docx", "Cannot tell a format"),
        ("--out no/r.html", "folder does not exist: no/r.html"),
        ("--out ./log.csv", "would overwrite the data"),
        ("--require 'auk>0'", "Did you mean 'auc'"),
        ("--require 'auc.diff>0'", "several models"),
        ("--require 'auc.low>0' --ci none", "ci is none"),
        ("--require 'auc>0' --in-slices", "--by"),
        ("--weight 0=lots", "'lots' is not one"),
        ("--score old", "names 'old' twice"),
        ("--cutoff 0.1 --cutoff 0.2", "MODEL=VALUE"),
    ],
)
def test_refusals_come_before_the_work(extra, message, monkeypatch):
    monkeypatch.setattr(evaluation, "evaluate_arguments", None)
    result = run(f"{EVAL} {extra}")
    assert (result.exit_code, result.stdout) == (2, "") and message in result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("eval nope.csv --label y --score old", "nope.csv"),
        ("eval log.csv --label y --score olde", "'old'"),
        ("eval log.csv --score old --require 'auc>0.9'", "--label is missing"),
        ("table 1,2 3", "square"),
        ("table 1,x 3,4", "'x' is not one"),
        ("split log.csv --label y --out parts", "either --shares"),
        ("split log.csv --label y --shares 50,30 --out parts", "sums to 80"),
    ],
)
def test_bad_input(line, message):
    result = run(line)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("path", ["log.csv", "-", "log.parquet", "log.arrow", "log.jsonl"])
def test_a_file_alone_shows_its_columns_with_values(path):
    frame = pl.read_csv("log.csv")
    frame.write_parquet("log.parquet")
    frame.write_ipc("log.arrow")
    frame.write_ndjson("log.jsonl")
    listed = run(f"eval {path}", input=LOG)
    assert listed.exit_code == 0
    assert [" ".join(line.split()) for line in listed.stdout.splitlines()[1:5]] == [
        "y integer 1, 0",
        "old number 0.75, 0.625, 0.5, 0.25",
        "p(y=1) number 0.9, 0.1, 0.8, 0.3",
        "land text KR, BR",
    ]


def test_the_suggested_command_runs_only_once_it_is_filled_in():
    Path("both.csv").write_text("label,score,probability(1)\n1,0.1,0.9\n0,0.8,0.2\n")
    suggested = run("eval both.csv").stdout.splitlines()[-1].strip().removeprefix("fastroc ")
    assert run(suggested).exit_code == 2
    for placeholder, value in {
        "LABEL_COLUMN": "label",
        "POSITIVE_CLASS": "1",
        "SCORE_COLUMN": "probability(1)",
    }.items():
        suggested = suggested.replace(f"YOUR_{placeholder}", value)
    assert values(run(f"{suggested} --json"))["probability(1)", "auc"] == 1


def test_odd_values_are_shown_safely():
    Path("day=1").mkdir()
    far = pa.array([2**40], pa.timestamp("s"))
    pq.write_table(pa.table({"note": ["\x1b[2J" + "x" * 500], "far": far, "none": [None]}), "day=1/odd.parquet")
    shown = run("eval day=1").stdout
    assert "\x1b" not in shown and "x" * 30 not in shown and "(missing)" in shown and "day   text     1" in shown
    empty = run("eval -", input="")
    assert empty.exit_code == 2 and "standard input" in empty.stderr


def test_table():
    assert values(run("table 1203,4 31,152 --classes ham,spam --positive spam --json"))["pred", "tp"] == 152
    assert values(run("table 1203,4 31,152 --positive 0 --json"))["pred", "tp"] == 1203


def test_split():
    line = "split log.csv --label y --shares 50,50 --out parts"
    assert run(line).stdout.count(": 2 rows\n") == 2
    assert run(line).exit_code == 2


def test_the_demo_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert values(run("demo --rows 20000 --json"))["p", "auc"] == pytest.approx(0.86, abs=0.02)
    assert os.listdir(tmp_path) == ["log.csv"]


@pytest.fixture
def heeded_signals():
    """A background job inherits some signals as ignored."""
    previous = {number: signal.signal(number, signal.default_int_handler) for number in SIGNALS}
    yield
    for number, handler in previous.items():
        signal.signal(number, handler)


def send(number):
    signal.raise_signal(number)


def send_within_a_finalizer(number):
    class Doomed:
        def __del__(self):
            signal.raise_signal(number)

    Doomed()
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline:
        time.sleep(0.01)
    Path("went-on").touch()


def send_to_a_library_that_disguises_it(number):
    try:
        signal.raise_signal(number)
    except KeyboardInterrupt:
        raise ImportError("initialization failed") from None


@pytest.mark.usefixtures("heeded_signals")
@pytest.mark.parametrize("number", SIGNALS)
@pytest.mark.parametrize("sender", [send, send_within_a_finalizer, send_to_a_library_that_disguises_it])
def test_signals_unwind(number, sender, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(evaluation, "evaluate_arguments", lambda *_, **__: sender(number))
    result = run("demo --rows 10")
    assert (result.exit_code, result.stderr.splitlines()[-1]) == (128 + number, SIGNALS[number])
    assert os.listdir(tmp_path) == ["log.csv"]


@pytest.mark.usefixtures("heeded_signals")
def test_nohup_is_respected(monkeypatch):
    evaluate = evaluation.evaluate_arguments
    monkeypatch.setattr(evaluation, "evaluate_arguments", lambda *a, **k: send(signal.SIGHUP) or evaluate(*a, **k))
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert values(run(f"{EVAL} --json"))["old", "auc"] == 0.75


@pytest.mark.parametrize(
    "error",
    [
        IndexError("a bug"),
        AssertionError("a bug"),
        MemoryError(),
        ImportError("no such module"),
        EOFError(),
        SystemExit(1),
        OSError("a worker's connection closed"),
        BrokenPipeError(errno.EPIPE, "Broken pipe"),
        asyncio.CancelledError(),
    ],
)
def test_an_unexpected_failure_is_no_missed_rule(error, monkeypatch):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(evaluation, "evaluate_arguments", fail)
    result = run(f"{EVAL} --require 'auc>0.5'")
    assert (result.exit_code, result.stdout) == (3, "") and result.stderr


@pytest.mark.parametrize(
    ("line", "status"),
    [
        ("eval - --label y --score old <&-", 2),
        (f"{EVAL} --require 'auc>0.5' >&-", 3),
        (f"{EVAL} --require 'auc>0.5' 2>&-", 0),
        (f"{EVAL} --require 'auc>0.9' 2>&-", 1),
        ("--help 1<log.csv", 3),
        ("eval --no-such-flag 2<log.csv", 2),
    ],
)
def test_closed_and_unwritable_streams(line, status):
    done = subprocess.run(f"{shlex.quote(sys.executable)} -m fastroc {line}", shell=True, capture_output=True)
    assert done.returncode == status and b"Traceback" not in done.stderr


@pytest.mark.parametrize("module", ["click", "numba"])
def test_a_broken_installation(module):
    Path(f"{module}.py").write_text("raise ImportError('it is broken')")
    done = subprocess.run([sys.executable, "-m", "fastroc", *EVAL.split()], capture_output=True, text=True)
    assert done.returncode == 3 and "it is broken" in done.stderr


def test_a_closed_pipe_on_a_narrow_terminal_keeps_the_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    line = shlex.split("table 5,1 1,5 --classes \ud584,\uc2a4\ud338 --require accuracy>0.5")
    environment = {**os.environ, "PYTHONIOENCODING": "latin-1"}
    done = subprocess.run(
        [sys.executable, "-m", "fastroc", *line], stdout=writer, stderr=subprocess.PIPE, env=environment
    )
    os.close(writer)
    assert done.returncode == 0 and done.stderr.endswith(b"1 requirement met: accuracy>0.5\n")


def test_the_manual_names_exactly_the_flags_that_exist():
    page = (Path(__file__).parent.parent / "docs/command.md").read_text()
    options = [option for command in (main, *main.commands.values()) for option in command.params]
    names = {name for option in options for name in (*option.opts, *option.secondary_opts) if name.startswith("--")}
    assert set(re.findall(r"--[a-z][a-z-]*", page)) == {*names, "--help"}


def test_help_imports_no_numerics():
    program = (
        "import sys; from fastroc.cli import main; main(['eval', '--help'], standalone_mode=False);"
        "assert not {'numpy', 'numba', 'pyarrow'} & set(sys.modules)"
    )
    assert b"--label" in subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stdout
