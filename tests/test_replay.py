"""Test the main workflow on the real history: import, subscribe, replay a date and mail the result."""

import csv
import io
import shutil
from datetime import date

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from monitor.collect.importing import import_paths
from monitor.context import open_context
from monitor.decisions.allocation import propose_allocation
from monitor.decisions.exposure import compute_exposure
from monitor.decisions.limits import ExposureParameters
from monitor.domain.holdings import Holding
from monitor.locks import PIPELINE_LOCK
from monitor.reports.site.financials import Financials
from monitor.reports.site.indicators import INDICATORS
from monitor.service.history_cache import load_snapshot
from monitor.service.queries import get_watchlist
from monitor.service.training import retrain_model
from monitor.settings import Settings
from monitor.store.alerts import load_alert_states
from monitor.store.outbox import count_messages_by_state
from monitor.store.scores import get_last_live_scoring, get_live_model_id
from tests.service.harness import extract_regns, get_plain_text, make_moscow_time
from tests.site import sector
from tests.support import UNREACHABLE_URL

DAY = "2017-06-01"
OTKRITIE, B_AND_N, PROMSVYAZBANK, YUGRA = FAILED_BANKS = (2209, 323, 3251, 880)
STATE_BANKS = (1481, 1000, 354)


@pytest.fixture(scope="module")
def scored_home(shared, tmp_path_factory):
    ctx = open_context(Settings(home=tmp_path_factory.mktemp("history"), cbr_url=UNREACHABLE_URL))
    list(import_paths(ctx, [shared / "data" / "russia"]))
    get_watchlist(ctx, date.fromisoformat(DAY))
    ctx.db.close()
    return ctx.settings.home


@pytest.fixture
def home(scored_home, tmp_path):
    return shutil.copytree(scored_home, tmp_path / "home")


def parse_watchlist_csv(result):
    return pd.read_csv(io.BytesIO(result.raw)).set_index("regn")


def test_watchlist_covers_every_active_bank_and_meets_minimum_auc(home, bankwatch, shared):
    scores = parse_watchlist_csv(bankwatch("watchlist", "--as-of", DAY, "--all", "--format", "csv"))
    filings = pd.read_csv(shared / "data/russia/indicators.csv.gz", usecols=["regn", "date"])
    closures = pd.read_csv(shared / "data/russia/closures.csv").set_index("regn")
    closed_regns = closures.index[closures.date <= DAY]
    active_scores = scores.loc[filings.regn[(filings.date == "2017-05-01") & ~filings.regn.isin(closed_regns)]]
    revoked = closures.index[(closures.kind == "revoked") & (closures.date <= "2017-12-01")]
    assert roc_auc_score(active_scores.index.isin(revoked), active_scores.p_6m) >= 0.83
    assert (active_scores[["p_3m", "p_6m", "p_12m", "p_24m"]].diff(axis=1).iloc[:, 1:] >= 0).all(axis=None)
    assert not scores.index.isin(closed_regns).any()
    unflagged = scores[scores.event.isna() & scores["flags"].isna()]
    assert ((unflagged.level == "unrated") == unflagged.p_3m.isna()).all() and scores.reasons.notna().all()
    assert (scores.level[scores.p_3m > 1 / 26] != "none").all()


def test_replay_is_reported_and_mailed_and_leaves_live_state_unchanged(home, bankwatch, mail_server, monkeypatch, ctx):
    monkeypatch.setenv("BANKWATCH_SMTP_URL", mail_server.url)
    assert bankwatch("subscribe", "treasury@example.org").code == 0
    result = bankwatch("run", "--as-of", DAY, "--send")
    assert (result.code, result.out.strip()) == (0, str(home / "replays" / DAY / "index.html"))

    riskiest = parse_watchlist_csv(bankwatch("watchlist", "--as-of", DAY, "--format", "csv")).iloc[0]
    (message,) = mail_server.get_messages_to("treasury@example.org")
    assert message["Subject"].startswith("[bankwatch] Replay, 1 June 2017:") and riskiest.name in extract_regns(message)
    assert "not a current warning" in get_plain_text(message) and "sector" in get_plain_text(message)
    assert riskiest["name"] in message.get_body(["html"]).get_content()
    assert riskiest["name"] in (home / "replays" / DAY / "index.html").read_text(encoding="utf-8")
    with ctx.db.begin_read() as conn:
        assert (load_alert_states(conn), get_last_live_scoring(conn), get_live_model_id(conn)) == ({}, None, None)
        assert count_messages_by_state(conn) == {"sent": 1}
    assert not (home / "reports").exists()

    directory = home / "replays" / DAY
    rost, tatfondbank = (sector.parse_page(directory / "banks" / f"{regn}.html") for regn in (2888, 3058))
    assert sector.extract_texts(rost, "//h1/following-sibling::*")[0].startswith("Under a rescue since")
    assert sector.extract_texts(tatfondbank, "//*[@id='happened']//tr")[-1] == "3 March 2017 licence revoked"
    assert "Weaknesses in its last filing" in tatfondbank.text_content()


