"""What the rules are given, and what they give back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from incoming_pipeline.config import Feed
from incoming_pipeline.delivery.claims.findings import Verdict
from incoming_pipeline.delivery.claims.states import Delivery
from incoming_pipeline.delivery.rules.history import History
from incoming_pipeline.model.ledger import Entry


class File(NamedTuple):
    feed: Feed
    delivery: Delivery
    history: History


@dataclass(frozen=True)
class Decision:
    verdicts: Sequence[Verdict]
    """A verdict for each file, in the order of the files."""
    from_archive: Sequence[Entry] = ()
    """The other members of a corrected set, which load again with it."""
