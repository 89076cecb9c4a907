"""A mailbox."""

import shutil
from email import message_from_string
from email.message import EmailMessage
from email.parser import BytesHeaderParser
from urllib.parse import parse_qs

import pytest

from incoming_pipeline.commands.fetch import fetch, fetch_again, skip_file
from incoming_pipeline.config.fetch import Fetch
from incoming_pipeline.origins import Changed
from incoming_pipeline.origins import mail as mailbox
from incoming_pipeline.origins.mail_senders import objection
from incoming_pipeline_tests.origins.calls import contents, fault, files, opened, read
from incoming_pipeline_tests.support.origins import LONG_AGO
from incoming_pipeline_tests.support.site import csv
from incoming_pipeline_tests.support.tls_origins import (
    PASSED,
    SENDER,
    TOKEN,
    answer,
    answering,
    mail,
)

slow = pytest.mark.slow
OURS = "mx.ours.example"
FAILED = f"{OURS}; dmarc=fail header.from=acme.example"
MICROSOFTS = (
    "spf=pass (sender IP is 192.0.2.1)\n smtp.mailfrom=acme.example; dkim=none header.d=none;"
    "dmarc=pass action=none\n header.from=acme.example;compauth=pass reason=100"
)


@pytest.fixture
def partner(imaps_partner):
    return imaps_partner


def each_loads(site, partner, **settings):
    """Nothing but the record of versions keeps a file from loading twice."""
    own = {"fetch": partner.fetch(), "on_duplicate": "load", "on_same_name": "load"}
    return site.feed(**own | settings)


@pytest.mark.parametrize(
    ("sender", "results", "server", "said"),
    [
        ("Acme <Reports@ACME.example>", [PASSED, FAILED], OURS, None),
        (SENDER, [f"{OURS} 1; (a; b) dmarc = pass (p=none) header.from=acme.example"], OURS, None),
        ("Jörg =?x?q?M=FCller?= <reports@acme.example>", [PASSED], OURS, None),
        (SENDER, [], None, None),
        (SENDER, [MICROSOFTS], "mx.microsoft.com", "names no server"),
        (SENDER, [], OURS, "has no Authentication-Results"),
        (SENDER, [FAILED, PASSED], OURS, "does not say that DMARC passed"),
        (SENDER, ["other.example; dmarc=pass", PASSED], OURS, "is from other.example"),
        (SENDER, [f"{OURS}; spf=pass (x (y); dmarc=pass )"], OURS, "DMARC"),
        (SENDER, [f'{OURS}; spf=pass smtp.mailfrom="; dmarc=pass "@x.example'], OURS, "DMARC"),
        (SENDER, [f"{OURS}; dmarc=pass; dmarc=fail"], OURS, "DMARC"),
        (SENDER, [f"{OURS}; dmarc=bestguesspass"], OURS, "DMARC"),
        (SENDER, [f"{OURS}; dmarc=pass header.from=me.example"], OURS, "DMARC"),
        (f'"{SENDER}" <x@other.example>', [PASSED], OURS, "x@other.example, is not in"),
        ("x@notacme.example", [PASSED], OURS, "is not in fetch.senders"),
        (f"{SENDER}, x@other.example", [PASSED], OURS, "exactly one sender"),
        (f"{SENDER}\nFrom: x@other.example", [PASSED], OURS, "exactly one sender"),
        (f"{SENDER} <x@other.example>", [PASSED], OURS, "exactly one sender"),
        (f"{SENDER}\nFrom : x@other.example", [PASSED], OURS, "exactly one sender"),
        (f"{SENDER}\r\r\nFrom: x@other.example", [PASSED], OURS, "exactly one sender"),
        ("x@=?utf-8?q?acme.example?=", [PASSED], OURS, "is not in fetch.senders"),
        ("x@acme (.other.example) .example", [PASSED], OURS, "exactly one sender"),
    ],
)
def test_a_mail_counts_only_if_our_server_vouches_for_its_sender(sender, results, server, said):
    lines = [*(f"Authentication-Results: {each}" for each in results), f"From: {sender}"]
    settings = Fetch(senders="@acme.example", authenticated_by=server)
    headers = BytesHeaderParser().parsebytes("\n".join(lines).encode())
    found = objection(headers, settings, "imap.ours.example")
    assert said in str(found) if said else found is None


def test_a_header_that_names_no_server_is_microsofts_in_a_mailbox_at_microsoft():
    headers = message_from_string(f"Authentication-Results: {MICROSOFTS}\nFrom: {SENDER}")
    settings = Fetch(senders=SENDER, authenticated_by="mx.microsoft.com")
    assert objection(headers, settings, "outlook.office365.com") is None


