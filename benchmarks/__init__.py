"""Whole commands, timed against their peers. See docs/performance.md."""
