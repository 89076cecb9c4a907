"""A partition for each delivery."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import dagster as dg

from incoming_pipeline.config import Lane
from incoming_pipeline.orchestration.names import partitions_name
from incoming_pipeline.runner.backlog import is_known_key, known_keys

PARTITIONS_KEPT = 5000


def partitions_of(lane: Lane) -> dg.DynamicPartitionsDefinition:
    class Deliveries(dg.DynamicPartitionsDefinition):
        """Knows a waiting file's key too, so that it can be materialized with no step before."""

        def get_partition_keys(
            self, current_time: datetime | None = None, dynamic_partitions_store: Any = None
        ) -> Sequence[str]:
            added = super().get_partition_keys(current_time, dynamic_partitions_store)
            return list(dict.fromkeys([*added, *known_keys(lane)]))

        def has_partition_key(
            self,
            partition_key: str,
            current_time: datetime | None = None,
            dynamic_partitions_store: Any = None,
        ) -> bool:
            added = super().has_partition_key(partition_key, current_time, dynamic_partitions_store)
            return added or is_known_key(lane, partition_key)

    return Deliveries(name=partitions_name(lane.name))


def add_partition(instance: dg.DagsterInstance, lane: Lane, key: str) -> None:
    instance.add_dynamic_partitions(partitions_name(lane.name), [key])


def prune_partitions(instance: dg.DagsterInstance, lane: Lane, kept: int = PARTITIONS_KEPT) -> None:
    """The ledger is the record; Dagster slows down as partitions pile up."""
    name = partitions_name(lane.name)
    for key in instance.get_dynamic_partitions(name)[:-kept]:
        instance.delete_dynamic_partition(name, key)
