"""Determine which institutions are licensed on a day, and which of them can be scored.

Parameters are named after the attributes of `PointInTimeSnapshot` that they receive.
"""

from collections.abc import Iterator
from datetime import date

import numpy as np
import pandas as pd

from monitor.domain.assessment import MAX_FILING_AGE_DAYS, UNREPORTED_FIGURE_EXPIRY_DAYS, UnscoredReason
from monitor.domain.columns import ACTIVE, ANNULLED, IMPORTED_TABLE, NON_BANK
from monitor.domain.filing_periods import FilingPeriods, add_months, get_filing_periods
from monitor.domain.licence import has_licence_ended

# By law a non-bank institution's name states its type. Some imported tables provide only the name.
_NON_BANK_NAME_PATTERN = r"(?i)(?:^|[^а-яё])[РП]?НКО(?:$|[^а-яё])|небанковск"
_MIN_BANK_CAPITAL = 300_000
_MIN_DEPOSIT_SHARE = 0.01  # of net assets; a smaller balance is no deposit business
_MIN_CAPITAL_EFFECTIVE_DATE = pd.Timestamp(2019, 1, 1)  # before this date an older bank could have less capital


def find_non_bank_regns(banks: pd.DataFrame, indicators: pd.DataFrame) -> pd.Index[int]:
    """Return the non-bank institutions' regns. Precedence of evidence: register, name, filings."""
    has_non_bank_name = banks.name.astype("str").str.contains(_NON_BANK_NAME_PATTERN, na=False)
    declared_non_banks = banks.index[banks.kind.isin([NON_BANK]) | (banks.kind.isna() & has_non_bank_name)]
    inferred_non_banks = _infer_non_banks_from_filings(indicators) | {*indicators.regn[indicators.n15 > 0]}
    return declared_non_banks.union(sorted(inferred_non_banks - {*banks.index[banks.kind.notna()]}))


def _infer_non_banks_from_filings(rows: pd.DataFrame) -> set[int]:
    """Find the institutions whose `rows` since 2019 show a trait of a non-bank, and never one of a bank.

    A bank reports N3, or funds loans with retail deposits, even after it has lost its capital. A non-bank has less than
    a bank's minimum capital, or reports capital without N1.0, as central counterparties and payment companies do.
    """
    rows = rows[rows.date >= _MIN_CAPITAL_EFFECTIVE_DATE]
    if rows.empty:
        return set()
    sheets = rows[rows.net_assets.notna()]
    is_below_minimum = (rows.book_equity + rows.subordinated_debt.fillna(0)).between(0, _MIN_BANK_CAPITAL)
    is_small = is_below_minimum[sheets.index].groupby(sheets.regn)
    has_loan_book = rows.corporate_loans + rows.retail_loans >= rows.net_assets / 10
    has_deposits = (rows.retail_deposits > 0) | (rows.other_accounts > _MIN_DEPOSIT_SHARE * rows.net_assets)
    # A deposit-and-credit non-bank also reports N3, but with N4 and no Tier 1 ratio, which fits neither bank licence.
    has_bank_ratios = (rows.n3 > 0) & ~((rows.n4 > 0) & rows.n1_2.isna())
    bank_regns = {*rows.regn[(has_loan_book & has_deposits) | has_bank_ratios]}

    # A date on which few institutions have N1.0 is a gap in the data.
    has_capital, has_n1 = rows.capital > 0, rows.n1 > 0
    is_n1_published = 2 * has_n1.groupby(rows.date).transform("sum") > has_capital.groupby(rows.date).transform("sum")
    is_comparable = has_capital & is_n1_published & (rows.retail_deposits == 0)
    lacks_n1 = (~has_n1 & ~has_loan_book)[is_comparable].groupby(rows.regn[is_comparable]).last()
    # A non-bank that outgrows a bank's minimum capital does not thereby become a bank.
    candidate_regns = {*_select_true_labels(is_small.first()), *_select_true_labels(lacks_n1)}
    candidate_regns -= {*rows.regn[rows.retail_deposits > _MIN_DEPOSIT_SHARE * rows.net_assets]}
    return (candidate_regns | {*_select_true_labels(is_small.all())}) - bank_regns


def _select_true_labels(mask: pd.Series[bool]) -> list[int]:
    return mask.index[mask].tolist()


def iter_licence_types(banks: pd.DataFrame, rows: pd.DataFrame) -> Iterator[tuple[date, str | None]]:
    """Yield the date of each of `rows` (regn, date) with the bank's licence type on that date, or None if unknown."""
    # The index of a bank that is not in `banks` is -1, which selects the appended entry.
    indices, dates = banks.index.get_indexer(pd.Index(rows.regn)), rows.date.to_numpy()
    licences = np.append(banks.licence.to_numpy(object, na_value=""), "")[indices]
    licences[np.append(banks.licence_date.to_numpy(), np.datetime64("NaT", "us"))[indices] > dates] = ""
    return zip(dates.astype("datetime64[D]").tolist(), [licence or None for licence in licences], strict=True)


