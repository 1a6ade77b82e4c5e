"""The sector's versioned history, and the point-in-time snapshot of what was known on a given day.

In these frames dates are `datetime64[us]`, `regn` is `int64`, and a missing value is never represented by zero.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd

from monitor.domain.balance_sheets import select_balance_sheets
from monitor.domain.columns import ACTIVE, IMPORTED_TABLE, INDICATORS, MACRO_SERIES, RATIO_COLUMNS
from monitor.domain.events import Event
from monitor.domain.filing_periods import infer_filing_periods
from monitor.domain.licensed_banks import build_licensed_banks, find_non_bank_regns
from monitor.domain.ratings import Rating
from monitor.domain.reported_zeros import ZERO_AMBIGUOUS_COLUMNS, restore_true_zeros
from monitor.domain.support import GroupMembership, Support


@dataclass(frozen=True)
class History:
    """Every stored version with the date on which it became known, in insertion order."""

    filings: pd.DataFrame  # regn, date, form, known_on, problem, disclosure, *INDICATORS, gap
    absences: pd.DataFrame  # regn, date, known_on: the CBR confirmed that it has no form 101 for that date
    closures: pd.DataFrame  # CLOSURE_COLUMNS
    banks: pd.DataFrame  # BANK_COLUMNS, status_since, seen_living
    macro: pd.DataFrame  # date, series, value, known_on
    ratings: tuple[Rating, ...] = ()
    events: tuple[Event, ...] = ()
    support: tuple[Support, ...] = ()
    groups: tuple[GroupMembership, ...] = ()


@dataclass(frozen=True, eq=False)
class PointInTimeSnapshot:
    """The data known on `day`: the input of every computation for that day."""

    day: date
    indicators: pd.DataFrame  # regn, date, disclosure, *INDICATORS: a row per bank and report date, sorted by both
    quarantined: pd.DataFrame  # regn, date, form, problem: failed validation, with no valid version
    absences: pd.DataFrame  # regn, date
    closures: pd.DataFrame  # CLOSURE_COLUMNS
    banks: pd.DataFrame  # indexed by regn; a bank may have filings and no row here
    macro: pd.DataFrame  # indexed by date, a column per series
    ratings: tuple[Rating, ...] = ()
    events: tuple[Event, ...] = ()
    support: tuple[Support, ...] = ()
    gaps: pd.DataFrame = field(default_factory=pd.DataFrame)  # regn, date, gap: form 101 with an unknown code
    groups: tuple[GroupMembership, ...] = ()

    @cached_property
    def balance_sheets(self) -> pd.DataFrame:
        return select_balance_sheets(self.indicators)

    @cached_property
    def non_banks(self) -> pd.Index[int]:
        return find_non_bank_regns(self.banks, self.indicators)

    @cached_property
    def licensed_banks(self) -> pd.DataFrame:
        return build_licensed_banks(
            self.day,
            banks=self.banks,
            closures=self.closures,
            balance_sheets=self.balance_sheets,
            quarantined=self.quarantined,
            last_filing_dates=self.last_filing_dates,
            non_banks=self.non_banks,
            filing_periods=self.filing_periods,
        )

    @cached_property
    def filing_periods(self) -> dict[tuple[int, pd.Timestamp], int]:
        """The months until the next balance sheet is due, by (regn, report date). Monthly filings have no entry."""
        return infer_filing_periods(self.balance_sheets, self.non_banks)

    @cached_property
    def last_filing_dates(self) -> pd.Series[pd.Timestamp]:
        """Each bank's latest report date in any form, including quarantined filings."""
        filing_dates = pd.concat([self.indicators[["regn", "date"]], self.quarantined[["regn", "date"]]])
        return filing_dates.groupby("regn").date.max()


def compute_known_dates(report_dates: pd.Series[pd.Timestamp], seen_on: date) -> pd.Series[pd.Timestamp]:
    """Return when each filing or macro row became known: a month after `report_dates`, or `seen_on` if earlier."""
    due_dates = (report_dates.to_numpy().astype("datetime64[M]") + np.timedelta64(1, "M")).astype("datetime64[us]")
    return pd.Series(np.minimum(due_dates, np.datetime64(seen_on)), report_dates.index)


def merge_filing_versions(versions: pd.DataFrame, extra_columns: Iterable[str] = ()) -> pd.DataFrame:
    """Merge `versions` of all forms into one row per (regn, date), taking each column's last known non-null value."""
    # Forms 123 and 134 both report capital in 2014. Form 123 takes precedence, regardless of insertion order.
    sorted_versions = versions.iloc[np.lexsort((versions.form != "134", versions.known_on))]
    return sorted_versions.groupby(["regn", "date"])[["disclosure", *INDICATORS, *extra_columns]].last()


