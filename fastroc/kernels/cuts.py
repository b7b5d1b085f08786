"""Where to cut the steps of a ranking into blocks."""

from typing import NamedTuple

import numpy as np

from fastroc.kernels.compiler import as_words, kernel, part


@part
def _cut_at(
    tp: np.ndarray,
    fp: np.ndarray,
    of_tp: int,
    of_fp: int,
    total: float,
    shares: np.ndarray,
    both: bool,
    cuts: np.ndarray,
) -> None:
    """Cut after, or on `both` sides of, each step where `of_tp * tp + of_fp * fp` reaches a share of `total`."""
    entry, last = 0, len(tp) - 1
    k, stop = 0, len(shares)
    while k < stop:
        middle = (k + stop) >> 1
        k, stop = (middle + 1, stop) if shares[middle] * total <= of_tp * tp[0] + of_fp * fp[0] else (k, middle)
    while k < len(shares) and shares[k] * total <= of_tp * tp[last] + of_fp * fp[last]:
        reach = 1
        while entry + reach < last and of_tp * tp[entry + reach] + of_fp * fp[entry + reach] < shares[k] * total:
            entry, reach = entry + reach, 2 * reach
        while reach > 1:
            reach >>= 1
            middle = min(entry + reach, last)
            entry = middle if of_tp * tp[middle] + of_fp * fp[middle] < shares[k] * total else entry
        cuts[entry + 1 - both] = cuts[entry + 1] = True
        k += 1


class Marks(NamedTuple):
    """Rising shares, at which blocks end."""

    of_classes: np.ndarray
    of_rows: np.ndarray
    of_negatives: np.ndarray
    runs: np.ndarray  # also of each class, but so many that a cut after their step will do
    unmarked: int = -1  # a label whose shares are no marks


@kernel
def cut_at_marks(
    tp: np.ndarray, fp: np.ndarray, leads: np.ndarray, totals: np.ndarray, marks: Marks, cuts: np.ndarray
) -> None:
    """Cut at the ends of each group's points, and around each step that reaches a mark. See `sweep.Steps`."""
    for g in range(len(totals)):
        steps = slice(leads[g], leads[g + 1])
        cuts[leads[g]] = cuts[leads[g + 1] - 1] = True
        for kind in range(6):
            if kind & 2 == 0 and kind & 1 == marks.unmarked:
                continue
            of_tp, of_fp = kind & 1, int(kind != 1 and kind != 5)
            shares = marks.of_classes if kind < 2 else marks.of_negatives if kind == 2 else marks.of_rows
            shares = shares if kind < 4 else marks.runs
            _cut_at(
                tp[steps],
                fp[steps],
                of_tp,
                of_fp,
                of_tp * totals[g, 1] + of_fp * totals[g, 0],
                shares,
                kind < 4,
                cuts[steps],
            )


@kernel
def cut_at_amounts(
    tp: np.ndarray, fp: np.ndarray, leads: np.ndarray, of_fp: int, of_tp: int, amounts: np.ndarray, cuts: np.ndarray
) -> None:
    """Cut around each step where `of_tp * tp + of_fp * fp` reaches one of its group's rising `amounts`."""
    for g in range(len(amounts)):
        steps = slice(leads[g], leads[g + 1])
        _cut_at(tp[steps], fp[steps], of_tp, of_fp, 1.0, amounts[g], of_tp + of_fp > 0, cuts[steps])


@kernel
def cut_at_keys(key: np.ndarray, leads: np.ndarray, lasts: np.ndarray, cuts: np.ndarray) -> None:
    """In each group, cut after the last step whose key is at most each of the sorted `lasts`."""
    for g in range(len(leads) - 1):
        entry = leads[g]
        for last in lasts:
            stop = leads[g + 1] - 1
            while entry < stop:
                middle = (entry + stop + 1) >> 1
                entry, stop = (middle, stop) if key[middle] <= last else (entry, middle - 1)
            cuts[entry] = True


@kernel
def list_blocks(cuts: np.ndarray, leads: np.ndarray, groups: np.ndarray, out: np.ndarray) -> int:
    """Each block's leading entry, last entry and group, as `out[:, block]`. Returns how many there are.

    `cuts` is padded to a multiple of eight, since most are false and are skipped a word at a time.
    """
    words, blocks, part, previous = as_words(cuts), 0, 0, 0
    for word in range(len(words)):
        if words[word]:
            for entry in range(max(8 * word, 1), 8 * word + 8):
                if cuts[entry]:
                    if entry == leads[part + 1]:
                        part += 1
                    else:
                        out[0, blocks], out[1, blocks], out[2, blocks] = previous, entry, groups[part]
                        blocks += 1
                    previous = entry
    return blocks


@kernel
def best_of_runs(worth: np.ndarray, tp: np.ndarray, fp: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """The entry of most worth between each two `starts`: the first, unless a later has more `tp` for the same `fp`."""
    for run in range(len(out)):
        best = np.uint64(starts[run])
        most = worth[best]
        for i in range(best, np.uint64(starts[run + 1])):
            if worth[i] >= most and (worth[i] > most or (fp[i] == fp[best] and tp[i] > tp[best])):
                best, most = i, worth[i]
        out[run] = best


@kernel
def join_blocks(p: np.ndarray, q: np.ndarray, single: np.ndarray, cap: float, depth: float, cuts: np.ndarray) -> float:
    """Add to `cuts` so that no run of blocks hides more variance than `cap`. Returns the sum of what they hide.

    A run of both classes and several scores hides at most p * q * (p + q + 1) / 4, in squared pairs. A run with
    positives also holds at most `depth` times the rows above it.
    """
    hidden = bound = above = positives = negatives = 0.0
    for b in range(len(p)):
        more_p, more_q = positives + p[b], negatives + q[b]
        joined = more_p * more_q * (more_p + more_q + 1) / 4
        if b == 0 or cuts[b - 1] or joined > cap or (more_p > 0 and more_p + more_q > depth * above):
            if b:
                cuts[b - 1] = True
            hidden, above = hidden + bound, above + positives + negatives
            positives, negatives = p[b], q[b]
            bound = 0.0 if single[b] else p[b] * q[b] * (p[b] + q[b] + 1) / 4
        else:
            positives, negatives, bound = more_p, more_q, joined
    cuts[len(p) - 1] = True
    return hidden + bound


@kernel
def accumulate_runs(values: np.ndarray, starts: np.ndarray, out: np.ndarray) -> None:
    """Running sums that begin anew at each of `starts`, which ends with the length."""
    for run in range(len(starts) - 1):
        total = 0.0
        for i in range(np.uint64(starts[run]), np.uint64(starts[run + 1])):
            total += values[i]
            out[i] = total
