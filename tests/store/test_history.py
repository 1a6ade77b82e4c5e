from datetime import date

import numpy as np
import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from monitor.domain.columns import ACTIVE
from monitor.domain.history import build_snapshot_as_of
from monitor.errors import BankwatchError
from monitor.resources import get_resource_directory
from monitor.store import schema
from monitor.store.app_state import get_data_revision
from monitor.store.database import Database
from monitor.store.filings import save_absences, save_filings, save_macro
from monitor.store.history import load_history
from monitor.store.sector import save_banks
from monitor.store.upsert import SaveCounts

SEEN_ON = date(2020, 6, 15)


def make_filing(**values):
    return pd.DataFrame([{"regn": 7, "date": pd.Timestamp("2020-01-01")} | values])


def call_in_transaction(ctx, function, *arguments):
    with ctx.db.begin_write() as conn:
        return function(conn, *arguments)


def load_snapshot(ctx, day):
    with ctx.db.begin_read() as conn:
        return build_snapshot_as_of(load_history(conn), day)


def test_the_migrations_equal_the_models(each_ctx):
    with each_ctx.db.begin_read() as conn:
        assert compare_metadata(MigrationContext.configure(conn), schema.metadata) == []
    assert ScriptDirectory(str(get_resource_directory("migrations"))).get_current_head() == schema.REVISION


def test_a_database_from_a_newer_release_is_rejected(ctx):
    with ctx.db.begin_write() as conn:
        conn.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    with (
        pytest.raises(BankwatchError, match="newer bankwatch"),
        Database(ctx.settings.effective_database_url).begin_read(),
    ):
        pass


def test_an_empty_store_gives_an_empty_snapshot(each_ctx):
    empty_snapshot = load_snapshot(each_ctx, SEEN_ON)
    assert empty_snapshot.indicators.empty and empty_snapshot.banks.empty and empty_snapshot.macro.empty
    assert empty_snapshot.indicators.net_assets.dtype == float


def test_a_filing_is_known_a_month_after_its_date_or_when_fetched_if_earlier(each_ctx):
    call_in_transaction(each_ctx, save_filings, make_filing(net_assets=1.0), "101", SEEN_ON)
    call_in_transaction(each_ctx, save_filings, make_filing(regn=8, net_assets=1.0), "101", date(2020, 1, 20))
    known_regns = [
        list(load_snapshot(each_ctx, date(2020, *day)).indicators.regn) for day in ((1, 19), (1, 31), (2, 1))
    ]
    assert known_regns == [[], [8], [7, 8]]


def test_a_restatement_is_known_from_the_day_it_was_seen_and_the_old_version_stays(each_ctx):
    call_in_transaction(each_ctx, save_filings, make_filing(net_assets=100.1), "101", date(2020, 2, 5))
    assert call_in_transaction(each_ctx, save_filings, make_filing(net_assets=90.0), "101", SEEN_ON) == SaveCounts(
        0, 1, 0
    )
    assert load_snapshot(each_ctx, date(2020, 6, 14)).indicators.net_assets.item() == 100.1
    assert load_snapshot(each_ctx, SEEN_ON).indicators.net_assets.item() == 90


def test_saving_twice_changes_nothing(each_ctx):
    frame = pd.concat([make_filing(net_assets=0.1 + 0.2), make_filing(regn=8, net_assets=5.0, problem="sides differ")])
    assert call_in_transaction(each_ctx, save_filings, frame, "101", SEEN_ON) == SaveCounts(2, 0, 0)
    revision = call_in_transaction(each_ctx, get_data_revision)
    assert call_in_transaction(each_ctx, save_filings, frame, "101", SEEN_ON) == SaveCounts(0, 0, 2)
    assert call_in_transaction(each_ctx, get_data_revision) == revision


def test_one_form_never_blanks_another(each_ctx):
    call_in_transaction(each_ctx, save_filings, make_filing(net_assets=100.0, capital=np.nan), "101", SEEN_ON)
    call_in_transaction(each_ctx, save_filings, make_filing(capital=12.0), "123", SEEN_ON)
    row = load_snapshot(each_ctx, date(2020, 2, 1)).indicators.iloc[0]
    assert (row.net_assets, row.capital) == (100, 12) and np.isnan(row.loans)


def test_a_filing_stays_quarantined_until_a_valid_version_is_seen(each_ctx):
    call_in_transaction(
        each_ctx, save_filings, make_filing(net_assets=1.0, problem="sides differ"), "101", date(2020, 2, 5)
    )
    call_in_transaction(each_ctx, save_filings, make_filing(net_assets=100.0), "101", SEEN_ON)
    before, after = load_snapshot(each_ctx, date(2020, 3, 1)), load_snapshot(each_ctx, SEEN_ON)
    assert before.indicators.empty and list(before.quarantined.problem) == ["sides differ"]
    assert after.quarantined.empty and after.indicators.net_assets.item() == 100


