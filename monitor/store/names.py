"""The history of each bank's name, per source. Does not import pandas.

Sources spell the same name differently, so a name change is detected only within one source.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from sqlalchemy import delete, select

from monitor.domain.names import build_search_key
from monitor.domain.support import NameChange
from monitor.store.app_state import bump_data_revision
from monitor.store.database import Connection, upsert_rows
from monitor.store.schema.sector import banks, names

OTHER_ORIGIN = "other"  # origin of a name from a filing or table, saved when an official name replaces it


@dataclass(frozen=True)
class NameRecord:
    origin: str
    since: date
    text: str


def load_names(conn: Connection, regns: Sequence[int] | None = None) -> dict[int, list[NameRecord]]:
    """Return the name records of `regns` (default: all banks) by regn, oldest first."""
    query = select(names).order_by(names.c.since, names.c.origin)
    names_by_regn = defaultdict(list)
    for regn, *name_fields in conn.execute(query if regns is None else query.where(names.c.regn.in_(regns))):
        names_by_regn[regn].append(NameRecord(*name_fields))
    return dict(names_by_regn)


def save_names(
    conn: Connection, origin: str, source_names: Mapping[int, str], day: date, today: date, *, are_former: bool = False
) -> dict[int, str]:
    """Store the `source_names` that the official `origin` reported on `day`. Return the display names to update.

    If `are_former`, only a bank without a display name gets one.
    """
    conn.execute(delete(names).where(names.c.since > today))  # left by forward clock skew
    names_by_regn = load_names(conn)
    display_names = dict(conn.execute(select(banks.c.regn, banks.c.name)).all())
    rows, display_updates = [], {}
    for regn, text in source_names.items():
        name_history, display_name = names_by_regn.get(regn, []), display_names.get(regn)
        official_names = [name for name in name_history if name.origin != OTHER_ORIGIN]
        previous = next((name for name in reversed(name_history) if name.origin == origin and name.since <= day), None)
        if is_changed := previous is None or previous.text != text:
            since = previous.since if previous and is_same_name(previous.text, text) else day
            rows.append({"regn": regn, "origin": origin, "since": since, "name": text})
        if are_former and display_name:
            continue
        if all(name.since <= day for name in official_names) and (
            is_changed or display_name not in {name.text for name in official_names}
        ):
            display_updates[regn] = text
            if display_name and not any(
                is_same_name(display_name, known_name) for known_name in (text, *(name.text for name in name_history))
            ):
                rows.append({"regn": regn, "origin": OTHER_ORIGIN, "since": day, "name": display_name})
    if rows:
        upsert_rows(conn, names, rows)
        bump_data_revision(conn, preserves_filings=True)
    return display_updates


def is_same_name(first: str, second: str) -> bool:
    """Compare two names, ignoring legal form, letter case, quotes and spacing."""
    return first == second or build_search_key(first) == build_search_key(second)


def detect_name_change(
    name_history: Sequence[NameRecord], checked_on: date, checked_name: str | None
) -> NameChange | None:
    """Find a name change after `checked_on` in `name_history`. `checked_name` is the name on that date, if recorded."""
    latest_by_origin = {name.origin: name for name in name_history if name.origin != OTHER_ORIGIN}
    unchanged_origins = {
        origin for origin, name in latest_by_origin.items() if checked_name and is_same_name(name.text, checked_name)
    }
    for latest in sorted(latest_by_origin.values(), key=lambda name: name.since):
        if latest.since <= checked_on or latest.origin in unchanged_origins:
            continue
        origin_history = [name for name in name_history if name.origin == latest.origin]
        name_at_check = next((name for name in reversed(origin_history) if name.since <= checked_on), origin_history[0])
        # A new installation has no history of the old name, so compare with `checked_name`.
        old_name = checked_name if checked_name and not unchanged_origins else name_at_check.text
        if not is_same_name(old_name, latest.text):
            first_changed = next(
                name for name in origin_history if name.since > checked_on and not is_same_name(old_name, name.text)
            )
            return NameChange(old_name, latest.text, first_changed.since)
    return None
