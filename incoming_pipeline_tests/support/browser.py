"""Chromium, which can reach nothing but this machine."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

OTHER_NAME = "on-call.test"
"""The browser takes this host name for 127.0.0.1."""

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--host-resolver-rules=MAP {OTHER_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium(patience_seconds):
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Debian's chromium package")
    expect.set_options(timeout=patience_seconds * 1000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        yield browser
        browser.close()
