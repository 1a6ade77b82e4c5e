"""Hard flags: rule-based distress signals that need no model, and their observed revocation hazards."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date

import numpy as np
import pandas as pd

from monitor.domain.arrays import BoolArray, FloatArray, IntArray, find_last_true_indices
from monitor.domain.assessment import HORIZONS, MAX_FILING_AGE_DAYS, UNREPORTED_FIGURE_EXPIRY_DAYS, Flag
from monitor.domain.columns import RATIO_COLUMNS
from monitor.domain.events import get_active_events
from monitor.domain.filing_periods import add_months, get_filing_periods
from monitor.domain.history import PointInTimeSnapshot
from monitor.domain.licensed_banks import iter_licence_types
from monitor.risk.grid import to_month_index
from monitor.risk.labels import compute_survival_outcomes
from monitor.risk.regulatory_minimums import (
    CAPITAL_RATIOS,
    NON_BANK_RATIOS,
    get_maximum_ratio,
    get_minimum_ratio,
    is_ratio_required,
)

OLD_FLAG_MONTHS = 6  # a bank still licensed after a flag this old is being rescued or granted forbearance
UNPAID_SHARE_THRESHOLD = 0.01  # share of assets; healthy banks' sanctions-blocked payments stay below it
GAP_BANK_COUNT, GAP_SHARE = 3, 0.05  # more simultaneous dropouts than both indicate a data gap
_LATE_FORM_DAYS = 62  # forms 123 and 135 may arrive two months after form 101
UNPAID_COLUMNS = ("unsent_client_funds", "unpaid_queue", "overdue_interbank", "unmet_deposits")

# A flag's prior hazard ratio to the sector, and the weight of that prior in revocations.
PRIOR_HAZARD_RATIO, _PRIOR_REVOCATIONS = 5.0, 2.0


def get_current_flags(
    snapshot: PointInTimeSnapshot, hazard_ratios: Mapping[str, float], monthly_rate: float
) -> dict[int, tuple[Flag, ...]]:
    """Return the flags active in `snapshot`, by regn. Only a compliant filing clears a flag.

    A flag with no observation for a year is kept but marked old, since it no longer describes the current state.
    """
    events = get_active_events(snapshot.events, snapshot.day)
    rescue_dates = {regn: event.day for regn, event in events.items() if not event.freezes_funds}
    flag_rows = find_raised_flags(snapshot, snapshot.absences, rescue_dates)
    flag_rows = flag_rows[flag_rows.current]
    if flag_rows.empty:
        return {}
    current_licences = iter_licence_types(snapshot.banks, flag_rows.assign(date=pd.Timestamp(snapshot.day)))
    is_expired = (snapshot.last_filing_dates.max() - flag_rows.date).dt.days > UNREPORTED_FIGURE_EXPIRY_DAYS
    flags = defaultdict(list)
    for row, (_, licence) in zip(
        flag_rows.assign(old=flag_rows.old | is_expired).to_dict("records"), current_licences, strict=True
    ):
        if not is_ratio_required(row["code"].removesuffix("_breach"), licence):
            continue  # the bank now has a basic licence, so no later observation can clear the flag
        p_3m = 0.0 if row["old"] else compute_flag_pd(row["code"], hazard_ratios, monthly_rate)
        value = None if np.isnan(row["value"]) else row["value"]
        since, observed_on = row["since"].date(), row["date"].date()
        flags[row["regn"]].append(
            Flag(row["code"], since, value, row["old"], p_3m, observed_on, row["is_left_censored"])
        )
    return {regn: tuple(bank_flags) for regn, bank_flags in flags.items()}


def compute_flag_pd(code: str, hazard_ratios: Mapping[str, float], monthly_rate: float) -> float:
    """Return the 3-month PD that a new flag with `code` implies at the sector's `monthly_rate`."""
    return 1 - math.exp(-HORIZONS[0] * monthly_rate * hazard_ratios.get(code, PRIOR_HAZARD_RATIO))


