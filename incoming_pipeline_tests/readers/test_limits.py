"""Each limit is refused in a process that is killed if it takes much memory or processor time."""

import gzip
import io
import subprocess
import sys
import zipfile
import zlib
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from incoming_pipeline.readers.wrappings.zstandard import zstd
from incoming_pipeline_tests.readers.reading import read_path, rewrite, save, workbook_of

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")]

MB = 1 << 20
CAPPED = """
import os, resource, sys
os.environ["POLARS_MAX_THREADS"] = "2"
resource.setrlimit(resource.RLIMIT_DATA, (int(sys.argv[3]) << 30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

from pathlib import Path
from incoming_pipeline.config import Column, Format
from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import read

path, format = Path(sys.argv[1]), Format(type=sys.argv[2] or None)
try:
    batches = read(path, path.name, format, [Column(name="k"), Column(name="qty")])
    print(sum(len(batch.values) + len(batch.rejects) for batch in batches), "records")
except FileFault as fault:
    print(fault)
peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
assert peak < int(sys.argv[4]) << 10, f"{peak} kB"
"""


def capped(path, type="", reserved_gb="2", touched_mb="800"):
    """Polars reserves far more than it touches, so what it does touch is checked apart."""
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, path, type, reserved_gb, touched_mb],
        capture_output=True,
        text=True,
    )
    path.unlink()
    assert done.returncode == 0, done.stderr
    return done.stdout


