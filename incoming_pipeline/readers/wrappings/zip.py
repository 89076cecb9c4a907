"""Zip archives."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from incoming_pipeline.model.errors import FileFault
from incoming_pipeline.readers import unpack
from incoming_pipeline.readers.content import Content, chunks_of
from incoming_pipeline.readers.request import Request, listed, shown


def unwrap(request: Request) -> Iterator[Content]:
    content = request.content
    with content.seekable() as file:
        with unpack.damage_is_a_fault(".zip file"):
            archive = unpack.open_zip(file)
        if "[Content_Types].xml" in archive.namelist():
            file.seek(0)
            yield replace(Content.of(file, f"{content.name}.xlsx"), member=content.member)
            return
        members = [member for member in archive.infolist() if _is_content(member.filename)]
        if len(members) != 1:
            names = listed([shown(member.filename) for member in members]) or "none"
            raise FileFault(f"a .zip must hold exactly one file, and this holds {names}")
        name = members[0].filename
        yield Content(name, _chunks(archive, members[0]), content.progress, member=name)


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    with unpack.damage_is_a_fault(".zip file"), archive.open(member) as stream:
        yield from chunks_of(stream)


def _is_content(name: str) -> bool:
    path = PurePosixPath(name)
    from_finder = "__MACOSX" in path.parts or path.name == ".DS_Store"
    return not name.endswith("/") and not from_finder
