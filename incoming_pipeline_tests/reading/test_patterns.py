"""A user's regular expression means what it does in Python."""

import re

import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from incoming_pipeline.model.patterns import matching
from incoming_pipeline_tests.readers.reading import read_text
from incoming_pipeline_tests.validation.staging import loaded, stage

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

PIECES = [
    *"abi^$.|*+?()[]{}-&~<, #2",
    *(rf"\{letter}" for letter in "dDsSwWbBAZ<>.-]\\n1 "),
    *("(?i)", "(?x)", "(?a)", "(?s)", "(?m)", "(?:", "[^", "{,2}", "{1,}", "[:alpha:]", "&&", "--"),
    *("[a-c]", r"[\w-]", "[+--]", r"\xe9"),
]
TEXTS = ["", "\n", "a\n", "a\nb", "aa", "ab", "a b", "a]", "a{,2}", "e\u0301", "aaa", "<a>", "12"]
TEXTS += [*"abAiI\u0130\u0131\u212a\xe9\xb2\u0663\u203f\x1c\x85\xa0\r\t ,-&~:[]\\#_"]


@pytest.mark.slow
@settings(max_examples=1500, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), st.booleans())
def test_any_pattern_matches_what_it_does_in_python(pattern, whole):
    try:
        compiled = re.compile(pattern)
    except re.error:
        assume(False)
    test = compiled.fullmatch if whole else compiled.search
    expected = [test(text) is not None for text in TEXTS]
    assert matching(pl.Series([*TEXTS, None]), pattern, whole=whole).to_list() == [*expected, None]


@pytest.mark.parametrize(
    ("pattern", "fits", "misfit"),
    [
        ("[[:alpha:]]", "a]", "b"),
        ("[a&&b]", "&", "c"),
        ("a++a|b", "b", "aa"),
        (r"\w+", "m\xb2", "e\u0301"),
        (r"(?x)[a b]+", "a b", "c"),
    ],
)
def test_matches_and_filters_go_by_python_where_polars_differs(tmp_path, pattern, fits, misfit):
    columns = [{"name": "k", "matches": pattern}]
    assert loaded(stage(tmp_path, [fits, misfit], columns=columns, max_rejected=1)) == [(fits,)]
    whole = re.sub(r"^(\(\?x\))?(.*)", r"\1^(?:\2)$", pattern)
    assert read_text(tmp_path, f"k\n{fits}\n{misfit}\n", "k", keep_lines=whole).rows == [(fits,)]
