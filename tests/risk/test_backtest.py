import json
import subprocess
import sys
from dataclasses import asdict, replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from lxml import html
from sklearn.metrics import roc_auc_score

from monitor.domain.assessment import Assessment, Level, Watchlist
from monitor.domain.events import Event, EventKind
from monitor.domain.history import build_snapshot_as_of
from monitor.reports.backtest import render_backtest_page
from monitor.risk import backtest
from monitor.risk.accuracy import compute_accuracy, compute_confidence_intervals, label_forecasts
from monitor.risk.assess import assess_banks
from monitor.risk.backtest import MODEL_NAME, WalkForwardResult, build_published_frame
from monitor.risk.evaluation import evaluate_backtest
from monitor.risk.forecasts import PD_COLUMNS, build_forecast_frame
from monitor.service.history_cache import load_snapshot
from monitor.settings import Settings
from monitor.store.models import save_model
from tests.risk.histories import make_monthly_filings, make_snapshot, save_history


@pytest.fixture(autouse=True)
def small_bootstrap(monkeypatch):
    monkeypatch.setattr("monitor.risk.accuracy._BOOTSTRAP_SAMPLE_COUNT", 20)


def test_the_command_retrains_each_quarter_and_forecasts_as_production_does(
    bankwatch, ctx, history, model, monkeypatch, tmp_path
):
    training_dates = []
    monkeypatch.setattr(
        backtest,
        "train_model",
        lambda training_snapshot: (
            training_dates.append(training_snapshot.day) or replace(model, cutoff=training_snapshot.day)
        ),
    )
    save_history(ctx, history)
    forecasts_path = tmp_path / "forecasts.csv"
    result = bankwatch(
        "backtest", "--first", "2016-05-01", "--last", "2016-07-01", "--forecasts", forecasts_path, "--format", "json"
    )
    assert result.code == 0 and training_dates == [date(2016, 5, 1), date(2016, 7, 1)]
    forecasts = pd.read_csv(forecasts_path)
    assert list(forecasts.columns) == ["regn", "as_of", *PD_COLUMNS]
    july_pds = forecasts[forecasts.as_of == "2016-07-01"].set_index("regn").p_3m.to_dict()
    snapshot = load_snapshot(ctx, date(2016, 7, 1))
    assert july_pds == pytest.approx(
        {bank.regn: bank.p_3m for bank in assess_banks(snapshot, model, explain=False).scored_banks}
    )
    assert {row["forecast"] for row in json.loads(result.out)} >= {MODEL_NAME, "Stock logit", "1 month of history"}
    page = html.parse(result.err.split("Report: ")[1].strip())
    assert len(page.xpath("//div[@class='chart']")) == 2


def test_active_model_is_judged_only_after_its_cutoff_without_training(
    bankwatch, ctx, history, model, monkeypatch, tmp_path
):
    monkeypatch.delattr(backtest, "train_model")
    save_history(ctx, replace(history, filings=history.filings[history.filings.date.between("2016-03", "2016-08")]))
    with ctx.db.begin_write() as conn:
        save_model(conn, "live", model.cutoff, ctx.now(), "", "", model.to_text())
    result = bankwatch("backtest", "--active-model", "--first", "2016-01-01", "--forecasts", tmp_path / "f.csv")
    assert result.code == 0 and "2016-07-01, are left out" in result.out and "Smallest first" in result.out
    assert set(pd.read_csv(tmp_path / "f.csv").as_of) == {"2016-08-01", "2016-09-01"}
    page = html.parse(result.err.split("Report: ")[1].strip())
    assert page.xpath("//table[@id='hits']//a") and "was not retrained" in page.find(".//main").text_content()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_message"),
    [
        (["--first", "2016-05-02", "--last", "2016-05-30"], 2, "a 1st of a month between it and"),
        (["--first", "2016-05-01", "--last", "2999-01-01"], 2, "in the future"),
        (["--first", "2016-05-01", "--last", "2016-05-01", "--forecasts", "nowhere/f.csv"], 2, "no directory nowhere"),
        (["--first", "2016-05-01", "--last", "2016-05-01"], 1, "no bank has a recent filing"),
        (["--last", "2016-05-01"], 2, "--first is required"),
        (["--active-model"], 1, "no stored filing is later than the model's cutoff"),
        (["--active-model", "--last", "2016-05-01"], 2, "must be after the model's cutoff"),
    ],
)
def test_backtest_that_cannot_run_reports_the_cause(bankwatch, arguments, exit_code, expected_message):
    result = bankwatch("backtest", *arguments)
    assert result.code == exit_code and expected_message in result.err


def evaluate_example(closures, events=()):
    """Evaluate January to April. Bank 1 is at watch from February, 2 never, and 3 always; 4 is never scored."""
    pds_by_regn = {1: [0.01, 0.05, 0.05, 0.3], 2: [0.01] * 4, 3: [0.05] * 4}

    def make_watchlist(month, rate):
        day, filing_date = date(2016, month, 1), (date(2016, month, 1) - timedelta(days=1)).replace(day=1)
        banks = [Assessment(regn, "", Level.NONE, filing_date=filing_date, rank=1, assets=1e9) for regn in pds_by_regn]
        banks = [
            replace(bank, **dict.fromkeys(PD_COLUMNS, pds_by_regn[bank.regn][month - 1] * rate / 0.12))
            for bank in banks
        ]
        return Watchlist(day, filing_date, day, 0.03, tuple(banks), yearly_rate=rate)

    high_rate_watchlists, low_rate_watchlists = (
        [make_watchlist(month, rate) for month in range(1, 5)] for rate in (0.12, backtest.LOW_ANNUAL_RATE)
    )
    forecasts = dict.fromkeys([MODEL_NAME, *backtest.ABLATIONS], build_forecast_frame(high_rate_watchlists))
    settings = Settings(home=Path("unused"))
    result = WalkForwardResult(
        forecasts,
        build_published_frame(high_rate_watchlists, settings),
        build_published_frame(low_rate_watchlists, settings),
    )
    filings = [row for regn in range(1, 5) for row in make_monthly_filings(regn, "2015-12", "2016-03")]
    closures = [*closures, (9, "2017-07-16", "closed")]
    return evaluate_backtest(
        result, make_snapshot("2017-08-01", filings, closures, [{"regn": 2, "name": "<b>Тихий</b>"}], events=events)
    )


