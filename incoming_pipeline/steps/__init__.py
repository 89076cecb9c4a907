"""Claim, validate, load and archive. Each can run alone, in another process, or again."""
