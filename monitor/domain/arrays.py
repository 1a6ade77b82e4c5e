"""NumPy array type aliases, and array functions that are much faster than their pandas or NumPy equivalents."""

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]


def find_last_true_indices(mask: BoolArray) -> IntArray:
    """Return for each position the index of the last true entry of `mask` at or before it, or 0 if there is none."""
    return np.maximum.accumulate(np.where(mask, np.arange(len(mask)), 0))


def compute_nan_median(values: FloatArray, min_count: int, default: float, axis: int = 0) -> FloatArray:
    """Return the median of the non-NaN `values` along `axis`, or `default` where there are fewer than `min_count`.

    `np.nanmedian` is ten times slower.
    """
    sorted_values, non_nan_count = np.sort(values, axis), (~np.isnan(values)).sum(axis, keepdims=True)
    middle_sum = np.take_along_axis(sorted_values, (non_nan_count - 1) // 2, axis) + np.take_along_axis(
        sorted_values, non_nan_count // 2, axis
    )
    return np.asarray(np.where(non_nan_count >= min_count, middle_sum / 2, default).squeeze(axis))
