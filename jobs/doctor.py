"""Diagnostics: checks each dependency of bankwatch through the code path that the jobs use."""

import platform
import re
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

lazy import lightgbm

from jobs.registry import build_trigger
from monitor import __version__
from monitor.context import Context
from monitor.delivery import channels, smtp
from monitor.delivery.outbox import send_mail_directly
from monitor.errors import describe_error
from monitor.files import write_atomically
from monitor.reports.health import render_plain_message
from monitor.service.fetching import probe_cbr
from monitor.service.health import check_database_writable, check_home_writable
from monitor.service.subscribing import normalize_recipient
from monitor.settings import SETTINGS_FILE_NAME, Settings
lazy from monitor.collect.probes import run_live_probes

type State = Literal["ok", "warning", "problem", "unknown"]

_GROUP_AND_OTHER_PERMISSIONS = stat.S_IRWXG | stat.S_IRWXO
_SECRET_PATTERN = re.compile(r"://[^/\s]*:\S*@|password=|heartbeat_url|channels")  # in the settings file, comments too
_CREDENTIALS_PATTERN = re.compile(r"(?<=://)[^/\s]*@")
_FETCH_SETTINGS = ("cbr_url", "ratings_address", "request_rate", "request_timeout", "user_agent", "soap_only")


class CheckResult(NamedTuple):
    check: str
    state: State
    detail: str


class _CheckWarning(Exception):
    """The check passed, but the configuration is unsafe."""


def check_installation(ctx: Context, test_recipients: list[str]) -> list[CheckResult]:
    checks: dict[str, Callable[[Context], str]] = {
        "home": _check_home,
        "settings": _check_settings_file,
        "schedules": _check_schedules,
        "database": _check_database,
        "lightgbm": _check_lightgbm,
        "cbr": probe_cbr,
    }
    if ctx.settings.smtp_url or not ctx.settings.channels:
        checks["mail server"] = _check_mail_server
    checks |= {f"channel {name}": partial(_check_channel, name=name) for name in ctx.settings.channels}
    checks["operator"] = _check_operator
    test_messages = [partial(_send_test_message, recipient=normalize_recipient(to)) for to in test_recipients]
    return [
        *(_run_check(ctx, name, check) for name, check in checks.items()),
        *(_run_check(ctx, "test message", send_message) for send_message in test_messages),
    ]


def check_sources(ctx: Context) -> list[CheckResult]:
    """Send one real request to each source, and test the assumptions about it against the response."""
    return [CheckResult(*row) for row in run_live_probes(ctx)]


def write_bug_report(ctx: Context, installation_results: list[CheckResult], source_results: list[CheckResult]) -> Path:
    """Write a report without secrets. The details of `installation_results` name hosts, so they are omitted."""
    lines = [
        f"bankwatch {__version__}, doctor --live at {ctx.now():%Y-%m-%d %H:%M %z}",
        f"Python {platform.python_version()} on {platform.system()} {platform.machine()}, {ctx.db.engine.name}",
        *(f"{name} = {getattr(ctx.settings, name)}" for name in _FETCH_SETTINGS),
        "",
        *(f"{result.state:8} {result.check}" for result in installation_results),
        *(f"{result.state:8} {result.check}: {result.detail}" for result in source_results),
    ]
    path = ctx.settings.home / f"doctor-{ctx.today()}.txt"
    write_atomically(path, _CREDENTIALS_PATTERN.sub("", "\n".join([*lines, ""])).encode())
    return path


def _run_check(ctx: Context, name: str, check: Callable[[Context], str]) -> CheckResult:
    try:
        return CheckResult(name, "ok", check(ctx))
    except _CheckWarning as warning:
        return CheckResult(name, "warning", str(warning))
    except Exception as error:
        return CheckResult(name, "problem", describe_error(error))


def _check_home(ctx: Context) -> str:
    check_home_writable(ctx)
    if (home := ctx.settings.home).stat().st_mode & _GROUP_AND_OTHER_PERMISSIONS:
        raise _CheckWarning(
            f"other users can enter it, and it keeps holdings: chmod 700 {home}, and see reports_folder"
        )
    return f"{home} is writable"


def _check_settings_file(ctx: Context) -> str:
    if not (path := ctx.settings.home / SETTINGS_FILE_NAME).is_file():
        return f"there is no {SETTINGS_FILE_NAME} in the home"
    if path.stat().st_mode & _GROUP_AND_OTHER_PERMISSIONS and _SECRET_PATTERN.search(path.read_text(encoding="utf-8")):
        raise _CheckWarning(f"it holds a password or token, and is readable by other users: chmod 600 {path}")
    return f"read from {path}"


def _check_schedules(ctx: Context) -> str:
    next_times = {
        name.removeprefix("schedule_"): build_trigger(ctx.settings, name).get_next_fire_time(None, ctx.now())
        for name in Settings.model_fields
        if name.startswith("schedule_")
    }
    return "next: " + ", ".join(f"{name} {next_time:%a %H:%M}" for name, next_time in next_times.items())


def _check_database(ctx: Context) -> str:
    check_database_writable(ctx)
    return f"{ctx.db.name} is writable"


def _check_lightgbm(_ctx: Context) -> str:
    return f"version {lightgbm.__version__} loads"


def _check_mail_server(ctx: Context) -> str:
    with smtp.open_connection(ctx.settings):
        return "connected; --mail EMAIL sends a test"


def _check_channel(ctx: Context, name: str) -> str:
    channels.check_channel(ctx.settings, name)
    return f"its address is understood; --channel {name} sends a test"


def _check_operator(ctx: Context) -> str:
    targets = [*ctx.settings.operator_recipients, *(["the heartbeat"] if ctx.settings.heartbeat_url else [])]
    if not targets:
        raise _CheckWarning("nobody would hear of a problem: set operator_email and heartbeat_url")
    return f"hears of problems through {', '.join(targets)}"


def _send_test_message(ctx: Context, recipient: str) -> str:
    send_mail_directly(
        ctx, render_plain_message("test", recipient, "Test mail", ["Messages from bankwatch reach this address."])
    )
    return f"accepted for {recipient}"
