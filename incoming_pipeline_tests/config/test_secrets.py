from pathlib import Path

import pytest

from incoming_pipeline.config import DatabaseUrl, plugins
from incoming_pipeline.databases import connect
from incoming_pipeline.model.errors import ConfigError


def test_a_password_is_masked_in_a_plugins_words_and_not_in_ours(tmp_path):
    DatabaseUrl.parse("erp", "postgresql://u:raised@host/db", tmp_path)
    fault = plugins.fault("mine:tidy", ValueError("u:raised@host"))
    assert str(fault) == "mine:tidy raised ValueError: u:***@host"
    (tmp_path / "leaks_on_import.py").write_text("raise ValueError('u:raised@host')")
    with pytest.raises(ConfigError, match=r"ValueError: u:\*\*\*@host"):
        plugins.resolve("leaks_on_import:tidy", tmp_path)


def test_a_password_that_is_one_of_our_words_leaves_our_advice_whole():
    url = DatabaseUrl.parse("erp", "nosuch://u:driver@host/db", Path())
    with pytest.raises(ConfigError, match=r"its driver is missing.* and the driver"), connect(url):
        pass
