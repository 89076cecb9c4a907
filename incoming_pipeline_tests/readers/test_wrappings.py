import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib

import inflate64
import pytest
import pyzipper

from incoming_pipeline.readers.wrappings.zstandard import zstd
from incoming_pipeline_tests.readers.reading import (
    read_path,
    read_text,
    refusal,
    save,
    workbook_of,
)
from incoming_pipeline_tests.reading.staging import refusal_of, rows_of, stage_file
from incoming_pipeline_tests.support.feeds import make_feed

CSV = "k,qty\r\ncafé,5\r\n".encode()
LONG = ("k,qty\n" + "".join(f"{n},{n * n}\n" for n in range(600))).encode()
PASSWORD = "öpen-sesame"


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def zipped_with_deflate64(data):
    packer = inflate64.Deflater()
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("f.csv", packer.deflate(data) + packer.flush())
        [entry] = archive.infolist()
        entry.compress_type, entry.file_size, entry.CRC = 9, len(data), zlib.crc32(data)
    return buffer.getvalue()


def zipped_with_aes(data):
    buffer = io.BytesIO()
    with pyzipper.AESZipFile(buffer, "w", zipfile.ZIP_DEFLATED, encryption="WZ_AES") as archive:
        archive.setpassword(PASSWORD.encode())
        archive.writestr("f.csv", data)
    return buffer.getvalue()


def tarred(members):
    """A text in place of bytes makes a link to it."""
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(data, str):
                entry.type, entry.linkname, data = tarfile.SYMTYPE, data, b""
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


STREAMS = {
    "f.csv.GZ": gzip.compress,
    "f.bz2": bz2.compress,
    "f.xz": lzma.compress,
    "f.zst": lambda data: zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1}),
}
PACKERS = STREAMS | {
    "deflate.zip": lambda data: zipped({"in/": "", "in/f.csv": data, "__MACOSX/in/._f.csv": "x"}),
    "deflate64.zip": zipped_with_deflate64,
    "bzip2.zip": lambda data: zipped({"f.csv": data}, zipfile.ZIP_BZIP2),
    "lzma.zip": lambda data: zipped({"f.csv": data}, zipfile.ZIP_LZMA),
    "aes.zip": zipped_with_aes,
    "f.tgz": lambda data: gzip.compress(tarred({"./._f.csv": b"x", "./f.csv": data})),
    "f.tar.xz": lambda data: lzma.compress(tarred({"f.csv": data})),
    "f.zip.gz": lambda data: gzip.compress(zipped({"f.csv.bz2": bz2.compress(data)})),
}
ARCHIVES = {"f.zip": zipped, "f.tar": tarred, "f.tar.gz": lambda m: gzip.compress(tarred(m))}


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.mark.parametrize("name", PACKERS)
def test_a_wrapped_file_is_read_as_its_text(tmp_path, name):
    assert read_text(tmp_path, PACKERS[name](CSV), name=name, password=PASSWORD).rows == [
        ("café", "5")
    ]


@pytest.mark.parametrize("name", [*STREAMS, "deflate.zip", "deflate64.zip", "aes.zip"])
def test_a_file_that_compresses_very_well_is_still_read_whole(tmp_path, name):
    path = written(tmp_path / name, PACKERS[name](b"k,qty\n" + (b"a" * 5000 + b",5\n") * 2000))
    assert read_path(path, "qty", password=PASSWORD).lines == list(range(2, 2002))


@pytest.mark.parametrize("name", STREAMS)
def test_joined_streams_are_one_text_and_damage_to_a_later_one_is_seen(tmp_path, name):
    first, second = STREAMS[name](CSV), STREAMS[name](b"tea,6\n")
    assert read_text(tmp_path, first + second, name=name).rows == [("café", "5"), ("tea", "6")]
    assert "damaged" in refusal(written(tmp_path / name, first + b"?" + second[1:]))


