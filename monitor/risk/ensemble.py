"""A NumPy predictor for trained trees.

It is faster than LightGBM's for trees this shallow, and importing LightGBM would take longer than a whole scoring.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field

from monitor.domain.arrays import FloatArray, IntArray

TREE_DEPTH = 4
LEAF_COUNT = 2**TREE_DEPTH
SPLIT_COUNT = LEAF_COUNT - 1
_BATCH_SIZE = 2048  # rows per batch, so that the working set fits in the CPU cache


@dataclass(frozen=True)
class TreeEnsemble:
    """Complete binary trees whose leaf values sum to a score. Node n has the children 2n + 1 and 2n + 2."""

    features: list[str]
    split_features: Annotated[list[list[int]], Field(alias="columns")]  # (trees, splits): index into `features`
    thresholds: list[list[float]]  # (trees, splits): a greater value takes the right branch
    # (trees, nodes): leaf value, or the mean over the node's training rows
    node_values: Annotated[list[list[float]], Field(alias="values")]

    def __post_init__(self) -> None:
        tree_count = len(self.node_values)
        shapes = [array.shape for array in self._arrays]
        if shapes != [(tree_count, SPLIT_COUNT), (tree_count, SPLIT_COUNT), (tree_count, SPLIT_COUNT + LEAF_COUNT)]:
            raise ValueError(f"split_features, thresholds and node_values have the invalid shapes {shapes}")

    def predict_scores(self, features: pd.DataFrame) -> FloatArray:
        """Return log-odds relative to the average bank. `features` must have no NaN."""
        leaf_values, scores = self._arrays[2][:, SPLIT_COUNT:], np.zeros(len(features))
        for batch, leaf_indices in self._iter_leaf_indices(features):
            batch_scores = scores[batch]
            for tree_values, tree_indices in zip(leaf_values, leaf_indices, strict=True):
                batch_scores += tree_values.take(tree_indices)
        return scores

    def compute_contributions(self, features: pd.DataFrame) -> pd.DataFrame:
        """Return path attributions in the shape of `features`.

        Each split on a row's decision path credits its feature with the change in node value.
        """
        split_features, _, node_values = self._arrays
        leaf_paths = (
            (np.arange(LEAF_COUNT, 2 * LEAF_COUNT)[:, None] >> np.arange(TREE_DEPTH, -1, -1)) - 1
        ).T  # (depth + 1, leaves)
        path_steps = [
            (split_features[:, parents].ravel(), (node_values[:, children] - node_values[:, parents]).ravel())
            for parents, children in pairwise(leaf_paths)
        ]
        contributions = np.zeros((len(features), len(self.features)))
        tree_offsets = np.arange(len(node_values))[:, None] * LEAF_COUNT
        for batch, tree_leaf_indices in self._iter_leaf_indices(features):
            batch_contributions, leaf_indices = contributions[batch].reshape(-1), tree_offsets + tree_leaf_indices
            row_offsets = np.arange(0, len(batch_contributions), len(self.features))
            for feature_indices, value_changes in path_steps:
                batch_contributions += np.bincount(
                    (feature_indices.take(leaf_indices) + row_offsets).ravel(),
                    value_changes.take(leaf_indices).ravel(),
                    len(batch_contributions),
                )
        return pd.DataFrame(contributions, features.index, self.features).reindex(
            columns=features.columns, fill_value=0
        )

    def _iter_leaf_indices(self, features: pd.DataFrame) -> Iterator[tuple[slice, NDArray[np.uint8]]]:
        """Yield each batch's row slice and the leaf indices within each tree, of shape (trees, rows).

        Evaluate each unique (feature, threshold) split once, and bit-pack the results. At each depth, the branch bits
        of the path so far select one node's result.
        """
        thresholds, split_indices = self._unique_splits
        values = features[self.features].to_numpy(np.float32)
        for start in range(0, len(values), _BATCH_SIZE):
            batch = np.ascontiguousarray(values[start : start + _BATCH_SIZE].T)
            split_bits = [np.packbits(row > limits, axis=1) for row, limits in zip(batch, thresholds, strict=True)]
            goes_right = np.concatenate(split_bits).take(split_indices, axis=0)
            leaf_indices = np.zeros((len(self.node_values), batch.shape[1]), np.uint8)
            path_bits: list[NDArray[np.uint8]] = []
            for depth in range(TREE_DEPTH):
                level_bits = goes_right[2**depth - 1 : 2 ** (depth + 1) - 1]
                for branch_bits in path_bits:
                    level_bits = (
                        level_bits[: len(level_bits) // 2] & ~branch_bits
                        | level_bits[len(level_bits) // 2 :] & branch_bits
                    )
                path_bits.append(level_bits[0])
                leaf_indices += leaf_indices + np.unpackbits(level_bits[0], axis=1, count=batch.shape[1])
            yield slice(start, start + _BATCH_SIZE), leaf_indices

    @cached_property
    def _arrays(self) -> tuple[IntArray, NDArray[np.float32], FloatArray]:
        return (
            np.array(self.split_features, np.int64),
            np.array(self.thresholds, np.float32),
            np.array(self.node_values, float),
        )

    @cached_property
    def _unique_splits(self) -> tuple[list[NDArray[np.float32]], IntArray]:
        """The unique thresholds of each feature, and each node's index into them all, of shape (splits, trees)."""
        split_features, thresholds, _ = self._arrays
        unique_pairs, split_indices = np.unique(split_features.T + 1j * thresholds.T, return_inverse=True)
        feature_starts = np.searchsorted(unique_pairs.real, np.arange(1, len(self.features)))
        return (
            np.split(unique_pairs.imag.astype(np.float32)[:, None], feature_starts),
            split_indices.reshape(SPLIT_COUNT, -1),
        )
