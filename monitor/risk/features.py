"""Model features: the ratios of a filing, and the balance sheet's dynamics over the preceding twelve months.

Features use only columns of the reduced forms. They are invariant to inflation and to the number of banks, except those
that compare capital with its legal minimum. A feature code is `measure` or `measure.aggregation`.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from monitor.domain.arrays import BoolArray, FloatArray, IntArray
from monitor.domain.history import PointInTimeSnapshot
from monitor.risk.grid import GRID_COLUMNS, FilingGrid, build_filing_grid, to_month_index
from monitor.risk.mergers import find_mergers, get_pro_forma_windows
from monitor.risk.regulatory_minimums import REGULATORY_RATIOS, get_minimum_capital

LOOKBACK_MONTHS = 12
INCREASING, DECREASING, UNCONSTRAINED = 1, -1, 0  # monotone constraint: the risk as the feature rises

_HISTORY_INDEX_CODES = ("unusual", "draining", "unsteady")
_REFERENCE_BANK_COUNT = 30  # size is relative to the largest banks, so small banks' exits do not shift it
_BATCH_SIZE = 4000  # rows per batch, so that the windows fit in the CPU cache
_MAX_CAPITAL_TO_MINIMUM = 5  # above this cap, the ratio only measures size
_MIN_GROWTH_BASE_SHARE = 0.002  # share of assets at which amounts are floored before computing growth


@dataclass(frozen=True)
class Feature:
    code: str
    topic: str  # a bank gets at most one reason per topic
    direction: int
    values: FloatArray


def compute_features(
    snapshot: PointInTimeSnapshot,
    rows: pd.DataFrame,
    adjust_windows: Callable[[dict[str, FloatArray], pd.DataFrame], dict[str, FloatArray]] | None = None,
) -> pd.DataFrame:
    """Compute the features of `rows` (regn and date of usable filings), on their index and without look-ahead.

    `adjust_windows` maps the filed windows of a batch of `rows` to the windows to use, as a stress test does.
    """
    grid = build_filing_grid(snapshot.balance_sheets, int(to_month_index(rows.date).min()) - LOOKBACK_MONTHS)
    reference_assets, capital_minimums = (
        _compute_reference_assets(grid)[grid.get_cell_indices(rows)[0]],
        _get_minimum_capitals(snapshot, rows),
    )
    values, mergers = np.empty((len(rows), len(FEATURES)), np.float32), find_mergers(snapshot)
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = slice(start, start + _BATCH_SIZE)
        windows = get_pro_forma_windows(grid, mergers, rows.iloc[batch], LOOKBACK_MONTHS)
        series = _build_balance_series(
            adjust_windows(windows, rows.iloc[batch]) if adjust_windows else windows,
            to_month_index(rows.date.iloc[batch]),
        )
        values[batch] = np.transpose(
            [
                feature.values
                for feature in _compute_batch_features(series, reference_assets[batch], capital_minimums[batch])
            ]
        )
    values[~np.isfinite(values)] = np.nan
    return pd.DataFrame(values, rows.index, list(FEATURES), copy=False)


def build_filed_series(
    snapshot: PointInTimeSnapshot, rows: pd.DataFrame
) -> tuple[dict[str, FloatArray], dict[str, FloatArray]]:
    """Return the amounts of `rows` as filed, not pro forma, and their monthly flows, of shape (lag in months, rows)."""
    months = to_month_index(rows.date)
    grid = build_filing_grid(snapshot.balance_sheets, int(months.min()) - LOOKBACK_MONTHS)
    windows = grid.get_windows(rows, LOOKBACK_MONTHS)
    series = _build_balance_series(windows, months) | {"regulatory_capital": windows["capital"]}
    return series, {name: flow for name, (_, _, flow) in _compute_monthly_flows(series).items()}


def has_history(features: pd.DataFrame) -> BoolArray:
    """Return a mask of the rows with at least one month-on-month change in the lookback window."""
    return features["net_assets.growth12"].notna().to_numpy()


def _compute_reference_assets(grid: FilingGrid) -> FloatArray:
    """Return each month's geometric mean assets of the largest banks. Late filers' assets are forward-filled."""
    assets = pd.DataFrame(grid.columns["net_assets"]).ffill(limit=3).fillna(0).to_numpy()
    largest_assets = np.sort(assets, axis=1)[:, -_REFERENCE_BANK_COUNT:]
    is_whole_sector = (assets > 0).sum(axis=1) >= 2 * _REFERENCE_BANK_COUNT
    return np.asarray(np.where(is_whole_sector, np.exp(np.log(largest_assets.clip(1)).mean(axis=1)), np.nan))


def _get_minimum_capitals(snapshot: PointInTimeSnapshot, rows: pd.DataFrame) -> FloatArray:
    """Return the lowest legal minimum capital of any licence type for each of `rows`, or NaN for a non-bank.

    The licence type would leak the label, because only surviving banks' registry records have it.
    """
    minimums = rows.date.map({day: get_minimum_capital(day.date()) for day in rows.date.drop_duplicates()})
    return np.where(rows.regn.isin(snapshot.non_banks), np.nan, minimums)


def _build_balance_series(windows: dict[str, FloatArray], month_indices: IntArray) -> dict[str, FloatArray]:
    """Return `windows` and the amounts derived from them, each of shape (lag in months, rows)."""
    series = dict(windows)
    series["near_cash"] = series["liquid_assets"] + series["interbank_lent"]
    series["client_loans"] = series["corporate_loans"] + series["retail_loans"]
    series["corporate_funds"] = series["corporate_accounts"] + series["corporate_deposits"]
    series["other_assets"] = (
        series["net_assets"] - series["liquid_assets"] - series["securities"] - series["loans"] - series["fixed_assets"]
    )
    series["other_loans"] = series["loans"] - series["client_loans"] - series["interbank_lent"]
    for name in ("overdue", "loan_coverage"):
        series[name] = np.where(series["client_loans"] == 0, 0, series[f"{name}_pct"].clip(0, 100) / 100)
    series["overdue_loans"] = series["overdue"] * series["client_loans"]
    series["capital"] = _select_capital_series(series)
    for name in REGULATORY_RATIOS:
        series[name] = _forward_fill_late_forms(series[name]) / 100
    series["months_of_profit"] = (
        month_indices - np.arange(LOOKBACK_MONTHS + 1)[:, None] - 1
    ) % 12 + 1.0  # year-to-date profit resets
    return series


def _select_capital_series(series: dict[str, FloatArray]) -> FloatArray:
    """Select capital. Precedence: regulatory capital, book equity, assets less known liabilities.

    Regulatory capital may lag form 101 by two months. Each row uses one source for its whole window, so that a change
    of source never appears as a loss.
    """
    liabilities = np.nansum([series[name] for name in ("interbank_borrowed", "bonds_issued", "bills_issued")], axis=0)
    capital = series["net_assets"] - series["client_funds"] - series["provisions"] - liabilities
    for preferred_source in (series["book_equity"], _forward_fill_late_forms(series["capital"])):
        capital = np.where(np.isnan(preferred_source[0]), capital, preferred_source)
    return np.asarray(capital)


def _forward_fill_late_forms(values: FloatArray) -> FloatArray:
    """Forward-fill the latest two months, because forms 123 and 135 may arrive two months after form 101."""
    values = values.copy()
    for month in (1, 0):
        values[month] = np.where(np.isnan(values[month]), values[month + 1], values[month])
    return values


def _compute_batch_features(
    series: dict[str, FloatArray], reference_assets: FloatArray, capital_minimum: FloatArray
) -> list[Feature]:
    with np.errstate(all="ignore"):
        return [
            *_iter_ratio_features(series, reference_assets, capital_minimum),
            *_iter_growth_features(series),
            *_iter_flow_features(series),
            *_iter_composition_features(series),
        ]


def _iter_ratio_features(
    series: dict[str, FloatArray], reference_assets: FloatArray, capital_minimum: FloatArray
) -> Iterator[Feature]:
    """Yield the current ratios, and the 12-month averages of some of them."""
    assets, capital = series["net_assets"], series["capital"]

    def compute_ratio(amount: FloatArray, base: FloatArray) -> FloatArray:
        return amount / np.maximum(base, 0.01 * assets)

    liquid_reserve = series["near_cash"] + series["securities"] - series["bills_held"] - series["interbank_borrowed"]
    opaque_assets = series["corporate_loans"] + series["other_assets"] + series["bills_held"]
    absolute_capital = np.abs(capital)  # so that a large deficit is not treated as near-zero capital
    averaged_ratios = {
        "liquid_assets": ("liquidity", DECREASING, series["liquid_assets"] / assets),
        "liquid_reserve": ("liquidity", DECREASING, liquid_reserve / assets),
        "interbank_lent": ("interbank", DECREASING, series["interbank_lent"] / assets),
        "interbank_borrowed": ("interbank", DECREASING, series["interbank_borrowed"] / assets),
        "other_assets": ("other assets", INCREASING, series["other_assets"] / assets),
    }
    ratios = averaged_ratios | {
        "near_cash": ("liquidity", DECREASING, series["near_cash"] / assets),
        "near_cash_to_funds": ("liquidity", DECREASING, compute_ratio(series["near_cash"], series["client_funds"])),
        "liquid_to_funds": ("liquidity", DECREASING, compute_ratio(series["liquid_assets"], series["client_funds"])),
        "interbank_share": ("interbank", DECREASING, compute_ratio(series["interbank_lent"], series["near_cash"])),
        "opaque_assets": ("other assets", INCREASING, opaque_assets / assets),
        "corporate_loans": ("lending", INCREASING, series["corporate_loans"] / assets),
        "corporate_loans_to_capital": (
            "lending",
            INCREASING,
            compute_ratio(series["corporate_loans"], absolute_capital),
        ),
        "deposits_in_loans": ("lending", INCREASING, series["retail_deposits"] * series["corporate_loans"] / assets**2),
        "corporate_accounts": ("funding", UNCONSTRAINED, series["corporate_accounts"] / assets),
        "corporate_deposits": ("funding", DECREASING, series["corporate_deposits"] / assets),
        "retail_deposits": ("funding", UNCONSTRAINED, series["retail_deposits"] / assets),
        "retail_deposits_to_capital": (
            "funding",
            INCREASING,
            compute_ratio(series["retail_deposits"], absolute_capital),
        ),
        "profit": (
            "earnings",
            DECREASING,
            series["pretax_profit"] / assets * 12 / np.maximum(series["months_of_profit"], 3),
        ),
        "capital": ("capital", UNCONSTRAINED, capital / assets),
        "capital_to_minimum": ("capital", DECREASING, np.minimum(capital / capital_minimum, _MAX_CAPITAL_TO_MINIMUM)),
        "spare_capital": (
            "capital",
            DECREASING,
            compute_ratio(capital - capital_minimum, opaque_assets + series["retail_loans"]),
        ),
        "capital_to_risk": (
            "capital",
            DECREASING,
            compute_ratio(capital, assets - series["near_cash"] - series["provisions"]),
        ),
        "provisions_to_capital": ("provisions", INCREASING, compute_ratio(series["provisions"], absolute_capital)),
        "loan_coverage": ("provisions", UNCONSTRAINED, series["loan_coverage"]),
        "overdue": ("overdue", UNCONSTRAINED, series["overdue"]),
        "overdue_to_provisions": ("overdue", DECREASING, compute_ratio(series["overdue_loans"], series["provisions"])),
        "n1": ("capital", DECREASING, series["n1"]),
        "n2": ("liquidity", DECREASING, series["n2"]),
        "n3": ("liquidity", DECREASING, series["n3"]),
        "size": ("size", DECREASING, assets / reference_assets),
    }
    for code, (topic, direction, ratio) in ratios.items():
        yield Feature(code, topic, direction, ratio[0])
    for code, (topic, direction, ratio) in averaged_ratios.items():
        yield Feature(f"{code}.average", topic, direction, _compute_nanmean(ratio[:12]))


_GROWTH_MEASURES = {
    "net_assets": ("size", UNCONSTRAINED),
    "capital": ("capital", DECREASING),
    "liquid_assets": ("liquidity", DECREASING),
    "near_cash": ("liquidity", DECREASING),
    "corporate_loans": ("lending", UNCONSTRAINED),
    "retail_loans": ("lending", UNCONSTRAINED),
    "corporate_accounts": ("funding", DECREASING),
    "corporate_funds": ("funding", DECREASING),
    "retail_deposits": ("funding", UNCONSTRAINED),
    "client_funds": ("funding", DECREASING),
    "provisions": ("provisions", INCREASING),
    "overdue_loans": ("overdue", UNCONSTRAINED),
    "other_assets": ("other assets", INCREASING),
    "securities": ("other assets", UNCONSTRAINED),
    "fixed_assets": ("other assets", UNCONSTRAINED),
}


def _iter_growth_features(series: dict[str, FloatArray]) -> Iterator[Feature]:
    """Yield each amount's growth rates and volatility, and three composite indices. Means skip missing months."""
    minimum_base, z_scores, volatilities = _MIN_GROWTH_BASE_SHARE * series["net_assets"][0], {}, {}
    for name, (topic, direction) in _GROWTH_MEASURES.items():
        log_amount = np.log(np.maximum(series[name], minimum_base))
        growth = _compute_monthly_change(log_amount)
        for months in (1, 3, 12):
            yield Feature(f"{name}.growth{months}", topic, direction, np.expm1(_compute_nanmean(growth[:months])))
        volatilities[name] = _compute_nanmean(np.abs(growth[:6]))
        yield Feature(f"{name}.swing", topic, INCREASING, volatilities[name])
        mean_log_amount = _compute_nanmean(log_amount[1:])
        z_scores[name] = (log_amount[0] - mean_log_amount) / (
            np.sqrt(_compute_nanmean((log_amount[1:] - mean_log_amount) ** 2)) + 0.03
        )
    outflow_z_scores = np.array(
        [z_scores[name] for name in ("corporate_accounts", "near_cash", "client_funds", "capital")]
    )
    stable_measures = ("capital", "corporate_loans", "retail_loans", "provisions", "overdue_loans", "other_assets")
    yield Feature("unusual", "stability", INCREASING, _compute_nanmean(np.abs(list(z_scores.values())).clip(max=5)))
    yield Feature("draining", "funding", INCREASING, -_compute_nanmean(outflow_z_scores.clip(-4, 2)))
    yield Feature(
        "unsteady",
        "stability",
        INCREASING,
        np.exp(_compute_nanmean(np.log([volatilities[name] + 0.005 for name in stable_measures]))),
    )


