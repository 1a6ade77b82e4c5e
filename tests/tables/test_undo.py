"""Test override reporting and undoing of imports."""

import json
from datetime import date

import pandas as pd
import pytest
from sqlalchemy import select

from monitor.collect.importing import import_paths
from monitor.collect.ingest import recompute_indicators
from monitor.errors import InputError
from monitor.store.app_state import APPEND_ONLY_REVISIONS, DATA_REVISION, get_data_revision
from monitor.store.filings import load_filings, save_filings
from monitor.store.imports import load_imports, undo_import
from monitor.store.schema import metadata
from monitor.store.sector import update_banks, update_closures

BIC_DIRECTORY_XML = """<?xml version="1.0" encoding="UTF-8"?><ED807 xmlns="urn:cbr-ru:ed:v2.0" EDDate="2017-05-30">
<BICDirectoryEntry BIC="044525001"><ParticipantInfo NameP="Полюс" RegN="9001" PtType="20">
<RstrList Rstr="LWRS" RstrDate="2017-05-29"/></ParticipantInfo></BICDirectoryEntry>
<BICDirectoryEntry BIC="044525005"><ParticipantInfo NameP="Новый" RegN="9005" PtType="20">
<RstrList Rstr="MRTR" RstrDate="2017-05-29"/></ParticipantInfo></BICDirectoryEntry></ED807>"""
FILES = (  # two files per kind: the second updates and extends the first
    "regn,name,status\n9001,Север,норм.\n9002,Юг,\n",
    "regn,name,region,status\n9001,Север-1,Омск,отозвана\n9003,Запад,,\n",
    "regn,date,capital\n9001,2017-04-01,500\n",
    "regn,date,capital\n9001,2017-04-01,600\n9001,2017-05-01,700\n",
    "regn,date,kind\n9002,2017-03-01,closed\n",
    "regn,date,kind,cause\n9002,2017-03-05,revoked,fraud\n9003,2017-03-05,revoked,\n",
    "date,brent\n2017-04-01,52\n",
    "date,brent\n2017-04-01,53\n2017-05-01,50\n",
    "regn,date,agency,rating\n9001,2017-01-20,АКРА,A(RU)\n",
    "regn,date,agency,rating,outlook\n9001,2017-01-20,АКРА,B(RU),stable\n9002,2017-01-20,НКР,A.ru,\n",
    "regn,date,kind\n9001,2017-02-28,rescue\n",
    "regn,date,kind\n9001,2017-02-10,rescue\n2209,2017-08-20,rescue\n",
    "regn,kind,since\n9001,state,2015-01-01\n9002,state,2015-01-01\n",
    "regn,kind,since,until\n9001,state,2014-01-01,2017-01-01\n9002,foreign,,\n",
    BIC_DIRECTORY_XML,
)


def dump_tables(ctx, *excluded_tables):
    revision_keys = (DATA_REVISION.name, APPEND_ONLY_REVISIONS.name)
    with ctx.db.begin_read() as conn:
        return {
            table.name: sorted(repr(row) for row in conn.execute(select(table)) if row[0] not in revision_keys)
            for table in metadata.sorted_tables
            if table.name not in excluded_tables
        }


def import_content(ctx, directory, content):
    (path := directory / "table.csv").write_text(content, encoding="utf-8")
    return "\n".join(import_paths(ctx, [path]))


def undo_import_at(ctx, index=-1):
    with ctx.db.begin_write() as conn:
        initial_revision = get_data_revision(conn)
        _, retained_count = undo_import(conn, load_imports(conn)[index].id)
        assert get_data_revision(conn) != initial_revision  # invalidates the stored scores
    recompute_indicators(ctx)
    return retained_count


def test_undo_restores_the_exact_state_for_every_import_kind(each_ctx, tmp_path):
    states = []
    for content in FILES:
        states.append(dump_tables(each_ctx))
        import_content(each_ctx, tmp_path, content)
    for state in reversed(states):
        assert dump_tables(each_ctx, "imports") != {name: rows for name, rows in state.items() if name != "imports"}
        assert undo_import_at(each_ctx) == 0
        assert dump_tables(each_ctx) == state


