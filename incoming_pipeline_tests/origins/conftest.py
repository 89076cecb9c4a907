import pytest


@pytest.fixture(params=[pytest.param(kind, marks=pytest.mark.slow) for kind in ("sftp", "s3")])
def remote(request):
    """A partner on each kind of server."""
    return request.getfixturevalue(f"{request.param}_partner")


@pytest.fixture
def share(folder_partner):
    return folder_partner
