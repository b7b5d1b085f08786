"""What the command does with a report: print it, save it and check its rules."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from fastroc.cli.process import emit, notify
from fastroc.errors import InputError, quoted
from fastroc.report import Report, saving, wording
from fastroc.report.rules import parse_rule

_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True},
    "quiet": {"dim": True},
    "better": {"fg": "green"},
    "worse": {"fg": "red"},
}


@dataclass(frozen=True)
class Delivery:
    """The flags that say what becomes of a report."""

    as_json: bool
    out: Sequence[str]
    require: Sequence[str]
    in_slices: bool = False

    def prepare(self, arguments: dict[str, Any], *, models: int = 1, inputs: Sequence[str] = ()) -> list[str]:
        """Check the paths and rules before the work starts, and return the metrics to pass as `also`.

        Those are the ones in `arguments`, which are for `evaluate`, and the ones that the rules need. `models` is how
        many models there may be, and `inputs` are the paths that `--out` must not overwrite.
        """
        for path in self.out:
            target = saving.destination(path)
            if target.exists() and any(os.path.exists(file) and target.samefile(file) for file in inputs):
                raise InputError(f"--out {quoted(path)} would overwrite the data. Choose another name.")
        if self.in_slices and not (self.require and arguments.keys() & {"by", "by_each"}):
            raise InputError("--in-slices needs --require for the rules and --by or --by-each for the slices.")
        rules = [parse_rule(text) for text in self.require]
        for rule in rules:
            rule.check_possible(models=models, intervals=arguments.get("ci", "auto") is not None)
            rule.check_baseline(named="baseline" in arguments or "compare" not in arguments)
        needed = [rule.subject for rule in rules if not rule.on_log]
        return list(dict.fromkeys([*arguments.get("also", ()), *needed]))

    def deliver(self, report: Report) -> None:
        """Print and save the report, and check the rules last, so that a failure loses neither figures nor files."""
        if self.as_json:
            emit(report.json_pieces())
        else:
            emit([report.to_text(lambda text, role: click.style(text, **_STYLES[role])), "\n"])
        for path in self.out:
            report.save(path)
            notify(f"Saved {path}")
        if self.require:
            report.require(*self.require, slices=self.in_slices, on_skip=notify)
            notify(f"{wording.plural(len(self.require), 'requirement')} met: {', '.join(self.require)}")
