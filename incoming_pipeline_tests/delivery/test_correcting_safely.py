"""A correction loads what its sender meant, or is refused, whatever has changed around it."""

import pytest

from incoming_pipeline.commands.fix import fix
from incoming_pipeline.commands.rejects import write_rejects
from incoming_pipeline.commands.undo import undo
from incoming_pipeline.model.errors import Refused
from incoming_pipeline_tests.support.correcting import correct, edit, export, rows_in
from incoming_pipeline_tests.support.site import COLUMNS, Site, csv

K, V = COLUMNS
N = {"name": "n", "type": "integer"}


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, f"sqlite:///{tmp_path}/w.sqlite")


def lenient(site, *columns, **settings):
    return site.feed(max_rejected="100%", columns=list(columns or COLUMNS), **settings)


def agree(plan):
    assert plan


@pytest.mark.parametrize("header", [True, False])
def test_a_workbook_of_rejects_in_input_blocks_and_names_fix(site, header):
    lenient(site, mode="replace", format={"header": header, "delimiter": ","})
    site.load("a.csv", "k,v\n" * header + "1,a\nx,b\n")
    path = edit(export(site), {"k": "2"})
    site.load("r.xlsx", path.read_bytes())
    assert "incoming fix f" in site.blocked()
    site.skip()
    fix(site.project, "f", path)
    assert site.keys() == [1, 2]


def test_corrected_rejects_block_among_small_files_too(site):
    lenient(site)
    site.drop("a.csv", csv(1))
    site.drop("b.csv", csv(2))
    site.drop("c.csv", "_file_id,_line,_reason,k,v\n1,2,bad,3,x\n")
    site.run()
    assert ("incoming fix f" in site.blocked(), site.keys()) == (True, [1, 2])


def test_an_edited_workbook_is_not_overwritten(site):
    lenient(site).load("a.csv", csv(1, "x"))
    path = edit(export(site), {"k": "2"})
    with pytest.raises(Refused, match="exists, and may hold corrections"):
        write_rejects(site.project, "f", None, path)
    assert rows_in(path)[0]["k"] == "2"


def test_the_notice_counts_the_rejects_that_are_open(site):
    lenient(site).load("a.csv", csv(1, "x", "y"))
    correct(site, {"k": "2"})
    assert site.notices() == ["a.csv: 1 record(s) were rejected"]
    correct(site, {"_dismiss": "junk"}, out="last.xlsx")
    assert site.notices() == []
    undo(site.project, "f", "last.xlsx", agree)
    assert site.notices() == ["a.csv: 1 record(s) were rejected"]