def _get_recent_assets(balance_sheets: pd.DataFrame) -> pd.Series[float]:
    """Return each bank's latest assets within a year of the sector's latest filing, by regn."""
    is_recent = balance_sheets.date >= balance_sheets.date.max() - pd.Timedelta(days=UNREPORTED_FIGURE_EXPIRY_DAYS)
    assets = balance_sheets.net_assets.fillna(balance_sheets.gross_assets)
    recent_assets: pd.Series[float] = assets[is_recent].groupby(balance_sheets.regn[is_recent]).last()
    return recent_assets


def build_licensed_banks(
    day: date,
    *,
    banks: pd.DataFrame,
    closures: pd.DataFrame,
    balance_sheets: pd.DataFrame,
    quarantined: pd.DataFrame,
    last_filing_dates: pd.Series[pd.Timestamp],
    non_banks: pd.Index[int],
    filing_periods: FilingPeriods,
) -> pd.DataFrame:
    """Return one row per institution licensed on `day`, indexed by regn.

    Columns: `name`, `non_bank`, `insured` (None if the register has not reported it), `date` (of the latest balance
    sheet), `filing_period` (months until the next one is due), `assets` (in thousands of roubles; NaN if the latest
    figure has expired) and `unscored_reason` (an `UnscoredReason` value, or "" if the bank can be scored).
    """
    banks = banks.reindex(banks.index.union(last_filing_dates.index)).rename_axis("regn")
    last_filing_by_bank = last_filing_dates.reindex(banks.index)
    latest_sheets = balance_sheets[["regn", "date", "disclosure", "usable"]].drop_duplicates("regn", keep="last")
    latest_sheets = latest_sheets.set_index("regn").reindex(banks.index)
    periods = get_filing_periods(filing_periods, banks.index.to_numpy(), latest_sheets.date)
    # A filing ages from the last month before the next one is due.
    latest_sheets = latest_sheets.assign(period=periods, current_until=add_months(latest_sheets.date, periods - 1))
    # Relative to the sector's latest filing, not `day`, so that no bank is dropped when all data is stale.
    still_filing = (
        ((last_filing_by_bank.max() - last_filing_by_bank).dt.days <= MAX_FILING_AGE_DAYS)
        | ((last_filing_by_bank.max() - latest_sheets.current_until).dt.days <= MAX_FILING_AGE_DAYS)
        if len(last_filing_dates)
        else False
    )
    closure_dates = dict(zip(closures.regn.tolist(), closures.date.dt.date, strict=True))
    # An annulled bank with no closure date stays listed, as `UNKNOWN_STATUS`, for as long as it files.
    statuses = banks.status.mask(banks.status.isin([ANNULLED]))
    is_closed = np.array(
        [
            has_licence_ended(closure_dates.get(regn), day, status)
            for regn, status in zip(banks.index.tolist(), statuses.tolist(), strict=True)
        ],
        bool,
    )
    banks = banks[~is_closed & (~banks.listed.isin([False]) | still_filing)]

    latest_sheets = latest_sheets.reindex(banks.index)
    last_quarantined_date = (
        quarantined[quarantined.form.isin(["101", IMPORTED_TABLE])].groupby("regn").date.max().reindex(banks.index)
    )
    staleness_cutoff = pd.Timestamp(day) - pd.Timedelta(days=MAX_FILING_AGE_DAYS)
    insured = banks.reindex(columns=["insured"]).insured
    unscored_conditions = {
        UnscoredReason.UNKNOWN_STATUS: banks.status.notna() & ~banks.status.isin([ACTIVE]),
        UnscoredReason.NEVER_PUBLISHED: ~banks.index.isin(last_filing_dates.index),
        UnscoredReason.QUARANTINED: (last_quarantined_date >= staleness_cutoff)
        & ~(latest_sheets.date >= last_quarantined_date),
        UnscoredReason.STALE: latest_sheets.current_until.fillna(last_filing_by_bank) < staleness_cutoff,
        UnscoredReason.TOTALS_ONLY: latest_sheets.disclosure.isin(["totals"]),
        UnscoredReason.INCOMPLETE: ~latest_sheets.usable.isin([True]),
    }
    return pd.DataFrame(
        {
            "name": banks.name.astype("str").fillna("№ " + banks.index.to_series().astype("str")),
            "non_bank": banks.index.isin(non_banks),
            "insured": insured.astype("boolean").astype(object).where(insured.notna(), None),
            "date": latest_sheets.date,
            "filing_period": latest_sheets.period,
            "assets": _get_recent_assets(balance_sheets).reindex(banks.index),
            "unscored_reason": np.select(
                [np.asarray(condition) for condition in unscored_conditions.values()],
                list(np.array(list(unscored_conditions), str)),
                "",
            ),
        }
    )
