import weakref
from dataclasses import replace
from datetime import date, datetime, timedelta
from threading import Timer

import pytest

from jobs import schedule
from jobs.daemon import run_daemon
from jobs.registry import JOBS, WEEKLY
from jobs.runner import try_job
from jobs.schedule import is_due
from monitor.domain.operations import SOURCES
from monitor.errors import SourceError
from monitor.store.operations import load_last_runs, record_source_check, start_run
from tests.service.harness import make_moscow_time
from tests.support import find_free_port

REGISTER, RATINGS, MACRO = (job for job in JOBS if job.name in ("register", "ratings", "macro"))
FRIDAY = date(2026, 6, 26)


class FakeClock:
    now = make_moscow_time(FRIDAY, 13)

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def ctx(make_context, clock):
    return make_context(clock=clock)


def advance_until_due(ctx, clock, job, step_minutes=1):
    start_time = clock.now
    while not is_due(ctx, job):
        clock.now += timedelta(minutes=step_minutes)
    return (clock.now - start_time) / timedelta(minutes=1)


def raise_source_error(ctx):
    raise SourceError("blocked")


def test_a_job_is_due_at_its_local_time_and_once_after_downtime(ctx, clock):
    assert is_due(ctx, REGISTER) and try_job(ctx, replace(REGISTER, run=id))
    advance_until_due(ctx, clock, REGISTER, step_minutes=10)
    assert clock.now == make_moscow_time(FRIDAY, 18) + timedelta(minutes=10)
    clock.now += timedelta(days=9)
    assert is_due(ctx, REGISTER) and try_job(ctx, replace(REGISTER, run=id)) and not is_due(ctx, REGISTER)


def test_a_failing_job_is_retried_with_backoff(ctx, clock):
    delays = []
    for _ in range(6):
        assert not try_job(ctx, replace(MACRO, run=raise_source_error))
        delays.append(advance_until_due(ctx, clock, MACRO))
    assert delays == [1, 5, 15, 30, 60, 60]


def test_a_partly_failed_fetch_is_repeated_within_the_hour(ctx, clock):
    try_job(ctx, replace(MACRO, run=id))
    with ctx.db.begin_write() as conn:
        record_source_check(conn, "macro ruonia", "HTTP 500", ctx.now())
    assert advance_until_due(ctx, clock, MACRO, step_minutes=10) == 60


def test_a_site_that_requires_a_captcha_is_not_retried_until_the_next_day(harness):
    harness.sandbox.ratings_repository.requires_captcha = True
    assert try_job(harness.ctx, RATINGS) and "source ratings" in harness.get_failing_checks()
    harness.now += timedelta(hours=12)
    assert not is_due(harness.ctx, RATINGS)
    harness.now += timedelta(hours=12)
    assert is_due(harness.ctx, RATINGS)


def test_the_daemon_keeps_running_when_the_system_clock_jumps_a_year_ahead_and_back(make_context, monkeypatch):
    ctx, clock_offsets = (
        make_context(listen=f"127.0.0.1:{find_free_port()}"),
        [timedelta(days=days) for days in (0, 365, 0)],
    )

    class SystemClock(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + clock_offsets[0]

    def advance_clock_offset(_ctx):
        if len(clock_offsets) == 1:
            ctx.stop.set()
        else:
            ctx.stop.wait(0.1 if clock_offsets[0] == timedelta() else 1.5)  # lets the daemon read the clock
            clock_offsets.pop(0)

    for module in ("jobs.daemon", "apscheduler.schedulers.base"):
        monkeypatch.setattr(f"{module}.datetime", SystemClock)
    monkeypatch.setattr("jobs.daemon.run_due_jobs", advance_clock_offset)
    monkeypatch.setattr("jobs.daemon.run_due_jobs_with_lock", lambda ctx, lock: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (timeout_timer := Timer(30, ctx.stop.set)).start()
    run_daemon(ctx, poll_seconds=0.3)
    timed_out = timeout_timer.finished.is_set()
    timeout_timer.cancel()
    assert not timed_out


def test_an_interrupted_run_is_due_immediately(ctx):
    with ctx.db.begin_write() as conn:
        start_run(conn, MACRO.name, ctx.now())
    assert is_due(ctx, MACRO) and try_job(ctx, replace(MACRO, run=id))
    with ctx.db.begin_read() as conn:
        assert [run.error for run in load_last_runs(conn)] == [None]


def test_a_new_install_waits_for_monday_morning_with_its_weekly_mail(ctx, clock):
    advance_until_due(ctx, clock, WEEKLY, step_minutes=30)
    assert clock.now == make_moscow_time(date(2026, 6, 29), 9) + timedelta(minutes=30)


def test_every_source_is_read_by_a_registered_job():
    assert {source.job for source in SOURCES.values()} <= {job.name for job in JOBS}


def test_a_pass_that_ran_a_job_collects_reference_cycles(ctx, monkeypatch):
    def make_garbage(_ctx, _lock, _timeout, summary):
        summary.run_count += 1
        garbage = schedule.RunSummary()
        garbage.failed_jobs.append(garbage)
        references.append(weakref.ref(garbage))

    references = []
    monkeypatch.setattr(schedule, "run_jobs", lambda *_: schedule.RunSummary())
    monkeypatch.setattr(schedule, "run_due_jobs_with_lock", make_garbage)
    schedule.run_due_jobs(ctx)
    assert [reference() for reference in references] == [None]
