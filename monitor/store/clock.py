"""Keep stored closures, events and ratings in force while the system clock is slow or was fast."""

from datetime import date

from sqlalchemy import func, select, update

from monitor.store.app_state import LATEST_BIC_DIRECTORY, MIN_CURRENT_DATE, bump_data_revision
from monitor.store.database import Connection
from monitor.store.schema.sector import banks, closures, events, ratings


def reconcile_dates(conn: Connection, today: date) -> None:
    """Store `MIN_CURRENT_DATE`, and clamp to `today` the dates that an earlier reading of the clock supplied.

    The clock alone cannot tell whether it is slow now or was fast before. A date that a source stated, and that the
    clock has reached, is a lower bound of the true date in both cases.
    """
    source_dates = [
        conn.scalar(select(func.max(closures.c.date)).where(closures.c.date <= today, closures.c.undated.is_not(True))),
        *(conn.scalar(select(func.max(table.c.date)).where(table.c.date <= today)) for table in (events, ratings)),
    ]
    if (bic_directory := LATEST_BIC_DIRECTORY.get(conn)) and bic_directory.day <= today:
        source_dates.append(bic_directory.day)
    MIN_CURRENT_DATE.set(conn, max(filter(None, source_dates), default=None))
    statements = (
        update(closures).where(closures.c.undated.is_(True), closures.c.date > today).values(date=today),
        update(banks).where(banks.c.status_since > today).values(status_since=today),
    )
    if sum(conn.execute(statement).rowcount for statement in statements):
        bump_data_revision(conn, preserves_filings=True)
