"""A feed's alerts, kept from when they are raised until every destination has them."""

import uuid
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from incoming_pipeline.folders.notes import Note, StallSource

_MOST_KEPT = 100


class Alert(BaseModel):
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))
    event: str
    """What follows the feed's name in the title, such as "is blocked"."""
    body: str
    feed: str | None = None
    """The one member of the group that it is about, if not all."""
    sources: list[StallSource] = []
    """What stalls the feed, or had stalled it."""
    is_recovery: bool = False
    sent_to: set[str] = set()
    """Hashes of URLs."""
    tried_at: datetime | None = None


class Outbox(Note):
    FILE_NAME = "outbox.json"

    alerts: list[Alert] = Field(default_factory=list)
    troubles: set[str] = Field(default_factory=set)
    """Those that have been alerted, and whose end has not."""

    def add(self, new: Alert) -> None:
        """A process that died just after it raised an alert may be followed by one that does."""
        if [(a.event, a.body) for a in self.alerts[-1:] if not a.sent_to] != [
            (new.event, new.body)
        ]:
            self.alerts = [*self.alerts, new][-_MOST_KEPT:]
