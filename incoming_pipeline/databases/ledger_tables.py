"""The ledger's tables, as today's format has them."""

from collections.abc import Mapping
from dataclasses import dataclass

FORMAT = 2


@dataclass(frozen=True)
class LedgerTable:
    name: str
    key: tuple[str, ...]
    types: Mapping[str, str]
    indexes: tuple[tuple[str, ...], ...] = ()
    former_indexes: tuple[tuple[str, ...], ...] = ()
    """Those of earlier formats, which a migration drops."""


FILES = LedgerTable(
    "_incoming_files",
    key=("id",),
    types={
        "id": "integer",
        "feed": "text",
        "file_name": "text",
        "status": "text",
        "set_id": "integer",
        "partition_key": "text",
        "sha256": "text",
        "bytes": "integer",
        "rows_read": "integer",
        "rows_loaded": "integer",
        "rows_rejected": "integer",
        "rows_skipped": "integer",
        "file_date": "date",
        "file_time": "timestamp",
        "file_number": "integer",
        "modified_at": "timestamptz",
        "loaded_at": "timestamptz",
        "archive_name": "text",
        "run_id": "text",
        "note": "text",
        "rule_status": "text",
        "rule_note": "text",
        "table_name": "text",
        "header": "text",
        "rows_inserted": "integer",
        "rows_updated": "integer",
        "rows_deleted": "integer",
        "origin": "text",
        "origin_version": "text",
        "origin_marker": "text",
        "origin_status": "text",
        "fetched_at": "timestamptz",
        "wrapping": "text",
        "content_sha256": "text",
        "content_bytes": "integer",
        "is_correction": "boolean",
        "valid_from": "timestamptz",
        "archive_pruned_at": "timestamptz",
        "rejects_pruned_at": "timestamptz",
    },
    indexes=(
        ("set_id",),
        ("feed", "id"),
        ("feed", "status", "id"),
        ("feed", "rule_status", "status", "id"),
        ("feed", "file_name", "status", "id"),
        ("feed", "sha256", "status", "id"),
        ("feed", "content_sha256", "status", "id"),
        ("feed", "status", "file_time", "id"),
        ("feed", "status", "file_number", "id"),
        ("feed", "origin", "id"),
    ),
    former_indexes=(
        ("feed", "partition_key", "id"),
        ("feed", "status", "file_date", "id"),
        ("feed", "status", "loaded_at", "id"),
    ),
)

REJECTS = LedgerTable(
    "_incoming_rejects",
    key=("file_id", "ordinal"),
    types={
        "file_id": "integer",
        "ordinal": "integer",
        "line": "integer",
        "column_name": "text",
        "value": "text",
        "reason": "text",
        "record": "text",
        "cause": "text",
        "member": "text",
        "sheet": "text",
        "line_within": "integer",
        "fixed_by": "integer",
        "dismissal": "text",
    },
)

STATE = LedgerTable(
    "_incoming_ledger",
    key=("format_version",),
    types={"format_version": "integer", "last_id": "integer"},
)

WIDTHS = {
    "feed": 200,
    "file_name": 500,
    "partition_key": 500,
    "origin": 560,
    "sha256": 64,
    "content_sha256": 64,
    "status": 20,
    "rule_status": 20,
}
"""In characters, for the databases that cannot index text of any length."""
