"""A workbook's parts are found whatever they are named."""

import re
from datetime import date

import pytest

from incoming_pipeline_tests.readers.reading import read_path, refusal, rewrite
from incoming_pipeline_tests.readers.workbooks import repack, xlsxwriter_sheet

ROWS = [("é", "2024-01-31")]
LINKS = "xl/_rels/workbook.xml.rels"


def written(folder, **options):
    path = folder / "f.xlsx"
    with xlsxwriter_sheet(path, default_date_format="dd/mm/yy", **options) as (_, sheet):
        sheet.write_row(1, 0, ["é", date(2024, 1, 31)])
    return path


def without(part):
    return lambda name: None if part in name else name


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("styles.xml", "looks/all.xml"),
        ("sharedStrings.xml", "words.xml"),
        ("workbook.xml", "book.xml"),
        ("xl/", "content/"),
    ],
)
def test_a_part_may_have_any_name(tmp_path, old, new):
    def swap(text):
        return text.replace(old, new)

    assert read_path(repack(written(tmp_path), swap, swap)).rows == ROWS


@pytest.mark.parametrize(
    "rename",
    [
        str.upper,
        str.lower,
        lambda name: name.replace("/", "\\"),
        lambda name: "/" + name,
        without("theme"),
        without("docProps"),
        without("[Content_Types]"),
    ],
)
def test_the_zip_may_spell_names_otherwise_and_lack_unused_parts(tmp_path, rename):
    assert read_path(repack(written(tmp_path), rename)).rows == ROWS


@pytest.mark.parametrize("prefix", ["/xl/", "./", "../XL/", r"\\xl\\", "/%78l/"])
def test_a_relationship_may_spell_its_target_in_any_way(tmp_path, prefix):
    assert (
        read_path(rewrite(written(tmp_path), 'Target="', f'Target="{prefix}', LINKS)).rows == ROWS
    )


def test_shared_strings_that_are_listed_and_absent_matter_only_if_they_are_used(tmp_path):
    link = '<Relationship Id="x" Type="a/sharedStrings" Target="sharedStrings.xml"/></Rel'
    path = rewrite(written(tmp_path, constant_memory=True), "</Rel", link, LINKS)
    assert read_path(path).rows == ROWS
    assert "damaged" in refusal(repack(written(tmp_path), without("sharedStrings")))


def test_a_date_never_loads_as_a_number_for_want_of_the_styles(tmp_path):
    assert "it lacks its styles" in refusal(repack(written(tmp_path), without("styles")))


def test_a_missing_sheet_is_named(tmp_path):
    message = refusal(repack(written(tmp_path), without("sheet1")))
    assert "it lacks its part xl/worksheets/sheet1.xml" in message


@pytest.mark.parametrize("is_plain_xml", [True, False])
def test_strict_open_xml_is_read(tmp_path, is_plain_xml):
    def strict(text):
        pattern = r"schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006"
        text = re.sub(pattern, r"purl.oclc.org/ooxml/\1", text)
        text = text.replace("><v>45322<", ' t="d"><v>2024-01-31<')
        return text if is_plain_xml else re.sub("<(c|si)([ >])", r"<\1 \2", text)

    assert read_path(repack(written(tmp_path), edit=strict)).rows == ROWS


def test_the_1904_date_system_may_be_written_as_true(tmp_path):
    path = written(tmp_path, date_1904=True)
    assert (
        read_path(rewrite(path, 'date1904="1"', 'date1904="true"', "xl/workbook.xml")).rows == ROWS
    )


def test_a_phonetic_reading_is_no_part_of_the_text(tmp_path):
    reading = '<t>é</t><rPh sb="0" eb="1"><t>e</t></rPh>'
    path = rewrite(written(tmp_path), "<t>é</t>", reading, "xl/sharedStrings.xml")
    assert read_path(path).rows == ROWS
