"""The columnar splitter against a reader of one character at a time, on any text at all."""

from hypothesis import strategies as st

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline_tests.fuzzing.harness import fuzzed
from incoming_pipeline_tests.readers.reading import in_chunks_of, read_path


def by_characters(text):
    """Each record's line and fields, with None for a stray quote. None if the file is lost."""
    records, fields, value, state = [], [], "", "start"
    line, first, stray = 1, 1, False
    for index, character in enumerate(text):
        is_half = text[index : index + 2] == "\r\n"
        if state == "quoted":
            state, value = ("quote", value) if character == '"' else (state, value + character)
        elif character == '"' and state in ("start", "quote"):
            state, value = "quoted", value + '"' if state == "quote" else ""
        elif character in ",\r\n" and not is_half:
            fields, value, state = [*fields, value], "", "start"
            if character != ",":
                if stray and line > first:
                    return None
                records.append((first, None if stray else fields))
                fields, first, stray = [], line + 1, False
        elif state in ("quote", "closed") and not is_half:
            state, stray = ("closed", stray) if character == " " else ("bare", True)
        elif not is_half:
            state, value = state if character == " " else "bare", value + character
        line += character in "\r\n" and not is_half
    return None if state == "quoted" else records


PIECES = st.sampled_from(["a", "é", ",", ",", '"', '"', '""', '","', " ", "\n", "\n", "\r\n", "\r"])


@fuzzed(
    "delimited",
    st.lists(PIECES, max_size=25).map("".join),
    st.sampled_from([3, 11, 1000]),
    examples=250,
)
def test_any_text_splits_as_it_would_character_by_character(folder, text, size):
    path = folder / "grammar.csv"
    content = "p,q\n" * 20 + text + "\n"
    path.write_bytes(content.encode())
    expected = by_characters(content)
    try:
        with in_chunks_of(80 + size):
            result = read_path(path, header=False, delimiter=",")
    except FileFault:
        assert expected is None
        return "refused"
    filled = [(line, row) for line, row in expected if row is None or "".join(row).strip()]
    good = [(line, tuple(row)) for line, row in filled if row and len(row) == 2]
    assert list(zip(result.lines, result.rows, strict=True)) == good
    assert [line for line, _, _ in result.rejects] == [n for n, _ in filled if n not in dict(good)]
    assert result.skipped == len(expected) - len(filled)
    return "agreed"