def test_real_financials_plot_no_undisclosed_zero(home, ctx):
    figures = Financials(load_snapshot(ctx, date.fromisoformat(DAY)))
    n1, assets = (
        next(indicator for indicator in INDICATORS if indicator.code == code) for code in ("n1", "net_assets")
    )
    assert np.nanmin(figures.get_reading(1481, n1).bank_values) > 0.08
    gazprombank = figures.get_reading(354, assets)
    assert gazprombank.median > gazprombank.value / 3


def test_an_ordinary_portfolio_adds_nothing_to_the_four_banks_that_failed_that_year(home, shared, ctx):
    watchlist = get_watchlist(ctx, date.fromisoformat(DAY))
    with (shared / "cases" / "portfolio-2017.csv").open() as file:
        holdings = [
            Holding(int(row["bank"]), "", float(row["amount"]), float(row["rate_pct"])) for row in csv.DictReader(file)
        ]
    plan = propose_allocation(compute_exposure(holdings, watchlist, ExposureParameters()))
    deltas = {
        position.regn: amount - position.amount
        for position, amount in zip(plan.exposure.positions, plan.proposed, strict=True)
    }
    assert max(deltas[regn] for regn in FAILED_BANKS) <= 0
    assert sum(deltas[regn] for regn in FAILED_BANKS) < 0 < sum(deltas[regn] for regn in STATE_BANKS)


def test_stale_data_warning_comes_first_and_no_bank_is_scored(home, bankwatch):
    result = bankwatch("watchlist")
    assert result.code == 1 and result.out.startswith("The data is out of date")
    result = bankwatch("watchlist", "--all", "--format", "csv")
    assert "The data is out of date" in result.err
    assert "none" not in set(parse_watchlist_csv(result).level) and parse_watchlist_csv(result).p_3m.isna().all()


def test_a_bank_is_shown_with_its_reasons_or_its_revocation(home, bankwatch, fast_training):
    output = bankwatch("bank", "1481", "--as-of", DAY).out
    assert "below thresholds" in output and "median of similar banks" in output
    assert "Licence revoked on 20 November 2013." in bankwatch("bank", "2176", "--as-of", DAY).out
    assert bankwatch("bank", "no such name", "--as-of", DAY).code == 2


@pytest.fixture(scope="module")
def split_history(shared, tmp_path_factory):
    """Two directories of tables: the rows known by 2014-09-01, and the later ones.

    A filing or macro row is known a month after its date; a closure or a registration on its date.
    """
    known_directory, later_directory = tmp_path_factory.mktemp("known"), tmp_path_factory.mktemp("later")
    for name, column, cutoff in (
        ("indicators.csv.gz", "date", "2014-08-01"),
        ("macro.csv", "date", "2014-08-01"),
        ("closures.csv", "date", "2014-09-01"),
        ("banks.csv", "registered", "2014-09-01"),
    ):
        rows = pd.read_csv(shared / "data/russia" / name, dtype=str)
        rows = rows[~(rows[column] > "2015-03-01")] if name.startswith("indicators") else rows
        rows = rows[rows.regn.astype(int) % 3 == 0] if "regn" in rows else rows  # enough to train on
        is_later = rows[column] > cutoff
        rows[~is_later].to_csv(known_directory / name.removesuffix(".gz"), index=False)
        rows[is_later].to_csv(later_directory / name.removesuffix(".gz"), index=False)
    return known_directory, later_directory


def test_scores_are_independent_of_later_data(split_history, make_context, fast_training):
    day, (known_directory, later_directory) = date(2014, 9, 1), split_history
    ctx = make_context(clock=lambda: make_moscow_time(date(2015, 4, 1)), starter_model=False)
    list(import_paths(ctx, [known_directory]))
    expected = get_watchlist(ctx, day)
    list(import_paths(make_context(), [later_directory]))
    retrain_model(ctx)
    with ctx.db.begin_read() as conn:
        assert get_live_model_id(conn) is not None
    assert get_watchlist(ctx, day) == expected and len(expected.scored_banks) > 250


def test_query_neither_waits_for_pipeline_lock_nor_activates_a_model(home, make_context, fast_training):
    ctx = make_context(clock=lambda: make_moscow_time(date(2014, 3, 1)))
    with ctx.db.try_lock(PIPELINE_LOCK) as is_acquired:
        assert is_acquired and len(get_watchlist(ctx, None).scored_banks) > 700
    with ctx.db.begin_read() as conn:
        assert get_live_model_id(conn) is None
