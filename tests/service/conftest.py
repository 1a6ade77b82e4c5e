import shutil
from contextlib import ExitStack

import pytest

from monitor.sandbox.server import serve_sandbox
from tests.service.harness import (
    ALL_BANKS_SUBSCRIBER,
    HOLDINGS_SUBSCRIBER,
    OPERATOR,
    START,
    Harness,
    make_large_economy,
    make_moscow_time,
    make_small_economy,
)
from tests.service.listener import run_listener
from tests.support import MailServer

FETCH_WINDOW_MONTHS = 4


@pytest.fixture(scope="module", autouse=True)
def short_fetch_window():
    """Fetch fewer months in each cycle. The tests in tests/cbr cover the full window."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("monitor.collect.filings.WINDOW_MONTHS", FETCH_WINDOW_MONTHS)
        yield


@pytest.fixture
def sandbox():
    with serve_sandbox(make_small_economy(months=7)) as server:
        yield server


@pytest.fixture
def heartbeat():
    with run_listener() as listener:
        yield listener


@pytest.fixture
def make_harness(tmp_path, sandbox, mail_server):
    harnesses = []

    def create_harness(database_url, now, **settings):
        directory = tmp_path / f"rig{len(harnesses)}"
        directory.mkdir()
        harnesses.append(Harness(directory, sandbox, mail_server, database_url, now, **settings))
        return harnesses[-1]

    yield create_harness
    for harness in harnesses:
        harness.ctx.db.close()


@pytest.fixture(scope="session")
def seeded_data_directory(tmp_path_factory):
    """A healthy SQLite data directory after its first cycle, without a report."""
    with (
        serve_sandbox(make_large_economy()) as sandbox,
        MailServer() as mail_server,
        pytest.MonkeyPatch.context() as monkeypatch,
    ):
        disable_report(monkeypatch)
        harness = Harness(tmp_path_factory.mktemp("first-day"), sandbox, mail_server, "", make_moscow_time(START))
        harness.add_subscriber(ALL_BANKS_SUBSCRIBER)
        harness.add_subscriber(HOLDINGS_SUBSCRIBER, banks=harness.holding_regns, level="critical")
        assert harness.run_cycle()
        harness.ctx.db.close()
    return harness.ctx.settings.home


@pytest.fixture
def make_empty_harness(tmp_path, mail_server, heartbeat):
    """A factory `(database_url, now, **settings)` for a harness with no data, on `seeded_data_directory`'s economy."""
    with ExitStack() as exit_stack:

        def create_harness(database_url="", now=None, **settings):
            sandbox = exit_stack.enter_context(serve_sandbox(make_large_economy()))
            monitoring_settings = {"operator_email": OPERATOR, "heartbeat_url": f"{heartbeat.url}/token"}
            harness = Harness(
                tmp_path,
                sandbox,
                mail_server,
                database_url,
                now or make_moscow_time(START),
                **monitoring_settings | settings,
            )
            harness.heartbeats = heartbeat.requests
            exit_stack.callback(harness.ctx.db.close)
            return harness

        yield create_harness


@pytest.fixture
def harness(seeded_data_directory, make_empty_harness, tmp_path):
    """A harness on a copy of `seeded_data_directory`, with an operator address and a heartbeat URL."""
    shutil.copytree(seeded_data_directory, tmp_path / "home")
    return make_empty_harness()


@pytest.fixture
def no_report(monkeypatch):
    disable_report(monkeypatch)


def disable_report(monkeypatch):
    """Disable the report job, which takes half of a cycle's time."""
    monkeypatch.setattr("monitor.service.publishing.publish_live_report", lambda ctx, health: None)
    monkeypatch.setattr("monitor.service.publishing.is_report_outdated", lambda ctx, health: False)
