"""A test harness: a bankwatch installation with the sandbox, a database, a mail server and a fake clock."""

import fcntl
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from jobs.cycle import run_cycle
from jobs.registry import JOBS, check_health
from jobs.schedule import is_due
from monitor.collect import filings
from monitor.collect.importing import import_paths
from monitor.context import open_context
from monitor.delivery.outbox import is_delivery_pending
from monitor.errors import BankwatchError
from monitor.files import write_atomically
from monitor.locks import DELIVERY_LOCK, LICENCES_LOCK, PIPELINE_LOCK, RATINGS_LOCK, STATUS_EVENTS_LOCK
from monitor.sandbox.economy import Economy
from monitor.service.fetching import fetch_register
from monitor.service.subscribing import upsert_subscription
from monitor.settings import load_settings
from tests.support import PROJECT_ROOT, find_free_port

START, END = date(2025, 10, 24), date(2026, 6, 25)
ALL_BANKS_SUBSCRIBER, HOLDINGS_SUBSCRIBER, OPERATOR = "all@example.org", "own@example.org", "operator@example.org"


def make_small_economy(months=30):
    return Economy(
        END, bank_count=30, seed=2, month_count=months, reduced_months=months, gap_months=0, former_bank_count=2
    )


def make_large_economy():
    """Return an economy in which over 40 banks stay licensed, so that 10% exceeds the tolerated missing-bank count."""
    return Economy(END, bank_count=70, seed=2, month_count=14, reduced_months=14, gap_months=0, former_bank_count=2)


def make_moscow_time(day, hour=10):
    return datetime(day.year, day.month, day.day, hour, tzinfo=ZoneInfo("Europe/Moscow"))


def wait_until(condition, timeout_seconds=90):
    deadline = time.monotonic() + timeout_seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition did not hold before the timeout"
        time.sleep(0.3)  # a condition such as `is_idle` costs as much CPU time as the daemon


def get_plain_text(message):
    return message.get_body(["plain"]).get_content()


def extract_regns(message):
    return {int(regn) for regn in re.findall(r"^\S.* \(№ (\d+)\)", get_plain_text(message), re.MULTILINE)}


def extract_bank_entry(message, regn):
    """Return the text of the entries for bank `regn` in `message`."""
    entries = re.split(r"^(?=\S)", get_plain_text(message), flags=re.MULTILINE)
    return " ".join(entry for entry in entries if f"(№ {regn})" in entry.partition("\n")[0])