def parse_table(page, table_id):
    return [[cell.text_content() for cell in row] for row in page.xpath(f"//table[@id='{table_id}']/tr")]


def test_warnings_and_misses_match_the_worked_example():
    evaluation = evaluate_example([(regn, "2016-04-16", "revoked") for regn in (1, 2, 4)])
    watch, _warning, critical = evaluation.warnings
    assert (watch.recall, watch.alert_share, watch.false_alarm_share) == pytest.approx((1 / 3, 7 / 12, 4 / 7))
    assert (watch.median_lead_months, critical.median_lead_months) == pytest.approx((2.5, 0.5), abs=0.05)
    low_rate_watch = evaluation.low_rate_warnings[0]
    assert low_rate_watch.recall == watch.recall and low_rate_watch.false_alarm_share > watch.false_alarm_share
    page = html.fromstring(render_backtest_page(evaluation, demo_mode=True))
    assert [(row[0], row[4]) for row in parse_table(page, "misses")] == [("<b>Тихий</b>", "3"), ("№ 4", "not scored")]
    assert [row[1:5] for row in parse_table(page, "hits")] == [["1", "16 April 2016", "critical", "1 February 2016"]]
    assert [(alarm.regn, alarm.month_count) for alarm in evaluation.false_alarms] == [(3, 4)]
    assert page.xpath("//table//a/@href") == [f"../reports/banks/{regn}.html" for regn in (2, 4, 1, 3)]
    assert "fictional" in page.text_content() and "_" not in page.find(".//main").text_content()


def test_warning_counts_only_before_the_freeze_date():
    closures = [(1, "2016-04-16", "revoked")]
    freeze_before_alert, freeze_after_alert = (
        [Event(1, day, EventKind.MORATORIUM)] for day in (date(2016, 1, 20), date(2016, 2, 15))
    )
    assert evaluate_example(closures, freeze_before_alert).warnings[0].recall == 0
    assert evaluate_example(closures, freeze_after_alert).warnings[0].median_lead_months == pytest.approx(0.5, abs=0.05)


def test_rescue_counts_as_a_failure_and_is_listed_with_its_last_forecast():
    evaluation = evaluate_example([(1, "2016-04-16", "revoked")], [Event(3, date(2016, 3, 10), EventKind.RESCUE)])
    assert evaluation.grades.observed.is_monotonic_increasing and evaluation.grades.bank_months.sum() == 11
    assert evaluation.grades.observed @ evaluation.grades.bank_months == pytest.approx(7)
    page = html.fromstring(render_backtest_page(evaluation, demo_mode=False))
    assert [(row[1], row[3].lower()) for row in parse_table(page, "rescues")] == [("3", "watch")]


def test_period_without_revocations_has_no_metrics():
    evaluation = evaluate_example([])
    assert "Nothing can be measured" in render_backtest_page(evaluation, demo_mode=False)


def test_metrics_agree_with_the_independent_scorer(shared, real_history, tmp_path):
    filings = real_history.filings[real_history.filings.date.between("2016-08-01", "2017-01-01")]
    probabilities = filings.retail_deposits / filings.net_assets / 10
    rows = filings[["regn"]].assign(as_of=filings.known_on, p_3m=probabilities, p_fail_12m=4 * probabilities)
    rows.to_csv(tmp_path / "f.csv", index=False)
    command = [shared / "tools" / "score_forecasts.py", tmp_path / "f.csv", "--first=2016-09-01", "--last=2017-02-01"]
    scorer_output = json.loads(subprocess.check_output([sys.executable, *command, "--json"]))
    rows = rows.assign(date=filings.date, assets=filings.net_assets, support=None)
    rows = rows[~(rows.regn.map(real_history.closures.set_index("regn").date) <= rows.as_of)]
    rows = label_forecasts(rows, build_snapshot_as_of(real_history, date(2021, 1, 1)))
    for actual, expected in (
        (compute_accuracy(rows), scorer_output["3m"]),
        (compute_accuracy(rows, 12, "failed"), scorer_output["fail_12m"]),
    ):
        expected |= {"bank_months": expected["rows"], "relative_cost": expected["relative_cost_25_to_1"]}
        shared_metrics = {name: value for name, value in asdict(actual).items() if name in expected}
        assert len(shared_metrics) == 9
        assert shared_metrics == pytest.approx(
            {name: expected[name] for name in shared_metrics}, abs=0.00051
        )  # scorer's rounding


def test_repeating_each_banks_rows_does_not_narrow_the_intervals():
    rng = np.random.default_rng(0)
    probabilities = rng.random(200)
    rows = pd.DataFrame(
        {"regn": range(200), "p": probabilities, "happened": (rng.random(200) < probabilities / 2) * 1.0}
    )
    original_intervals = compute_confidence_intervals(rows)
    assert original_intervals[0, 0] < roc_auc_score(rows.happened, probabilities) < original_intervals[0, 1]
    assert compute_confidence_intervals(pd.concat([rows] * 5)) == pytest.approx(original_intervals)
