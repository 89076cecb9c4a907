import gzip
import io
import zipfile

import pytest

from incoming_pipeline_tests.readers.reading import (
    fault_of,
    read_path,
    read_text,
    refusal,
    save,
    workbook_of,
)

CSV = "k,qty\r\ncafé,5\r\n"
LONG = ("k,qty\n" + "".join(f"{n},{n * n}\n" for n in range(300))).encode()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "cp1252", "utf-16", "utf-32-be", "cp037"])
def test_a_declared_encoding_is_decoded(tmp_path, encoding):
    assert read_text(tmp_path, CSV.encode(encoding), encoding=encoding).rows == [("café", "5")]


def test_a_mainframe_line_ends_at_its_own_new_line(tmp_path):
    content = "k,qty\x851,5\x85".encode("cp037")
    assert read_text(tmp_path, content, encoding="cp037").rows == [("1", "5")]


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"k,qty\r\n1,5\r\ncaf\xe9,6\r\n", 3),
        (b"k,qty\n\xef\xbf\xbd,5\n\n\xe9,6\n", 4),
        (b"k,qty\n1,caf\xc3", 2),
        (CSV.encode("utf-16"), 1),
    ],
)
def test_bytes_that_do_not_decode_fail_the_file_at_their_line(tmp_path, content, line):
    expected = f"line {line} is not utf-8 text. Set format.encoding"
    assert fault_of(tmp_path, content).startswith(expected)


def test_utf16_with_no_mark_is_refused_naming_the_encoding(tmp_path):
    assert "format.encoding" in fault_of(tmp_path, "k,qty\n1,5\n".encode("utf-16-le"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv.GZ", gzip.compress(CSV.encode())),
        ("f.gz", gzip.compress(CSV.encode()[:9]) + gzip.compress(CSV.encode()[9:])),
        ("f.zip", zipped({"in/": "", "in/f.csv": CSV, "__MACOSX/in/._f.csv": "x"})),
        ("f.zip.gz", gzip.compress(zipped({"f.csv.gz": gzip.compress(CSV.encode())}))),
    ],
    ids=["gzip", "gzip in two members", "zip from a Mac", "one inside another"],
)
def test_a_compressed_file_is_read_as_its_text(tmp_path, name, content):
    assert read_text(tmp_path, content, name=name).rows == [("café", "5")]


def test_a_file_that_compresses_very_well_is_still_read_whole(tmp_path):
    content = gzip.compress(b"k,qty\n" + (b"a" * 5000 + b",5\n") * 4000)
    (tmp_path / "f.gz").write_bytes(content)
    assert read_path(tmp_path / "f.gz", "qty").lines == list(range(2, 4002))


@pytest.mark.parametrize("name", ["f.gz", "f.zip"])
def test_a_compressed_file_cut_anywhere_is_refused(tmp_path, name):
    whole = gzip.compress(LONG) if name == "f.gz" else zipped({"f.csv": LONG})
    for size in [*range(25), len(whole) // 2, *range(len(whole) - 12, len(whole))]:
        (tmp_path / name).write_bytes(whole[:size])
        assert "cut short" in refusal(tmp_path / name)


@pytest.mark.parametrize("name", ["f.gz", "f.zip"])
def test_a_compressed_file_with_a_changed_byte_is_refused(tmp_path, name):
    whole = gzip.compress(LONG) if name == "f.gz" else zipped({"f.csv": LONG})
    for place in range(200, 1000, 97):
        (tmp_path / name).write_bytes(
            whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        )
        assert "damaged" in refusal(tmp_path / name)


def test_a_zip_must_hold_one_file(tmp_path):
    fault = fault_of(tmp_path, zipped({"a.csv": CSV, "b.csv": CSV}), name="f.zip")
    assert fault == 'a .zip must hold exactly one file, and this holds "a.csv", "b.csv"'


def test_a_compressed_file_under_a_plain_name_is_told_for_what_it_is(tmp_path):
    (tmp_path / "f.csv").write_bytes(gzip.compress(LONG))
    assert "compressed with gzip" in refusal(tmp_path / "f.csv")


def test_a_file_that_cannot_be_opened_is_no_fault_of_its_content(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_path(tmp_path / "gone.csv.gz")


def test_a_workbook_is_read_inside_a_wrapping(tmp_path):
    book = save(workbook_of(Data=[["k", "qty"], ["a", 5]]), tmp_path).read_bytes()
    wrapped = {"f.xlsx.gz": gzip.compress(book), "f.zip": zipped({"a.xlsx": book}), "g.zip": book}
    for name, content in wrapped.items():
        (tmp_path / name).write_bytes(content)
        assert read_path(tmp_path / name).rows == [("a", "5")]
