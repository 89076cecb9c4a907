"""What the UI shows of a delivery. Text from files goes in as text or tables, never Markdown."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from incoming_pipeline.config import Column, Feed, FeedGroup
from incoming_pipeline.delivery.modes import mode_of
from incoming_pipeline.delivery.states import Delivery, Step
from incoming_pipeline.delivery.work import Work
from incoming_pipeline.folders.notes import GivenUp
from incoming_pipeline.orchestration import wording
from incoming_pipeline.orchestration.names import asset_key
from incoming_pipeline.orchestration.wording import as_markdown

_REJECT_FIELDS = ("line", "column_name", "value", "reason")
_NOT_LOADED = {
    "duplicate": "A duplicate. No row has loaded.",
    "skipped": "Skipped. No row has loaded.",
    "failed": "Set aside. No row has loaded.",
}


def database_kind(group: FeedGroup) -> str:
    return group.database.backend.replace("postgresql", "postgres") or "table"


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
    facts: dict[str, Any] = {}
    if step is Step.LOAD or (step > Step.CLAIM and delivery.outcome != "loaded"):
        note = work.claim.entry(delivery).note
        facts |= {"status": delivery.outcome} | ({"note": note} if note else {})
    facts |= {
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
        facts |= delivery.changed_rows.columns if delivery.changed_rows else {}
    if step is Step.ARCHIVE:
        facts["archive_name"] = delivery.archive_name
    if columns:
        read = work.columns.get(delivery.feed) or work.group.feed(delivery.feed).columns
        read = work.group.feed(delivery.feed).stored(read) if step is Step.LOAD else read
        facts |= column_schema(read, step) | _column_lineage(delivery.feed, read, step)
    return facts


def event(
    asset: dg.AssetKey, step: Step, key: str, facts: dict[str, Any]
) -> dg.AssetMaterialization | dg.AssetObservation:
    """A file that is skipped or set aside must not start what waits for `loaded_table`."""
    is_kept_out = step is Step.LOAD and facts.get("status") in ("skipped", "failed")
    kind = dg.AssetObservation if is_kept_out else dg.AssetMaterialization
    return kind(asset, _NOT_LOADED.get(facts.get("status", "")), metadata=facts, partition=key)


def given_up(file: GivenUp) -> dict[str, Any]:
    facts = {"status": file.status} | ({"note": file.note} if file.note else {})
    return facts | {"file_name": file.file_name, "file_id": str(file.id)}


def last_reported(
    instance: dg.DagsterInstance, asset: dg.AssetKey, key: str
) -> dict[str, Any] | None:
    """The metadata of a partition's latest materialization, if it has one."""
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[key])
    records = instance.fetch_materializations(wanted, limit=1).records
    made = records[0].asset_materialization if records else None
    return dict(made.metadata) if made else None


def explanation(group: FeedGroup, message: str) -> dict[str, Any]:
    """A message in parts, since the UI runs lines together. It sorts the parts by name."""
    (reason, *details), steps, commands = wording.split(group, message)
    facts: dict[str, Any] = {"reason": reason}
    if details:
        facts["reason_in_detail"] = _lines(details, "detail")
    if steps or commands:
        facts["what_to_do"] = " ".join(steps) or commands[0]
    if commands:
        facts["what_to_type"] = _lines(commands, "command")
    return facts


def _lines(lines: Sequence[str], heading: str) -> dg.TableMetadataValue:
    records = [dg.TableRecord({heading: line}) for line in lines]
    return dg.MetadataValue.table(records, dg.TableSchema([dg.TableColumn(heading)]))


def validation(work: Work, delivery: Delivery, reason: str | None) -> dict[str, Any]:
    facts: dict[str, Any] = {"file_name": delivery.name, "rows_rejected": delivery.counts.rejected}
    if reason:
        facts |= explanation(work.group, reason)
    if rejects := work.first_rejects.get(delivery.id):
        records = [dg.TableRecord({name: row[name] for name in _REJECT_FIELDS}) for row in rejects]
        schema = dg.TableSchema([dg.TableColumn(name) for name in _REJECT_FIELDS])
        facts["first_rejects"] = dg.MetadataValue.table(records, schema)
    return facts
