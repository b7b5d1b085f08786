"""Exact classifier metrics with honest intervals, on very large prediction logs.

`evaluate` reads a log of labels and predictions, and returns a `Report`. `Accumulator` does so a batch at a time, and
`from_table` starts from a confusion table. `split`, `KFold`, `Holdout` and `cross_validate` resample rows. The module
`fastroc.metrics` has scikit-learn's functions. The examples in these docstrings assume `import fastroc as fr`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fastroc.errors import InputError, RequirementFailed

if TYPE_CHECKING:
    from fastroc.accumulator import Accumulator
    from fastroc.confusion_table import from_table
    from fastroc.cross_validation import cross_validate
    from fastroc.evaluation import bootstrap_auc, evaluate
    from fastroc.report import Difference, Estimate, Report
    from fastroc.splits import Holdout, KFold, split

__all__ = [
    "Accumulator",
    "Difference",
    "Estimate",
    "Holdout",
    "InputError",
    "KFold",
    "Report",
    "RequirementFailed",
    "bootstrap_auc",
    "cross_validate",
    "evaluate",
    "from_table",
    "split",
]

# Names load on first use, so that `fastroc --help` and `fastroc.metrics` import only what they need.
_NAMES_BY_MODULE = {
    "accumulator": ("Accumulator",),
    "confusion_table": ("from_table",),
    "cross_validation": ("cross_validate",),
    "evaluation": ("bootstrap_auc", "evaluate"),
    "report": ("Difference", "Estimate", "Report"),
    "splits": ("Holdout", "KFold", "split"),
}


def __getattr__(name: str) -> object:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"fastroc.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'fastroc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
