"""Formulas, intervals and tests over counts and sums. Nothing here reads or writes."""
