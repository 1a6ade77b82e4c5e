"""Test that the filings cache always equals the database, and reads from it only the rows that it lacks."""

from datetime import date

import pandas as pd
import pytest

from monitor.store import filings_cache
from monitor.store.app_state import APPEND_ONLY_REVISIONS, DATA_REVISION
from monitor.store.filings import delete_filings, load_filing_rows, load_filings, save_absences, save_filings
from monitor.store.schema.filings import filings

SEEN_ON = date(2020, 6, 15)


@pytest.fixture
def count_database_rows(each_ctx, tmp_path, monkeypatch):
    """A function that loads through the cache, checks the result, and returns the number of rows read by SQL."""
    row_counts = []

    def load_and_count(*arguments):
        row_counts.append(len(rows := load_filing_rows(*arguments)))
        return rows

    def count_rows(path=tmp_path / "cache"):
        row_counts.clear()
        with each_ctx.db.begin_read() as conn:
            pd.testing.assert_frame_equal(filings_cache.load_filings_cached(conn, path), load_filings(conn))
        return sum(row_counts)

    monkeypatch.setattr(filings_cache, "MIN_CACHED_ROWS", 1)
    monkeypatch.setattr(filings_cache, "load_filing_rows", load_and_count)
    return count_rows


def save_filing(ctx, regn, net_assets=1.0, form="101", seen_on=SEEN_ON, **values):
    filing = {"regn": regn, "date": pd.Timestamp("2020-01-01"), "net_assets": net_assets} | values
    with ctx.db.begin_write() as conn:
        save_filings(conn, pd.DataFrame([filing]), form, seen_on)


def test_only_appended_rows_are_read_from_the_database(each_ctx, count_database_rows):
    save_filing(each_ctx, 1, disclosure="full")
    assert [count_database_rows(), count_database_rows()] == [1, 0]
    save_filing(each_ctx, 1, 2.0)
    save_filing(each_ctx, 2, seen_on=date(2020, 3, 1))  # sorts before the cached row
    assert [count_database_rows(), count_database_rows()] == [2, 0]
    with each_ctx.db.begin_write() as conn:
        save_absences(conn, [3], date(2020, 1, 1), SEEN_ON)
    assert count_database_rows() == 0


def test_a_deletion_invalidates_the_cache_even_if_its_id_is_reused(each_ctx, count_database_rows):
    save_filing(each_ctx, 1)
    save_filing(each_ctx, 2, form="123")
    count_database_rows()
    with each_ctx.db.begin_write() as conn:
        delete_filings(conn, "123")
    save_filing(each_ctx, 3)
    assert count_database_rows() == 2


def test_a_cache_from_after_a_restored_backup_is_not_used(each_ctx, count_database_rows):
    save_filing(each_ctx, 1)
    with each_ctx.db.begin_read() as conn:
        backup = {key: key.get(conn) for key in (DATA_REVISION, APPEND_ONLY_REVISIONS)}
    save_filing(each_ctx, 2)
    count_database_rows()
    with each_ctx.db.begin_write() as conn:
        conn.execute(filings.delete().where(filings.c.regn == 2))
        for key, value in backup.items():
            key.set(conn, value)
    save_filing(each_ctx, 3)
    assert count_database_rows() == 2


def test_a_corrupt_or_unwritable_cache_is_ignored(each_ctx, count_database_rows, tmp_path):
    save_filing(each_ctx, 1)
    count_database_rows()
    (tmp_path / "cache").write_bytes((tmp_path / "cache").read_bytes()[:-9])
    assert [count_database_rows(), count_database_rows(), count_database_rows(tmp_path / "no" / "file")] == [1, 0, 1]