@slow
def test_attachments_load_once_in_order_of_arrival_and_stay_unread(site, partner):
    first = mail({"z.csv": csv(1), "notes.txt": "", "a.csv": csv(2)})
    partner.post(first, mail({"z.csv": csv(3)}), first)
    each_loads(site, partner, pattern="*.csv", settle="1h")
    fetch(site.project, site.project.group_of("f"))
    partner.send("a.csv", csv(4))
    site.run()
    partner.renumber()
    partner.send("b.csv", csv(5))
    site.run()
    shutil.rmtree(site.folder(".state"))
    site.run()
    assert (site.keys(), site.problems(), site.notices()) == ([1, 2, 3, 4, 5], [], [])
    with partner.logged_in() as client:
        assert client.search(None, "SEEN")[1] == [b""]
    fetch_again(site.project, [site.project.feeds["f"]], "b.csv")
    site.run()
    assert site.keys()[5:] == [5]


@slow
def test_only_new_mail_is_looked_at_until_the_settings_change(site, partner, monkeypatch):
    partner.post(mail({"old.csv": csv(9)}), arrived=LONG_AGO - 86400)
    partner.post(mail({"a.csv": csv(1)}), mail({"b.csv": csv(2)}, "x@other.example", ()))
    settings = partner.fetch(since="2023-11-14")
    each_loads(site, partner, fetch=settings).run()
    with monkeypatch.context() as patched:
        patched.delattr(mailbox.Mailbox, "_mails")
        site.run()
    assert (site.keys(), site.state().of_feed("f")) == ([1], "idle")
    assert site.notices() == [
        "b.csv, in the mail of 2023-11-14 22:13:20 UTC, is not fetched: its sender, "
        "x@other.example, is not in fetch.senders."
    ]
    more = {"senders": [SENDER, "x@other.example"], "authenticated_by": None}
    each_loads(site, partner, fetch=settings | more).run()
    assert (site.keys(), site.notices()) == ([1, 2], [])


@slow
def test_a_mailbox_that_is_restored_with_fewer_mails_is_listed_from_its_start(site, partner):
    partner.send("a.csv", csv(1))
    backup = shutil.copytree(partner.folder, site.root / "backup")
    partner.post(mail({}), mail({}))
    each_loads(site, partner).run()
    owner = partner.folder.stat()
    shutil.rmtree(partner.folder)
    for path in [shutil.move(backup, partner.folder), *partner.folder.rglob("*")]:
        shutil.chown(path, owner.st_uid, owner.st_gid)
    partner.send("b.csv", csv(2))
    site.run()
    assert site.keys() == [1, 2]


def raw(parameters, body="azE=", encoding="base64", type="text/csv"):
    """A mail that is only an attachment, and has no Message-ID."""
    lines = [f"Authentication-Results: {PASSED}", f"From: {SENDER}", f"Content-Type: {type}"]
    lines += [f"Content-Disposition: attachment; {parameters}"]
    return "\r\n".join([*lines, f"Content-Transfer-Encoding: {encoding}", "", body]).encode()


@slow
def test_names_and_bytes_are_read_in_each_spelling(partner, monkeypatch):
    monkeypatch.setattr(mailbox, "_CHUNK_BYTES", 7)
    partner.post(
        raw("filename*0*=utf-8''%C3%A9t%C3; filename*1*=%A9; filename*2=\".csv\""),
        raw("filename*=iso-8859-1'fr'%E0.csv", "k=3D=\r\n1\r\n2", "quoted-printable"),
        raw('filename="=?utf-8?B?0Y8=?= =?utf-8?Q?.csv?="', "k\r\n123456\r\n", "7bit"),
        raw("size=2", "aw==\r\nMQ==", type='application/csv; name="ü 1.csv"'),
        raw('filename="../../up.csv"'),
        raw('filename="C:\\\\out\\\\win.csv"'),
        raw("filename=cut.csv", "azEyMw"),
    )
    found = contents(partner.fetch())
    assert "damaged or cut short" in str(found.pop("cut.csv"))
    plain = dict.fromkeys(["été.csv", "ü 1.csv", "up.csv", "win.csv"], b"k1")
    assert found == plain | {"à.csv": b"k=1\r\n2", "я.csv": b"k\r\n123456\r\n"}


@slow
def test_an_odd_name_neither_stalls_the_feed_nor_leaves_its_folder(site, partner):
    names = ["utf-8''..", "utf-8''a%00%0A.csv", "utf-7''+2AA-.csv", f"utf-8''{'n' * 600}.csv"]
    own = [raw(f"filename*={name}", csv(key), "8bit") for key, name in enumerate(names)]
    partner.post(*(each.replace(b"reports@acme", b"x@other") for each in own), *own)
    each_loads(site, partner).run()
    assert (site.keys(), site.state().of_feed("f")) == ([1, 2, 3], "idle")


