"""Keeping the folders' cache of the ledger true."""

from collections.abc import Iterable

from incoming_pipeline.databases import Ledger
from incoming_pipeline.folders.lane import LaneFolders
from incoming_pipeline.folders.memory import Memory, Rules
from incoming_pipeline.model.delivery import Flight
from incoming_pipeline.model.ledger import Entry


def has_memory(folders: LaneFolders) -> bool:
    return all(Memory.read(member.state) for member in folders.of.values())


def rebuild(folders: LaneFolders, ledger: Ledger) -> None:
    flight = folders.flight()
    in_flight = {delivery.id for delivery in flight.deliveries} if flight else set()
    entries = ledger.find(feed=tuple(folders.of), newest_first=False)
    finished = [entry for entry in entries if entry.id not in in_flight]
    folders.keys.finish(entry.partition_key for entry in finished if entry.partition_key)
    for name, member in folders.of.items():
        memory = Memory()
        for entry in finished:
            if entry.feed == name:
                memory.learn(entry, in_group=folders.lane.is_group)
        memory.write(member.state)


def learn(folders: LaneFolders, entries: Iterable[Entry]) -> None:
    for entry in entries:
        state = folders.of[entry.feed].state
        # A cache that is gone stays gone until it is rebuilt: half of one would mislead.
        if memory := Memory.read(state):
            memory.learn(entry, in_group=folders.lane.is_group)
            memory.write(state)


def land(folders: LaneFolders, flight: Flight) -> None:
    """End a flight whose files have all left Process. Each part can be repeated."""
    folders.clear_work()
    learn(folders, (flight.entry(delivery, delivery.outcome) for delivery in flight.deliveries))
    first = flight.deliveries[0]
    if folders.lane.feeds[0].process and first.outcome == "loaded":
        rules = Rules.read(folders.state) or Rules()
        rules.pending.append(first.name)
        rules.write(folders.state)
    folders.keys.finish([flight.key])
    folders.land()
