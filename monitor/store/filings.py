"""Versioned storage of filings, confirmed absences and macro series."""

from collections.abc import Iterable
from datetime import date

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, delete, exists, select

from monitor.domain.arrays import BoolArray, FloatArray, IntArray
from monitor.domain.columns import IMPORTED_TABLE, INDICATORS, MACRO_SERIES
from monitor.domain.history import compute_known_dates, merge_filing_versions
from monitor.store.app_state import bump_data_revision
from monitor.store.database import Connection
from monitor.store.downloads import load_overdue_months
from monitor.store.frames import append_frame, read_frame
from monitor.store.schema.filings import absences, filings, macro
from monitor.store.upsert import SaveCounts, count_saved_rows, load_rows_by_key, load_table, upsert_changed_rows

_KEY_COLUMNS = ["regn", "date"]


def load_filings(conn: Connection, *conditions: ColumnElement[bool]) -> pd.DataFrame:
    """Return every filing version that matches `conditions`, in the order seen."""
    return sort_filing_rows(load_filing_rows(conn, *conditions))


def load_filing_rows(conn: Connection, *conditions: ColumnElement[bool]) -> pd.DataFrame:
    """Return the rows that match `conditions`, unordered and with the `id` and `seen_on` that order them."""
    columns = [column for column in filings.c if column.name != "document_id"]
    return read_frame(conn, select(*columns).where(*conditions))


