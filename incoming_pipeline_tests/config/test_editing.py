import pytest

from incoming_pipeline.config.editing import with_feed
from incoming_pipeline.model.errors import ConfigError

FEED = ["new:", "  pattern: a  # why"]
NEW = "  new:\n    pattern: a  # why\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", f"feeds:\n{NEW}"),
        ("# Größe 😀", f"# Größe 😀\nfeeds:\n{NEW}"),
        ("\ufefffeeds:", f"\ufefffeeds:\n{NEW}"),
        ("feeds: {}  # none yet\n", f"feeds:  # none yet\n{NEW}"),
        ("feeds: ~\nalerts: []\n", f"feeds:\n{NEW}alerts: []\n"),
        ("---\nalerts:   [ ]\n...\n", f"---\nalerts:   [ ]\nfeeds:\n{NEW}...\n"),
        (
            "feeds:\n  a: &x {table: 007}\n  b: *x\n  # c: off\n\n# Mine\ngroups: {}\n",
            f"feeds:\n  a: &x {{table: 007}}\n  b: *x\n  # c: off\n{NEW}\n# Mine\ngroups: {{}}\n",
        ),
        (
            "feeds:\r\n    a:\r\n        after_sql: |\r\n            # no comment\r\n",
            "feeds:\r\n    a:\r\n        after_sql: |\r\n            # no comment\r\n"
            "    new:\r\n      pattern: a  # why\r\n",
        ),
        ("feeds: {a: {}}  # mine\n", "feeds: {new: {pattern: a}, a: {}}  # mine\n"),
        ('{"alerts": []}', '{feeds: {new: {pattern: a}}, "alerts": []}'),
    ],
)
def test_the_feed_is_inserted_and_the_rest_stays_as_written(before, after):
    assert with_feed(before, FEED) == after


def test_an_insertion_that_would_change_another_setting_is_refused():
    with pytest.raises(ConfigError, match="Paste it"):
        with_feed("logging: &x\n  a: {}\nfeeds: *x\n", FEED)
