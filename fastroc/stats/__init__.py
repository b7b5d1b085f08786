"""The arithmetic of confusion tables and rankings, over arrays of sums. Nothing here reads or writes."""
