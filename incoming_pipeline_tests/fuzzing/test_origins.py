"""What servers say, sound or damaged: FTP listings, and a mail's parts and headers."""

import base64
import quopri
from datetime import UTC, datetime
from email import message_from_string
from email.header import Header
from urllib.parse import quote

import pytest
from hypothesis import strategies as st

from incoming_pipeline.config.fetch import Fetch
from incoming_pipeline.origins.backend import Explained
from incoming_pipeline.origins.ftp_client import Line, from_list, from_mlsd
from incoming_pipeline.origins.mail_parts import attachments, decoded
from incoming_pipeline.origins.mail_senders import objection
from incoming_pipeline_tests.fuzzing.harness import cut, damage, damaged, fuzzed, joined
from incoming_pipeline_tests.support.tls_origins import SENDER

pytestmark = pytest.mark.slow

LOOKALIKES = [*"a1é .;=-", " 12 ", "Jan  5 10:30 ", " 2026 ", " -> ", "<DIR>", "2026-01-05 10:30 "]
NAMES = joined(LOOKALIKES, 5).map("f{}".format)
LISTINGS = [
    "-rw-r--r--    1 1000     1000     {size:>8} Jan 05 10:30 {name}",
    "-rw-r--r--+ 1 acme Domain Users {size} févr.  5  2025 {name}",
    "-rwxrwxrwx 1 owner {size} 2026-01-05 10:30 {name}",
    "01-05-26  10:30AM {size:>20} {name}",
    "01-05-2026  22:30 {size:>20,} {name}",
]
SIZES = st.integers(0, 10**12)


@fuzzed("ftp", st.sampled_from(LISTINGS), NAMES, SIZES, damage([*" -,:0٣²d"]), examples=50)
def test_a_listed_file_has_its_name_and_size_or_the_line_is_refused(_, layout, name, size, edits):
    try:
        found = from_list(damaged(layout.format(name=name, size=size), edits))
    except ValueError:
        found = None
    if edits:
        return "read" if found else "refused"
    assert found == Line(name, "file", size)
    return "agreed"


@fuzzed("ftp", NAMES, SIZES, st.datetimes(datetime(1970, 1, 1)), damage(" ;=.0²"), examples=50)
def test_so_it_has_in_mlsd_with_its_time(_, name, size, time, edits):
    line = f"Type=file;Size={size};Modify={time:%Y%m%d%H%M%S.%f};UNIX.mode=0644; {name}"
    found = from_mlsd(damaged(line, edits))
    if edits:
        return "read"
    seconds = int(time.replace(microsecond=0, tzinfo=UTC).timestamp())
    assert found == Line(name, "file", size, seconds * 10**9)
    return "agreed"


ENCODERS = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring}
BODIES = joined([*"a,é= \t", "\n", "=0A", "x" * 70], 12).map(str.encode)


@fuzzed(
    "mail",
    st.sampled_from([*ENCODERS]),
    BODIES,
    damage([b"=", b"A", b"\n", b"\xff"]),
    st.integers(1, 90),
    examples=50,
)
def test_an_attachment_is_the_same_however_it_is_cut_up(_, encoding, content, edits, size):
    def outcome(chunks):
        try:
            return b"".join(decoded(chunks, encoding))
        except Explained:
            return None

    sent = damaged(ENCODERS[encoding](content), edits)
    found = outcome(cut(sent, size))
    if edits:
        return "refused" if found is None else "read"
    assert found == outcome([sent]) == content
    return "agreed"


SPELLINGS = [
    lambda name: ("filename", Header(name, "utf-8").encode()),
    lambda name: ("filename*", f"utf-8''{quote(name)}"),
    lambda name: ("filename*0*", "utf-8''", "filename*1*", quote(name)),
]


@fuzzed(
    "mail",
    joined([*"aé😀 ;%'=?_"], 8).map("f{}.csv".format),
    st.sampled_from(SPELLINGS),
    damage([*"*'%=?/\\\0", "=?x?b?"]),
    examples=50,
)
def test_an_attachment_has_the_name_that_it_was_given(_, name, spell, edits):
    written = damaged("\t".join(spell(name)), edits).encode().split(b"\t")
    part = (b"text", b"csv", None, None, None, b"base64", 8, 1, None, (b"attachment", written))
    try:
        names = [each.name for each in attachments(([part], b"mixed"))]
    except ValueError as error:
        if edits and str(error) == "the name of an attachment is damaged":
            return "refused"
        raise
    assert not any({*"/\\"} & {*each} for each in names)
    if edits:
        return "read"
    assert names == [name]
    return "agreed"


CLAIMS = [*';=()"\\ a', "; dmarc=pass header.from=acme.example", "dmarc=pass", "mx.ours.example;"]
MAILBOX = Fetch.model_construct(senders=("@acme.example",), authenticated_by="mx.ours.example")


@fuzzed("mail", joined(CLAIMS, 6), st.sampled_from(["pass", "fail", None]), examples=50)
def test_no_text_that_a_server_quotes_changes_its_verdict(_, text, verdict):
    escaped = "".join(f"\\{each}" if each in '()"\\' else each for each in text)
    results = f'mx.ours.example; spf=pass ({escaped}) smtp.mailfrom="{escaped}"@acme.example'
    dmarc = f"; dmarc={verdict} ({escaped}) header.from=acme.example" if verdict else ""
    headers = message_from_string("")
    headers["From"], headers["Authentication-Results"] = SENDER, results + dmarc
    assert (objection(headers, MAILBOX, "imap.ours.example") is None) == (verdict == "pass")
