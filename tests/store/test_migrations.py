"""Schema upgrades preserve all data stored by earlier releases.

Each file in released/ is a database written by the release with that schema, on synthetic banks: several cycles, a
replay, imports with a restatement, two subscribers, and both sent and waiting mail. From 0002 it also has
events, ratings, an undone import and limit breaches.
"""

import gzip
import hashlib
import json
import shutil
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest
from sqlalchemy import MetaData, create_engine, insert, select, text

from monitor.delivery.outbox import deliver_messages
from monitor.errors import BankwatchError
from monitor.reports.changes import describe_change, format_headline
from monitor.resources import get_resource_directory
from monitor.store import app_state, scores
from monitor.store.alerts import load_alert_states, load_changes_after
from monitor.store.database import Database
from monitor.store.history import load_history
from monitor.store.raw_payloads import load_raw_payload
from monitor.store.schema import REVISION
from monitor.store.schema.base import TypedJson
from monitor.store.status_events import load_notifications
from monitor.store.subscribers import load_notified_breaches, load_subscribers

RELEASED_DATABASES = sorted((Path(__file__).parent / "released").glob("*.db.gz"))


# Migration 0003 converts these, and the tests below compare their meaning instead of their values.
CONVERTED_TABLES = ("marks", "announced")
CONVERTED_COLUMNS = {"scores": {"reasons"}, "subscribers": {"banks"}, "level_changes": {"facts"}}


class Release(NamedTuple):
    revision: str
    path: Path
    rows: dict


def dump_tables(engine, reference=None):
    """Return every table's rows, restricted to the tables and columns of `reference` if provided."""
    metadata = MetaData()
    metadata.reflect(engine)
    rows_by_table = {}
    with engine.connect() as conn:
        for table in metadata.sorted_tables:
            if table.name != "alembic_version" and (reference is None or table.name in reference):
                columns = [table.c[name] for name in reference[table.name][0]] if reference else table.c
                rows_by_table[table.name] = sorted(
                    (dict(row) for row in conn.execute(select(*columns)).mappings()), key=repr
                )
    return rows_by_table


@pytest.fixture(scope="module", params=RELEASED_DATABASES, ids=lambda path: path.name[:4])
def release(request, tmp_path_factory):
    """The revision, SQLite file and rows of a released database."""
    path = tmp_path_factory.mktemp("released") / "store.db"
    path.write_bytes(gzip.decompress(request.param.read_bytes()))
    engine = create_engine(f"sqlite:///{path}")
    rows = dump_tables(engine)
    engine.dispose()
    return Release(request.param.name[:4], path, rows)


@pytest.fixture(scope="module")
def release_postgresql_url(release, postgresql):
    """The URL of a PostgreSQL database with the schema and rows of `release`."""
    with closing(Database(url := postgresql.create_database())) as db:
        db.upgrade_schema(release.revision)
        metadata = MetaData()
        metadata.reflect(db.engine)
        with db.engine.begin() as conn:
            for name, stored_rows in release.rows.items():
                if stored_rows:
                    conn.execute(insert(metadata.tables[name]), stored_rows)
                if stored_rows and "id" in stored_rows[0]:
                    conn.execute(text(f"SELECT setval(pg_get_serial_sequence('{name}', 'id'), max(id)) FROM {name}"))
    return url


@pytest.fixture(params=["sqlite", "postgresql"])
def released(request, release, make_context, tmp_path, mail_server):
    """A context on a copy of a released database, and that database's rows."""
    if request.param == "sqlite":
        url = f"sqlite:///{shutil.copy(release.path, tmp_path / 'store.db')}"
    else:
        url = request.getfixturevalue("postgresql").create_database(request.getfixturevalue("release_postgresql_url"))
    ctx = make_context(migrated=False, database_url=url, smtp_url=mail_server.url)
    with ctx.db.engine.connect() as conn:
        assert conn.scalar(text("SELECT version_num FROM alembic_version")) == release.revision
    return ctx, release.rows