def write(path, start, repeated, megabytes, end=b""):
    with path.open("wb") as file:
        file.write(start)
        for _ in range(megabytes):
            file.write(repeated * (MB // len(repeated)))
        file.write(end)
    return path


@pytest.mark.parametrize(
    ("start", "repeated", "line"),
    [(b"", b"a", 1), (b"k,qty\n1,", b"a", 2), (b'k,qty\n1,"open\n', b"2,x\n", 2)],
    ids=["header", "record", "unclosed quote"],
)
def test_a_record_past_64_mb_is_refused(tmp_path, start, repeated, line):
    message = capped(write(tmp_path / "f.csv", start, repeated, 65, b"\n"))
    assert message.startswith(f"line {line}: a record is longer than the limit of 64 MB")


@pytest.mark.parametrize("quote", [b"", b'"'])
def test_a_record_just_under_the_limit_is_read(tmp_path, quote):
    path = write(tmp_path / "f.csv", b"k,qty\n1," + quote, b"a", 63, quote + b"\n")
    assert capped(path, reserved_gb="6", touched_mb="1200") == "1 records\n"


@pytest.mark.parametrize(
    ("start", "type"), [(b"k,qty", ""), (b"k,qty\n1", ""), (b'k,qty\n"1"', ""), (b"1", "raw")]
)
def test_millions_of_columns_are_refused(tmp_path, start, type):
    path = write(tmp_path / "f.csv", start, b"\t" if type else b",", 40, b"\n")
    assert "the limit of 10,000 columns" in capped(path, type)


def test_the_limit_is_exactly_10000_columns(tmp_path):
    path = tmp_path / "f.csv"
    path.write_text("k,qty" + ",x" * 9998 + "\n1,5" + "," * 9998 + "\n")
    assert read_path(path).rows == [("1", "5")]
    path.write_text("k,qty" + ",x" * 9999 + "\n")
    assert "the limit of 10,000 columns" in capped(path)


def test_short_records_under_a_wide_header_are_not_padded_in_memory(tmp_path):
    path = write(tmp_path / "f.csv", b"k,qty" + b",x" * 9000 + b"\n", b"1\n", 2)
    assert capped(path) == "1048576 records\n"


def test_a_text_file_larger_than_the_cap_is_read(tmp_path):
    member = zlib.compress((b"a" * 1021 + b",5\n") * 1024, 1, wbits=31)
    path = tmp_path / "f.gz"
    path.write_bytes(zlib.compress(b"k,qty\n", wbits=31) + member * 1000)
    assert capped(path) == "1024000 records\n"


@pytest.fixture(scope="module")
def deflated():
    """A deflate stream of 1.1 GB of short records, made by repeating one compressed block."""
    packer = zlib.compressobj(9, wbits=-15)
    block = packer.compress(b"1\n" * (16 * MB)) + packer.flush(zlib.Z_FULL_FLUSH)
    return block * 35 + packer.flush()


def test_a_gzip_that_grows_too_much_is_refused(tmp_path, deflated):
    path = tmp_path / "f.gz"
    path.write_bytes(zlib.compress(b"", wbits=31)[:10] + deflated + bytes(8))
    assert "the limit of 1 GB and 1,000 times its size" in capped(path, "raw")


@pytest.mark.parametrize("name", ["f.zip", "f.xlsx"])
def test_a_zip_or_workbook_that_grows_too_much_is_refused(tmp_path, deflated, name):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("xl/worksheets/sheet1.xml", deflated)
        member = archive.infolist()[0]
        member.compress_type, member.file_size = zipfile.ZIP_DEFLATED, 35 * 32 * MB
    assert "the limit of 1 GB and 1,000 times its size" in capped(tmp_path / name)


def test_a_sheet_row_past_64_mb_is_refused(tmp_path):
    path = save(workbook_of(Data=[["k", "qty"], [1, "long"]]), tmp_path)
    assert "the limit of 64 MB" in capped(rewrite(path, "long", "a" * 65 * MB))


def test_a_sheet_with_too_many_columns_is_refused(tmp_path):
    path = save(workbook_of(Data=[["k", "qty"], {10_001: "far"}]), tmp_path)
    assert "line 2: a record has more than the limit of 10,000 columns" in capped(path)


def with_one_long_string(path, rows, columns, length):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["k", "qty"])
        for row in range(1, rows + 1):
            sheet.write_row(row, 0, ["a" * length] * columns)
    return path


def test_rows_that_share_one_long_string_are_read_in_little_memory(tmp_path):
    assert capped(with_one_long_string(tmp_path / "f.xlsx", 25_000, 2, 32_000)) == "25000 records\n"


def test_a_row_whose_shared_strings_pass_64_mb_is_refused(tmp_path):
    message = capped(with_one_long_string(tmp_path / "f.xlsx", 1, 3000, 32_000))
    assert message.startswith('sheet "Sheet1", line 2: a record is longer than the limit of 64 MB')


def test_900_mb_of_line_ends_are_passed_over(tmp_path):
    path = tmp_path / "f.gz"
    blanks = zlib.compress(b"\n" * MB, wbits=31) * 900
    path.write_bytes(zlib.compress(b"k,qty\n", wbits=31) + blanks + zlib.compress(b"1,5", wbits=31))
    assert capped(path) == "1 records\n"


def streams(compress):
    """1.1 GB of short records."""
    return compress(b"1\n" * (MB // 2)) * 1100


def zipped(compressed):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("f.zst", compressed)
    return buffer.getvalue()


@pytest.mark.parametrize("name", ["f.zst", "f.gz.gz", "f.zip.gz"])
def test_growth_is_limited_through_every_wrapping(tmp_path, name):
    content = {
        "f.zst": lambda: streams(zstd.compress),
        "f.gz.gz": lambda: gzip.compress(streams(partial(gzip.compress, compresslevel=1))),
        "f.zip.gz": lambda: gzip.compress(zipped(streams(zstd.compress))),
    }[name]()
    (tmp_path / name).write_bytes(content)
    assert "the limit of 1 GB and 1,000 times its size" in capped(tmp_path / name, "raw")


def test_parquet_rows_that_share_one_long_string_are_read_in_little_memory(tmp_path):
    shared = pa.DictionaryArray.from_arrays([0] * 50_000, ["a" * 32_000])
    pq.write_table(
        pa.table({"k": shared, "qty": shared}), tmp_path / "f.parquet", store_schema=False
    )
    assert capped(tmp_path / "f.parquet", reserved_gb="4") == "50000 records\n"


@pytest.mark.parametrize("start", [b'{"k":"', b'[{"k":"'])
def test_a_json_record_past_64_mb_is_refused(tmp_path, start):
    message = capped(write(tmp_path / "f.json", start, b"a", 80))
    assert message.startswith("line 1: a record is longer than the limit of 64 MB")
