"""Decide which jobs are due, and run the daemon's passes over them.

The decision uses the runs recorded in the database, not the scheduler's memory. So a job missed during downtime runs
once, a failed job is retried, and a job that another process has run is not repeated.
"""

import gc
import math
from datetime import timedelta
from itertools import takewhile

from jobs.registry import JOBS, NOTIFY, STATUS_SOURCES, WEEKLY, Job, check_health
from jobs.runner import RunSummary, deliver_due_messages, run_jobs
from jobs.watchdog import notify_operator, send_heartbeat
from monitor.context import Context
from monitor.domain.operations import JobRun
from monitor.locks import PIPELINE_LOCK
from monitor.service.health import cache_data_health, load_enabled_sources
from monitor.service.weekly import get_last_weekly_time
from monitor.store.app_state import DAEMON_STARTED_AT
from monitor.store.operations import load_job_runs

_RETRY_MINUTES = (1, 5, 15, 30, 60)  # by the number of consecutive failures
_CLOCK_SKEW_TOLERANCE = timedelta(minutes=5)  # between hosts that share a database
_SOURCE_LOCK_TIMEOUT_SECONDS = 60


@cache_data_health()
def run_due_jobs(ctx: Context) -> None:
    """Run every due job. The status sources also have their own threads, but must run before scoring."""
    _record_daemon_start(ctx)
    summary = run_jobs(ctx, (NOTIFY, *STATUS_SOURCES), is_due, _SOURCE_LOCK_TIMEOUT_SECONDS)
    run_due_jobs_with_lock(ctx, PIPELINE_LOCK, math.inf, summary)
    notify_operator(ctx)
    if deliver_due_messages(ctx) and summary.run_count and not summary.failed_jobs:
        send_heartbeat(ctx, check_health(ctx))
    if summary.run_count:
        gc.collect()  # Reference cycles keep old snapshots alive, and automatic full collections are too rare.


def run_due_jobs_with_lock(ctx: Context, lock: str, timeout: float = 0, summary: RunSummary | None = None) -> None:
    """Run the due jobs of `lock`. They are skipped after `timeout` seconds; the health check reports a stuck lock."""
    run_jobs(ctx, [job for job in JOBS if job.lock == lock], is_due, timeout, summary)


def is_due(ctx: Context, job: Job) -> bool:
    """Return whether `job` should run. Only with its lock held is an unfinished run known to be a dead process's."""
    with ctx.db.begin_read() as conn:
        runs = load_job_runs(conn, job.name, len(_RETRY_MINUTES))
        is_degraded = any(
            check.is_retryable and check.source.job == job.name for check in load_enabled_sources(ctx, conn)
        )
    now = ctx.now()
    if runs and (runs[0].finished_at or runs[0].started_at) > now + _CLOCK_SKEW_TOLERANCE:
        return True  # the last run is future-dated after clock skew
    if failures := list(takewhile(_has_failed, runs)):
        backoff = timedelta(minutes=_RETRY_MINUTES[len(failures) - 1])
        return runs[0].finished_at is None or now >= runs[0].finished_at + backoff
    if is_degraded and runs and now >= runs[0].started_at + timedelta(minutes=_RETRY_MINUTES[-1]):
        return True
    if job.has_work:
        return job.is_pending(ctx)
    # The time of the weekly commits with its messages, so that a crash cannot enqueue them twice.
    last_time = get_last_weekly_time(ctx) if job is WEEKLY else runs[0].started_at if runs else None
    if last_time is None or last_time > now + _CLOCK_SKEW_TOLERANCE:
        return True
    next_time = job.get_next_run_time(ctx, last_time)
    return next_time is not None and next_time <= now


def _has_failed(run: JobRun) -> bool:
    return run.finished_at is None or run.error is not None


def _record_daemon_start(ctx: Context) -> None:
    with ctx.db.begin_read() as conn:
        started_at = DAEMON_STARTED_AT.get(conn)
    if not started_at or started_at > ctx.now() + _CLOCK_SKEW_TOLERANCE:
        with ctx.db.begin_write() as conn:
            DAEMON_STARTED_AT.set(conn, ctx.now())