def add_test_migration(tmp_path, body):
    """Copy the migrations into `tmp_path`, append one whose `upgrade` runs `body`, and return the directory."""
    migrations_directory = shutil.copytree(get_resource_directory("migrations"), tmp_path / "migrations")
    header = f"from alembic import op\nrevision, down_revision = '9999', '{REVISION}'\ndef upgrade():\n"
    (migrations_directory / "versions" / "9999_trial.py").write_text(header + body)
    return migrations_directory


def test_an_upgrade_keeps_every_stored_value(released):
    ctx, rows = released
    ctx.db.upgrade_schema()
    expected_rows = {
        table: [
            {name: row[name] for name in row if name not in CONVERTED_COLUMNS.get(table, ())} for row in stored_rows
        ]
        for table, stored_rows in rows.items()
        if stored_rows and table not in CONVERTED_TABLES
    }
    upgraded_rows = dump_tables(ctx.db.engine, reference=expected_rows)
    for table, stored_rows in expected_rows.items():
        assert [row for row in stored_rows if row not in upgraded_rows[table]] == [], table


def test_this_release_reads_all_that_an_earlier_one_stored(released, mail_server):
    ctx, rows = released
    with ctx.db.begin_read() as conn:
        history = load_history(conn)
        assert (
            len(history.filings) == len(rows["filings"]) and history.filings.duplicated(["regn", "date", "form"]).any()
        )
        assert sorted(rating.value for rating in history.ratings) == sorted(row["rating"] for row in rows["ratings"])
        for row in rows["originals"]:
            assert hashlib.sha256(load_raw_payload(conn, row["sha256"])).hexdigest() == row["sha256"]

        assessments = {
            row["id"]: {bank.regn: bank for bank in scores.load_watchlist(conn, row["id"]).banks}
            for row in rows["scorings"]
        }
        for row in rows["scores"]:
            bank = assessments[row["scoring_id"]][row["regn"]]
            assert (bank.level, bank.p_3m, bank.p_24m) == (row["level"], row["p_3m"], row["p_24m"])
            assert [(reason.code, reason.contribution) for reason in bank.reasons] == [
                (reason["code"], reason["weight"]) for reason in row["reasons"]
            ]
            assert [(flag.code, str(flag.since)) for flag in bank.flags] == [
                (flag["code"], flag["since"]) for flag in row["flags"]
            ]

        states = {regn: (state.level, list(state.flags)) for regn, state in load_alert_states(conn).items()}
        assert states == {row["regn"]: (row["level"], row["flags"]) for row in rows["standings"]}
        assert len(load_changes_after(conn, 0)) == len(rows["level_changes"])
        amounts_by_email = {
            subscriber.email: [(holding.regn, holding.amount) for holding in subscriber.holdings]
            for subscriber in load_subscribers(conn)
        }
    assert amounts_by_email == {
        row["email"]: [(int(regn), bank["amount"]) for regn, bank in row["banks"].items()]
        if isinstance(row["banks"], dict)
        else [(deal["regn"], deal["amount"]) for deal in row["banks"]]
        for row in rows["subscribers"]
    }
    assert any(amounts_by_email.values())

    deliver_messages(ctx, ignore_backoff=True)
    waiting_ids = {row["message_id"] for row in rows["outbox"] if row["state"] == "waiting"}
    assert waiting_ids and {message["Message-ID"].strip() for message in mail_server.messages} == waiting_ids


