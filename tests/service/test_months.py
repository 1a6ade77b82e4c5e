"""Run two daemons on one PostgreSQL database for four simulated months, or two years under `make chaos`."""

import math
import os
from datetime import timedelta

import pytest

from monitor.sandbox.server import serve_sandbox
from monitor.store.operations import load_job_runs
from monitor.store.scores import get_last_live_scoring, load_watchlist
from tests.service.harness import (
    ALL_BANKS_SUBSCRIBER,
    HOLDINGS_SUBSCRIBER,
    extract_bank_entry,
    extract_regns,
    get_plain_text,
    make_moscow_time,
    make_small_economy,
)

COSTS = {"cost_watch": 25, "cost_warning": 10, "cost_critical": 4}
THRESHOLDS = (1 / 26, 1 / 11, 1 / 5)
EXIT_THRESHOLDS = (0.7 / 26, 0.5 / 11, 0.5 / 5)
WARNING_LEVEL_SUBSCRIBER = "grave@example.org"
MONTH_COUNT = 24 if "CHAOS_SEEDS" in os.environ else 4


@pytest.fixture
def sandbox():
    with serve_sandbox(make_small_economy(months=MONTH_COUNT + 4)) as server:
        yield server


class Oracle:
    """An independent implementation of the alert rules, on the product's scores and the sandbox's ground truth."""

    def __init__(self, economy):
        self.economy = economy
        self.levels, self.flags, self.grades, self.anomalies = {}, {}, {}, {}
        self.top_decile, self.scored, self.licensed = set(), set(), set()

    def compute_expected_alerts(self, watchlist):
        """Return the banks with alerts for everyone, the new levels of raised banks, and the holder-only alerts."""
        licensed = {bank.regn for bank in self.economy.list_licensed_banks(watchlist.as_of)}
        scored = {bank.regn: bank for bank in watchlist.banks if bank.rank}
        assert scored.keys() <= licensed <= {bank.regn for bank in watchlist.banks}
        notify_all, raised, notify_holders = (self.licensed - licensed) | (self.scored - scored.keys()), {}, set()
        for bank in (bank for bank in watchlist.banks if bank.regn in licensed):
            regn, flags = bank.regn, [flag for flag in bank.flags if not flag.is_long_standing]
            is_current = regn in scored and bank.filing_date == watchlist.data_date
            previous_codes, codes = self.flags.get(regn, set()), {flag.code for flag in flags}
            if codes - previous_codes:
                notify_all.add(regn)
            self.flags[regn] = codes if is_current else codes | previous_codes
            effective_pd, previous_level = (
                max([bank.p_alert or 0] + [flag.p_3m for flag in flags]),
                self.levels.get(regn, 0),
            )
            min_level = max((1 if code == "missed_filing" else 2 for code in codes), default=0)
            entry_level, exit_level = (
                max(min_level, sum(effective_pd > threshold for threshold in THRESHOLDS)),
                sum(effective_pd > threshold for threshold in EXIT_THRESHOLDS),
            )
            self.levels[regn] = max(entry_level, min(previous_level, exit_level) if is_current else previous_level)
            if entry_level > previous_level:
                raised[regn] = entry_level
            anomalies = {(anomaly.report_date, anomaly.code) for anomaly in bank.anomalies}
            if anomalies - self.anomalies.get(regn, set()) or (
                bank.grade and self.grades.get(regn, bank.grade) != bank.grade
            ):
                notify_holders.add(regn)
            self.anomalies[regn] = self.anomalies.get(regn, set()) | anomalies
            self.grades |= {regn: bank.grade} if bank.grade else {}
            if regn in scored and bank.rank <= math.ceil(len(scored) / 10) and regn not in self.top_decile:
                notify_holders.add(regn)
                self.top_decile.add(regn)
            elif is_current and bank.rank > math.ceil(3 * len(scored) / 20):
                self.top_decile.discard(regn)
        self.scored, self.licensed = set(scored), licensed
        return notify_all, raised, notify_holders