def test_undoing_an_archive_reprocesses_its_duplicate(each_ctx, shared, tmp_path):
    archive, empty_state = shared / "data/cbr/archives/123-20240101.zip", dump_tables(each_ctx)
    (duplicate_path := tmp_path / archive.name).write_bytes(archive.read_bytes() + b"\0")
    list(import_paths(each_ctx, [archive]))
    assert "0 new, 0 changed" in "\n".join(import_paths(each_ctx, [duplicate_path]))
    with each_ctx.db.begin_read() as conn:
        filings = load_filings(conn)
    undo_import_at(each_ctx, 0)
    with each_ctx.db.begin_read() as conn:
        pd.testing.assert_frame_equal(load_filings(conn), filings)
    undo_import_at(each_ctx)
    assert dump_tables(each_ctx) == empty_state


def test_an_earlier_import_can_be_undone_unless_a_later_one_changed_its_rows(ctx, tmp_path):
    for content in (FILES[6], FILES[0], FILES[1]):
        import_content(ctx, tmp_path, content)
    with pytest.raises(InputError, match="import 2 has rows that later imports changed again; first undo 3"):
        undo_import_at(ctx, 1)
    banks = dump_tables(ctx)["banks"]
    undo_import_at(ctx, 0)
    assert (dump_tables(ctx)["macro"], dump_tables(ctx)["banks"]) == ([], banks)


def test_undo_preserves_later_cbr_updates(ctx, tmp_path):
    for content in (FILES[0], FILES[1], FILES[4]):
        import_content(ctx, tmp_path, content)
    with ctx.db.begin_write() as conn:
        update_closures(conn, [{"regn": 9002, "date": date(2017, 3, 1), "kind": "closed", "origin": "register"}])
        update_banks(conn, [{"regn": 9001, "english_name": "North"}], ctx.today())
    assert "the register's own date and kind stand: 2" in import_content(
        ctx, tmp_path, "regn,date,kind\n9002,2016-01-01,closed\n"
    )
    assert (undo_import_at(ctx), undo_import_at(ctx)) == (1, 0)
    stored = dump_tables(ctx)
    assert "register" in stored["closures"][0]
    assert stored["banks"][0].startswith("(9001, 'Север', None")
    assert "North" in stored["banks"][0]


def test_import_reports_overridden_cbr_values_and_undo_restores_them(ctx, tmp_path, bankwatch):
    filings = pd.DataFrame({"regn": [1, 2], "date": pd.Timestamp(2017, 4, 1), "capital": [-5000.0, None]})
    with ctx.db.begin_write() as conn:
        save_filings(conn, filings.assign(problem=[None, "does not add up"]), "123", date(2017, 4, 25))
    initial_state = dump_tables(ctx)
    (path := tmp_path / "mine.csv").write_text("regn,date,capital\n1,2017-04-01,6000\n2,2017-04-01,70\n")
    output = bankwatch("import", path).out
    assert "overrides the CBR's own capital of bank 1 for 2017-04-01: -5,000 becomes 6,000" in output
    assert "stands in for the CBR's filing of bank 2 for 2017-04-01, which was set aside: does not add up" in output
    assert "bankwatch imports --undo 1" in output
    assert "overrides" not in bankwatch("import", path).out
    [import_record] = json.loads(bankwatch("imports", "--format", "json").out)
    assert import_record == {"id": 1, "when": import_record["when"], "file": str(path), "rows": 2}
    assert bankwatch("imports", "--undo", 1).code == 0
    assert dump_tables(ctx) == initial_state

    bankwatch("import", path)
    second_undo = bankwatch("imports", "--undo", 1)
    assert (second_undo.code, second_undo.err) == (2, "error: there is no import 1; `bankwatch imports` lists them\n")
