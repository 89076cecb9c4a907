"""The sizes past which a file is refused."""

from incoming_pipeline.model.errors import FileFault

RECORD_BYTES = 64 << 20
COLUMNS = 10_000
GROWTH_BYTES = 1 << 30
GROWTH_TIMES = 1_000
WRAPPINGS = 5
MEMBERS = 100_000
NESTING = 50


def record_too_long(where: str, advice: str = "Check the file's line ends") -> FileFault:
    return FileFault(f"{where}: a record is longer than the limit of 64 MB. {advice}")


def too_many_columns(where: str) -> FileFault:
    return FileFault(f"{where}: a record has more than the limit of {COLUMNS:,} columns")


def too_many_keys() -> FileFault:
    return FileFault(f"the records have more different keys than the limit of {COLUMNS:,} columns")


def too_deep(where: str) -> FileFault:
    return FileFault(f"{where}: the JSON is nested deeper than the limit of {NESTING} levels")


def grows_too_much(packed: int, unpacked: int) -> bool:
    return unpacked > GROWTH_BYTES and unpacked > GROWTH_TIMES * packed


def check_growth(packed: int, unpacked: int) -> None:
    if grows_too_much(packed, unpacked):
        raise FileFault(
            f"unpacked, the file passes the limit of 1 GB and {GROWTH_TIMES:,} times its size"
        )
