"""Test the command line end to end, including one cycle on both databases."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date, datetime, timedelta

import pytest

from jobs.cycle import run_cycle
from jobs.registry import check_health
from monitor import __version__
from monitor.context import open_context
from monitor.reports.data_warnings import describe_warnings
from monitor.sandbox.economy import Economy
from monitor.sandbox.server import serve_sandbox
from monitor.service.publishing import get_live_report_path
from monitor.service.queries import get_watchlist
from monitor.settings import Settings
from tests.service.harness import get_plain_text
from tests.support import PROJECT_ROOT


def make_economy(today):
    return Economy(today, bank_count=16, month_count=4, reduced_months=4, gap_months=0)


@pytest.fixture(scope="module")
def seeded_home(tmp_path_factory):
    """A data directory after its first cycle."""
    settings = Settings(home=tmp_path_factory.mktemp("first-cycle"), request_rate=10_000)
    with serve_sandbox(make_economy(datetime.now(settings.time_zone).date())) as server:
        ctx = open_context(settings.model_copy(update={"cbr_url": server.url}))
        assert run_cycle(ctx)
    ctx.db.close()
    return settings.home


@pytest.fixture
def home(seeded_home, tmp_path):
    return shutil.copytree(seeded_home, tmp_path / "home")


@pytest.fixture
def sandbox(monkeypatch, ctx):
    with serve_sandbox(make_economy(ctx.today())) as server:
        monkeypatch.setenv("BANKWATCH_CBR_URL", server.url)
        yield server


def assert_one_line_error(result, exit_code, expected_text):
    assert (result.code, result.err.count("\n")) == (exit_code, 1) and expected_text in result.err


@pytest.mark.unmigrated
def test_a_cycle_on_an_empty_home_fetches_scores_reports_and_mails(
    sandbox, bankwatch, database_url, mail_server, monkeypatch, ctx
):
    monkeypatch.setenv("BANKWATCH_DATABASE_URL", database_url)
    monkeypatch.setenv("BANKWATCH_SMTP_URL", mail_server.url)
    bankwatch("subscribe", "first@example.org")
    assert bankwatch("status").code == 1
    result = bankwatch("run")
    assert (result.code, result.out.strip()) == (0, str(get_live_report_path(ctx)))
    assert bankwatch("status").code == 0

    assert "Watchlist summary" in mail_server.get_messages_to("first@example.org")[-1]["Subject"]
    report_mtime, sent_count = get_live_report_path(ctx).stat().st_mtime_ns, len(mail_server.messages)
    bankwatch("subscribe", "second@example.org", "--lang", "ru")
    assert bankwatch("run").code == 0
    assert [message["To"] for message in mail_server.messages[sent_count:]] == ["second@example.org"]
    assert get_live_report_path(ctx).stat().st_mtime_ns == report_mtime
    watchlist_rows = json.loads(bankwatch("watchlist", "--all", "--format", "json").out)
    assert {bank["regn"] for bank in watchlist_rows} >= {
        bank.regn for bank in sandbox.economy.list_licensed_banks(ctx.today())
    }

    assert (bankwatch("weekly").code, bankwatch("weekly").code, len(mail_server.messages)) == (0, 0, sent_count + 3)
    assert "Weekly watchlist" in get_plain_text(mail_server.get_messages_to("first@example.org")[-1])
    assert bankwatch("doctor", "--mail", "test@example.org", "--mail", "other@example.org").code == 0
    assert [message["To"] for message in mail_server.messages[-2:]] == ["test@example.org", "other@example.org"]


def test_without_a_mail_server_or_send_mail_is_only_written(sandbox, bankwatch, mail_server, monkeypatch, ctx):
    bankwatch("subscribe", "first@example.org")
    result = bankwatch("run")
    (preview,) = (ctx.settings.home / "mail").glob("*-summary-*.eml")
    assert result.code == 0 and str(preview) in result.err
    assert "no mail server" in bankwatch("status").out

    monkeypatch.setenv("BANKWATCH_SMTP_URL", mail_server.url)
    live_report_bytes = get_live_report_path(ctx).read_bytes()
    assert "--send would mail it" in bankwatch("run", "--as-of", ctx.today() - timedelta(days=1)).err
    assert (
        bankwatch("deliver").code == 0
        and mail_server.messages == []
        and get_live_report_path(ctx).read_bytes() == live_report_bytes
    )


def test_stored_scores_are_read_without_the_heavy_libraries(home):
    for command in (["status"], ["watchlist"], ["bank", "5001"], ["--help"]):
        script = "import sys; from jobs.cli import app; app(standalone_mode=False); print(*sys.modules)"
        process = subprocess.run(
            [sys.executable, "-c", script, *command], cwd=PROJECT_ROOT, capture_output=True, check=True
        )
        assert not {b"pandas", b"lightgbm", b"alembic"} & set(process.stdout.split()), command


def test_watchlist_warns_when_register_is_stale(home, make_context, ctx):
    assert not any("register" in warning for warning in describe_warnings(get_watchlist(ctx, None)))
    later_ctx = make_context(clock=lambda: ctx.now() + timedelta(days=3))
    assert any(
        "later revocations are missing" in warning for warning in describe_warnings(get_watchlist(later_ctx, None))
    )
    assert {"source register", "scoring"} <= check_health(later_ctx).issues.keys()


def test_run_suggests_demo_and_import_when_database_is_empty_and_cbr_is_down(sandbox, bankwatch):
    sandbox.inject_fault("missing")
    result = bankwatch("run")
    assert result.code == 1 and "`bankwatch demo`" in result.err and "`bankwatch import PATH`" in result.err
    assert bankwatch("doctor").code == 1


def test_an_sqlite_backup_gives_the_same_watchlist(home, bankwatch, monkeypatch, ctx, tmp_path):
    before = bankwatch("watchlist", "--all", "--format", "csv").out
    with closing(sqlite3.connect(ctx.db.name)) as live, closing(sqlite3.connect(tmp_path / "backup.db")) as backup:
        live.backup(backup)
    monkeypatch.setenv("BANKWATCH_DATABASE_URL", f"sqlite:///{tmp_path / 'backup.db'}")
    assert bankwatch("watchlist", "--all", "--format", "csv").out == before


def test_corrupt_database_gives_one_line_error(bankwatch, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "bankwatch.db").write_bytes(b"not a database" * 100)
    for command in ("status", "watchlist", "run"):
        assert_one_line_error(bankwatch(command), 1, "bankwatch.db: file is not a database")


def test_unusable_home_gives_one_line_error(bankwatch, tmp_path):
    (tmp_path / "home").write_text("a file")
    assert_one_line_error(bankwatch("status"), 2, "as the home directory")


@pytest.mark.parametrize(
    "url", ["postgresql://user:secret@127.0.0.1:9/db", "mysql://user:secret@127.0.0.1/db", "secret"]
)
def test_invalid_database_url_gives_one_line_error_without_password(bankwatch, monkeypatch, url):
    monkeypatch.setenv("BANKWATCH_DATABASE_URL", url)
    result = bankwatch("status")
    assert result.code and result.err.count("\n") == 1 and "secret" not in result.err


def test_bad_usage_exits_2(bankwatch):
    assert_one_line_error(bankwatch("subscribe", "not an address"), 2, "not a usable mail address")
    assert_one_line_error(bankwatch("unsubscribe", "nobody@example.org"), 2, "is not subscribed")
    assert_one_line_error(bankwatch("watchlist", "--as-of", date(2999, 1, 1)), 2, "in the future")
    assert bankwatch("watchlist", "--as-of", "yesterday").code == 2


def test_subscribing_again_updates_only_provided_options(bankwatch):
    bankwatch("subscribe", "Treasury@Example.org", "--level", "warning")
    bankwatch("subscribe", "treasury@example.org", "--lang", "ru")
    assert (
        bankwatch("subscribers", "--format", "csv").out
        == "email,level,lang,banks,follow,pack,file_error,file_warnings\ntreasury@example.org,warning,ru,all,,False,,\n"
    )


def test_version_and_shell_completion_work(bankwatch, monkeypatch):
    assert bankwatch("--version").out == f"bankwatch {__version__}\n"
    for name, value in {
        "_BANKWATCH_COMPLETE": "complete_bash",
        "COMP_WORDS": "bankwatch wat",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert bankwatch().out.split() == ["watchlist"]


def test_logs_can_be_json(sandbox, bankwatch, monkeypatch):
    monkeypatch.setenv("BANKWATCH_LOG_FORMAT", "json")
    sandbox.inject_fault("missing")
    entries = [json.loads(line) for line in bankwatch("run").err.splitlines()]
    assert any(entry["level"] == "error" and entry["message"].startswith("register failed") for entry in entries)


def test_demo_never_replaces_a_directory_it_did_not_create(bankwatch, tmp_path):
    (tmp_path / "home" / "demo").mkdir(parents=True)
    (tmp_path / "home" / "demo" / "notes.txt").write_text("mine")
    assert_one_line_error(bankwatch("demo"), 2, "is not the demo's directory")
    assert (tmp_path / "home" / "demo" / "notes.txt").exists()