def sort_filing_rows(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.sort_values(["seen_on", "id"], ignore_index=True).drop(columns=["id", "seen_on"])


def save_filings(
    conn: Connection, frame: pd.DataFrame, form: str, seen_on: date, document_id: int | None = None
) -> SaveCounts:
    """Store `frame`, one row per bank and date: regn, date, and any indicators, `disclosure`, `problem` and `gap`.

    A row is a restatement, known from `seen_on`, if it conflicts with a stored version of `form` or, for an imported
    table, of any form. A row recorded as late is also known from `seen_on`.
    """
    if frame.empty:
        return SaveCounts(0, 0, 0)
    columns = filings.c
    regns, report_dates = frame.regn.to_numpy(), frame.date.to_numpy().astype("datetime64[D]")
    conditions: list[ColumnElement[bool]] = [columns.date.between(report_dates.min().item(), report_dates.max().item())]
    if (regns == regns[0]).all():
        conditions.append(columns.regn == int(regns[0]))
    if form != IMPORTED_TABLE:
        conditions.append(columns.form == form)
    seen_timestamp = np.datetime64(seen_on, "us")
    known_on = np.where(
        _find_late_rows(conn, regns, report_dates, form, seen_on),
        seen_timestamp,
        compute_known_dates(frame.date, seen_on),
    )
    rows = frame.assign(form=form, seen_on=seen_timestamp, document_id=document_id, known_on=known_on)
    unchanged = restated = np.zeros(len(frame), bool)
    if conn.scalar(select(exists().where(*conditions))):
        stored_versions = load_filings(conn, *conditions)
        unchanged, restated = _compare_with_stored(frame, stored_versions, form)
        if form == IMPORTED_TABLE:
            overrides, additions = _split_table_overrides(rows, stored_versions)
            # Values that only the table provides, such as a balance sheet where a form gave only capital, keep the
            # regular `known_on`.
            append_frame(
                conn, filings, additions[overrides & ~unchanged & ~restated].dropna(how="all", subset=INDICATORS)
            )
            restated = restated | overrides
        rows = rows.assign(known_on=np.where(restated, seen_timestamp, known_on))[~unchanged]
    append_frame(conn, filings, rows)
    return count_saved_rows(conn, unchanged, restated)


def delete_filings(conn: Connection, form: str) -> None:
    """Delete all filings of `form`, so that they can be parsed again from the raw payloads."""
    conn.execute(delete(filings).where(filings.c.form == form))
    bump_data_revision(conn)


def save_macro(conn: Connection, frame: pd.DataFrame, seen_on: date) -> SaveCounts:
    """Store `frame` (`date` and any macro series). A revised value is a new version. Counts are of values, not rows."""
    series = [name for name in MACRO_SERIES if name in frame]
    rows = frame.melt("date", series, var_name="series").dropna()
    stored_values = load_table(conn, macro).groupby(["date", "series"]).value.last()
    previous_values = stored_values.reindex(pd.MultiIndex.from_frame(rows[["date", "series"]])).to_numpy()
    unchanged, revised = previous_values == rows.value.to_numpy(), ~np.isnan(previous_values)
    rows["known_on"] = compute_known_dates(rows.date, seen_on).mask(revised, pd.Timestamp(seen_on))
    append_frame(conn, macro, rows[~unchanged])
    return count_saved_rows(conn, unchanged, revised)


def save_absences(conn: Connection, regns: Iterable[int], report_date: date, seen_on: date) -> SaveCounts:
    """Record the CBR's confirmation that `regns` have no form 101 for `report_date`."""
    stored_rows = load_rows_by_key(conn, absences)
    rows = [
        stored_rows.get((regn, report_date), {"regn": regn, "date": report_date, "known_on": seen_on}) for regn in regns
    ]
    return upsert_changed_rows(conn, absences, rows, stored_rows)


def _find_late_rows(
    conn: Connection, regns: IntArray, report_dates: NDArray[np.datetime64], form: str, seen_on: date
) -> BoolArray:
    """Return a mask of the rows recorded as absent, or in an overdue month, by `seen_on`."""
    # An absence refers to form 101. The bank's other forms may have arrived earlier on the day it was recorded.
    known_condition = (
        absences.c.known_on <= seen_on if form in ("101", IMPORTED_TABLE) else absences.c.known_on < seen_on
    )
    date_condition = absences.c.date.between(report_dates.min().item(), report_dates.max().item())
    absent_keys = {
        tuple(row)
        for row in conn.execute(select(absences.c.regn, absences.c.date).where(known_condition, date_condition))
    }
    overdue_dates = [
        month
        for month, day in load_overdue_months(conn, "101" if form == IMPORTED_TABLE else form).items()
        if day <= seen_on
    ]
    is_late = np.isin(report_dates, np.array(overdue_dates, "datetime64[D]"))
    if absent_keys:
        is_late |= [key in absent_keys for key in zip(regns.tolist(), report_dates.tolist(), strict=True)]
    return is_late


def _align_with_stored(frame: pd.DataFrame, versions: pd.DataFrame) -> tuple[FloatArray, FloatArray]:
    """Return the indicators of `frame` and, aligned by bank and date, those merged from the valid `versions`."""
    stored_values = merge_filing_versions(versions[versions.problem.isna()]).reindex(
        pd.MultiIndex.from_frame(frame[_KEY_COLUMNS])
    )
    return frame.reindex(columns=list(INDICATORS)).to_numpy(float), stored_values[list(INDICATORS)].to_numpy(float)


def _compare_with_stored(frame: pd.DataFrame, stored_versions: pd.DataFrame, form: str) -> tuple[BoolArray, BoolArray]:
    """Return masks of the rows of `frame` that are unchanged, and that restate a stored version of `form`."""
    keys = pd.MultiIndex.from_frame(frame[_KEY_COLUMNS])
    problem = frame.reindex(columns=["problem"]).problem.astype(object).fillna("").to_numpy()
    form_versions = stored_versions[stored_versions.form == form]
    last_problem = (
        form_versions.drop_duplicates(_KEY_COLUMNS, keep="last")
        .set_index(_KEY_COLUMNS)
        .problem.fillna("")
        .reindex(keys)
    )
    has_version, same_problem = last_problem.notna().to_numpy(), last_problem.to_numpy(object) == problem
    values, form_values = _align_with_stored(frame, form_versions)
    differs = (values != form_values) & ~np.isnan(values)
    unchanged = same_problem & (~differs.any(axis=1) | (problem != ""))
    if len(form_versions) < len(stored_versions):  # a re-imported export duplicates the CBR's forms
        _, all_form_values = _align_with_stored(frame, stored_versions)
        unchanged |= ((values == all_form_values) | np.isnan(values)).all(axis=1) & keys.isin(
            pd.MultiIndex.from_frame(stored_versions[_KEY_COLUMNS])
        )
    return unchanged, (differs & ~np.isnan(form_values)).any(axis=1) | (has_version & ~same_problem)


def _split_table_overrides(rows: pd.DataFrame, stored_versions: pd.DataFrame) -> tuple[BoolArray, pd.DataFrame]:
    """Return a mask of the `rows` that conflict with `stored_versions`, and `rows` with only the unstored values."""
    values, stored_values = _align_with_stored(rows, stored_versions)
    is_stored = ~np.isnan(stored_values)
    additions = rows.assign(**dict(zip(INDICATORS, np.where(is_stored, np.nan, values).T, strict=True)))
    return (is_stored & ~np.isnan(values) & (values != stored_values)).any(axis=1), additions