def test_two_daemons_give_exactly_the_expected_alerts_and_weekly_mails(make_harness, postgresql, sandbox, mail_server):
    economy, oracle = sandbox.economy, Oracle(sandbox.economy)
    publication_dates = [economy.get_publication_date(month) for month in economy.months[-MONTH_COUNT - 1 :]]
    mondays = [day + timedelta(days=-day.weekday() % 7) for day in publication_dates]
    harness = make_harness(postgresql.create_database(), make_moscow_time(mondays[0]), fetch_ratings=False, **COSTS)
    holding_regns = {bank.regn for bank in economy.list_licensed_banks(mondays[0])[::2]}
    harness.add_subscriber(ALL_BANKS_SUBSCRIBER)
    harness.add_subscriber(WARNING_LEVEL_SUBSCRIBER, level="warning")
    harness.add_subscriber(HOLDINGS_SUBSCRIBER, banks=holding_regns, amount="")
    alert_counts = {"general": 0, "raised": 0, "private": 0}
    (harness.directory / "no-report").touch()

    with harness.run_daemon(), harness.run_daemon():
        for previous_monday, monday in zip([None, *mondays], mondays, strict=False):
            if monday == mondays[-1]:
                (harness.directory / "no-report").unlink()
            if previous_monday:
                mail_server.messages.clear()
                harness.set_clock(make_moscow_time(monday))
            harness.wait_until_idle()
            with harness.ctx.db.begin_read() as conn:
                notify_all, raised, notify_holders = oracle.compute_expected_alerts(
                    load_watchlist(conn, get_last_live_scoring(conn).id)
                )
            if previous_monday is None:
                assert sorted(message["To"] for message in mail_server.messages) == [
                    ALL_BANKS_SUBSCRIBER,
                    WARNING_LEVEL_SUBSCRIBER,
                    HOLDINGS_SUBSCRIBER,
                ]
                assert all(
                    "summary" in message["Subject"] and "revoked on" not in get_plain_text(message)
                    for message in mail_server.messages
                )
                continue
            expected = {
                ALL_BANKS_SUBSCRIBER: notify_all | raised.keys(),
                WARNING_LEVEL_SUBSCRIBER: notify_all | {regn for regn, level in raised.items() if level >= 2},
                HOLDINGS_SUBSCRIBER: (notify_all | raised.keys() | notify_holders) & holding_regns,
            }
            revoked = [
                regn for regn, day, kind in economy.closures if previous_monday < day <= monday and kind == "revoked"
            ]
            for address, banks in expected.items():
                *alerts, weekly = mail_server.get_messages_to(address)
                assert len(alerts) <= 2, "one for the licences and one for the scores"
                assert sorted(regn for alert in alerts for regn in extract_regns(alert)) == sorted(banks), (
                    monday,
                    address,
                )
                assert "Weekly watchlist" in weekly["Subject"]
                assert all("warned of it" in extract_bank_entry(weekly, regn) for regn in revoked)
                assert ("YOUR BANKS" in get_plain_text(weekly)) == (address == HOLDINGS_SUBSCRIBER)
            for name, regns in (
                ("general", notify_all),
                ("raised", raised),
                ("private", notify_holders & holding_regns),
            ):
                alert_counts[name] += len(regns)

    assert all(alert_counts.values()), alert_counts
    with harness.ctx.db.begin_read() as conn:
        run_counts = [len(load_job_runs(conn, job, 100)) for job in ("register", "filings", "weekly")]
    assert run_counts == [MONTH_COUNT + 1, MONTH_COUNT + 1, MONTH_COUNT]
    published_files = [path for path in harness.ctx.settings.reports_directory.rglob("*") if path.is_file()]
    assert published_files and not any(b"example.org" in path.read_bytes() for path in published_files)
