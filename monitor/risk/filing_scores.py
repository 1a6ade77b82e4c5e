"""Score filings with a model, and smooth each bank's log hazard over its recent filings.

Smoothing reads only filings, never stored scores, so a replay or a backtest gives what the daemon gave.
"""

from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from monitor.domain.arrays import FloatArray, IntArray
from monitor.domain.history import PointInTimeSnapshot
from monitor.risk.features import LOOKBACK_MONTHS, compute_features
from monitor.risk.grid import to_month_index
from monitor.risk.model import Model
from monitor.risk.support_adjustments import build_covariates

SMOOTHING_MONTHS = 6
_LATEST_FILING_WEIGHT = 0.3
_FULL_HISTORY_FILINGS = 5  # the single-filing score weighs a half with one earlier filing, and nothing with this many
MAX_SMOOTHING_DISCOUNT = 0.45  # in log hazard: smoothing leaves at least 64% of the latest filing's hazard


@dataclass(frozen=True)
class FilingScores:
    """The inputs of `Model.predict_pd`, with one row per filing."""

    features: pd.DataFrame
    covariates: pd.DataFrame
    log_hazards: FloatArray  # smoothed, of shape (rows, intervals)


class _UnsmoothedScores(NamedTuple):
    model: Model
    features: pd.DataFrame  # indexed by filing key
    log_hazards: FloatArray


# The watchlist, the trend charts and a stress test score overlapping windows of one snapshot.
_scores_by_snapshot: WeakKeyDictionary[PointInTimeSnapshot, _UnsmoothedScores] = WeakKeyDictionary()


def score_filings(snapshot: PointInTimeSnapshot, model: Model, rows: pd.DataFrame) -> FilingScores:
    """Score `rows` (regn and date of usable filings, and as_of) from their own and the preceding filings."""
    window_keys = _compute_filing_keys(rows) - np.arange(SMOOTHING_MONTHS)[:, None]
    scores = _get_unsmoothed_scores(snapshot, model, window_keys)
    window_indices = scores.features.index.get_indexer(pd.Index(window_keys.ravel())).reshape(window_keys.shape)
    windows = np.where(window_indices[..., None] < 0, np.nan, scores.log_hazards[window_indices])
    features = scores.features.iloc[window_indices[0]].set_axis(rows.index)
    covariates = build_covariates(snapshot, rows).assign(capital_deficit=(-features.capital).clip(0, 1).fillna(0))
    return FilingScores(features, covariates, smooth_log_hazards(windows))


def _get_unsmoothed_scores(snapshot: PointInTimeSnapshot, model: Model, filing_keys: IntArray) -> _UnsmoothedScores:
    """Return scores that include every usable filing in `filing_keys`, computing only those that are not cached."""
    filings = snapshot.balance_sheets.loc[snapshot.balance_sheets.usable, ["regn", "date"]]
    usable_keys, cached = _compute_filing_keys(filings), _scores_by_snapshot.get(snapshot)
    cached = cached if cached and cached.model is model else None
    is_new = np.isin(usable_keys, filing_keys) & ~np.isin(usable_keys, cached.features.index if cached else [])
    if cached and not is_new.any():
        return cached
    features = compute_features(snapshot, filings[is_new]).set_axis(pd.Index(usable_keys[is_new]))
    lookback_keys = usable_keys[is_new] - np.arange(1, LOOKBACK_MONTHS + 1)[:, None]
    log_hazards = _predict_log_hazards(model, features, np.isin(lookback_keys, usable_keys).sum(axis=0))
    if cached:
        features, log_hazards = pd.concat([cached.features, features]), np.vstack([cached.log_hazards, log_hazards])
    scores = _scores_by_snapshot[snapshot] = _UnsmoothedScores(model, features, log_hazards)
    return scores


def _predict_log_hazards(model: Model, features: pd.DataFrame, earlier_filing_counts: IntArray) -> FloatArray:
    """Predict log hazards, blending in the single-filing score while a short history makes the dynamics noisy."""
    log_hazards = model.predict_log_hazards(features)
    weights = 1 / 2 * (_FULL_HISTORY_FILINGS - earlier_filing_counts) / (_FULL_HISTORY_FILINGS - 1)
    is_short = (weights > 0) & (earlier_filing_counts > 0)
    single_filing_log_hazards = model.predict_log_hazards(features[is_short], use_history=False)
    log_hazards[is_short] += weights[is_short, None] * (single_filing_log_hazards - log_hazards[is_short])
    return log_hazards


def smooth_log_hazards(windows: FloatArray) -> FloatArray:
    """Return the exponential moving average of `windows` along axis 0, which has lag 0 first and NaN for no filing.

    The average never trails a filing by more than `MAX_SMOOTHING_DISCOUNT`. So a sharp deterioration shows at once,
    and a recovery takes months.
    """
    smoothed = windows[-1]
    for latest in windows[-2::-1]:
        average = smoothed + _LATEST_FILING_WEIGHT * (latest - smoothed)
        smoothed = np.where(
            np.isnan(average), np.fmax(smoothed, latest), np.maximum(average, latest - MAX_SMOOTHING_DISCOUNT)
        )
    return np.asarray(smoothed)


def _compute_filing_keys(rows: pd.DataFrame) -> IntArray:
    """Return integers that identify (regn, month), and that are consecutive for a bank's consecutive months."""
    return np.asarray(rows.regn.to_numpy() * 10_000 + to_month_index(rows.date))
