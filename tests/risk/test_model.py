import json
import os
import subprocess
import sys
from dataclasses import replace
from datetime import date

import lightgbm as lgb
import numpy as np
import pandas as pd
import pytest
from pydantic import TypeAdapter
from sklearn.metrics import roc_auc_score

from monitor.domain.history import build_snapshot_as_of
from monitor.errors import InsufficientHistoryError
from monitor.risk.assess import assess_banks
from monitor.risk.ensemble import TreeEnsemble
from monitor.risk.features import compute_features
from monitor.risk.forecasts import build_forecast_frame
from monitor.risk.labels import add_outcome_labels
from monitor.risk.model import Model, UnusableModelError, train_model
from monitor.risk.pretrained import MODEL_FILE, load_pretrained_summary
from monitor.risk.trees import LIGHTGBM_PARAMETERS, average_ensembles, convert_booster
from tests.risk.histories import TRAINED_ON, make_snapshot, measure_reduced_form_agreement


def test_model_detects_a_synthetic_signal_out_of_time(history, model):
    watchlists = [
        assess_banks(build_snapshot_as_of(history, date(2016, month, 1)), model, explain=False) for month in (8, 10, 12)
    ]
    rows = add_outcome_labels(build_forecast_frame(watchlists), build_snapshot_as_of(history, date(2018, 1, 1)))
    assert roc_auc_score(rows.revoked_3, rows.p_3m) > 0.9
    assert 0.6 < rows.p_3m.mean() / rows.revoked_3.mean() < 1.4


def test_later_data_and_the_core_count_change_neither_the_model_nor_the_watchlist(
    history, snapshot, model, monkeypatch
):
    other_core_count = 1 if os.process_cpu_count() > 1 else 4
    monkeypatch.setattr("os.process_cpu_count", lambda: other_core_count)
    filings, closures = history.filings, history.closures
    truncated_history = replace(
        history,
        filings=filings[filings.known_on <= str(TRAINED_ON)].sample(frac=1, random_state=0),
        closures=closures[closures.date <= str(TRAINED_ON)],
    )
    assert len(truncated_history.filings) < len(filings) and len(truncated_history.closures) < len(closures)
    retrained_model = train_model(build_snapshot_as_of(truncated_history, TRAINED_ON))
    assert retrained_model.to_text() == model.to_text()
    assert assess_banks(build_snapshot_as_of(truncated_history, TRAINED_ON), retrained_model) == assess_banks(
        snapshot, model
    )


def test_a_model_is_never_applied_before_its_cutoff(history, model):
    with pytest.raises(InsufficientHistoryError, match="no model that was known on 2016-06-30"):
        assess_banks(build_snapshot_as_of(history, date(2016, 6, 30)), model)


def test_model_serialisation_round_trips(model):
    assert Model.from_text(model.to_text()) == model
    assert (model.cutoff, model.first_filing, model.last_filing) == (TRAINED_ON, date(2014, 1, 1), date(2016, 5, 1))


def test_corrupt_or_outdated_model_is_rejected(model):
    payload = json.loads(model.to_text())
    for text in ("", "[]", model.to_text()[:-99], json.dumps(payload | {"format": 0})):
        with pytest.raises(UnusableModelError):
            Model.from_text(text)


@pytest.mark.parametrize("day", [date(2013, 1, 1), date(2015, 1, 1)])
def test_insufficient_history_error_states_the_revocation_count(history, day):
    with pytest.raises(
        InsufficientHistoryError, match=rf"15 banks that were later revoked, and \d were known on {day}"
    ):
        train_model(build_snapshot_as_of(history, day))


def test_contributions_account_for_the_differences_between_banks(snapshot, model):
    features = compute_features(snapshot, snapshot.indicators[snapshot.indicators.date == "2016-06-01"])
    assert np.ptp(model.predict_log_hazards(features)[:, 0]) > 1
    assert np.ptp(model.predict_log_hazards(features)[:, 0] - model.compute_contributions(features).sum(axis=1)) < 1e-9


