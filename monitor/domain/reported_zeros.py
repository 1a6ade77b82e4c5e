"""Distinguish a true zero from the zero that a source writes for an undisclosed or inapplicable figure."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from monitor.domain.arrays import BoolArray
from monitor.domain.columns import RATIO_COLUMNS

ZERO_AMBIGUOUS_COLUMNS = ("capital", *RATIO_COLUMNS)

# A zero ratio is true if the same filing has a positive value for one of these ratios: every institution that reports
# them must report that ratio too. A basic licence has no N1.1, N2 or N4, and a non-bank has only N1.0 and N15.
_IMPLYING_RATIOS = {
    "n1": ("n1_1", "n1_2", "n2", "n3", "n4", "n15"),
    "n1_1": ("n2", "n4"),
    "n1_2": ("n1_1", "n2", "n3", "n4"),
    "n2": ("n1_1", "n4"),
    "n3": ("n1_1", "n1_2", "n2", "n4"),
    "n4": ("n1_1", "n2"),
}
_MIN_N3 = 50  # below it, liquidity is so low that a zero N2 is plausible


def restore_true_zeros(rows: pd.DataFrame, is_reported_zero: Mapping[str, BoolArray]) -> pd.DataFrame:
    """Return `rows`, whose `ZERO_AMBIGUOUS_COLUMNS` have every zero masked, with the true zeros restored.

    `rows` are sorted by bank and date, and `is_reported_zero` has a mask of them for each ratio.
    """
    values = {ratio: rows[ratio].to_numpy() for ratio in RATIO_COLUMNS}
    is_true = {
        ratio: np.any([values[other] > 0 for other in others], axis=0) for ratio, others in _IMPLYING_RATIOS.items()
    }
    # The CBR floors capital ratios at zero. Form 123 may arrive two months after form 135.
    capital = rows.capital.fillna(rows.book_equity).fillna(rows.capital.groupby(rows.regn).ffill(limit=2))
    has_negative_capital = capital.to_numpy() < 0
    for ratio in ("n1", "n1_1", "n1_2"):
        is_true[ratio] |= has_negative_capital
    is_true["n4"] &= ~has_negative_capital  # capital is in its denominator, so that zero means undefined
    is_true["n2"] |= values["n3"] < _MIN_N3
    is_true["n15"] = (values["n1"] > 0) & ~is_true["n3"] & ~(values["n3"] > 0)
    return rows.assign(
        **{ratio: np.where(is_reported_zero[ratio] & is_true[ratio], 0.0, values[ratio]) for ratio in RATIO_COLUMNS}
    )
