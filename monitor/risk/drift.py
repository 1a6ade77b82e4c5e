"""Measure feature drift from the training data with the population stability index (PSI)."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from monitor.domain.arrays import FloatArray
from monitor.domain.assessment import DataQualityWarning, FeatureDrift

PSI_THRESHOLD = 0.25  # the conventional cut-off for a large PSI
_MAX_DRIFTED_SHARE = 0.25  # seasonality alone shifts many features, as in every January
_MISSING_SHARE_TOLERANCE = 0.25
_MIN_BANK_COUNT = 50  # in a smaller sample, noise alone gives a large PSI


@dataclass(frozen=True)
class FeatureProfile:
    """The distribution of one feature in the training data."""

    median: float
    missing_share: Annotated[float, Field(alias="missing")]
    bin_edges: Annotated[list[float], Field(alias="edges")]  # distinct quintiles
    bin_shares: Annotated[list[float], Field(alias="shares")]  # share of the non-missing values in each bin


def build_feature_profile(values: FloatArray) -> FeatureProfile:
    observed_values = np.sort(values[~np.isnan(values)]).astype(float)
    if not (count := len(observed_values)):
        return FeatureProfile(0.0, 1.0, [], [1.0])
    # `np.quantile` would partition the sorted values again.
    median, *quintiles = np.interp(np.array([0.5, 0.2, 0.4, 0.6, 0.8]) * (count - 1), np.arange(count), observed_values)
    bin_edges = np.unique(quintiles).tolist()
    return FeatureProfile(
        float(median), 1 - count / len(values), bin_edges, _compute_bin_shares(observed_values, bin_edges).tolist()
    )


def measure_drift(features: pd.DataFrame, profiles: dict[str, FeatureProfile]) -> tuple[FeatureDrift, ...]:
    drifts = []
    for (code, profile), values in zip(profiles.items(), features[list(profiles)].to_numpy(float).T, strict=True):
        observed_values = values[~np.isnan(values)]
        current_shares, training_shares = (
            _compute_bin_shares(observed_values, profile.bin_edges),
            np.array(profile.bin_shares),
        )
        psi = (
            float(((current_shares - training_shares) * np.log(current_shares / training_shares)).sum())
            if len(observed_values)
            else 0.0
        )
        drifts.append(FeatureDrift(code, psi, 1 - len(observed_values) / len(values), profile.missing_share))
    return tuple(drifts)


def build_drift_warnings(drifts: tuple[FeatureDrift, ...], bank_count: int) -> list[DataQualityWarning]:
    drifted_count = sum(drift.psi > PSI_THRESHOLD for drift in drifts)
    missing_count = sum(
        drift.missing_share > drift.training_missing_share + _MISSING_SHARE_TOLERANCE for drift in drifts
    )
    warnings = [DataQualityWarning("missing_inputs", {"inputs": missing_count})] if missing_count else []
    if bank_count >= _MIN_BANK_COUNT and drifted_count > _MAX_DRIFTED_SHARE * len(drifts):
        warnings.append(DataQualityWarning("drift", {"inputs": drifted_count}))
    return warnings


def _compute_bin_shares(observed_values: FloatArray, bin_edges: list[float]) -> FloatArray:
    counts = np.bincount(np.searchsorted(bin_edges, observed_values), minlength=len(bin_edges) + 1)
    return np.asarray(counts / max(len(observed_values), 1)).clip(0.005)  # an empty bin would make the PSI infinite
