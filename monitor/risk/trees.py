"""Fit LightGBM ensembles that score a bank's exit risk relative to the average bank of its month.

The target decays with the time to the event: `exp(-months / decay_months)`. A right-censored row is weighted by the
observed share of that curve, so that the latest filings also contribute.
"""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from monitor.domain.arrays import FloatArray, IntArray
from monitor.lazy_imports import defer_reexports
from monitor.risk.ensemble import LEAF_COUNT, SPLIT_COUNT, TREE_DEPTH, TreeEnsemble
from monitor.risk.features import FEATURES
from monitor.risk.grid import to_month_index

# LightGBM imports four classes from these packages, which would load most of scikit-learn and SciPy in 0.6 s.
with defer_reexports("sklearn.model_selection", "sklearn.preprocessing"):
    import lightgbm as lgb

FOLD_COUNT = 8  # one booster per fold of banks; its out-of-fold scores are used for calibration
BOOSTING_ROUNDS = 120
LIGHTGBM_PARAMETERS = {
    "objective": "cross_entropy",
    "learning_rate": 0.11,
    "max_depth": TREE_DEPTH,
    "num_leaves": LEAF_COUNT,
    "min_data_in_leaf": 40,
    "lambda_l2": 20,
    "extra_trees": True,
    "feature_fraction": 0.2,
    "max_bin": 31,
    # One thread is deterministic across machines, and OpenMP's spin-waiting is slow under CPU contention.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbose": -1,
}
_MONOTONE_OVERRIDES = {"min_data_in_leaf": 20, "lambda_l2": 8, "feature_fraction": 0.3, "learning_rate": 0.09}
_NEGATIVE_SAMPLE_SIZE = 9000  # approximate number of negative rows sampled for each booster
# Sorting every row to find the bin edges would take longer than the boosting. The features are dense.
_DATASET_PARAMETERS = {"bin_construct_sample_cnt": 1000, "enable_bundle": False, "is_enable_sparse": False}
_NODE_VALUE_DECIMALS = 9  # keeps the stored model small, and a sum over 1,000 trees within 1e-6


