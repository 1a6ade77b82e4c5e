"""Typed application state that survives a restart."""

from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from uuid import uuid4

from pydantic import TypeAdapter
from sqlalchemy import delete, select

from monitor.store.database import Connection, upsert_rows
from monitor.store.schema.operations import app_state

_MAX_APPEND_ONLY_REVISIONS = 100


@dataclass(frozen=True)
class StateKey[Value]:
    """A row of `app_state` that holds a `value_type`. Renaming `name` needs a migration."""

    name: str
    value_type: type[Value]

    @cached_property
    def _adapter(self) -> TypeAdapter[Value]:
        return TypeAdapter(self.value_type)

    def get(self, conn: Connection) -> Value | None:
        text = conn.scalar(select(app_state.c.value).where(app_state.c.name == self.name))
        return None if text is None else self._adapter.validate_json(text)

    def set(self, conn: Connection, value: Value | None) -> None:
        """Store `value`, or delete the row if it is None."""
        if value is None:
            conn.execute(delete(app_state).where(app_state.c.name == self.name))
        else:
            upsert_rows(conn, app_state, [{"name": self.name, "value": self._adapter.dump_json(value).decode()}])


@dataclass(frozen=True)
class LatestBicDirectory:
    day: date  # generated on the evening of this date
    licensed_regns: frozenset[int]  # banks listed without a licence withdrawal restriction


DATA_REVISION = StateKey("data_revision", str)
# The latest data revisions, oldest first, between which no filing was updated or deleted.
APPEND_ONLY_REVISIONS = StateKey("append_only_revisions", list[str])
LATEST_BIC_DIRECTORY = StateKey("latest_bic_directory", LatestBicDirectory)
MIN_CURRENT_DATE = StateKey("min_current_date", date)  # the latest date from a source that the clock has reached
ALERTS_STARTED_AT = StateKey("alerts_started_at", datetime)  # the first cycle that had current data
NOTIFIED_RULE_VERSION = StateKey("notified_rule_version", int)
STATUS_EVENTS_CHECKPOINT = StateKey("status_events_checkpoint", str)
PUBLISHED_CHANGE_ID = StateKey("published_change_id", int)  # the last change when the report was written
PUBLISHED_REPORT_KEY = StateKey("published_report_key", str)
LAST_DIGEST_CHANGE_ID = StateKey("last_digest_change_id", int)
WEEKLY_ENQUEUED_AT = StateKey("weekly_enqueued_at", datetime)
WEEKLY_SENT_ON = StateKey("weekly_sent_on", date)
# Set by the daemon and cleared by `run`, because the schedules in the settings do not apply to runs from cron.
DAEMON_STARTED_AT = StateKey("daemon_started_at", datetime)
WRITE_PROBE_AT = StateKey("write_probe_at", datetime)
NOTIFIED_ISSUES = StateKey("notified_issues", dict[str, str])  # the text sent to the operator, by health check


def get_data_revision(conn: Connection) -> str:
    """Return a token that changes whenever the stored history changes."""
    return DATA_REVISION.get(conn) or ""


def list_append_only_revisions(conn: Connection) -> list[str]:
    """Return the data revisions whose filings are all still stored unchanged. The current revision is last."""
    revision, revisions = get_data_revision(conn), APPEND_ONLY_REVISIONS.get(conn) or []
    return revisions if revisions[-1:] == [revision] else [revision]


def bump_data_revision(conn: Connection, *, preserves_filings: bool = False) -> None:
    """Start a new data revision. `preserves_filings` asserts that no stored filing was updated or deleted."""
    revisions = [*(list_append_only_revisions(conn) if preserves_filings else ()), uuid4().hex]
    DATA_REVISION.set(conn, revisions[-1])
    APPEND_ONLY_REVISIONS.set(conn, revisions[-_MAX_APPEND_ONLY_REVISIONS:])