def find_raised_flags(
    snapshot: PointInTimeSnapshot, absences: pd.DataFrame, rescue_dates: Mapping[int, date] = frozendict()
) -> pd.DataFrame:
    """Return a row per bank, report date and raised flag: code, value, since, is_left_censored, old and current.

    The state during a gap between observations is unknown, so a breach after a gap starts a new flag. The exception
    is a capital shortfall more than `OLD_FLAG_MONTHS` into a rescue, which `rescue_dates` gives by regn. That is new
    only if the previous observation was compliant.
    """
    rows = _build_observations(snapshot, absences)
    codes, regns, dates, is_raised = (rows[name].to_numpy() for name in ("code", "regn", "date", "raised"))
    is_first_observation = (regns != np.roll(regns, 1)) | (codes != np.roll(codes, 1)) | (np.arange(len(rows)) == 0)
    current_until = add_months(rows.date, _get_periods(snapshot, rows.regn, rows.date) - 1).to_numpy()
    is_capital_breach = rows.code.isin([f"{ratio}_breach" for ratio in CAPITAL_RATIOS]).to_numpy()
    forbearance_starts = pd.Series(rescue_dates, dtype="datetime64[us]") + pd.DateOffset(months=OLD_FLAG_MONTHS)
    is_forborne = (is_capital_breach | (codes == "negative_capital")) & (
        dates >= forbearance_starts.reindex(regns).to_numpy()
    )
    is_continued = (codes == "missed_filing") | (is_forborne & np.roll(is_raised, 1))
    follows_gap = is_first_observation | (
        (dates - np.roll(current_until, 1) > np.timedelta64(MAX_FILING_AGE_DAYS, "D")) & ~is_continued
    )
    start_indices = find_last_true_indices(follows_gap | (is_raised != np.roll(is_raised, 1)))
    is_left_censored, months = follows_gap[start_indices], to_month_index(rows.date)
    is_old = (months - months[start_indices] >= OLD_FLAG_MONTHS) | (is_forborne & is_first_observation)[start_indices]
    # A capital ratio that is first disclosed while capital has long been negative is not a new breach.
    filing_keys = regns * 10_000 + months
    is_long_insolvent = np.isin(filing_keys, filing_keys[(codes == "negative_capital") & is_raised & is_old])
    return rows.drop(columns="raised").assign(
        since=dates[start_indices],
        is_left_censored=is_left_censored,
        old=is_old | (is_capital_breach & is_left_censored & is_long_insolvent),
        current=np.roll(is_first_observation, -1),
    )[is_raised]


def find_banks_with_stale_forms(snapshot: PointInTimeSnapshot) -> set[int]:
    """Return the regns whose capital, N1.0, N3 or account detail stopped within a year while they still filed."""
    rows, banks = snapshot.indicators, snapshot.licensed_banks
    grace_days = {"net_assets": 0} | dict.fromkeys(("capital", "n1", "n3"), _LATE_FORM_DAYS)
    observation_dates = pd.DataFrame({column: rows.date.where(rows[column].notna()) for column in grace_days})
    last_observed = observation_dates.groupby(rows.regn).max().reindex(banks.index).to_numpy("datetime64[us]")
    lag_days = (banks.date.to_numpy()[:, None] - last_observed) / np.timedelta64(1, "D")
    is_stale = (lag_days > list(grace_days.values())) & (lag_days <= UNREPORTED_FIGURE_EXPIRY_DAYS)
    return set(banks.index[is_stale.any(axis=1)].tolist())


def summarise_flag_outcomes(snapshot: PointInTimeSnapshot, rows: pd.DataFrame) -> pd.DataFrame:
    """Return banks, bank_months, and the `revoked` and `expected` 3-month counts, indexed by flag code and `old`.

    `rows` are the survival outcomes of all filings, which give the sector hazard behind `expected`. Historical data has
    no absences confirmed by the CBR, so a month that a licensed bank skipped is used as a proxy.
    """
    sector_totals = _censor_at_first_horizon(rows).groupby("date")[["revoked", "months"]].sum()
    flag_rows = find_raised_flags(snapshot, _find_skipped_months(snapshot))
    flag_outcomes = _censor_at_first_horizon(compute_survival_outcomes(snapshot, flag_rows)).join(
        flag_rows[["code", "old"]]
    )
    hazard = (sector_totals.revoked / sector_totals.months).reindex(flag_outcomes.date).to_numpy()
    flag_outcomes["expected"] = np.nan_to_num(flag_outcomes.months * hazard)
    return flag_outcomes.groupby(["code", "old"]).agg(
        banks=("regn", "nunique"),
        bank_months=("regn", "size"),
        revoked=("revoked", "sum"),
        expected=("expected", "sum"),
    )


