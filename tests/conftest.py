"""Provide shared fixtures: data directories, both databases, the real data, a mail server and a browser."""

import gc
import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings
lazy from playwright.sync_api import sync_playwright

from monitor.context import open_context
from monitor.settings import Settings
from monitor.store.database import Database
from tests.support import SHARED_DIRECTORY, UNREACHABLE_URL, MailServer, PostgreSQL, run_command

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run in parallel processes

MEMORY_DIRECTORY, MIN_FREE_BYTES = Path("/dev/shm"), 4 * 2**30
SLOWEST_FILES = ("test_replay", "test_browser", "test_kills", "test_months", "test_outages", "test_health")
CHROMIUM_EXECUTABLES = ("chromium-headless-shell", "chromium", "chromium-browser")  # the fastest is first
CHROMIUM_FLAGS = (
    *("--disable-quic", "--disable-gpu"),
    # Reuse one renderer process, instead of starting one for each navigation.
    *("--process-per-site", "--disable-site-isolation-trials"),
    "--disable-features=RenderDocument,ProactivelySwapBrowsingInstance",
)
SLOW_DIRECTORIES = ("tests", "service", "risk", "cbr", "studies")

hypothesis_settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


def pytest_configure():
    """Keep temporary files in memory if there is room. On a disk, syncing and deleting the databases takes minutes."""
    is_usable = os.access(MEMORY_DIRECTORY, os.W_OK) and shutil.disk_usage(MEMORY_DIRECTORY).free > MIN_FREE_BYTES
    if is_usable and "TMPDIR" not in os.environ:
        os.environ["TMPDIR"] = tempfile.tempdir = str(MEMORY_DIRECTORY)


def pytest_collection_modifyitems(items):
    """Schedule the slow files first, so that parallel workers finish together."""
    items.sort(key=lambda item: (item.path.stem not in SLOWEST_FILES, item.path.parent.name not in SLOW_DIRECTORIES))


def pytest_collection_finish():
    """Freeze the garbage collector's current objects, so that it does not rescan imported modules."""
    gc.freeze()
    gc.set_threshold(50_000)


def require_dependency(is_available, description):
    """Skip the test unless `is_available`. In CI, where every dependency must be installed, fail instead."""
    if not is_available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {description}")


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path):
    """Isolate each test from the developer's settings and proxies, and from the real CBR."""
    for name in list(os.environ):
        if name.startswith("BANKWATCH_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BANKWATCH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("BANKWATCH_CBR_URL", UNREACHABLE_URL)
    monkeypatch.setenv("BANKWATCH_REQUEST_RATE", "10000")


@pytest.fixture(scope="session")
def shared() -> Path:
    require_dependency((SHARED_DIRECTORY / "data").is_dir(), "the real data in ../shared")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session")
def postgresql():
    require_dependency(PostgreSQL.find_binary_directory(), "PostgreSQL's server binaries")
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def postgresql_template_url(postgresql):
    """The URL of a migrated PostgreSQL database: cloning it is much faster than migrating."""
    with closing(Database(url := postgresql.create_database())) as db:
        db.upgrade_schema()
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """The URL of a database without data. It has no schema either if the test is marked `unmigrated`."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    is_unmigrated = request.node.get_closest_marker("unmigrated")
    template_url = None if is_unmigrated else request.getfixturevalue("postgresql_template_url")
    return request.getfixturevalue("postgresql").create_database(template_url)


@pytest.fixture(scope="session")
def empty_database_bytes(tmp_path_factory):
    """The bytes of a migrated SQLite database: copying them is much faster than migrating."""
    path = tmp_path_factory.mktemp("empty") / "store.db"
    with closing(Database(f"sqlite:///{path}")) as db:
        db.upgrade_schema()
    return path.read_bytes()


@pytest.fixture
def make_context(tmp_path, empty_database_bytes):
    """A factory, `make_context(clock=..., **settings)`. Without `database_url` it uses SQLite in `tmp_path`."""
    contexts = []

    def build_context(clock=None, migrated=True, **settings):
        defaults = {"home": tmp_path / "home", "cbr_url": UNREACHABLE_URL, "request_rate": 10_000}
        contexts.append(open_context(Settings(**defaults | settings)))
        if migrated and (file := Path(contexts[-1].db.name)).is_file() and not file.stat().st_size:
            file.write_bytes(empty_database_bytes)
        return replace(contexts[-1], clock=clock) if clock else contexts[-1]

    yield build_context
    for ctx in contexts:
        ctx.db.close()


@pytest.fixture
def ctx(make_context):
    return make_context()


@pytest.fixture
def each_ctx(make_context, database_url):
    """A context parametrised over SQLite and PostgreSQL."""
    return make_context(database_url=database_url)


@pytest.fixture
def bankwatch(monkeypatch, capsysbinary):
    """An in-process CLI runner: `bankwatch("status")` returns a result with `.code`, `.out` and `.err`."""
    return lambda *arguments: run_command(arguments, monkeypatch, capsysbinary)


@pytest.fixture
def fast_training(monkeypatch):
    """Train with few boosting rounds and rows, for tests that do not measure accuracy."""
    monkeypatch.setattr("monitor.risk.trees.BOOSTING_ROUNDS", 10)
    monkeypatch.setattr("monitor.risk.trees._NEGATIVE_SAMPLE_SIZE", 1000)


@pytest.fixture
def mail_server():
    with MailServer() as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, CHROMIUM_EXECUTABLES)), None)
    require_dependency(chromium, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
