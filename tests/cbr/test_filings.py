"""Tests of filing fetches: archives and the SOAP fallback, absences, and handling of CBR faults."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pytest

import monitor.collect.filings
from monitor.context import ShutdownRequested
from monitor.domain.history import build_snapshot_as_of
from monitor.errors import SourceError
from monitor.sandbox.economy import Economy
from monitor.sandbox.filings import is_form_filed
from monitor.sandbox.server import Response, serve_sandbox
from monitor.service.fetching import fetch_filings, fetch_history, fetch_macro, fetch_register
from monitor.settings import Settings
from monitor.store.downloads import repair_future_dates
from monitor.store.operations import record_source_check
from tests.cbr.form_changes import patch_form_lines
from tests.support import PROJECT_ROOT


def fetch_register_and_filings(ctx, since=None):
    fetch_register(ctx)
    fetch_filings(ctx, since)


def get_form_102_filers(harness):
    return {
        bank.regn for bank in harness.economy.list_filers(harness.month) if is_form_filed("102", bank, harness.month)
    }


def test_fetch_stores_every_form_and_repeat_fetch_downloads_no_filings(make_harness, database_url):
    harness = make_harness(database_url=database_url, history_since=date(2026, 5, 1))
    with harness.ctx.db.begin_write() as conn:
        record_source_check(conn, "form 134", "met once, by a fetch of 2014", harness.ctx.now())
    fetch_register_and_filings(harness.ctx, since=harness.month)
    assert harness.load_source_errors() == {}
    for form in ("101", "123", "135"):
        assert harness.load_stored_filers(form) == harness.get_expected_filers()
    assert harness.load_stored_filers("102") == get_form_102_filers(harness) < harness.get_expected_filers()
    assert harness.load_stored_history().filings.problem.isna().all()
    assert harness.load_absent_regns() == {harness.get_role_regn("silent"), harness.get_role_regn("late")}
    assert harness.find_requests("^Data") == []

    harness.advance_days(0)
    fetch_register_and_filings(harness.ctx, since=harness.month)
    assert {line.split()[0] for line in harness.find_requests()} == {
        "SearchByName",
        "CreditInfoByIntCodeEx",
        "GetFormsMaxDate",
    }


def test_soap_only_indicators_equal_archive_indicators(make_harness, tmp_path):
    harnesses = [
        make_harness(home=tmp_path / str(soap_only), soap_only=soap_only, soap_budget=9) for soap_only in (False, True)
    ]
    for harness in harnesses:
        harness.fetch_newest_month()
    pd.testing.assert_frame_equal(
        *(build_snapshot_as_of(harness.load_stored_history(), harness.day).indicators for harness in harnesses)
    )
    assert harnesses[1].find_requests(r"\.rar") == []


def test_late_archive_falls_back_to_soap_for_licensed_banks_listing_the_date(harness):
    harness.sandbox.inject_fault("missing", "101-")
    harness.fetch_newest_month()
    assert (
        harness.load_stored_filers()
        == harness.get_expected_filers()
        == {int(line.split()[1]) for line in harness.find_requests("Data101FNew")}
    )
    licensed = {bank.regn for bank in harness.economy.list_licensed_banks(harness.day)}
    assert {int(line.split()[1]) for line in harness.find_requests("GetDatesForF101")} == licensed
    assert harness.load_source_errors() == {}
    assert harness.load_absent_regns() == set(), "filings may still be coming in"

    harness.sandbox.clear_faults()
    harness.fetch_newest_month()
    assert len(harness.load_stored_history().filings.query("form == '101'")) == len(harness.get_expected_filers())
    assert harness.load_absent_regns() == {harness.get_role_regn("silent"), harness.get_role_regn("late")}


def test_truncated_archive_is_reported_falls_back_to_soap_and_is_retried(harness):
    harness.sandbox.inject_fault("truncate", "101-", times=1)
    harness.fetch_newest_month()
    assert harness.load_stored_filers() == harness.get_expected_filers()
    assert "101-20260601.rar" in harness.load_source_errors()["form 101"]
    harness.fetch_newest_month()
    assert harness.load_source_errors() == {}


def test_archive_of_wrong_form_is_reported_and_not_stored(harness):
    harness.sandbox.inject_fault(Response(harness.sandbox.build_archive("123", harness.month)), "^135-")
    harness.sandbox.inject_fault("error", "^123-|GetDates")
    harness.fetch_newest_month()
    assert "holds no form 135" in harness.load_source_errors()["form 135"] and not harness.load_stored_filers("123")


def test_bank_missing_from_archive_is_fetched_by_soap_and_not_absent(harness):
    regn = harness.get_role_regn("sound")
    harness.sandbox.reissue_archive("101", harness.month, excluded_regns=[regn])
    harness.fetch_newest_month()
    assert harness.find_requests("^Data") == [f"Data101FNew {regn} 2026-06-01"]
    assert regn in harness.load_stored_filers() - harness.load_absent_regns()


@pytest.mark.parametrize(
    ("fault", "operation"), [("error", "GetDatesForF101"), ("challenge", "Data101FNew"), ("empty", "Data101FNew")]
)
def test_failed_request_is_reported_and_records_no_absence(harness, fault, operation):
    failing_regn, other_regn = sorted(harness.get_expected_filers())[:2]
    harness.sandbox.reissue_archive("101", harness.month, excluded_regns=[failing_regn, other_regn])
    harness.sandbox.inject_fault(fault, f"{operation} {failing_regn}")
    harness.fetch_newest_month()
    assert harness.load_stored_filers() == harness.get_expected_filers() - {failing_regn}
    assert failing_regn not in harness.load_absent_regns()
    assert f"bank {failing_regn}" in harness.load_source_errors()["form 101"]


def test_an_empty_list_of_dates_from_a_bank_with_filings_is_no_absence(harness):
    regn = harness.get_role_regn("sound")
    harness.sandbox.reissue_archive("101", harness.month, excluded_regns=[regn])
    harness.sandbox.inject_fault("empty", f"GetDatesForF101 {regn}")
    fetch_register(harness.ctx)
    fetch_filings(harness.ctx, since=harness.economy.months[-2])
    assert regn not in harness.load_absent_regns()
    assert f"bank {regn}" in harness.load_source_errors()["form 101"]


def test_early_incomplete_archive_defers_absences(make_harness):
    harness = make_harness({"bank_count": 40})
    pending_regns = {bank.regn for bank in harness.economy.list_banks_with_role("sound")[:6]}
    harness.sandbox.withheld_filings |= {(regn, harness.month) for regn in pending_regns}
    fetch_register(harness.ctx)
    fetch_filings(harness.ctx, since=harness.economy.months[-2])
    assert harness.load_absent_regns() == set()
    harness.advance_days(7)
    fetch_filings(harness.ctx, since=harness.month)
    assert pending_regns < harness.load_absent_regns()


def test_missing_filing_is_polled_daily_and_stored_when_published(harness):
    regn = harness.get_role_regn("sound")
    harness.sandbox.withheld_filings.add((regn, harness.month))
    harness.fetch_newest_month()
    assert regn in harness.load_absent_regns()
    harness.sandbox.withheld_filings.clear()
    harness.advance_days(0)
    harness.fetch_newest_month()
    assert harness.find_requests("GetDates") == []
    harness.advance_days(1)
    harness.fetch_newest_month()
    assert regn in harness.load_stored_filers()
    assert regn not in set(build_snapshot_as_of(harness.load_stored_history(), harness.day).absences.regn)


def test_snapshot_excludes_late_month_before_its_publication_date(harness, monkeypatch):
    monkeypatch.setattr("monitor.sandbox.economy.PUBLICATION_LAG", timedelta(days=34))
    for days in (7, 3):
        harness.advance_days(days)
        fetch_register_and_filings(harness.ctx, since=harness.economy.months[-2])
    for day, month in (date(2026, 7, 4), 5), (date(2026, 7, 5), 6):
        assert build_snapshot_as_of(harness.load_stored_history(), day).indicators.date.max().month == month


def test_forward_clock_skew_is_repaired_and_backward_skew_changes_nothing(harness):
    regn = harness.get_role_regn("sound")
    harness.sandbox.withheld_filings.add((regn, harness.month))
    harness.advance_days(30)
    harness.fetch_newest_month()
    harness.sandbox.withheld_filings.clear()
    harness.advance_days(-30)
    harness.fetch_newest_month()
    assert (
        set(build_snapshot_as_of(harness.load_stored_history(), harness.day).balance_sheets.regn)
        == harness.get_expected_filers()
    )
    before = harness.load_stored_history().filings
    harness.advance_days(-400)
    with harness.ctx.db.begin_write() as conn:
        repair_future_dates(conn, harness.day)
    assert harness.load_stored_history().filings.equals(before)


@pytest.mark.parametrize("by_archive", [True, False])
def test_quarterly_form_102_filers_are_not_polled_daily(harness, caplog, by_archive):
    if not by_archive:
        harness.sandbox.inject_fault("missing", "^102-20260[56]")
    fetch_register_and_filings(harness.ctx, since=date(2026, 4, 1))
    assert harness.load_stored_filers("102") == get_form_102_filers(harness) and harness.load_stored_filers(
        "102", date(2026, 4, 1)
    ) > harness.load_stored_filers("102")
    harness.advance_days(1)
    fetch_register_and_filings(harness.ctx, since=date(2026, 4, 1))
    quarterly = harness.get_expected_filers() - get_form_102_filers(harness)
    assert not quarterly & {int(line.split()[1]) for line in harness.find_requests("F102|102F")}
    assert harness.load_source_errors() == {} and "holds the filings of only" not in caplog.text


@pytest.mark.parametrize(
    ("form", "change", "cause"),
    [
        ("101", {"rename": {"45.0": "45.9"}}, "are read in part: unknown code '45.9': no loans"),
        ("102", {"rename": {"31000": "32000"}}, "have no value for code '31000' (interest_expense)"),
        ("123", {"rename": {"000": "001"}}, "are set aside: missing code '000'"),
        ("135", {"rename": {"Н1.0": "Н1"}}, "have no value for code 'Н1.0' (n1)"),
        ("101", {"factor": 1000}, "are set aside: the figures are not in thousands of roubles"),
        ("135", {"factor": 0.01}, "are set aside: the figures are not in per cent"),
    ],
)
def test_changed_form_is_reported_on_every_fetch_and_affects_no_other_form(harness, monkeypatch, form, change, cause):
    patch_form_lines(monkeypatch, form, since=harness.month, **change)
    harness.advance_days(-30)
    fetch_register_and_filings(harness.ctx, since=harness.economy.months[-2])
    for days in (30, 1):
        harness.advance_days(days)
        fetch_filings(harness.ctx, since=harness.month)
        assert (
            list(harness.load_source_errors()) == [f"form {form}"]
            and cause in harness.load_source_errors()[f"form {form}"]
        )


def test_month_in_wrong_units_is_fully_quarantined_when_fetched_per_bank(harness, monkeypatch):
    patch_form_lines(monkeypatch, "123", since=harness.month, factor=0.001)
    harness.sandbox.inject_fault("missing", "^123-202606")
    fetch_register_and_filings(harness.ctx, since=harness.economy.months[-2])
    capital = harness.load_stored_history().filings.query("form == '123' and date.dt.month == 6")
    assert set(capital.regn) == harness.get_expected_filers() and capital.problem.str.contains("not in thousands").all()


def test_archive_reverted_to_old_last_modified_is_ingested_again(harness):
    regn, original_response = (
        harness.get_role_regn("sound"),
        harness.sandbox.handle_request("/vfs/credit/forms/123-20260601.rar", b"", {}),
    )
    harness.fetch_newest_month()
    harness.sandbox.reissue_archive("123", harness.month, scale_factors={regn: 2})
    harness.advance_days(1)
    harness.fetch_newest_month()
    harness.sandbox.inject_fault(original_response, "^123-")
    harness.sandbox.inject_fault(Response(b"", 304, original_response.headers), "^123-", times=1)
    harness.advance_days(1)
    harness.fetch_newest_month()
    capital = harness.load_stored_history().filings.query("form == '123' and regn == @regn").capital
    assert (capital / capital.iloc[0]).tolist() == [1, 2, 1]


def test_absence_is_not_inferred_from_stale_date_list(harness):
    regn = harness.get_role_regn("sound")
    harness.sandbox.withheld_filings.add((regn, harness.month))
    harness.sandbox.inject_fault("missing", "101-", times=1)
    harness.fetch_newest_month()
    harness.sandbox.withheld_filings.clear()
    harness.sandbox.reissue_archive("101", harness.month, excluded_regns=[regn])
    harness.fetch_newest_month()
    assert regn in harness.load_stored_filers() - harness.load_absent_regns()


def test_reissued_archive_is_stored_as_new_version(harness):
    regn = harness.get_role_regn("sound")
    harness.fetch_newest_month()
    harness.advance_days(1)
    harness.sandbox.reissue_archive("123", harness.month, scale_factors={regn: 2})
    harness.fetch_newest_month()
    capital = harness.load_stored_history().filings.query("form == '123'").groupby("regn").capital.agg(list)
    assert capital[regn][1] == 2 * capital[regn][0]
    assert capital.drop(regn).map(len).eq(1).all()


def test_new_month_is_detected_when_max_date_request_fails(harness):
    harness.sandbox.inject_fault("error", "GetFormsMaxDate")
    harness.fetch_newest_month()
    assert harness.load_stored_filers() == harness.get_expected_filers()
    assert harness.load_source_errors()["form 101"] == "GetFormsMaxDate: HTTP 500"


def test_total_failure_of_secondary_form_only_degrades_fetch(harness):
    harness.sandbox.inject_fault("error", "^135-|^Data135")
    harness.fetch_newest_month()
    assert list(harness.load_source_errors()) == ["form 135"]
    assert harness.load_stored_filers("102") == get_form_102_filers(harness)
    assert len(harness.find_requests("Data135")) <= 15


def test_empty_form_101_for_every_bank_fails_fetch(harness):
    harness.sandbox.inject_fault("missing", "101-")
    harness.sandbox.inject_fault("empty", "Data101FNew")
    with pytest.raises(SourceError, match=r"cannot read form 101: .*has nothing for 2026-06-01"):
        fetch_register_and_filings(harness.ctx, since=harness.month)
    assert harness.load_absent_regns() == set()
    assert harness.load_stored_filers("123")


@pytest.mark.parametrize("fault", ["block", "challenge", "error", "drop"])
def test_circuit_opens_when_every_request_fails(harness, fault):
    harness.sandbox.inject_fault(fault)
    with pytest.raises(SourceError, match="cannot read form 101"):
        fetch_filings(harness.ctx)
    fetch_macro(harness.ctx)
    assert len(harness.find_requests()) <= 24
    assert {"form 101", "form 135", "macro usd_rub"} < set(harness.load_source_errors())


def test_outage_after_successful_fetch_raises_and_preserves_stored_data(harness):
    harness.fetch_newest_month()
    harness.sandbox.inject_fault("block")
    harness.advance_days(0)
    with pytest.raises(SourceError, match=r"form 101: .*HTTP 403"):
        fetch_filings(harness.ctx)
    assert len(harness.find_requests()) <= 18
    assert harness.load_stored_filers() == harness.get_expected_filers()


def test_interrupted_fetch_keeps_progress_and_resumes(harness):
    def stop_midway(label, completed_count, _total):
        if (label, completed_count) == ("Archives", 2):
            harness.ctx.stop.set()

    start_month = harness.economy.months[-2]
    with pytest.raises(ShutdownRequested):
        fetch_register_and_filings(replace(harness.ctx, progress=stop_midway), start_month)
    assert harness.load_stored_filers() == harness.get_expected_filers()
    assert not harness.load_stored_filers(month=start_month)
    harness.ctx.stop.clear()
    fetch_filings(harness.ctx, start_month)
    assert harness.load_stored_filers(month=start_month) == harness.get_expected_filers(start_month)
    assert len(harness.find_requests(r"\.rar")) == len(set(harness.find_requests(r"\.rar"))) == 8


def test_publication_gap_takes_one_request_per_form_and_is_not_retried(make_harness):
    harness = make_harness({"month_count": 17, "reduced_months": 1, "gap_months": 15})
    oldest = harness.economy.months[0]
    fetch_register_and_filings(harness.ctx, since=oldest)
    assert [line[4:12] for line in harness.find_requests("^101-")] == ["20260601", "20260501", "20250201"]
    assert harness.load_stored_filers(month=oldest) == harness.get_expected_filers(oldest)
    assert not harness.load_stored_history().absences.date.dt.date.isin(harness.economy.unpublished_months).any()
    assert harness.load_source_errors() == {}
    harness.advance_days(0)
    fetch_filings(harness.ctx, since=oldest)
    assert harness.find_requests("^(?!GetFormsMaxDate)") == []


def test_history_is_backfilled_in_batches_until_complete(make_harness, monkeypatch):
    monkeypatch.setattr(monitor.collect.filings, "BACKFILL_ARCHIVE_LIMIT", 5)
    harness = make_harness({"month_count": 15}, history_since=date(2025, 4, 1))
    harness.fetch_newest_month()
    batch_sizes = []
    for _ in range(3):
        harness.advance_days(0)
        fetch_history(harness.ctx)
        batch_sizes.append(len(harness.find_requests(r"\.rar")))
    assert (batch_sizes, harness.find_requests(), harness.load_source_errors()) == ([5, 3, 0], [], {})
    assert harness.load_stored_filers(month=date(2025, 4, 1)) == harness.get_expected_filers(date(2025, 4, 1))


def test_requests_over_budget_are_reported_and_deferred_to_next_fetch(make_harness):
    harness = make_harness(soap_budget=14)
    harness.sandbox.inject_fault("missing", "^(101|135)-")
    harness.fetch_newest_month()
    assert harness.find_requests("135 5|Data135") == [], "form 101 goes first"
    assert "wait for the next fetch" in harness.load_source_errors()["form 101"]
    assert "wait for the next fetch" in harness.load_source_errors()["form 135"]
    for _ in range(3):
        fetch_filings(harness.ctx, since=harness.month)
    assert harness.load_stored_filers() == harness.load_stored_filers("135") == harness.get_expected_filers()
    assert harness.load_source_errors() == {}


def test_worst_case_first_fetch_at_production_scale_is_under_600_requests(make_harness):
    # the benchmark uses the full budget
    harness = make_harness({"bank_count": 600, "former_bank_count": 2593, "month_count": 13}, soap_budget=20)
    harness.sandbox.inject_fault("missing", "101-20260601|^135-")
    fetch_register_and_filings(harness.ctx)
    fetch_macro(harness.ctx)
    assert harness.load_source_errors()["form 135"].startswith(
        "there is no 135-20260601.rar or 12 older archives, and up to"
    )
    assert len(harness.load_stored_history().banks) == 3193
    assert len(harness.economy.list_licensed_banks(harness.day)) > 330
    assert all(harness.load_stored_filers("123", month) for month in harness.economy.months)
    per_bank_request_count = len(harness.find_requests("^Data|^GetDates"))
    assert per_bank_request_count == 20
    assert len(harness.find_requests()) - per_bank_request_count + Settings.model_fields["soap_budget"].default < 600


def test_command_reports_complete_partial_and_failed_fetch(bankwatch, monkeypatch):
    economy = Economy(datetime.now(UTC).date(), bank_count=16, month_count=8)
    failed_result = bankwatch("fetch")
    assert failed_result.code == 1
    assert "cannot read the register: cannot reach 127.0.0.1" in failed_result.err
    assert bankwatch("fetch", "--since", "2999-01-01").code == 2

    with serve_sandbox(economy) as sandbox:
        monkeypatch.setenv("BANKWATCH_CBR_URL", sandbox.url)
        monkeypatch.setenv("BANKWATCH_RATINGS_URL", sandbox.url)
        sandbox.inject_fault("error", "KeyRate|newbik|ratings")
        partial_result = bankwatch("fetch", "--since", economy.months[-1])
        assert (partial_result.code, partial_result.out) == (
            1,
            f"The newest balance sheets are dated {economy.months[-1]}.\n",
        )
        assert "Incomplete: BIC directory, macro key_rate, ratings." in partial_result.err
        sandbox.clear_faults()
        monkeypatch.delenv("BANKWATCH_RATINGS_URL")  # disables ratings, so their error is ignored
        complete_result = bankwatch("fetch", "--since", economy.months[-1])
        assert (complete_result.code, complete_result.out) == (0, partial_result.out)

        idle_fetch_script = f"""if True:
            import datetime, sys, jobs.cli.common
            from monitor.service import fetching
            with jobs.cli.common.open_session() as ctx:
                fetching.fetch_register(ctx)
                fetching.fetch_filings(ctx, {economy.months[-1]!r})
                fetching.fetch_macro(ctx)
            sys.exit("pandas" in sys.modules)"""
        assert subprocess.run([sys.executable, "-c", idle_fetch_script], cwd=PROJECT_ROOT).returncode == 0, (
            "an idle fetch needs no pandas"
        )