def test_an_upgrade_converts_changes_and_application_state(released):
    ctx, rows = released
    marks = {row["name"]: row["value"] for row in rows["marks"]}
    with ctx.db.begin_read() as conn:
        for change, row in zip(
            load_changes_after(conn, 0), sorted(rows["level_changes"], key=lambda row: row["id"]), strict=True
        ):
            assert change.kind == row["kind"] and format_headline(change) and describe_change(change)
            assert (change.payload is not None) == bool(row.get("facts") or row["kind"] == "revoked")
        notifications = load_notifications(conn)
        for row in rows.get("announced", []):
            notification = notifications[row["regn"], row["subject"]]
            assert (notification.audience, bool(notification.status)) == (
                row["facts"]["audience"],
                bool(row["facts"]["facts"]),
            )
        revoked_regns = {row["regn"] for row in rows["level_changes"] if row["kind"] == "revoked"}
        assert revoked_regns and all((regn, "licence") in notifications for regn in revoked_regns)

        assert app_state.get_data_revision(conn) == marks["data revision"]
        assert app_state.ALERTS_STARTED_AT.get(conn).isoformat() == marks["alerts started at"]
        keys = [key for key in vars(app_state).values() if isinstance(key, app_state.StateKey)]
        stored_count = sum(bool(value) and not name.startswith(("lock ", "breaches ")) for name, value in marks.items())
        assert sum(key.get(conn) is not None for key in keys) == stored_count
        for row in rows["subscribers"]:
            expected = json.loads(marks.get(f"breaches told to {row['email']}", "[]"))
            assert load_notified_breaches(conn).get(row["email"], set()) == set(map(tuple, expected))


def test_an_upgrade_marks_the_deposit_reasons_of_reduced_filings_only(released):
    ctx, rows = released
    last_scoring_id = max(row["scoring_id"] for row in rows["scores"])
    reduced_row, full_row, *_ = (
        row for row in rows["scores"] if row["scoring_id"] == last_scoring_id and row["reasons"]
    )
    reasons = json.dumps([reduced_row["reasons"][0] | {"code": "retail_deposits.3"}])
    with ctx.db.engine.begin() as conn:
        conn.execute(text("UPDATE scores SET reasons = :reasons"), {"reasons": reasons})
        conn.execute(text("UPDATE filings SET disclosure = 'full'"))
        conn.execute(
            text("UPDATE filings SET disclosure = 'reduced' WHERE regn = :regn"), {"regn": reduced_row["regn"]}
        )
    with ctx.db.begin_read() as conn:
        banks = {bank.regn: bank for bank in scores.load_watchlist(conn, last_scoring_id).banks}
    assert [banks[row["regn"]].reasons[0].is_reduced_form for row in (reduced_row, full_row)] == [True, False]


def test_an_upgrade_cancels_bounced_messages_to_former_subscribers(released):
    ctx, _ = released
    with ctx.db.engine.begin() as conn:
        conn.execute(text("UPDATE outbox SET state = 'refused'"))
        former = conn.scalar(
            text("DELETE FROM subscribers WHERE email = (SELECT min(email) FROM subscribers) RETURNING email")
        )
    with ctx.db.begin_read() as conn:
        recipients = set(conn.scalars(text("SELECT recipient FROM outbox WHERE state = 'refused'")))
    assert recipients and former not in recipients


def test_rebuilding_a_table_keeps_the_rows_that_refer_to_it(released, tmp_path):
    ctx, rows = released
    migration_body = "    with op.batch_alter_table('scorings') as table:\n        table.drop_column('sector_rate')\n"
    ctx.db.upgrade_schema(migrations_directory=add_test_migration(tmp_path, migration_body))
    assert len(dump_tables(ctx.db.engine)["scores"]) == len(rows["scores"]) > 0
    with ctx.db.engine.begin() as conn:  # foreign keys are enforced again after the upgrade
        conn.execute(text("DELETE FROM scorings"))
    assert dump_tables(ctx.db.engine)["scores"] == []


def test_a_migration_that_breaks_a_foreign_key_changes_nothing(released, tmp_path):
    ctx, rows = released
    with pytest.raises(BankwatchError, match=r"originals"):
        ctx.db.upgrade_schema(
            migrations_directory=add_test_migration(tmp_path, "    op.execute('DELETE FROM originals')\n")
        )
    assert dump_tables(ctx.db.engine) == rows


def test_stored_json_survives_a_renamed_an_added_and_a_dropped_field():
    @dataclass
    class Later:
        renamed: int
        added: str = "default"

    column_type = TypedJson(Later | None, frozendict(renamed="code"))
    assert column_type.process_result_value({"code": 1, "dropped": 2}, None) == Later(1)
    assert column_type.process_bind_param(Later(1), None) == {"code": 1, "added": "default"}