@slow
def test_a_name_that_cannot_be_decoded_stalls_the_feed_unless_a_stranger_sent_it(site, partner):
    damaged = raw("filename*=utf%00''a.csv", csv(9), "8bit")
    partner.post(damaged.replace(b"reports@acme", b"x@other"), mail({"a.csv": csv(1)}))
    each_loads(site, partner).run()
    assert (site.keys(), site.notices()[0][:20]) == ([1], "Whatever is attached")
    partner.post(damaged)
    assert "(the name of an attachment is damaged)" in fault(partner.fetch())


@slow
def test_like_mails_with_no_id_both_load_and_logos_and_enclosed_mail_do_not(site, partner):
    outer = mail({})
    outer.add_related(b"logo", "image", "png", cid="<1>", filename="logo.png", disposition="inline")
    outer.add_attachment(mail({"inner.csv": csv(9)}))
    deep = EmailMessage()
    for _ in range(30):
        deep, inner = mail({}, "x@other.example"), deep
        deep.add_attachment(inner)
    partner.post(*(raw("filename=a.csv", csv(key), "8bit") for key in (1, 2)), outer, deep)
    each_loads(site, partner).run()
    [notice] = site.notices()
    assert (site.keys(), notice.startswith("inner.csv, in the mail of")) == ([1, 2], True)


@slow
def test_a_strangers_mail_that_cannot_be_examined_is_only_a_notice(site, partner, monkeypatch):
    monkeypatch.setattr("imaplib._MAXLINE", 2000)
    many = mail({f"{number}.csv": "" for number in range(40)}, "x@other.example")
    partner.post(many, mail({"a.csv": csv(1)}))
    each_loads(site, partner).run()
    assert (site.keys(), site.notices()[0][:20]) == ([1], "Whatever is attached")


@slow
def test_a_mail_that_is_too_large_stalls_the_feed_until_it_is_passed_over(site, partner):
    partner.post(mail({"a.csv": csv(*range(2000))}), mail({"b.csv": csv(1)}))
    each_loads(site, partner, fetch=partner.fetch(max_size="10kB")).run()
    assert "more than 10,000 bytes. Raise fetch.max_size" in site.state().stalled
    skip_file(site.project, "f", "a.csv", "too large")
    site.run()
    assert (site.keys(), site.state().of_feed("f")) == ([1], "idle")


@slow
def test_a_marker_serves_only_the_file_of_its_own_mail(site, partner):
    partner.post(mail({"a.csv": csv(1), "a.csv.ok": ""}), mail({"a.csv": csv(2)}))
    each_loads(site, partner, done_marker=".ok").run()
    assert (site.keys(), "for a.csv.ok" in site.state().reason) == ([1], True)


@slow
def test_a_mail_that_is_deleted_while_it_is_read_is_not_given_in_part(partner, monkeypatch):
    monkeypatch.setattr(mailbox, "_CHUNK_BYTES", 4096)
    partner.send("a.csv", bytes(4 << 20))

    def delete():
        with partner.logged_in() as client:
            client.store("1", "+FLAGS", r"\Deleted")
            client.expunge()

    with opened(partner.fetch()) as origin:
        assert isinstance(read(origin, files(origin)["a.csv"], delete), Changed)


@slow
def test_a_wrong_password_or_folder_is_named(partner):
    wrong = fault(partner.fetch(password="wr0ng-one"))
    assert ("Check fetch.password" in wrong, "wr0ng" in wrong) == (True, False)
    url = partner.fetch()["url"].replace("INBOX", "Größe")
    assert fault(partner.fetch(url=url)).endswith("Check fetch.url: the account has INBOX.")


@slow
def test_a_token_is_got_for_each_session_and_a_refusal_shows_no_secret(partner):
    partner.send("a.csv", "four")
    tokens = iter([TOKEN, TOKEN, "st4le-token"])

    def give(request):
        if token := next(tokens, None):
            return answer({"access_token": token})
        return answer({"error": "invalid_client", "error_description": "hu5h has expired"}, 401)

    with answering(give, partner.server.authority.issue_cert("127.0.0.1")) as server:
        oauth = {"token_url": server.url, "client_id": "us", "client_secret": "hu5h", "scope": "s"}
        settings = partner.fetch(password=None, oauth=oauth)
        with opened(settings) as origin:
            listed = files(origin)["a.csv"]
            # As Gmail and Microsoft 365 end a session whose token has expired.
            origin._backend._client._imap.send(b"x LOGOUT\r\n")
            assert read(origin, listed) == b"four"
        stale, refused = fault(settings), fault(settings)
    assert ("right to the mailbox" in stale, "st4le" in stale) == (True, False)
    assert 'gives no token. It says "*** has expired". Check fetch.oauth' in refused
    assert parse_qs(server.asked[0].body) == {
        "grant_type": ["client_credentials"],
        **{name: [oauth[name]] for name in ("client_id", "client_secret", "scope")},
    }