@pytest.mark.parametrize("name", PACKERS)
def test_a_wrapped_file_cut_anywhere_is_refused(tmp_path, name):
    whole = PACKERS[name](LONG)
    for size in [*range(25), len(whole) // 2, *range(len(whole) - 12, len(whole))]:
        assert "cut short" in refusal(written(tmp_path / name, whole[:size]), password=PASSWORD)


@pytest.mark.parametrize("name", PACKERS)
def test_a_wrapped_file_with_a_changed_byte_is_refused(tmp_path, name):
    whole = PACKERS[name](LONG)
    for place in range(300, 1100, 97):
        changed = whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        assert "damaged" in refusal(written(tmp_path / name, changed), password=PASSWORD)


def test_a_tar_that_ends_between_members_is_refused(tmp_path):
    whole = tarred({"a.csv": CSV, "b.csv": CSV})
    second = whole.index(b"b.csv")
    for content in (whole[:second], whole[: second + 100], whole.replace(b"b.csv", b"c.csv")):
        assert "cut short" in refusal(written(tmp_path / "f.tar", content), member="*.csv")


def test_too_many_wrappings_are_refused(tmp_path):
    content = CSV
    for _ in range(6):
        content = zipped({"f.zip": content})
    assert "the limit of 5 wrappings" in refusal(written(tmp_path / "f.zip", content))


@pytest.mark.parametrize("name", ARCHIVES)
def test_members_are_read_in_name_order_and_their_lines_run_on(tmp_path, name):
    members = {
        "out/P10.csv": b"k,qty\nc,3\n",
        "readme.txt": b"Hello",
        "out/p2.csv.gz": gzip.compress(b"Title\nqty;k\n2;b\nshort\n"),
        "out/p1.csv": b"k,qty\na,1\n\n",
    }
    result = read_text(tmp_path, ARCHIVES[name](members), name=name, member="p*")
    assert (result.rows, result.lines) == ([("a", "1"), ("b", "2"), ("c", "3")], [2, 6, 9])
    assert result.records == ["a,1", "2;b", "c,3"]
    assert result.rejects == [(7, "too few fields", "short")]


@pytest.mark.parametrize("name", ARCHIVES)
def test_without_the_right_member_setting_the_message_lists_the_files(tmp_path, name):
    path = written(tmp_path / name, ARCHIVES[name]({"b.csv": CSV, "a.csv": CSV}))
    assert 'one file, and this holds "a.csv", "b.csv". Set format.member' in refusal(path)
    assert refusal(path, member="*.txt").endswith('holds "a.csv", "b.csv"')


@pytest.mark.parametrize("name", ARCHIVES)
def test_no_name_in_an_archive_is_used_as_a_path(tmp_path, monkeypatch, name):
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    names = ["../up.csv", f"{tmp_path}/root.csv", "..\\w.csv", "\x1b[2J.csv", "n" * 300 + ".csv"]
    path = written(tmp_path / "in" / name, ARCHIVES[name](dict.fromkeys(names, CSV)))
    assert len(read_path(path, member="*.csv").rows) == 5
    assert "\x1b" not in refusal(path)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "in", path]


def test_a_link_or_a_repeated_name_refuses_the_archive(tmp_path):
    other = written(tmp_path / "other.csv", CSV)
    path = written(tmp_path / "f.tar", tarred({"a.csv": CSV, "b.csv": str(other)}))
    assert refusal(path, member="*.csv").startswith('member "b.csv" is a link')
    path = written(tmp_path / "f.tar", tarred({"a.csv": CSV, "./a.csv": CSV}))
    assert refusal(path, member="*.csv").startswith('member "a.csv" is there twice')


def two_members(folder, second, **settings):
    columns = [{"name": "k", "unique": True}, {"name": "qty", "type": "integer"}]
    format = {"member": "*.csv", "trailer": r"^END (?P<rows>\d) (?P<qty>\d)"}
    members = {"a.csv": "k,qty\na,1\nEND 1 1\n", "b.csv": second}
    feed = make_feed(folder, columns=columns, format=format, **settings)
    return written(folder / "f.zip", zipped(members)), feed


