"""XML: where the records and their values are, and what refuses a file."""

import gzip
from unittest.mock import patch

import pytest

from incoming_pipeline.config import Format
from incoming_pipeline.readers import limits, previews
from incoming_pipeline_tests.readers.reading import in_chunks_of, read_path, refusal

STATEMENTS = """<?xml version="1.0" encoding="UTF-8"?>
<c:Doc xmlns:c="urn:bank" xmlns:i="http://www.w3.org/2001/XMLSchema-instance">
  <c:Stmt>
    <c:Acct><c:IBAN>NO93</c:IBAN></c:Acct>
    <c:Ntry><c:Amt Ccy="NOK">10.50</c:Amt><c:Note>R&amp;D <![CDATA[<1>]]></c:Note></c:Ntry>
    <c:Ntry><c:Amt Ccy="NOK">7</c:Amt><c:Note i:nil="true"/></c:Ntry>
  </c:Stmt>
  <c:Stmt>
    <c:Ntry><c:Amt>1</c:Amt></c:Ntry>
    <c:Ntry><c:Amt>2</c:Amt><c:Amt>3</c:Amt></c:Ntry>
    <c:Acct><c:IBAN>SE45</c:IBAN></c:Acct>
  </c:Stmt>
</c:Doc>
"""


def written(folder, content, name="f.xml"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def sourced(*sources):
    return [{"name": f"c{n}", "source": source} for n, source in enumerate(sources)]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1 << 20, 40])
def test_a_record_has_its_own_values_and_those_of_the_elements_around_it(tmp_path, size):
    path = written(tmp_path, STATEMENTS.replace("?>", f"?><!--{' ' * 512}-->"))
    columns = sourced("Amt", "Amt/@Ccy", "Note", "../Acct/IBAN")
    with in_chunks_of(size):
        found = read_path(path, columns, records="Doc/Stmt/Ntry")
    assert found.rows == [
        ("10.50", "NOK", "R&D <1>", "NO93"),
        ("7", "NOK", "", "NO93"),
        ("1", "", "", "SE45"),
    ]
    assert (found.lines, found.notes) == ([1, 2, 3], [])
    assert found.records[2] == "<c:Ntry><c:Amt>1</c:Amt></c:Ntry>"
    assert found.rejects == [
        (4, "repeated element", "<c:Ntry><c:Amt>2</c:Amt><c:Amt>3</c:Amt></c:Ntry>")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("size", [1 << 20, 40])
def test_nil_is_null_only_where_its_prefix_stands_for_xml_schema(tmp_path, size):
    xsi = "http://www.w3.org/2001/XMLSchema-instance"
    records = [
        '<e><a z:nil="true">1</a></e>',
        f'<e><a z:nil="true" xmlns:z="{xsi}"/></e>',
        '<e><a z:nil="true">3</a></e>',
        '<e xmlns:i="ours"><a i:nil="true">4</a></e>',
        '<e><b xmlns:i="ours"/><a i:nil="true">5</a></e>',
    ]
    start = f'<!--{" " * 512}--><r xmlns:z="ours" xmlns:i="{xsi}">'
    path = written(tmp_path, f"{start}{''.join(records)}</r>")
    with in_chunks_of(size):
        found = read_path(path, sourced("a", "a/@nil"), records="r/e")
    assert found.rows == [("1", "true"), ("", ""), ("3", "true"), ("4", "true"), ("", "")]


@pytest.mark.slow
def test_a_second_value_far_below_makes_rejects_of_the_records_above_it(tmp_path):
    path = written(tmp_path, f"<r><id>1</id>{'<e>5</e>' * 300}<id>2</id></r>")
    with in_chunks_of(600):
        found = read_path(path, sourced(".", "../id"), records="r/e")
    assert (found.rows, [line for line, *_ in found.rejects]) == ([], [*range(1, 301)])


def test_an_element_that_holds_others_gives_its_xml_or_its_own_text(tmp_path):
    path = written(tmp_path, '<r><e>x<d k="1">so <b>big</b>!</d>y</e></r>')
    found = read_path(path, sourced("d", "d/.", "."), records="r/e")
    assert found.rows == [("so <b>big</b>!", "so !", "xy")]
    assert found.notes == ['the file has columns that the feed does not declare: "d/@k"']


@pytest.mark.parametrize(
    ("declared", "codec", "setting"),
    [
        ("windows-1251", "cp1251", "utf-8"),
        ("Shift_JIS", "shift_jis", "cp1252"),
        ("UTF-16", "utf-16", "utf-8"),
        ("UTF-16", "utf-16-be", "utf-8"),
        ("UTF-8", "utf-8-sig", "cp1252"),
        (None, "cp1251", "cp1251"),
        (None, "utf-16-le", "utf-8"),
        (None, "utf-32-le", "utf-8"),
        ("utf-16", "utf-8", "utf-8"),
        ("Windows-31J", "cp932", "cp932"),
    ],
)
def test_the_declaration_gives_the_encoding(tmp_path, declared, codec, setting):
    start = f"<?xml version='1.0' encoding='{declared}'?>" if declared else ""
    data = gzip.compress(f"{start}<r><e><k>Шина</k></e></r>".encode(codec))
    path = written(tmp_path, data, "f.xml.gz")
    assert read_path(path, "k", records="r/e", encoding=setting).rows == [("Шина",)]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "empty"),
        ("k,qty\n1,5\n", "set format.type: delimited"),
        ("<r><e><k>1</k></e>", "cut short or not well formed (no element found: line 1"),
        ("<r><e><k>1</k></e></r><r/>", "junk after document element"),
        ("<r><e><k>&nbsp;</k></e></r>", "undefined entity"),
        ('<!DOCTYPE r [<!ENTITY a "1">]><r><e><k>&a;</k></e></r>', "has a DTD"),
        ('<!DOCTYPE r SYSTEM "f.dtd"><r><e><k>1</k></e></r>', "has a DTD"),
        ('<?xml version="1.0" encoding="utf-16"?><r/>', "unknown or is not its own"),
        ('<?xml version="1.0" encoding="zip"?><r/>', "unknown or is not its own"),
        (b'<?xml version="1.0" encoding="UTF-8"?><r>\xe9</r>', "is not UTF-8 text"),
        (b"<r>\xe9</r>", "Set format.encoding"),
        ("\n<r/>".encode("utf-16-le"), "Set format.encoding"),
        ("<r><E><k>1</k></E></r>", 'no element r/e. If the records are at "r/E"'),
        ("<r><row><k>1</k></row></r>", 'If the records are at "r/row"'),
        ("<html><p>Not found</p></html>", "no element r/e"),
        ('<r><e k="1"/></r>', 'lacks the declared column k, and has "@k"'),
        ("<r><e><id>1</id></e></r>", 'lacks the declared column k, and has "id"'),
        ("<r><e><k>1</k></e><e><K>2</K></e></r>", 'which element is column k: "k" or "K"'),
    ],
)
def test_a_file_in_doubt_is_refused(tmp_path, content, words):
    assert words in refusal(written(tmp_path, content), "k", records="r/e")