def fit_ensemble(
    features: pd.DataFrame,
    rows: pd.DataFrame,
    decay_months: float,
    final_filing_weight: float = 0,
    *,
    is_unconstrained: bool = False,
) -> tuple[TreeEnsemble, FloatArray]:
    """Fit a `TreeEnsemble` on `features`, and return it with each row's out-of-fold score.

    `rows` are survival outcomes with covariates. Half of the boosters learn revocation, and half failure. Supported
    banks are excluded, because their filings hardly predict their outcome. A final filing, published after the event,
    has `final_filing_weight`.

    Unless `is_unconstrained`, every other booster has monotone constraints, which improve precision at the top of the
    ranking. Unconstrained boosters do better lower down, where implausibly good ratios are a signal.
    """
    values, folds, feature_codes = features.to_numpy(), _assign_folds(rows), list(features.columns)
    is_unsupported = (rows.backing == "").to_numpy()
    training_targets = []
    for has_event, durations in ((rows.revoked, rows.months), (rows.failed, rows.months_standing)):
        decay = np.exp(-durations.fillna(0).to_numpy() / decay_months)
        weight = np.select(
            [~is_unsupported | durations.isna(), durations == 0, has_event], [0, final_filing_weight, 1], 1 - decay
        )
        target = has_event.to_numpy() * decay
        training_targets.append((target, weight, _compute_monthly_log_odds(rows, target, weight)))
    monotone_parameters = _MONOTONE_OVERRIDES | {
        "monotone_constraints": [FEATURES[code].direction for code in feature_codes]
    }

    def fit_member(fold_index: int) -> TreeEnsemble:
        target, weight, offset = training_targets[fold_index // 2 % 2]
        is_training, is_negative = (folds != fold_index) & (weight > 0), target < 0.05
        sampling_rate = np.where(
            is_negative, min(_NEGATIVE_SAMPLE_SIZE / max((is_training & is_negative).sum(), 1), 1), 1
        )
        is_sampled = is_training & (
            np.random.default_rng([fold_index, round(decay_months)]).random(len(rows)) < sampling_rate
        )
        dataset = lgb.Dataset(
            values[is_sampled],
            target[is_sampled],
            weight=(weight / sampling_rate)[is_sampled],
            init_score=offset[is_sampled],
        )
        overrides = {} if is_unconstrained or fold_index % 2 else monotone_parameters
        parameters = LIGHTGBM_PARAMETERS | _DATASET_PARAMETERS | overrides | {"seed": fold_index}
        booster = lgb.train(parameters, dataset, BOOSTING_ROUNDS, keep_training_booster=True)
        return convert_booster(booster, feature_codes)

    # LightGBM releases the GIL. Each member has its own seed and one thread, so the worker count changes no result.
    with ThreadPoolExecutor(min(FOLD_COUNT, os.process_cpu_count() or 1)) as executor:
        members = list(executor.map(fit_member, range(FOLD_COUNT)))
    out_of_fold_scores = np.empty(len(rows))
    for fold_index, member in enumerate(members):
        out_of_fold_scores[folds == fold_index] = member.predict_scores(features[folds == fold_index])
    return average_ensembles(members), out_of_fold_scores


def average_ensembles(members: Sequence[TreeEnsemble]) -> TreeEnsemble:
    """Return the ensemble whose score is the mean of `members`, which must have the same features."""
    node_values = np.concatenate([member.node_values for member in members]) / len(members)
    return TreeEnsemble(
        members[0].features,
        [tree for member in members for tree in member.split_features],
        [tree for member in members for tree in member.thresholds],
        node_values.round(_NODE_VALUE_DECIMALS).tolist(),
    )


def convert_booster(booster: lgb.Booster, feature_codes: list[str]) -> TreeEnsemble:
    """Return an ensemble that takes the same branches as `booster` on every finite float32 input."""
    split_features, thresholds, node_values = zip(
        *(_flatten_tree(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]), strict=True
    )
    return TreeEnsemble(feature_codes, list(split_features), _floor_to_float32(np.array(thresholds)), list(node_values))


def _floor_to_float32(thresholds: FloatArray) -> list[list[float]]:
    """Round `thresholds` down to float32, and return the shortest decimals that identify the results.

    LightGBM's threshold is the float64 midpoint of two feature values. If those are adjacent in float32, rounding to
    nearest can return the upper one, which then takes the wrong branch.
    """
    nearest = thresholds.astype(np.float32)
    floored = np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
    decimals: list[list[float]] = floored.astype(str).astype(float).tolist()
    return decimals


def _flatten_tree(root: dict[str, Any]) -> tuple[list[int], list[float], list[float]]:
    """Flatten `root` to a complete tree's breadth-first (split features, thresholds, values).

    A leaf above the maximum depth is duplicated under a dummy split.
    """
    nodes = [root]
    for index in range(SPLIT_COUNT):
        nodes += [nodes[index].get(side, nodes[index]) for side in ("left_child", "right_child")]
    values = [node.get("leaf_value", 0) for node in nodes]
    counts = [node.get("leaf_count") or node.get("internal_count") or 1 for node in nodes]
    for index in reversed(range(SPLIT_COUNT)):
        left, right = 2 * index + 1, 2 * index + 2
        values[index] = (values[left] * counts[left] + values[right] * counts[right]) / (counts[left] + counts[right])
    return (
        [node.get("split_feature", 0) for node in nodes[:SPLIT_COUNT]],
        [node.get("threshold", 0.0) for node in nodes[:SPLIT_COUNT]],
        values,
    )


def _compute_monthly_log_odds(rows: pd.DataFrame, target: FloatArray, weight: FloatArray) -> FloatArray:
    """Return the log-odds of each row's smoothed monthly mean target: an offset that removes the period effect."""
    month_indices = np.unique(to_month_index(rows.as_of), return_inverse=True)[1]
    prior_row_count, overall_mean = 200, np.average(target, weights=weight)
    monthly_means = (np.bincount(month_indices, target * weight) + prior_row_count * overall_mean) / (
        np.bincount(month_indices, weight) + prior_row_count
    )
    return np.asarray(np.log(monthly_means / (1 - monthly_means))[month_indices])


def _assign_folds(rows: pd.DataFrame) -> IntArray:
    """Assign banks to folds round-robin, stratified by revocation and last filing date."""
    banks = rows.groupby("regn").agg(revoked=("revoked", "max"), last=("date", "max"))
    order = banks.sort_values(["revoked", "last", "regn"], ascending=False).index
    return np.asarray(order.get_indexer(pd.Index(rows.regn)) % FOLD_COUNT, np.int64)
