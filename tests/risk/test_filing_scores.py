from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from monitor.domain.events import Event, EventKind
from monitor.domain.support import Support, SupportKind
from monitor.risk.calibration import compute_cumulative_pd
from monitor.risk.filing_scores import MAX_SMOOTHING_DISCOUNT, SMOOTHING_MONTHS, score_filings, smooth_log_hazards
from tests.risk.histories import make_filing, make_snapshot

LOG_HAZARDS = st.floats(-5, 5)
EARLIER_LOG_HAZARDS = st.lists(LOG_HAZARDS | st.just(np.nan), min_size=5, max_size=5)
MONTHLY_RATE = 0.001


@given(LOG_HAZARDS, EARLIER_LOG_HAZARDS, st.floats(0, 3))
def test_smoothing_is_monotonic_and_never_hides_a_sharp_deterioration(latest, earlier, increase):
    smoothed, worse = (smooth_log_hazards(np.array([value, *earlier])) for value in (latest, latest + increase))
    assert latest - MAX_SMOOTHING_DISCOUNT <= smoothed <= np.nanmax([latest, *earlier]) + 1e-9
    assert worse >= smoothed - 1e-9


def test_smoothing_damps_oscillation_and_delays_recovery():
    oscillation = np.array([0.3, -0.3] * 3)
    assert smooth_log_hazards(oscillation) - smooth_log_hazards(-oscillation) < 0.1
    assert smooth_log_hazards(np.array([0.0, 2, 2, 2, 2, 2])) > 1
    assert smooth_log_hazards(np.array([1.0, *[np.nan] * 5])) == 1


def test_score_depends_on_the_banks_own_recent_filings_and_on_no_later_one(snapshot, model):
    rows = snapshot.indicators.loc[snapshot.indicators.date == "2016-04-01", ["regn", "date"]]
    rows = rows.assign(as_of=pd.Timestamp("2016-05-01"))
    scores = score_filings(snapshot, model, rows)
    earlier_snapshot = replace(snapshot, indicators=snapshot.indicators[snapshot.indicators.date <= "2016-04-01"])
    assert (score_filings(earlier_snapshot, model, rows[::-1]).log_hazards[::-1] == scores.log_hazards).all()
    window = [
        model.predict_log_hazards(
            score_filings(snapshot, model, rows.assign(date=rows.date - pd.DateOffset(months=lag))).features
        )
        for lag in range(SMOOTHING_MONTHS)
    ]
    assert scores.log_hazards == pytest.approx(smooth_log_hazards(np.array(window)))


def test_cached_scores_equal_fresh_ones_and_belong_to_one_model(snapshot, model, pretrained_model):
    sheets = snapshot.balance_sheets
    rows = sheets.loc[sheets.usable, ["regn", "date"]].tail(200).assign(as_of=pd.Timestamp(snapshot.day))
    reused_snapshot = replace(snapshot)
    for scoring_model, selected_rows in ((model, rows[::9]), (model, rows), (pretrained_model, rows[::2])):
        cached = score_filings(reused_snapshot, scoring_model, selected_rows)
        fresh = score_filings(replace(snapshot), scoring_model, selected_rows)
        np.testing.assert_array_equal(cached.log_hazards, fresh.log_hazards)
        pd.testing.assert_frame_equal(cached.features, fresh.features)


def test_extreme_score_does_not_make_revocation_certain():
    low_pd, high_pd = compute_cumulative_pd(np.log([[0.003] * 4, [3.0] * 4]), np.zeros(4))[:, 0]
    assert low_pd == pytest.approx(0.003, rel=0.01) and 0.5 < high_pd < 0.6


def predict_annual_pd(model, filings, log_hazards, **history):
    snapshot = make_snapshot("2025-02-01", filings, **history)
    covariates = score_filings(snapshot, model, snapshot.indicators.assign(as_of=pd.Timestamp(snapshot.day))).covariates
    log_hazards = np.outer(log_hazards, np.ones(4))
    baselines = model.solve_baselines(log_hazards, covariates, MONTHLY_RATE)
    return model.predict_pd(log_hazards, covariates, baselines, MONTHLY_RATE)[0][:, 2]


def test_rescued_banks_floor_rises_with_its_deficit_unless_the_state_owns_it(pretrained_model):
    capitals = {1: 1e6, 2: -1e5, 3: -4e6, 4: -4e6}
    solvent, small_deficit, large_deficit, state_owned = predict_annual_pd(
        pretrained_model,
        [make_filing(regn, "2025-01-01", capital=capital) for regn, capital in capitals.items()],
        [-3] * 4,
        events=[Event(regn, date(2015, 1, 1), EventKind.RESCUE) for regn in capitals],
        support=[Support(4, SupportKind.STATE)],
    )
    assert state_owned < solvent < small_deficit < large_deficit / 4


def test_non_banks_are_centred_as_a_class_but_one_weak_non_bank_stands_out(pretrained_model):
    def predict_relative_pd(non_bank_log_hazards):
        regns = range(100 + len(non_bank_log_hazards))
        annual_pd = predict_annual_pd(
            pretrained_model,
            [make_filing(regn, "2025-01-01") for regn in regns],
            [0] * 100 + non_bank_log_hazards,
            banks=[{"regn": regn, "kind": "bank" if regn < 100 else "non-bank"} for regn in regns],
        )
        return annual_pd[100:] / annual_pd[99]

    assert predict_relative_pd([1.5] * 40).max() < 1.5
    assert predict_relative_pd([3])[0] > 8 and predict_relative_pd([0] * 19 + [3])[-1] > 8
