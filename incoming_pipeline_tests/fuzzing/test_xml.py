"""XML, sound or damaged, against the tree that Python's ElementTree builds of it."""

from xml.etree import ElementTree

import pytest
from hypothesis import strategies as st

from incoming_pipeline.config import Format
from incoming_pipeline.readers.content import Content
from incoming_pipeline.readers.request import FormatRequest
from incoming_pipeline.readers.xml.records import batches
from incoming_pipeline.readers.xml.sources import Kind
from incoming_pipeline_tests.fuzzing.harness import damage, damaged, fuzzed, joined, or_refusal
from incoming_pipeline_tests.readers.reading import columns_from

pytestmark = pytest.mark.slow

XSI = "http://www.w3.org/2001/XMLSchema-instance"
ESCAPES = ["&amp;", "&lt;", "&amp;lt;", "&#233;", "&#x1F600;", "&#13;", "&#10;", "&quot;"]
CHARACTERS = [*"1é😀 \t\n\r>=/", "\r\n", *ESCAPES]
SECTIONS = ["<![CDATA[<a>&amp;]]]>", "<![CDATA[<!--\r\n]]>", "<!--<a>&x;-->", "<?p <a>]]> ?>"]
PIECES = [*"<>/&;\"'= \n:a\x01", "<a>", "</a>", "<!--", "]]>", "<a/>", "<!DOCTYPE r>"]

TEXTS = st.just("") | joined([*CHARACTERS, *SECTIONS, '"', "'", '="'], 3)
NIL = [' i:nil="true"', ' p:nil="true"', f' xmlns:p="{XSI}"', ' xmlns:i="w" i:nil="true"']
ATTRIBUTES = st.builds(
    str.format,
    st.sampled_from(["", "", ' k="{}"', "\nk = '{}\"'", ' p:k="{}" j="\'" '] * 2 + NIL),
    joined(CHARACTERS, 3),
)


def elements(names, contents):
    forms = st.sampled_from(["<{0}{1}>{2}</{0}>"] * 4 + ["<{0}{1}\t>{2}</{0}\n>", "<{0}{1}/>"])
    return st.builds(str.format, forms, st.sampled_from(names), ATTRIBUTES, contents)


def several(contents, most):
    return st.lists(contents, max_size=most).map("".join)


VALUES = elements(["a", "p:a", "b", "x"], TEXTS) | elements(["c"], elements(["a", "b"], TEXTS))
RECORDS = elements(["e", "p:e"], several(VALUES | TEXTS, 3))
GROUPS = elements(["g"], several(RECORDS | RECORDS | VALUES | TEXTS, 5))
DOCUMENTS = several(GROUPS | GROUPS | VALUES, 4).map(
    lambda inside: f'<?xml version="1.0"?><r xmlns="u" xmlns:p="v" xmlns:i="{XSI}">{inside}</r>\n'
)
SOURCES = ["a", "@k", ".", "c/b", "b/@k", "../b", "../@k", "../c/a", "../../x", "../e/a"]
KINDS = [("r/g", ["a", "c/a", ".", "e/b"], None), ("e", SOURCES, 0)]


def _local(name):
    return name.rpartition("}")[2]


def _children(element, name):
    return [child for child in element if _local(child.tag) == name]


def _text(element):
    if element.get(f"{{{XSI}}}nil") == "true":
        return None
    texts = [element.text or "", *(child.tail or "" for child in element)]
    return "".join(t for t in texts if t.strip(" \t\r\n") or not len(element))


def _values(ancestors, source):
    steps = source.split("/")
    found = [ancestors[-1 - steps.count("..")]]
    for step in (step for step in steps if step not in (".", "..")):
        if step.startswith("@"):
            return [v for each in found for k, v in each.items() if _local(k) == step[1:]]
        found = [child for each in found for child in _children(each, step)]
    return [_text(each) if source == "." or not len(each) else ... for each in found]


def _expected(root, kinds):
    """Each record's kind, its parent's line, and its values or else its repeated columns."""
    found = []

    def add(kind, parent, *ancestors):
        values = [_values(ancestors, source) for source in kinds[kind][1]]
        repeated = [f"c{n}" for n, each in enumerate(values) if each[1:]]
        found.append((kind, parent, repeated or [each[0] if each else None for each in values]))

    for group in _children(root, "g") if _local(root.tag) == "r" else ():
        if kinds[1:]:
            add(0, None, root, group)
        parent = len(found) if kinds[1:] else None
        for record in _children(group, "e"):
            add(len(kinds) - 1, parent, root, group, record)
    return dict(enumerate(found, 1))


def _read(data, size, kinds):
    def columns(sources):
        return columns_from({"name": f"c{n}", "source": s} for n, s in enumerate(sources))

    chunks = iter([data[at : at + size] for at in range(0, len(data), size)])
    request = FormatRequest(Content("f.xml", chunks, lambda: 0), Format(), ())
    found, texts = {}, {}
    for stretch in batches(request, [Kind(path, columns(s), up) for path, s, up in kinds]):
        for kind, batch in enumerate(stretch):
            parents = {} if batch.parents is None else dict(batch.parents.rows())
            values = batch.text.values
            found |= {line: (kind, parents.get(line), row) for *row, line in values.rows()}
            texts |= dict(zip(values["_line"], batch.text.records(values["_line"]), strict=True))
            for line, name in batch.text.rejects["line", "column_name"].rows():
                found.setdefault(line, (kind, parents.get(line), []))[2].append(name)
    return found, texts


@fuzzed(
    "xml",
    DOCUMENTS,
    damage(PIECES),
    st.sampled_from([1 << 20, 11, 47]),
    st.sampled_from([KINDS, [("r/g/e", SOURCES, None)]]),
    examples=50,
)
def test_records_have_the_values_of_pythons_tree_or_the_file_is_refused(
    folder, document, edits, size, kinds
):
    # So that no column seems misspelled, and a comment fills the bytes that are read at once.
    last = '<x/><g k=""><a/><b/><c><a/></c><e k=""><a/><b k=""/><c><b/></c></e></g></r>'
    document = document.replace("</r>", last)
    data = damaged(document, edits).replace("?><r ", f"?><!--{' ' * 512}--><r ", 1).encode()
    read = or_refusal(_read, data, size, kinds)
    if read is None:
        assert edits, "a sound file is refused"
        return "refused"
    expected, (found, texts) = _expected(ElementTree.fromstring(data), kinds), read
    assert found.keys() == expected.keys()
    for line, (kind, parent, values) in expected.items():
        values = [a if b is ... else b for a, b in zip(found[line][2], values, strict=True)]
        assert found[line] == (kind, parent, values)
    assert texts == _read(data, 1 << 20, kinds)[1]
    return "agreed"
