"""Run the real CLI in a subprocess with a test-controlled clock: `driver CLOCK_FILE ARGUMENTS...`.

A step is an I/O operation: a SQL statement, a commit, or a socket or file write. With STEPS_FILE set, each job's
step count is written to that file. With KILL_AT=JOB:N, the process sends itself SIGKILL at that job's Nth step.
While a `no-report` file exists next to CLOCK_FILE, the report is skipped to save time.
"""

import fcntl
import os
import signal
import sys
from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import partial
from pathlib import Path

from sqlalchemy import Engine, event

import jobs.daemon
import jobs.runner
import monitor.collect.filings
import monitor.context
import monitor.service.publishing
lazy from jobs.cli import main  # loaded after the patches below

clock_file = Path(sys.argv.pop(1))
open_context, run_job = monitor.context.open_context, jobs.runner.run_job
is_report_outdated, run_due_jobs = monitor.service.publishing.is_report_outdated, jobs.daemon.run_due_jobs
step_counts, started_jobs = Counter(), []


def open_context_with_test_clock(settings):
    return replace(open_context(settings), clock=lambda: datetime.fromisoformat(clock_file.read_text()))


def run_tracked_job(ctx, name, *arguments):
    started_jobs.append(name)
    return run_job(ctx, name, *arguments)


def run_pass_without_clock_change(ctx):
    """Keep the clock from jumping between a pass's sources and its scoring, which would reorder the jobs."""
    with clock_file.with_suffix(".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        run_due_jobs(ctx)


def count_step(*_):
    if started_jobs:
        step_counts[started_jobs[-1]] += 1
        if f"{started_jobs[-1]}:{step_counts[started_jobs[-1]]}" == os.environ.get("KILL_AT"):
            os.kill(os.getpid(), signal.SIGKILL)


def handle_audit_event(name, arguments):
    writes_report = name == "open" and "reports" in str(arguments[0]) and "w" in str(arguments[1])
    if writes_report or name in ("socket.connect", "smtplib.send", "os.rename"):
        count_step()


monitor.context.open_context = open_context_with_test_clock
monitor.service.publishing.is_report_outdated = lambda ctx, health: (
    not clock_file.with_name("no-report").exists() and is_report_outdated(ctx, health)
)
jobs.daemon.run_due_jobs = run_pass_without_clock_change
jobs.runner.run_job = run_tracked_job
jobs.daemon.run_daemon = partial(jobs.daemon.run_daemon, poll_seconds=0.5)
monitor.collect.filings.WINDOW_MONTHS = int(os.environ["FETCH_WINDOW_MONTHS"])
if os.environ.keys() & {"STEPS_FILE", "KILL_AT"}:
    event.listen(Engine, "before_cursor_execute", count_step)
    event.listen(Engine, "commit", count_step)
    sys.addaudithook(handle_audit_event)
try:
    main()
finally:
    if steps_file := os.environ.get("STEPS_FILE"):
        Path(steps_file).write_text("".join(f"{job} {count}\n" for job, count in step_counts.items()))