def test_a_reject_names_its_member_and_its_line_there(tmp_path):
    staged = stage_file(*two_members(tmp_path, "k,qty\nb,2\na,3\nEND 2 5\n", max_rejected=1))
    assert rows_of(staged) == [("a", 1), ("b", 2)]
    assert next(staged.rejects())["line", "reason"].rows() == [
        (6, 'is already on member "a.csv", line 2, and must be unique (member "b.csv", line 3)')
    ]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ("k,qty\nb,x\nEND 1 0\n", 'member "b.csv", line 2, column qty: "x" is not an integer'),
        ("k,qty\nb,2\nEND 1 3\n", 'member "b.csv": The trailer gives "3" as the sum of qty'),
        ("k,qty\nb,2\nEND 2 2\n", 'member "b.csv", line 3: the trailer counts 2 records'),
        ("k,n\nb,2\n", 'member "b.csv": no header was found'),
        ("%PDF-1.7\n", 'member "b.csv": the file is a PDF document'),
    ],
)
def test_a_message_names_its_member(tmp_path, second, words):
    assert words in refusal_of(*two_members(tmp_path, second))


def test_a_password_comes_from_the_environment_and_is_in_no_message(tmp_path, monkeypatch):
    path = written(tmp_path / "f.zip", zipped_with_aes(CSV))
    settings = {"columns": [{"name": "k"}], "format": {"password": "${ZIP_PASSWORD}"}}
    monkeypatch.setenv("ZIP_PASSWORD", PASSWORD)
    feed = make_feed(tmp_path, **settings)
    assert rows_of(stage_file(path, feed)) == [("café",)]
    assert PASSWORD not in repr(feed) + feed.format.model_dump_json()
    assert refusal(path) == "the file is protected by a password. Set format.password"
    assert refusal(path, password="hunter2") == "format.password does not open the .zip. Correct it"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("f.csv", gzip.compress(LONG), "compressed with gzip. Name it .gz"),
        ("f.csv", bz2.compress(LONG), "compressed with bzip2. Name it .bz2"),
        ("f.gz", lzma.compress(LONG), "compressed with xz. Name it .xz"),
        ("f.zip", zstd.compress(LONG), "compressed with Zstandard. Name it .zst"),
        ("f.gz", gzip.compress(tarred({"f.csv": CSV})), "a tar archive"),
        ("f.csv.gz", gzip.compress(b"PAR1\x15\x04"), "is Parquet"),
        ("f.csv", b"-----BEGIN PGP MESSAGE-----\n\nhQ", "is OpenPGP"),
        ("f.gz", b"\x85\x01\x0c\x03" + b"\x12\n" * 4 + b"\x01\x07", "is OpenPGP"),
        ("f.xlsx", b"%PDF-1.4\n", "a PDF document"),
    ],
    ids=range(9),
)
def test_another_kind_of_file_is_refused_as_what_it_is(tmp_path, name, content, words):
    assert words in refusal(written(tmp_path / name, content), encoding="latin-1")


@pytest.mark.parametrize("start", ["PAR1", "BZh9", "PK", "%PDF", "Obj", "Ã"])
def test_text_that_starts_like_a_signature_is_still_text(tmp_path, start):
    assert read_text(tmp_path, f"{start},k,qty\n0,1,5\n").rows == [("1", "5")]


def test_a_file_that_cannot_be_opened_is_no_fault_of_its_content(tmp_path):
    with pytest.raises(FileNotFoundError):
        read_path(tmp_path / "gone.csv.gz")


def test_a_workbook_is_read_inside_a_wrapping(tmp_path):
    book = save(workbook_of(Data=[["k", "qty"], ["a", 5]]), tmp_path).read_bytes()
    wrapped = {"f.xlsx.gz": gzip.compress(book), "f.zip": zipped({"a.xlsx": book}), "g.zip": book}
    for name, content in wrapped.items():
        (tmp_path / name).write_bytes(content)
        assert read_path(tmp_path / name).rows == [("a", "5")]