class Harness:
    def __init__(self, directory, sandbox, mail_server, database_url, now, **settings):
        self.directory, self.sandbox, self.mail_server, self.now = directory, sandbox, mail_server, now
        sandbox.today = sandbox.ratings_repository.today = lambda: self.now.date()
        default_settings = {
            "home": directory / "home",
            "database_url": database_url,
            "cbr_url": sandbox.url,
            "ratings_url": sandbox.url,
            "smtp_url": mail_server.url,
            "request_rate": 10_000,
            "history_since": END,
            "fictional": True,
        }
        self.env = {name: value for name, value in os.environ.items() if not name.startswith("BANKWATCH_")}
        self.ctx = replace(open_context(self._load_settings(default_settings | settings)), clock=lambda: self.now)
        self.set_clock(now)

    def update_settings(self, **settings):
        self.ctx = replace(self.ctx, settings=self._load_settings(settings))

    def _load_settings(self, overrides):
        self.env |= {f"BANKWATCH_{name.upper()}": str(value) for name, value in overrides.items()}
        return load_settings(self.env)

    def add_subscriber(self, email, banks=(), level="watch", language=None, amount=50_000_000):
        fetch_register(self.ctx)
        holdings_path = self.directory / "banks.csv"
        holdings_path.write_text("bank,amount\n" + "".join(f"{regn},{amount}\n" for regn in banks))
        upsert_subscription(self.ctx, email, holdings_path if banks else None, level, language)

    @property
    def holding_regns(self):
        return [bank.regn for bank in self.sandbox.economy.list_licensed_banks(START) if bank.role != "merged"]

    def get_active_banks(self, role=None):
        """Return the banks licensed today whose registry record is not overridden, optionally only with `role`."""
        banks = [
            bank
            for bank in self.sandbox.economy.list_licensed_banks(self.now.date())
            if bank.regn not in self.sandbox.record_overrides
        ]
        return [bank for bank in banks if role in (None, bank.role)]

    def get_published_months(self, form="101"):
        return self.sandbox.economy.list_published_months(form, self.now.date())

    def revoke_licence(self, regn, status="лицензия отозвана", dated=True):
        self.sandbox.record_overrides[regn] = {"OrgStatus": status, "licwithddate": self.now.date() if dated else None}

    def import_file(self, path):
        assert re.search(r"\b1 (new|changed|unchanged)", " ".join(import_paths(self.ctx, [path])))

    def run_cycle(self, **elapsed):
        """Advance the clock by `elapsed` and run `bankwatch run` in-process. Return whether it would exit with 0."""
        self.now += timedelta(**elapsed)
        try:
            return run_cycle(self.ctx)
        except BankwatchError:
            return False

    def get_failing_checks(self):
        """Return the names of the health checks that fail in `status`."""
        try:
            return set(check_health(self.ctx).issues)
        except BankwatchError:
            return {"database"}

    def find_notifications(self, address, regn, pattern):
        """Return the messages to `address` whose entry for bank `regn` matches `pattern`."""
        return [
            mail
            for mail in self.mail_server.get_messages_to(address)
            if re.search(pattern, extract_bank_entry(mail, regn), re.IGNORECASE)
        ]

    def is_operator_alerted(self):
        """Return whether the last message to the operator reports open issues."""
        return any(
            "Open problems: 0" not in get_plain_text(mail) for mail in self.mail_server.get_messages_to(OPERATOR)[-1:]
        )

    def set_clock(self, now):
        """Set the clock to `now` between two daemon passes, simulating downtime until then."""

        def try_set_clock():
            with self.try_all_locks() as acquired:
                if acquired:
                    self.now = now
                    write_atomically(self.directory / "clock", now.isoformat().encode())
                return acquired

        with (self.directory / "clock.lock").open("w") as lock_file:
            fcntl.flock(lock_file, fcntl.LOCK_EX)  # the driver holds it during each pass
            wait_until(try_set_clock)

    @contextmanager
    def try_all_locks(self):
        """Try to acquire every job lock, and yield whether all were acquired, in which case no job can be running."""
        with ExitStack() as exit_stack:
            locks = (PIPELINE_LOCK, LICENCES_LOCK, RATINGS_LOCK, STATUS_EVENTS_LOCK, DELIVERY_LOCK)
            yield all(exit_stack.enter_context(self.ctx.db.try_lock(lock)) for lock in locks)

    def start_process(self, *arguments, output=subprocess.PIPE, **env_overrides):
        command = [sys.executable, "-m", "tests.service.driver", self.directory / "clock", *arguments]
        env = self.env | {"FETCH_WINDOW_MONTHS": str(filings.WINDOW_MONTHS)} | env_overrides
        return subprocess.Popen(command, cwd=PROJECT_ROOT, env=env, stdout=output, stderr=subprocess.STDOUT, text=True)

    def run_command(self, *arguments, **env_overrides):
        """Run the CLI with `arguments` in a subprocess, and return its exit code and combined output."""
        process = self.start_process(*arguments, **env_overrides)
        output = process.communicate(timeout=180)[0]
        return process.returncode, output

    @contextmanager
    def run_daemon(self):
        """Run the daemon and yield its base URL. On exit, assert that SIGTERM stops it cleanly."""
        address = f"127.0.0.1:{find_free_port()}"
        log_path = self.directory / f"daemon-{address[-5:]}.log"
        with log_path.open("w") as output:
            process = self.start_process("daemon", output=output, BANKWATCH_LISTEN=address)
        try:
            wait_until(lambda: "Started" in log_path.read_text() or process.poll() is not None)
            yield f"http://{address}"
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 0
            assert "Traceback" not in log_path.read_text()
        finally:
            process.kill()
            process.wait()
            print(log_path.read_text())

    def wait_until_idle(self):
        """Wait until no job is running or due and no delivery is pending."""
        jobs = [job for job in JOBS if job.name != "report" or not (self.directory / "no-report").exists()]

        def is_idle():
            try:
                with self.try_all_locks() as acquired:
                    return (
                        acquired
                        and not is_delivery_pending(self.ctx)
                        and not any(is_due(self.ctx, job) for job in jobs)
                    )
            except BankwatchError:
                return False

        wait_until(is_idle)

    def read_report(self):
        return (self.ctx.settings.reports_directory / "index.html").read_text(encoding="utf-8")
