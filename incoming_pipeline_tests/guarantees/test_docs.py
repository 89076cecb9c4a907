import re
from pathlib import Path

TESTS = Path(__file__).parents[1]
PAGE = (TESTS.parent / "docs" / "guarantees.md").read_text(encoding="utf-8")


def test_every_test_that_the_page_names_exists():
    sources = "".join(path.read_text(encoding="utf-8") for path in TESTS.rglob("test_*.py"))
    assert {*re.findall(r"`(test_\w+)`", PAGE)} - {*re.findall(r"def (test_\w+)", sources)} == set()
    assert [name for name in re.findall(r"`(\S+\.py)`", PAGE) if not (TESTS / name).exists()] == []


def test_each_of_the_eight_promises_has_its_means_its_limits_and_its_tests():
    promises = re.findall(r"^## \d\. .*?(?=^## )", PAGE, re.MULTILINE | re.DOTALL)
    parts = ("**How.**", "**Where it ends.**", "- `test_")
    assert [all(part in promise for part in parts) for promise in promises] == [True] * 8
