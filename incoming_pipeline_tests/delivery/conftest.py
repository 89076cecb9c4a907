import pytest

from incoming_pipeline_tests.support.webhook import listening


@pytest.fixture
def webhook():
    with listening() as server:
        yield server