def build_snapshot_as_of(history: History, day: date) -> PointInTimeSnapshot:
    """Return the part of `history` that was known on `day`. The daemon, replays and the backtest all use it."""
    as_of = pd.Timestamp(day)
    filings = history.filings[history.filings.known_on <= as_of]
    valid_filings = filings[filings.problem.isna()]
    macro = history.macro[history.macro.known_on <= as_of].sort_values("known_on", kind="stable")
    absences = history.absences[history.absences.known_on <= as_of]
    return PointInTimeSnapshot(
        day=day,
        indicators=_merge_disclosed_values(valid_filings),
        quarantined=_anti_join_rows(
            filings[filings.problem.notna()], valid_filings, ["regn", "date", "form"], ["problem"]
        ),
        gaps=_find_mapping_gaps(valid_filings),
        absences=_anti_join_rows(absences, filings[filings.form.isin(["101", IMPORTED_TABLE])], ["regn", "date"], []),
        closures=history.closures[history.closures.date <= as_of].reset_index(drop=True),
        banks=_get_banks_as_of(history.banks, as_of),
        macro=macro.groupby(["date", "series"]).value.last().unstack().reindex(columns=list(MACRO_SERIES)),
        ratings=tuple(rating for rating in history.ratings if rating.day <= day),
        events=tuple(_censor_end_date(event, day) for event in history.events if event.day <= day),
        support=tuple(_censor_end_date(period, day) for period in history.support if (period.since or day) <= day),
        groups=tuple(_censor_end_date(period, day) for period in history.groups if (period.since or day) <= day),
    )


def _merge_disclosed_values(versions: pd.DataFrame) -> pd.DataFrame:
    """Merge `versions`. A zero that means undisclosed is missing, and never replaces an earlier version's value."""
    values = {column: versions[column].to_numpy(float) for column in ZERO_AMBIGUOUS_COLUMNS}
    masked_columns = {column: np.where(array == 0, np.nan, array) for column, array in values.items()}
    zero_columns = {f"last_{ratio}": values[ratio] for ratio in RATIO_COLUMNS}
    rows = merge_filing_versions(versions.assign(**masked_columns, **zero_columns), zero_columns).reset_index()
    is_reported_zero = {ratio: rows[f"last_{ratio}"].to_numpy() == 0 for ratio in RATIO_COLUMNS}
    return restore_true_zeros(rows.drop(columns=list(zero_columns)), is_reported_zero)


def _find_mapping_gaps(versions: pd.DataFrame) -> pd.DataFrame:
    rows = versions.reindex(columns=["regn", "date", "form", "gap"])
    rows = rows[rows.regn.isin(rows.regn[rows.gap.notna()]) & (rows.form == "101")].drop(columns="form")
    return rows.drop_duplicates(["regn", "date"], keep="last").dropna(ignore_index=True)


def _censor_end_date[Period: (Event, Support, GroupMembership)](period: Period, day: date) -> Period:
    """Clear `period.until` if it is later than `day`."""
    return replace(period, until=None) if period.until and period.until > day else period


def _anti_join_rows(
    rows: pd.DataFrame, excluded: pd.DataFrame, key_columns: list[str], extra_columns: list[str]
) -> pd.DataFrame:
    """Return the last of `rows` for each value of `key_columns` that is absent from `excluded`."""
    rows = rows[key_columns + extra_columns]
    if rows.empty:
        return rows.reset_index(drop=True)
    rows = rows.drop_duplicates(key_columns, keep="last")
    excluded = excluded.loc[excluded.regn.isin(rows.regn), key_columns]
    is_excluded = pd.MultiIndex.from_frame(rows[key_columns]).isin(pd.MultiIndex.from_frame(excluded))
    return rows[~is_excluded].reset_index(drop=True)


def _get_banks_as_of(banks: pd.DataFrame, as_of: pd.Timestamp) -> pd.DataFrame:
    """Mask each status learned, and each licence granted, after `as_of`: the register holds only the current state.

    `listed` is whether the register entry alone shows a licensed institution. It is false, so that only filings can
    list the bank, if the bank was already inactive when first seen (its licence end date may be unknown) or may not
    have existed yet.
    """
    banks = banks[~(banks.registered > as_of)].set_index("regn")
    learned_later, granted_later = banks.status_since > as_of, banks.licence_date > as_of
    is_active = (banks.status == ACTIVE) | (learned_later & banks.seen_living)
    has_registration_date = banks.registered.notna()
    return banks.assign(
        status=banks.status.mask(learned_later),
        status_since=banks.status_since.mask(learned_later),
        licence=banks.licence.mask(granted_later),
        licence_date=banks.licence_date.mask(granted_later),
        listed=(banks.status.isna() & has_registration_date) | (is_active & (has_registration_date | ~learned_later)),
    ).drop(columns="seen_living")