def estimate_flag_hazard_ratios(snapshot: PointInTimeSnapshot, rows: pd.DataFrame) -> dict[str, float]:
    """Estimate each new flag's hazard ratio to the sector, shrunk towards `PRIOR_HAZARD_RATIO`."""
    summary = summarise_flag_outcomes(snapshot, rows).reset_index()
    new_flags = summary[~summary.old].set_index("code")
    hazard_ratios = (new_flags.revoked + _PRIOR_REVOCATIONS) / (
        new_flags.expected + _PRIOR_REVOCATIONS / PRIOR_HAZARD_RATIO
    )
    return {str(code): float(hazard_ratio) for code, hazard_ratio in hazard_ratios.items()}


def _censor_at_first_horizon(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(revoked=rows.revoked & (rows.months <= HORIZONS[0]), months=rows.months.clip(upper=HORIZONS[0]))


def _build_observations(snapshot: PointInTimeSnapshot, absences: pd.DataFrame) -> pd.DataFrame:
    """Return code, regn, date, value and raised for the banks that ever raised a flag, grouped by code and regn."""
    regns, dates, parts = snapshot.indicators.regn.to_numpy(), snapshot.indicators.date.to_numpy(), []
    for code, values, is_raised in _iter_flag_tests(snapshot):
        mask = ~np.isnan(values) & np.isin(regns, regns[is_raised])
        parts.append((np.full(mask.sum(), code), regns[mask], dates[mask], values[mask], is_raised[mask]))
    columns = map(np.concatenate, zip(*parts, strict=True))
    observations = pd.DataFrame(dict(zip(("code", "regn", "date", "value", "raised"), columns, strict=True)))
    if absences.empty:
        return observations
    missed_filings = _build_missed_filing_observations(snapshot, absences).assign(code="missed_filing")
    return pd.concat([observations, missed_filings], ignore_index=True)


def _iter_flag_tests(snapshot: PointInTimeSnapshot) -> Iterator[tuple[str, FloatArray, BoolArray]]:
    """Yield each flag code with the tested value of each row of `snapshot.indicators`, and whether it is raised."""
    rows = snapshot.indicators
    regns, dates, capital, equity = (rows[name].to_numpy() for name in ("regn", "date", "capital", "book_equity"))
    # Book equity is the fallback only once form 123 is stale, or the flag would flap between the two sources. It is
    # often the higher of them, so for a year it cannot clear a flag that form 123 raised.
    last_indices = find_last_true_indices(~np.isnan(capital))
    last_capital = np.where(regns[last_indices] == regns, capital[last_indices], np.nan)
    precedence_days = np.where((last_capital < 0) & (equity >= 0), UNREPORTED_FIGURE_EXPIRY_DAYS, MAX_FILING_AGE_DAYS)
    is_recent = ~np.isnan(last_capital) & ((dates - dates[last_indices]) / np.timedelta64(1, "D") <= precedence_days)
    confirms_deficit = (last_capital < 0) & (equity < 0)  # a gap would restart the flag
    capital = np.where(np.isnan(capital) & (confirms_deficit | ~is_recent), equity, capital)
    yield "negative_capital", capital, capital < 0

    is_bank = ~np.isin(regns, snapshot.non_banks)
    for ratio in RATIO_COLUMNS:
        values = np.where(is_bank | (ratio in NON_BANK_RATIOS), rows[ratio], np.nan)
        yield f"{ratio}_breach", values, _find_breaches(snapshot, ratio, values)

    unpaid_share = rows[list(UNPAID_COLUMNS)].sum(axis=1, min_count=1) / rows.net_assets.where(rows.net_assets > 0)
    yield "unpaid_obligations", unpaid_share.to_numpy(), unpaid_share.to_numpy() > UNPAID_SHARE_THRESHOLD


def _find_breaches(snapshot: PointInTimeSnapshot, ratio: str, values: FloatArray) -> BoolArray:
    """Return the mask of the `values` of `ratio`, one per row of `snapshot.indicators`, that are outside its limit."""
    highest_minimum = max(get_minimum_ratio(ratio, day) or 0 for day in (date.min, date.max))
    is_breach = (values < highest_minimum) | (values > (get_maximum_ratio(ratio) or math.inf))
    if len(candidates := np.flatnonzero(is_breach)):
        licences = iter_licence_types(snapshot.banks, snapshot.indicators.take(candidates))
        is_breach[candidates] = [
            value < (get_minimum_ratio(ratio, day, licence) or -math.inf)
            or value > (get_maximum_ratio(ratio, licence) or math.inf)
            for value, (day, licence) in zip(values[candidates].tolist(), licences, strict=True)
        ]
    return is_breach


def _build_missed_filing_observations(snapshot: PointInTimeSnapshot, absences: pd.DataFrame) -> pd.DataFrame:
    """Return filings and `absences` as observations.

    An absence counts only if an earlier filing exists, the next one is due, and the sector has no data gap.
    """
    filings = snapshot.indicators.loc[
        snapshot.indicators.net_assets.notna() | snapshot.indicators.disclosure.notna(), ["regn", "date"]
    ]
    observations = pd.concat(
        [filings[filings.regn.isin(absences.regn)].assign(raised=False), absences.assign(raised=True)]
    )
    observations = observations[["regn", "date", "raised"]].sort_values(["regn", "date"], ignore_index=True)
    last_filed = observations.date.mask(observations.raised).groupby(observations.regn).ffill()
    due_dates = add_months(last_filed, _get_periods(snapshot, observations.regn, last_filed))
    is_missed = (observations.date >= due_dates) & due_dates.isin(_find_dates_without_data_gap(snapshot, filings))
    return observations[~observations.raised | is_missed].assign(value=np.nan)


def _get_periods(snapshot: PointInTimeSnapshot, regns: pd.Series[int], dates: pd.Series[pd.Timestamp]) -> IntArray:
    return get_filing_periods(snapshot.filing_periods, np.asarray(regns, np.int64), dates)


def _find_dates_without_data_gap(snapshot: PointInTimeSnapshot, filings: pd.DataFrame) -> pd.Index:
    """Return the report dates for which nearly every filing that was due arrived. The other dates are data gaps."""
    month_indices, periods = to_month_index(filings.date), _get_periods(snapshot, filings.regn, filings.date)
    keys = filings.regn.to_numpy() * 10_000 + month_indices
    has_next_filing = pd.Series(np.isin(keys + periods, keys), filings.index)
    closed_on = snapshot.closures.set_index("regn").date.reindex(filings.regn).to_numpy()
    closed_soon_after = (closed_on - filings.date).dt.days <= MAX_FILING_AGE_DAYS
    counts = (
        pd.DataFrame({"filed": has_next_filing, "stopped": ~has_next_filing & ~closed_soon_after})
        .groupby(add_months(filings.date, periods))
        .sum()
    )
    has_few_dropouts = counts.stopped <= np.maximum(GAP_BANK_COUNT, GAP_SHARE * counts.filed)
    due_dates: pd.Index = counts[has_few_dropouts & (counts.filed > counts.stopped)].index
    return due_dates


def _find_skipped_months(snapshot: PointInTimeSnapshot) -> pd.DataFrame:
    """Return the report dates on which a due filing is missing, and the absences confirmed by the CBR."""
    filings = pd.concat([snapshot.indicators[["regn", "date"]], snapshot.quarantined[["regn", "date"]]])
    next_months = filings.assign(
        date=add_months(filings.date, _get_periods(snapshot, filings.regn, filings.date)).to_numpy()
    )
    skipped = next_months[~pd.MultiIndex.from_frame(next_months).isin(pd.MultiIndex.from_frame(filings))]
    return pd.concat([skipped, snapshot.absences]).drop_duplicates(ignore_index=True)
