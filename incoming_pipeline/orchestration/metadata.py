"""What the UI shows of a delivery. Text from files goes in as text or tables, never Markdown."""

import re
from collections.abc import Sequence
from typing import Any

import dagster as dg

from incoming_pipeline.config import Column, Feed
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Delivery, Step
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.orchestration.names import asset_key

_REJECT_FIELDS = ("line", "column_name", "value", "reason")


def as_markdown(text: str) -> str:
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def description(feed: Feed, step: Step) -> str:
    pattern, table = as_markdown(feed.pattern), as_markdown(feed.table_name)
    verb = mode_of(feed).verb
    return {
        Step.CLAIM: f"The next {pattern} file, moved from Input to Process.",
        Step.VALIDATE: "Its records as typed rows and rejects.",
        Step.LOAD: f"The rows, {verb} {table} in one transaction with the ledger's.",
        Step.ARCHIVE: "The file's bytes, kept in Archive under a timestamped name.",
    }[step]


def column_schema(columns: Sequence[Column], step: Step) -> dict[str, Any]:
    if step is Step.CLAIM:
        shown = [dg.TableColumn(column.header, "text") for column in columns if not column.from_]
    else:
        shown = [dg.TableColumn(column.name, str(column.type)) for column in columns]
    return {"dagster/column_schema": dg.TableSchema(shown)} if shown and step < Step.ARCHIVE else {}


def _column_lineage(feed: str, columns: Sequence[Column], step: Step) -> dict[str, Any]:
    if step not in (Step.VALIDATE, Step.LOAD) or not columns:
        return {}
    upstream = asset_key(feed, Step(step - 1))
    sources = {
        column.name: [
            dg.TableColumnDep(upstream, column.name if step is Step.LOAD else column.header)
        ]
        for column in columns
        if step is Step.LOAD or not column.from_
    }
    return {"dagster/column_lineage": dg.TableColumnLineage(sources)}


def materialization(
    work: Work, delivery: Delivery, step: Step, *, columns: bool = True
) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "file_name": delivery.name,
        "file_id": str(delivery.id),
        "bytes": delivery.size,
        "sha256": delivery.sha256 or "",
    }
    if delivery.receipt:
        facts["origin"] = delivery.receipt.version.origin
    if step in (Step.VALIDATE, Step.LOAD):
        facts |= delivery.counts.columns
    if step is Step.LOAD:
        note = work.claim.entry(delivery).note
        facts |= {"status": delivery.outcome} | ({"note": note} if note else {})
        facts |= delivery.changed_rows.columns if delivery.changed_rows else {}
    if step is Step.ARCHIVE:
        facts["archive_name"] = delivery.archive_name
    if columns:
        read = work.columns.get(delivery.feed) or work.group.feed(delivery.feed).columns
        read = work.group.feed(delivery.feed).stored(read) if step is Step.LOAD else read
        facts |= column_schema(read, step) | _column_lineage(delivery.feed, read, step)
    return facts


def validation(work: Work, delivery: Delivery, reason: str | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"file_name": delivery.name, "rows_rejected": delivery.counts.rejected}
    if reason:
        facts["reason"] = reason
    if rejects := work.first_rejects.get(delivery.id):
        records = [dg.TableRecord({name: row[name] for name in _REJECT_FIELDS}) for row in rejects]
        schema = dg.TableSchema([dg.TableColumn(name) for name in _REJECT_FIELDS])
        facts["first_rejects"] = dg.MetadataValue.table(records, schema)
    return facts