@pytest.mark.parametrize("row_count", [1, 9, 600])
def test_ensemble_scores_match_its_lightgbm_boosters(row_count):
    rng = np.random.default_rng(row_count)
    features = pd.DataFrame(rng.normal(size=(600, 5)).round(1), columns=list("abcde"), dtype="float32")
    dataset = lgb.Dataset(features.to_numpy(), (features.a * features.b + rng.normal(size=600) > 0).to_numpy(float))
    boosters = [
        lgb.train(LIGHTGBM_PARAMETERS | {"seed": seed, "feature_fraction": 0.6}, dataset, 20) for seed in (0, 1)
    ]
    sample = features.head(row_count)
    expected = np.mean([booster.predict(sample.to_numpy(), raw_score=True) for booster in boosters], axis=0)
    ensemble = average_ensembles([convert_booster(booster, list(features)) for booster in boosters])
    assert ensemble.predict_scores(sample) == pytest.approx(expected, abs=1e-6)


def score_with_both_predictors(features, labels, rounds):
    """Return the scores of a booster, and those of its ensemble after a round trip through JSON."""
    parameters = LIGHTGBM_PARAMETERS | {"feature_fraction": 1, "min_data_in_leaf": 5}
    booster = lgb.train(parameters, lgb.Dataset(features.to_numpy()[::8], labels[::8]), rounds)
    ensemble = average_ensembles([convert_booster(booster, list(features))])
    adapter = TypeAdapter(TreeEnsemble)
    ensemble = adapter.validate_json(adapter.dump_json(ensemble, by_alias=True))
    return booster.predict(features.to_numpy(), raw_score=True, num_threads=1), ensemble.predict_scores(features)


def test_threshold_between_adjacent_float32_values_separates_them():
    values = (np.float32(0.3).view(np.int32) + np.arange(1600, dtype=np.int32) // 200).view(np.float32)
    expected, actual = score_with_both_predictors(pd.DataFrame({"a": values}), np.arange(1600) // 200 % 2, 30)
    assert len(set(expected)) > 1 and actual == pytest.approx(expected, abs=1e-6)


def test_ensemble_equals_lightgbm_on_every_real_row(real_history):
    snapshot = build_snapshot_as_of(real_history, date(2021, 9, 24))
    rows = snapshot.balance_sheets[snapshot.balance_sheets.usable]
    features = compute_features(snapshot, rows).fillna(0)
    expected, actual = score_with_both_predictors(features, rows.regn.isin(snapshot.closures.regn).to_numpy(float), 60)
    assert len(rows) > 46_000 and np.abs(actual - expected).max() < 1e-6


def test_the_type_of_licence_never_reaches_training(monkeypatch, snapshot):
    """Only surviving banks' registry records have a licence type, so it would leak the label."""
    captured_features = []

    def capture_features(features, *_args, **_kwargs):
        captured_features.append(features)
        raise InterruptedError

    monkeypatch.setattr("monitor.risk.model.fit_ensemble", capture_features)
    registry_records = [
        {"regn": regn, "licence": "universal", "kind": "non-bank" if regn % 4 else "bank"} for regn in range(2, 151, 2)
    ]
    for training_snapshot in (
        snapshot,
        replace(snapshot, banks=make_snapshot(str(snapshot.day), [], banks=registry_records).banks),
    ):
        with pytest.raises(InterruptedError):
            train_model(training_snapshot)
    widest_features = sorted(captured_features, key=lambda features: -features.shape[1])
    assert widest_features[0].equals(widest_features[1])


def test_scoring_does_not_load_lightgbm():
    script = (
        "import sys, monitor.service.scoring, monitor.risk.assess;"
        "print({'lightgbm', 'sklearn', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_training_defers_most_of_scikit_learn_and_leaves_it_usable():
    script = (
        "import sys, monitor.risk.trees; print('scipy.stats' in sys.modules, sys.get_lazy_imports());"
        "from sklearn.preprocessing import scale; print(scale([1, 3]))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False normal\n[-1.  1.]\n"


def test_pretrained_model_is_small_and_matches_its_summary(pretrained_model):
    assert MODEL_FILE.stat().st_size < 5e6
    assert pretrained_model.cutoff == load_pretrained_summary().cutoff


def test_the_reduced_form_ranks_banks_as_the_panel_does(shared, real_history, pretrained_model):
    correlation, bank_count = measure_reduced_form_agreement(shared, real_history, pretrained_model, with_capital=True)
    assert correlation >= 0.95 and bank_count > 700
