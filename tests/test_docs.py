"""The manual's examples run, its links lead somewhere, and it names every metric."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest
from click.testing import CliRunner

from fastroc import cli
from fastroc.estimators.catalog import METRICS, STANDARD

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Each Python block, and each shell block that only calls the command on the guide's own log."""
    blocks = re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    return [(kind, code) for kind, code in blocks if kind == "python" or page.name == "real-logs.md"]


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, str(page), "exec"), namespace)
        else:
            assert CliRunner().invoke(cli.main, shlex.split(code.replace("\\\n", ""))[1:]).exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_metric_is_defined():
    page = (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    for metric in METRICS:
        assert (f"**`{metric.name}`**" in page) == (metric in STANDARD)
        assert all(f"`{name}`" in page for name in (metric.name, *metric.aliases))
