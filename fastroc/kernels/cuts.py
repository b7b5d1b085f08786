"""Where to cut the steps of a ranking into blocks."""

import numpy as np

from fastroc.kernels.compiler import kernel, part


@part
def _first_reaching(values: np.ndarray, start: int, stop: int, target: float) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if values[middle] < target:
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def cut_at_shares(
    values: np.ndarray, leads: np.ndarray, totals: np.ndarray, shares: np.ndarray, cuts: np.ndarray
) -> None:
    """Cut on both sides of each step at which a group's rising `values` reach one of these shares of its total."""
    for g in range(len(totals)):
        entry, stop, total = leads[g], leads[g + 1], totals[g]
        if not total > 0:
            continue
        k = max(0, _first_reaching(shares, np.int64(0), len(shares), values[entry] / total) - 1)
        while k < len(shares) and shares[k] * total <= values[stop - 1]:
            if values[entry] < shares[k] * total:
                entry = _first_reaching(values, entry + 1, stop, shares[k] * total)
                cuts[entry - 1] = cuts[entry] = True
            k += 1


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
