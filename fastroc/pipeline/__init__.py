"""Carries out a plan: runs its passes over the log, and turns their sums into results."""