@pytest.mark.parametrize("source", ["../Acct/Iban", "../../Acct/IBAN", "../Acct/@IBAN"])
def test_a_misspelled_value_of_an_enclosing_element_is_not_taken_for_null(tmp_path, source):
    path = written(tmp_path, STATEMENTS)
    assert 'has "../Acct/IBAN"' in refusal(path, sourced("Amt", source), records="Doc/Stmt/Ntry")


@pytest.mark.parametrize("source", ["e/v", "r/e/v"])
def test_a_source_that_starts_above_the_record_is_not_taken_for_null(tmp_path, source):
    path = written(tmp_path, "<r><e><k>1</k><v>2</v></e></r>")
    assert 'and has "v"' in refusal(path, sourced("k", source), records="r/e")


def test_elements_of_the_records_name_at_another_path_are_noted(tmp_path):
    path = written(tmp_path, "<r><e><k>1</k></e><g><e><k>2</k></e></g></r>")
    found = read_path(path, "k", records="r/e")
    assert found.notes == ['the elements at "r/g/e" are not read as records']


def test_a_file_may_have_no_records(tmp_path):
    found = read_path(written(tmp_path, "<r><day>1</day></r>"), "k", records="r/e")
    assert (found.rows, found.rejects) == ([], [])


@pytest.mark.parametrize("source", ["../../k", "k[1]", "@k/x", "k/../x", "/r/e/k", ".//k"])
def test_a_source_must_be_a_path(tmp_path, source):
    path = written(tmp_path, "<r><e><k>1</k></e></r>")
    assert "is no path from r/e" in refusal(path, sourced(source), records="r/e")


def test_a_feed_with_no_path_is_told_the_likely_one(tmp_path):
    path = written(tmp_path, "<r><e><k>1</k></e><e><k>2</k></e></r>")
    assert 'Set format.records to their path, such as "r/e"' in refusal(path, "k")


@pytest.mark.slow
def test_xml_has_the_limits_of_json(tmp_path):
    def nested(levels):
        return written(tmp_path, f"<r><e><k/>{'<x>' * (levels - 2)}{'</x>' * (levels - 2)}</e></r>")

    assert read_path(nested(50), "k", records="r/e").lines == [1]
    assert "deeper than the limit of 50" in refusal(nested(51), "k", records="r/e")
    wide = written(tmp_path, f"<r><e><k/>{''.join(f'<x{n}/>' for n in range(10_000))}</e></r>")
    assert "limit of 10,000" in refusal(wide, "k", records="r/e")
    with patch.object(limits, "RECORD_BYTES", 2000):
        for size in (700, 1 << 20):
            long = written(tmp_path, f"<r><e><k/>{'<x/>' * 1000}</e></r>")
            with in_chunks_of(size):
                assert "longer than the limit" in refusal(long, "k", records="r/e")
        with in_chunks_of(700):
            many = written(tmp_path, f"<r>{'<e><k/></e>' * 400}<n>1</n></r>")
            assert len(read_path(many, sourced("k", "../n"), records="r/e").rows) == 400


@pytest.mark.parametrize(
    ("content", "records", "columns", "left_out"),
    [
        ('<r n="2"><e k="1"><a><b/></a></e><e/></r>', "r/e", ["@k", "a/b"], ["../@n"]),
        ("<r><es><e><a>1</a><b>2</b></e></es></r>", "r/es/e", ["a", "b"], []),
        ("<r><e>1</e><e>2</e></r>", "r/e", ["."], []),
        ("<r><e><ls><l/><l/></ls><t/><t/><d>a<b/></d></e><e/></r>", "r/e", ["d"], []),
    ],
)
def test_the_outermost_element_that_repeats_is_proposed(
    tmp_path, content, records, columns, left_out
):
    [found] = previews(written(tmp_path, content), Format())
    assert (found.records, [*found.columns], [*found.left_out]) == (records, columns, left_out)
