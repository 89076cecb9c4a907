import shutil
import subprocess

import pytest


@pytest.fixture(scope="session")
def libreoffice(tmp_path_factory):
    """Has LibreOffice calculate workbooks and write them again."""
    if not shutil.which("soffice"):
        pytest.skip("needs Debian's libreoffice-calc package")
    profile = f"-env:UserInstallation={tmp_path_factory.mktemp('profile').as_uri()}"

    def convert(paths, extension="xlsx"):
        out = tmp_path_factory.mktemp("converted")
        command = ["soffice", profile, "--headless", "--convert-to", extension, "--outdir", out]
        subprocess.run([*command, *paths], check=True, capture_output=True, timeout=180)
        return [out / f"{path.stem}.{extension}" for path in paths]

    return convert
