import doctest
import json
import re
import socket
import subprocess
import tempfile

import pytest
import yaml

from incoming_pipeline_tests.docs.pages import blocks, page, section
from incoming_pipeline_tests.support.site import COLUMNS, clean_environment, csv


def shell(command, folder):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    environment = clean_environment()
    return subprocess.run(command, shell=True, cwd=folder, env=environment, **options).stdout


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path):
    text = page("tutorial")
    for name, content in re.findall(r"`(\S+)`:\n\n```csv\n(.*?)```", text, re.S):
        (tmp_path / name).write_text(content)
    steps = "".join(blocks(text, "console")).split("$ ")[1:]
    assert len(steps) == 11
    for step in steps:
        command, _, shown = step.partition("\n")
        printed = shell(command, tmp_path)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed


def test_the_example_handler_loads_a_file_and_blames_a_bad_one(site):
    text = section(page("feeds"), "Your own code")
    site.configure(**yaml.safe_load(blocks(text, "yaml")[0]))
    (site.root / "handlers.py").write_text(blocks(text, "python")[0])
    site.load("a.json", '[{"kind": "view"}]', "events")
    site.load("b.json", "<html>", "events")
    assert site.query("SELECT * FROM events") == [("view", "shop", 1)]
    assert "b.json: it is not JSON" in site.blocked("events")


@pytest.mark.slow
def test_the_cron_line_logs_to_the_example_destinations(site):
    text = page("unattended")
    logging = yaml.safe_load(blocks(section(text, "Logs"), "yaml")[0])["logging"]
    line = blocks(text, "cron")[0].removeprefix("* * * * * /srv/incoming/.venv/bin/")
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as syslog,
    ):
        logging["handlers"]["syslog"]["address"] = f"{folder}/log"
        syslog.bind(f"{folder}/log")
        syslog.settimeout(5)
        (site.root / "feeds/f/Input").mkdir(parents=True)
        (site.root / "feeds/f/Input/a.csv").write_text(csv(1))
        site.configure(logging=logging, feeds={"f": {"columns": COLUMNS}})
        assert shell(line.replace("/srv/incoming", str(site.root)), folder) == ""
        assert b"a.csv: claim started" in syslog.recv(1000)
    assert "a.csv: archive done" in (site.root / "incoming.log").read_text()
    assert (
        json.loads((site.root / "incoming.jsonl").read_text().splitlines()[5])["rows_loaded"] == 1
    )