def test_a_late_filing_ends_its_absence(ctx):
    call_in_transaction(ctx, save_absences, [7, 8], date(2020, 1, 1), date(2020, 1, 25))
    call_in_transaction(ctx, save_filings, make_filing(net_assets=1.0), "101", date(2020, 1, 28))
    assert [list(load_snapshot(ctx, date(2020, 1, day)).absences.regn) for day in (24, 25, 28)] == [[], [7, 8], [8]]


@pytest.mark.parametrize("form", ["101", "123", "table"])
def test_a_filing_recorded_as_absent_is_known_only_from_the_day_it_was_seen(each_ctx, form):
    call_in_transaction(each_ctx, save_absences, [7], date(2020, 1, 1), date(2020, 1, 25))
    call_in_transaction(
        each_ctx,
        save_filings,
        pd.concat([make_filing(capital=1.0), make_filing(regn=8, capital=1.0)]),
        form,
        date(2020, 2, 20),
    )
    before, after = load_snapshot(each_ctx, date(2020, 2, 19)), load_snapshot(each_ctx, date(2020, 2, 20))
    assert (list(before.indicators.regn), list(before.absences.regn)) == ([8], [7])
    assert list(after.indicators.regn) == [7, 8]


def test_a_table_that_contradicts_a_form_is_a_restatement_of_those_values_alone(each_ctx):
    call_in_transaction(each_ctx, save_filings, make_filing(capital=12.0), "123", date(2020, 1, 25))
    table = make_filing(capital=99.0, net_assets=100.0)
    assert call_in_transaction(each_ctx, save_filings, table, "table", SEEN_ON) == SaveCounts(0, 1, 0)
    assert call_in_transaction(each_ctx, save_filings, table, "table", SEEN_ON) == SaveCounts(0, 0, 1)
    for day, capital in (date(2020, 2, 1), 12), (SEEN_ON, 99):
        assert load_snapshot(each_ctx, day).indicators[["capital", "net_assets"]].values.tolist() == [[capital, 100]]


@pytest.mark.parametrize("form", ["135", "table"])
def test_an_undisclosed_zero_is_no_value_but_a_ratio_of_negative_capital_is_truly_zero(ctx, form):
    call_in_transaction(
        ctx, save_filings, pd.concat([make_filing(capital=50.0), make_filing(regn=8, capital=-5.0)]), "123", SEEN_ON
    )
    zeros = pd.concat([make_filing(regn=regn, n1=0.0, n2=0.0, n3=0.0, capital=0.0) for regn in (7, 8, 9)])
    call_in_transaction(ctx, save_filings, zeros, form, SEEN_ON)
    rows = load_snapshot(ctx, SEEN_ON).indicators[["capital", "n1", "n2", "n3"]]
    assert [row.dropna().to_dict() for _, row in rows.iterrows()] == [{"capital": 50}, {"capital": -5, "n1": 0}, {}]


def test_a_revised_macro_value_is_a_new_version(each_ctx):
    row = pd.DataFrame({"date": [pd.Timestamp("2020-01-01")], "key_rate": [6.0], "brent": [np.nan]})
    assert call_in_transaction(each_ctx, save_macro, row, SEEN_ON) == SaveCounts(1, 0, 0)
    assert call_in_transaction(each_ctx, save_macro, row, SEEN_ON) == SaveCounts(0, 0, 1)
    call_in_transaction(each_ctx, save_macro, row.assign(key_rate=6.25), SEEN_ON)
    assert [load_snapshot(each_ctx, day).macro.key_rate.item() for day in (date(2020, 2, 1), SEEN_ON)] == [6, 6.25]


def test_a_status_is_not_known_before_it_was_seen(each_ctx):
    initial_banks = pd.DataFrame(
        {"regn": [7], "name": "Old", "status": ACTIVE, "registered": pd.Timestamp("1995-01-01")}
    )
    call_in_transaction(each_ctx, save_banks, initial_banks, date(2020, 1, 1))
    call_in_transaction(each_ctx, save_banks, pd.DataFrame({"regn": [7, 8], "status": ["ликвидация"] * 2}), SEEN_ON)
    call_in_transaction(each_ctx, save_banks, pd.DataFrame({"regn": [7, 8], "name": [None, "New"]}), SEEN_ON)
    before, after = load_snapshot(each_ctx, date(2020, 3, 1)).banks, load_snapshot(each_ctx, SEEN_ON).banks
    assert before.status.isna().all() and list(before.listed) == [True, False]
    assert list(after.name) == ["Old", "New"] and not after.listed.any()


def test_a_failed_write_is_rolled_back(each_ctx):
    with pytest.raises(ZeroDivisionError), each_ctx.db.begin_write() as conn:
        save_filings(conn, make_filing(net_assets=1.0), "101", SEEN_ON)
        raise ZeroDivisionError
    assert load_snapshot(each_ctx, SEEN_ON).indicators.empty


def test_a_lock_has_one_holder(each_ctx, make_context, database_url):
    other_context = make_context(database_url=database_url)
    with (
        each_ctx.db.try_lock("job") as first,
        other_context.db.try_lock("job") as second,
        other_context.db.try_lock("another") as third,
    ):
        assert (first, second, third) == (True, False, True)
    with other_context.db.try_lock("job") as reacquired:
        assert reacquired
