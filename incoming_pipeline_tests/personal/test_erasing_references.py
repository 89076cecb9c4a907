"""`erase` also removes the rows that reference the person's rows."""

import pytest

from incoming_pipeline.commands.recover import recover
from incoming_pipeline_tests.personal.erasing import (
    COUNTS,
    MEMBER,
    claims_come,
    erased,
    ids,
    send,
    with_claims,
)
from incoming_pipeline_tests.personal.searching import in_tables
from incoming_pipeline_tests.personal.shorthand import ID, KEY, ok
from incoming_pipeline_tests.references.shorthand import replayed
from incoming_pipeline_tests.support.correcting import correct
from incoming_pipeline_tests.support.site import LEDGER

pytestmark = pytest.mark.slow


def test_what_hangs_on_the_person_goes_and_stays_out(anywhere):
    with_claims(site := anywhere, protect="hash" if anywhere.url.startswith("sqlite") else None)
    send(site, "1.csv", "a,Ann A,Zebedee", "members", "id,name")
    claims_come(site, 1, "10,a 20,A 30,A", "10,kept 20,Zebedee 20,Zebedee 40,stray")
    said = ok(site, "erase", "member", "A", answer="y\n")
    for count in ("members: 1 row and", "claims: 2 rows and", "items: 2 rows and 0 rejects"):
        assert said.count(count) == 2
    claims_come(site, 2, "50,A 60,a", "30,Zebedee 50,Zebedee 60,kept")
    assert (ids(site, "claims"), ids(site, "items", "claim")) == ([10, 60], [10, 60])
    for feed in ("items", "claims", "members"):
        replayed(site, feed)
        assert site.problems(feed) == []
    assert site.query("SELECT value FROM _incoming_rejects") == [("40",)]
    assert in_tables(["Zebedee"], site.url, "members", "items", *LEDGER) == []


def test_a_set_leaves_out_what_hangs_on_its_own_records_unless_the_value_is_shared(site):
    with_claims(site, groups={"daily": {"feeds": ["claims", "items"]}})
    send(site, "1.csv", "a,Ann z,Zebedee", "members", "id,name")
    erased(site, "z")
    claims_come(site, 1, "10,a 20,z 30,z 30,a", "10,x 20,Zebedee 30,x")
    assert site.ledger(COUNTS)[1:] == [(2, 0, 2), (2, 0, 1)]
    claims_come(site, 2, "20,a", "20,x")
    assert site.query("SELECT claim, name FROM items") == [(10, "x"), (30, "x"), (20, "x")]


def test_a_chain_of_references_within_one_table_is_followed(site):
    boss = ID | {"name": "boss", "references": "f.id"}
    site.feed(columns=[MEMBER, boss], hash_key=KEY)
    send(site, "1.csv", "1, 2,1 3,2 4,3 5,1", header="id,boss")
    erased(site, "2")
    send(site, "2.csv", "8,7 7,6 6,4 9,5", header="id,boss")
    assert (ids(site), site.problems()) == ([1, 5, 9], [])


def test_a_parent_that_is_corrected_into_theirs_takes_what_hangs_on_it(site):
    with_claims(site)
    send(site, "1.csv", "a,Ann z,Zebedee", "members", "id,name")
    claims_come(site, 1, "10,a 20,Zebedee", "10,kept 20,Zebedee")
    erased(site, "z")
    correct(site, {"member": "z"}, name="claims")
    send(site, "2.csv", "20,Zebedee 10,kept", "items", "claim,name")
    assert (ids(site, "items", "claim"), site.problems("items")) == ([10], [])
    assert in_tables(["Zebedee"], site.url, "items", *LEDGER) == []


@pytest.mark.parametrize("by_correction", [False, True])
def test_a_reused_value_stays_theirs_in_the_files_from_before(site, by_correction):
    with_claims(site)
    send(site, "1.csv", "a,Ann z,Zebedee", "members", "id,name")
    claims_come(site, 1, "10,a 20,z", "10,kept 20,Zebedee")
    site.back_up(*(tables := ("members", "claims", "items")))
    erased(site, "z")
    send(site, "2.csv", "20,Zebedee 10,too", "items", "claim,name")
    send(site, "3.csv", "2O,a 30,a" if by_correction else "20,a", "claims", "id,member")
    if by_correction:
        correct(site, {"id": "20"}, name="claims")
    send(site, "3.csv", "20,Anns", "items", "claim,name")

    def restored():
        site.restore(*tables)
        for table in tables:
            recover(site.project, table)

    def replay():
        for table in (*tables, "items"):
            replayed(site, table)

    for repair in (restored, replay, lambda: erased(site, "z")):
        repair()
        assert ids(site, "items", "name") == ["Anns", "kept", "too"]
        assert site.problems("items") + site.problems("claims") == []


@pytest.mark.parametrize("stop", [{"approve": True}, {"min_rows": 2}, {"after_sql": "SELECT no"}])
def test_a_file_that_does_not_commit_reuses_no_value(site, stop):
    with_claims(site)
    send(site, "1.csv", "a,Ann z,Zebedee", "members", "id,name")
    claims_come(site, 1, "10,a 20,z", "10,kept")
    erased(site, "z")
    with_claims(site, claims=stop)
    claims_come(site, 2, "20,a", "20,Zebedee 10,too")
    assert ids(site, "claims") == [10]
    assert site.ledger(COUNTS)[-1] == (1, 0, 1)
    assert in_tables(["Zebedee"], site.url, "items", *LEDGER) == []


@pytest.mark.parametrize("groups", [{}, {"daily": {"feeds": ["claims", "items"]}}])
@pytest.mark.parametrize("protect", [None, "hash"])
def test_a_reject_keeps_no_text_if_the_file_that_reused_its_value_is_gone(site, groups, protect):
    with_claims(site, protect=protect)
    send(site, "1.csv", "a,Ann z,Zebedee", "members", "id,name")
    claims_come(site, 1, "10,a 20,z", "10,kept")
    erased(site, "z")
    send(site, "2.csv", "20,a", "claims", "id,member")
    ok(site, "undo", "claims", "2.csv", "--reason", "wrong", "--yes")
    with_claims(site, protect=protect, groups=groups)
    claims_come(site, 3, "30,a", "20,Zebedee 30,too 40,stray")
    assert site.ledger(COUNTS)[-1] == (1, 2, 0)
    assert in_tables(["Zebedee"], site.url, "items", *LEDGER) == []
    assert in_tables(["stray"], site.url, *LEDGER) != []
    replayed(site, "items")
    assert in_tables(["Zebedee"], site.url, "items", *LEDGER) == []
