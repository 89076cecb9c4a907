import os
import shutil
import subprocess

import pytest

from incoming_pipeline_tests.guarantees.forks import Forks

pytest.register_assert_rewrite("incoming_pipeline_tests.guarantees.trial")


@pytest.fixture(scope="session")
def forks():
    with Forks() as forks:
        yield forks


@pytest.fixture
def sqlite_url(tmp_path):
    """The quickest database, for what does not depend on its kind."""
    return f"sqlite:///{tmp_path}/warehouse.sqlite"


@pytest.fixture(scope="module")
def apart():
    wrapper = ["unshare", "--mount", *(["--map-root-user"] if os.geteuid() else [])]
    if not shutil.which("unshare") or subprocess.run([*wrapper, "true"]).returncode:
        pytest.skip("needs unshare, and the right to make a mount namespace")
    with Forks(*wrapper) as forks:
        yield forks