def _compute_monthly_flows(series: dict[str, FloatArray]) -> dict[str, tuple[str, int, FloatArray]]:
    """Return the monthly changes in provisions, profit and capital. Provisions ordered by the CBR appear as a spike."""
    assets = series["net_assets"][:-1]
    capital_base = np.maximum(np.abs(series["capital"][:-1]), 0.01 * assets)
    profit = np.where(
        series["months_of_profit"][:-1] == 1,
        series["pretax_profit"][:-1],
        _compute_monthly_change(series["pretax_profit"]),
    )
    provision_charge = _compute_monthly_change(series["provisions"])
    return {
        "provisioning": ("provisions", INCREASING, provision_charge / capital_base),
        "coverage_change": ("provisions", INCREASING, _compute_monthly_change(series["loan_coverage"])),
        "monthly_profit": ("earnings", DECREASING, profit / capital_base),
        "profit_before_provisions": ("earnings", INCREASING, (profit + provision_charge) / assets),
        "outside_capital": (
            "capital",
            UNCONSTRAINED,
            (_compute_monthly_change(series["capital"]) - profit) / capital_base,
        ),
        "other_assets_change": ("other assets", INCREASING, _compute_monthly_change(series["other_assets"]) / assets),
        "overdue_change": ("overdue", UNCONSTRAINED, _compute_monthly_change(series["overdue"])),
    }


