"""The docstrings of the public names are complete and true, and the reference page is made from them."""

import doctest
import inspect
import re

import matplotlib
import pytest

import fastroc as fr
from docs import make_reference
from docs.make_reference import entries, parameters, sections
from fastroc.report.plots import PLOTS
from fastroc.report.saving import WRITERS
from fastroc.report.tables import TABLES

PUBLIC = {
    name: value for name, value in make_reference.public_objects() if value not in (fr.InputError, fr.RequirementFailed)
}


def described(value, heading):
    """Each name in a section, with its entry."""
    section = entries(sections(value).get(heading, ""))
    assert all(entry.description for entry in section)
    return {name.lstrip("*"): entry for entry in section for name in entry.name.split(", ")}


def test_the_page_is_current():
    page = make_reference.PAGE.read_text(encoding="utf-8")
    assert page == make_reference.reference(), "Run: python docs/make_reference.py"


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in ("Report", "Estimate", "Difference")])
def test_each_parameter_is_documented_with_its_default(name):
    value = PUBLIC[name]
    documented = described(value, "Parameters")
    assert list(documented) == [parameter.name for parameter in parameters(value)]
    for parameter in parameters(value):
        kind = documented[parameter.name].kind
        if parameter.default in (None, ()):
            assert kind.endswith("optional")
        elif parameter.default is not parameter.empty:
            assert eval(kind.partition(", default ")[2]) == parameter.default
        if parameter.kind is not parameter.VAR_KEYWORD:
            assert "Any" not in str(parameter.annotation)
    if inspect.isfunction(value):
        assert ("Returns" in sections(value)) == (value.__annotations__["return"] != "None")


@pytest.mark.parametrize("result", [fr.Estimate, fr.Difference])
def test_each_attribute_is_documented(result):
    assert list(described(result, "Attributes")) == list(inspect.signature(result).parameters)


def test_every_table_plot_and_format_is_named():
    for method, kinds in ((fr.Report.table, TABLES), (fr.Report.plot, PLOTS)):
        assert set(re.findall(r'"(\w+)"', described(method, "Parameters")["kind"].description)) == set(kinds)
    assert set(re.findall(r"`(\.\w+)`", fr.Report.save.__doc__)) == set(WRITERS)


@pytest.mark.parametrize("name", PUBLIC)
def test_examples_give_what_they_show(name, tmp_path, monkeypatch):
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {"fr": fr}, name, None, None)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted and not outcome.failed
