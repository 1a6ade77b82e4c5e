"""Save banks, closures, ratings, events and support. `save_*` takes a DataFrame; `update_*` takes rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from datetime import date
from typing import Any

from sqlalchemy import delete, func, insert, select
lazy import pandas as pd

from monitor.domain.columns import ACTIVE, REGISTER, normalize_licence_status
from monitor.domain.events import Event, EventKind
from monitor.domain.ratings import Rating, normalize_agency
from monitor.domain.support import UNSOURCED, Support, SupportKind
from monitor.errors import InputError
from monitor.store.app_state import bump_data_revision
from monitor.store.database import Connection
from monitor.store.reference_data import load_events, load_support
from monitor.store.schema.filings import filings
from monitor.store.schema.sector import banks, closures, events, ratings, support
from monitor.store.upsert import SaveCounts, convert_frame_to_rows, finalize_save, load_rows_by_key, upsert_changed_rows

MAX_FILING_DAYS_AFTER_CLOSURE = 92  # real banks' last filings are dated at most 4 days after their closures


class MisdatedClosureError(InputError):
    """Bank `regn` has filings dated long after its reported closure."""

    def __init__(self, regn: int, message: str) -> None:
        super().__init__(message)
        self.regn = regn


def save_banks(conn: Connection, frame: pd.DataFrame, seen_on: date) -> SaveCounts:
    """Store `frame`: `regn` and any other bank columns. A null keeps the stored value."""
    return update_banks(conn, convert_frame_to_rows(frame), seen_on)


def update_banks(conn: Connection, changes: list[dict[str, Any]], seen_on: date) -> SaveCounts:
    """Apply `changes` to the stored banks. An omitted column keeps its value, and None clears it."""
    stored_rows = load_rows_by_key(conn, banks)
    rows = []
    for change in changes:
        before = stored_rows.get((change["regn"],)) or dict.fromkeys(banks.c.keys())
        row = before | change
        row["status"] = row["status"] and normalize_licence_status(row["status"])
        if row["status"] != before["status"] or ("status" in change and (before["status_since"] or seen_on) > seen_on):
            row |= {"status_since": seen_on, "status_words": change.get("status_words")}
        rows.append(row | {"seen_living": bool(before["seen_living"]) or row["status"] == ACTIVE})
    return upsert_changed_rows(conn, banks, rows, stored_rows)


def find_misdated_closures(conn: Connection, closure_dates: Mapping[int, date]) -> dict[int, str]:
    """Return an error message for each bank with valid filings dated long after its date in `closure_dates`."""
    if not closure_dates:
        return {}
    query = select(filings.c.regn, func.max(filings.c.date)).where(
        filings.c.regn.in_(closure_dates), filings.c.problem.is_(None)
    )
    return {
        regn: f"bank {regn} cannot have closed on {closure_dates[regn]}: it has filings up to {last_filing_date}"
        for regn, last_filing_date in conn.execute(query.group_by(filings.c.regn).order_by(filings.c.regn))
        if (last_filing_date - closure_dates[regn]).days > MAX_FILING_DAYS_AFTER_CLOSURE
    }


def save_closures(conn: Connection, frame: pd.DataFrame) -> SaveCounts:
    """Store the closures in `frame`, or raise `MisdatedClosureError` and store none.

    For a closure dated by the register, an import updates only `cause` and `successor`.
    """
    return update_closures(conn, convert_frame_to_rows(frame))


def update_closures(conn: Connection, changes: list[dict[str, Any]]) -> SaveCounts:
    """Apply `changes` as `save_closures` does. Rows from the register and the BIC directory include `origin`."""
    stored_rows = load_rows_by_key(conn, closures)
    rows: list[dict[str, Any]] = []
    for change in changes:
        before = stored_rows.get((change["regn"],)) or dict.fromkeys(closures.c.keys())
        if "origin" not in change and before["origin"] == REGISTER and not before["undated"]:
            change = {name: change.get(name, before[name]) for name in ("cause", "successor")}
        elif (change["date"], change["kind"]) != (before["date"], before["kind"]):
            change = {"origin": None, "undated": None} | change
        rows.append(before | change)
    if misdated := find_misdated_closures(conn, {row["regn"]: row["date"] for row in rows}):
        raise MisdatedClosureError(*min(misdated.items()))
    return upsert_changed_rows(conn, closures, rows, stored_rows)


def remove_closures(conn: Connection, regns: Collection[int]) -> None:
    if regns:
        conn.execute(delete(closures).where(closures.c.regn.in_(regns)))
        bump_data_revision(conn, preserves_filings=True)


def update_ratings(conn: Connection, actions: Iterable[Rating]) -> SaveCounts:
    stored_rows = load_rows_by_key(conn, ratings)
    rows_by_normalized_key = {
        (row["regn"], row["date"], normalize_agency(row["agency"])): row for row in stored_rows.values()
    }
    rows = {}
    for action in actions:
        key = (action.regn, action.day, action.agency)
        row = rows_by_normalized_key.get(key) or {
            "regn": action.regn,
            "date": action.day,
            "agency": action.agency,
            "outlook": None,
        }
        rows[key] = row | {
            "rating": action.value,
            "outlook": action.outlook or row["outlook"],
            "withdrawn_value": action.withdrawn_value or row.get("withdrawn_value"),
        }
    return upsert_changed_rows(conn, ratings, list(rows.values()), stored_rows)


def save_events(conn: Connection, frame: pd.DataFrame) -> SaveCounts:
    """Upsert the events in `frame`, matching on bank and kind within a month. A null keeps the existing value."""
    return update_events(conn, convert_frame_to_rows(frame))


def update_events(conn: Connection, rows: list[dict[str, Any]]) -> SaveCounts:
    """Apply `rows` as `save_events` does, except that an explicit `until` of None reactivates the event."""
    known_events, counts = load_events(conn), Counter[str]()
    input_keys = {(row["regn"], row["date"], row["kind"]) for row in rows}
    for row in rows:
        event = Event(row["regn"], row["date"], EventKind(row["kind"]), row.get("until"), row.get("source"))
        matches = [
            candidate
            for candidate in known_events
            if event.is_same_event(candidate)
            and (candidate.day == event.day or (candidate.regn, candidate.day, candidate.kind) not in input_keys)
        ]
        if matches:
            until = row.get("until", matches[0].until if matches[0].end_date >= event.day else None)
            event = replace(event, until=until, source=_choose_source(event.source, matches[0].source))
        counts[_classify_update([event], matches)] += 1
        if matches != [event]:
            dates = {event.day, *(candidate.day for candidate in matches)}
            conn.execute(delete(events).filter_by(regn=event.regn, kind=event.kind).where(events.c.date.in_(dates)))
            conn.execute(insert(events), row | {"until": event.until, "source": event.source})
    return finalize_save(conn, counts["new"], counts["changed"], counts["unchanged"])


def save_support(conn: Connection, frame: pd.DataFrame, today: date) -> SaveCounts:
    """Upsert the support periods in `frame`, matching on bank, kind and overlap. A null date keeps the existing value.

    `checked_on` defaults to `today`, unless the row only duplicates an existing row including its source.
    """
    known_periods, counts = [replace(period, name_change=None) for period in load_support(conn)], Counter[str]()
    for row in convert_frame_to_rows(frame):
        period = Support(row["regn"], SupportKind(row["kind"]), row.get("since"), row.get("until"), row.get("source"))
        period = replace(period, group=row.get("group"))
        matches = [candidate for candidate in known_periods if period.is_same_period(candidate)]
        if matches:
            same_start_matches = (
                candidate for candidate in matches if candidate.since == period.since and (period.since or period.until)
            )
            # An undated row matches the latest period.
            best_match = next(same_start_matches, max(matches, key=lambda candidate: candidate.date_range))
            if period.since in (None, best_match.since):
                period = replace(period, since=best_match.since, until=period.until or best_match.until)
            period = replace(period, group=period.group or best_match.group)
            period = replace(period, source=period.source and _choose_source(period.source, best_match.source))
            matches = [candidate for candidate in matches if period.is_same_period(candidate)]
        previous_check_dates = (
            candidate.checked_on
            for candidate in matches
            if period.source and replace(candidate, checked_on=None) == period
        )
        period = replace(period, checked_on=row.get("checked_on") or next(previous_check_dates, today))
        counts[_classify_update([period], matches)] += 1
        if matches != [period]:
            for candidate in matches:
                conn.execute(delete(support).filter_by(regn=candidate.regn, kind=candidate.kind, since=candidate.since))
            conn.execute(insert(support), {name: getattr(period, name) for name in support.c.keys()[1:]})
            known_periods = [*(candidate for candidate in known_periods if candidate not in matches), period]
    return finalize_save(conn, counts["new"], counts["changed"], counts["unchanged"])


def _choose_source(new_source: str | None, stored_source: str | None) -> str | None:
    return stored_source if new_source is None or (new_source == UNSOURCED and stored_source) else new_source


def _classify_update(new_values: list[Any], old_values: list[Any]) -> str:
    return "unchanged" if old_values == new_values else "changed" if old_values else "new"
