"""The lines that open and close a report: its rows, classes and models, and where they came from."""

from fastroc.report import wording
from fastroc.report.selection import challengers, class_nouns
from fastroc.results import Results

_LISTED_CLASSES = 8
_LISTED_COLUMNS = 12  # of one argument
_LISTED_SAMPLES = 5
_LISTED_SOURCES = 3
_SOURCE_LENGTH = 200  # characters of a path or a filter


def lines(results: Results) -> list[str]:
    """What stands at the top."""
    rows = wording.plural(results.rows, "weighted row" if results.weighted else "row")
    if results.clusters is not None:
        about = "about " if results.clusters_estimated else ""
        rows += f" in {about}{wording.plural(results.clusters, 'cluster')}"
    if results.predictions is not None:
        rows += f", tested in {wording.plural(results.predictions, 'prediction')}"
    if results.dropped:
        rows += f" ({results.dropped:,} more dropped for missing values)"
    classes = ", ".join(map(wording.label, results.classes[:_LISTED_CLASSES]))
    more = ", ..." if len(results.classes) > _LISTED_CLASSES else ""
    positive = "" if results.positive is None else f" (positive: {wording.label(results.positive)})"
    summary = [f"{rows}; {wording.plural(len(results.classes), *class_nouns(results))}: {classes}{more}{positive}"]
    if filters := results.provenance.filters:
        summary.append(f"Filter: {' and '.join(wording.label(text, _SOURCE_LENGTH) for text in filters)}")
    if results.compared:
        summary.append(_samples(results))
    elif len(results.models) > 1:
        others = ", ".join(map(wording.label, challengers(results)))
        summary.append(f"Models: {others} against the baseline {wording.label(results.baseline)}")
    if results.pooled is not None and results.folds is not None:
        summary.append(f"Values are means over {wording.plural(len(results.folds.rows), 'fold')}, and counts are sums")
    return summary


def _samples(results: Results) -> str:
    rows = {model: int(counts.sum()) for model, counts in results.overall.sample_rows.items()}

    def sized(model: str) -> str:
        return f"{wording.label(model)} ({wording.plural(rows[model], 'row')})"

    others = challengers(results)
    listed = ", ".join(map(sized, others[:_LISTED_SAMPLES]))
    if len(others) > _LISTED_SAMPLES:
        least, most = min(map(rows.__getitem__, others)), max(map(rows.__getitem__, others))
        span = f"{least:,} to " if least < most else ""
        listed = (
            f"{len(others):,} from {wording.label(others[0])} to {wording.label(others[-1])} "
            f"({span}{wording.plural(most, 'row')} each)"
        )
    return f"Samples: {listed} against the baseline {sized(results.baseline)}"


def origin(results: Results) -> list[tuple[str, str]]:
    """The source, the columns and the version, as far as they are known. The summary has the filter."""
    provenance = results.provenance
    sources = [wording.label(source, _SOURCE_LENGTH) for source in provenance.sources[:_LISTED_SOURCES]]
    if more := len(provenance.sources) - len(sources):
        sources.append(f"and {more:,} more")
    columns = [
        f"{role} {wording.first_few([*map(wording.label, names)], _LISTED_COLUMNS)}"
        for role, names in provenance.by_argument.items()
    ]
    entries = {
        "Source": ", ".join(sources),
        "Columns": "; ".join(columns),
        "Version": f"fastroc {provenance.version}" if provenance.version else "",
    }
    return [(heading, text) for heading, text in entries.items() if text]
