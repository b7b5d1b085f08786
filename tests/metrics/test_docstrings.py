"""`help` and a tooltip are enough to call each function: its docstring is complete, and its example is right."""

import ast
import doctest
import inspect
import re

import pytest

from fastroc import metrics

pytestmark = pytest.mark.parametrize("function", [getattr(metrics, name) for name in metrics.__all__])


def sections(function):
    """The docstring's text under each heading, as it stands in the source, which is what a tooltip reads."""
    docstring = ast.get_docstring(ast.parse(inspect.getsource(function)).body[0])
    _summary, *parts = re.split(r"^(\w+)\n-+\n", docstring, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def test_each_parameter_is_described_in_order_with_its_default(function):
    described = dict(re.findall(r"^(\w+) : (.+)\n    \S", sections(function)["Parameters"], re.MULTILINE))
    parameters = inspect.signature(function).parameters
    assert list(described) == list(parameters)
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty:
            assert not re.search("optional|default", described[name])
        elif parameter.default is None:
            assert described[name].endswith((", optional", ", default None"))
        else:
            assert described[name].endswith(f", default {parameter.default!r}".replace("'", '"'))


def test_the_result_is_described(function):
    assert re.match(r"\S.*\n    \S", sections(function)["Returns"])


def test_the_signature_has_real_types(function):
    assert set(function.__annotations__) == {*inspect.signature(function).parameters, "return"}
    assert not re.search(r"\bAny\b", ast.unparse(ast.parse(inspect.getsource(function))))


def test_the_example_gives_what_it_shows(function):
    name = function.__name__
    example = doctest.DocTestParser().get_doctest(sections(function)["Examples"], {name: function}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
