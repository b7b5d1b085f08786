"""A report as HTML: one self-contained page with plots, or the part of it that a notebook shows."""

import base64
import functools

import jinja2

from fastroc.report.document import describe
from fastroc.results import Results


@functools.cache
def _template(name: str) -> jinja2.Template:
    loader = jinja2.PackageLoader("fastroc.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return environment.get_template(name)


def fragment(results: Results) -> str:
    """The report without plots, with styles that reach nothing around it."""
    return _template("report.html").render(document=describe(results, wide=True), plots=[])


def whole_page(results: Results) -> str:
    """A page that needs no other file, script or connection."""
    from fastroc.report import plots

    images = [(title, base64.b64encode(svg).decode()) for title, svg in plots.vector_images(results)]
    return _template("page.html").render(document=describe(results, wide=True), plots=images)
