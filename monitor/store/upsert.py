"""Idempotent row saving. Only `load_table` imports pandas."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Table, select
lazy import pandas as pd

from monitor.store.app_state import bump_data_revision
from monitor.store.database import Connection, load_dicts, upsert_rows
lazy from monitor.domain.arrays import BoolArray
lazy from monitor.store.frames import read_frame


@dataclass(frozen=True)
class SaveCounts:
    new: int
    changed: int
    unchanged: int


StoredRow = dict[str, Any]


def load_table(conn: Connection, table: Table) -> pd.DataFrame:

    return read_frame(conn, select(table).order_by(*table.primary_key))


def convert_frame_to_rows(frame: pd.DataFrame) -> list[StoredRow]:
    """Convert `frame` to dicts of Python values, as the driver would return them, omitting nulls."""
    date_frame = frame.assign(**{str(name): frame[name].dt.date for name in frame.select_dtypes("datetime")})
    cells = date_frame.astype(object).where(frame.notna(), None)
    columns = [str(name) for name in frame.columns]
    return [
        {column: value for column, value in zip(columns, row, strict=True) if value is not None}
        for row in cells.to_numpy().tolist()
    ]


def load_rows_by_key(conn: Connection, table: Table) -> dict[tuple[object, ...], StoredRow]:
    return {_get_primary_key(table, row): row for row in load_dicts(conn, select(table))}


def _get_primary_key(table: Table, row: StoredRow) -> tuple[object, ...]:
    return tuple(row[column.name] for column in table.primary_key)


def upsert_changed_rows(
    conn: Connection, table: Table, rows: Sequence[StoredRow], stored_rows: dict[tuple[object, ...], StoredRow]
) -> SaveCounts:
    modified_rows = [row for row in rows if row != stored_rows.get(_get_primary_key(table, row))]
    upsert_rows(conn, table, modified_rows)
    changed_count = sum(_get_primary_key(table, row) in stored_rows for row in modified_rows)
    return finalize_save(conn, len(modified_rows) - changed_count, changed_count, len(rows) - len(modified_rows))


def count_saved_rows(conn: Connection, unchanged: BoolArray, changed: BoolArray) -> SaveCounts:
    return finalize_save(
        conn, int((~unchanged & ~changed).sum()), int((~unchanged & changed).sum()), int(unchanged.sum())
    )


def finalize_save(conn: Connection, new_count: int, changed_count: int, unchanged_count: int) -> SaveCounts:
    """Bump the data revision if any row is new or changed, and return the counts."""
    if new_count or changed_count:
        bump_data_revision(conn, preserves_filings=True)
    return SaveCounts(new_count, changed_count, unchanged_count)