def _iter_flow_features(series: dict[str, FloatArray]) -> Iterator[Feature]:
    for name, (topic, direction, flow) in _compute_monthly_flows(series).items():
        for months in (1, 3, 12):
            yield Feature(f"{name}.mean{months}", topic, direction, _compute_nanmean(flow[:months]))
        yield Feature(f"{name}.highest", topic, INCREASING, np.fmax.reduce(flow))
        yield Feature(f"{name}.lowest", topic, DECREASING, np.fmin.reduce(flow))


def _iter_composition_features(series: dict[str, FloatArray]) -> Iterator[Feature]:
    """Yield the monthly turnover in balance sheet composition: the summed absolute changes in shares of assets."""
    lending_columns = ("corporate_loans", "retail_loans", "other_assets")
    column_groups = {
        "asset_shifts": (*lending_columns, "liquid_assets", "securities", "interbank_lent"),
        "loan_shifts": (*lending_columns, "fixed_assets", "bills_held", "other_loans"),
        "funding_shifts": (
            "interbank_borrowed",
            "corporate_accounts",
            "corporate_deposits",
            "retail_deposits",
            "bills_issued",
        ),
    }
    for name, columns in column_groups.items():
        share_turnover = np.sum(
            [np.abs(_compute_monthly_change(series[column] / series["net_assets"])) for column in columns], axis=0
        )
        for months in (1, 3, 12):
            yield Feature(f"{name}.mean{months}", "stability", INCREASING, _compute_nanmean(share_turnover[:months]))
        yield Feature(
            f"{name}.surge",
            "stability",
            INCREASING,
            share_turnover[0] / np.maximum(_compute_nanmean(share_turnover[1:]), 0.005),
        )


def _compute_monthly_change(values: FloatArray) -> FloatArray:
    return values[:-1] - values[1:]


def _compute_nanmean(values: FloatArray) -> FloatArray:
    """Return the mean along axis 0, which has at most 255 entries, ignoring NaN. An all-NaN column gives NaN."""
    is_observed = ~np.isnan(values)
    return np.asarray(np.where(is_observed, values, 0).sum(axis=0) / is_observed.sum(axis=0, dtype=np.uint8))


def _build_feature_catalogue() -> dict[str, Feature]:
    empty_window = np.empty((LOOKBACK_MONTHS + 1, 0))
    series = _build_balance_series(dict.fromkeys(GRID_COLUMNS, empty_window), np.empty(0, np.int64))
    return {feature.code: feature for feature in _compute_batch_features(series, empty_window[0], empty_window[0])}


FEATURES = _build_feature_catalogue()  # topic and direction by feature code, in model column order
# The features that need only one filing.
NO_HISTORY_FEATURES = [code for code in FEATURES if "." not in code and code not in _HISTORY_INDEX_CODES]
