"""The download log and the stored-data queries that make fetching incremental. Does not import pandas."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, Literal

from sqlalchemy import delete, exists, func, select, update

from monitor.store.app_state import bump_data_revision
from monitor.store.database import Connection, load_dicts, upsert_rows
from monitor.store.schema.filings import absences, documents, downloads, filings, macro, raw_payloads

DownloadOutcome = Literal["ok", "none", "failed"]  # "none": the CBR confirmed that the resource does not exist


@dataclass(frozen=True)
class Download:
    key: str
    checked_at: datetime
    outcome: DownloadOutcome
    sha256: str | None = None  # of the last raw payload received
    detail: Any = None  # JSON


def load_downloads(conn: Connection) -> dict[str, Download]:
    return {row.key: Download(*row) for row in conn.execute(select(downloads))}


def save_download(conn: Connection, download: Download) -> None:
    """Upsert `download`, and delete the raw payload that it replaces unless that is still referenced."""
    previous_hash = conn.scalar(select(downloads.c.sha256).where(downloads.c.key == download.key))
    upsert_rows(conn, downloads, [vars(download)])
    if previous_hash not in (None, download.sha256):
        unreferenced = [~exists().where(table.c.sha256 == previous_hash) for table in (downloads, documents)]
        conn.execute(delete(raw_payloads).where(raw_payloads.c.sha256 == previous_hash, *unreferenced))


def build_overdue_key(form: str, month: date) -> str:
    """Return the key of the record that `form` was unpublished for `month` when due. Its `detail` is the date."""
    return f"overdue/{form}/{month}"


def load_overdue_months(conn: Connection, form: str) -> dict[date, date]:
    """Map each month of `form` that was published late to the date on which it was first seen to be overdue."""
    rows = conn.execute(select(downloads.c.key, downloads.c.detail).where(downloads.c.key.like(f"overdue/{form}/%")))
    return {date.fromisoformat(key[-10:]): date.fromisoformat(day) for key, day in rows}


def repair_future_dates(conn: Connection, today: date) -> None:
    """Clamp future `known_on` and `seen_on` dates to `today` after clock skew, which would otherwise hide the rows.

    Absences and overdue records dated after `today` are deleted.
    """
    if (conn.scalar(select(func.max(filings.c.date))) or today) > today:
        return  # a future report date means that the current clock is wrong
    repaired_count = conn.execute(delete(absences).where(absences.c.known_on > today)).rowcount
    repaired_count += conn.execute(
        update(macro).where(macro.c.known_on > today, macro.c.date <= today).values(known_on=today)
    ).rowcount
    if conn.execute(update(documents).where(documents.c.seen_on > today).values(seen_on=today)).rowcount:
        for day in ("known_on", "seen_on"):
            conditions = (filings.c[day] > today, filings.c.document_id.is_not(None))
            repaired_count += conn.execute(update(filings).where(*conditions).values({day: today})).rowcount
    overdue_records = conn.execute(select(downloads.c.key, downloads.c.detail).where(downloads.c.key.like("overdue/%")))
    conn.execute(
        delete(downloads).where(downloads.c.key.in_([key for key, day in overdue_records if day > str(today)]))
    )
    if repaired_count:
        bump_data_revision(conn)


def find_filers(conn: Connection, form: str, month: date) -> set[int]:
    """Return the banks with a stored filing of `form` for `month`, valid or quarantined."""
    return set(conn.scalars(select(filings.c.regn).where(filings.c.date == month, filings.c.form == form)).all())


def find_earlier_filers(conn: Connection, regns: Iterable[int], month: date) -> set[int]:
    """Return the `regns` that have a form 101 stored for a date before `month`."""
    conditions = (filings.c.date < month, filings.c.form == "101", filings.c.regn.in_(list(regns)))
    return set(conn.scalars(select(filings.c.regn).where(*conditions).distinct()))


def load_latest_filings(conn: Connection, form: str, month: date, indicators: Iterable[str]) -> list[dict[str, Any]]:
    """Return `problem`, `gap` and `indicators` from each bank's latest version of `form` for `month`."""
    columns = [filings.c[name] for name in ("regn", "problem", "gap", *indicators)]
    query = select(*columns).where(filings.c.date == month, filings.c.form == form).order_by(filings.c.id)
    return list({row["regn"]: row for row in load_dicts(conn, query)}.values())


def find_absent_banks(conn: Connection, month: date) -> set[int]:
    return set(conn.scalars(select(absences.c.regn).where(absences.c.date == month)))


def load_macro_values(conn: Connection, series: str) -> dict[date, float]:
    """Return the latest version of each month's value of `series`."""
    query = select(macro.c.date, macro.c.value).where(macro.c.series == series).order_by(macro.c.id)
    return dict(conn.execute(query).all())
