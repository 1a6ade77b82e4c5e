"""Record the changes made by each import, and undo them.

The record is a diff of the store before and after the import, so the save functions need no knowledge of it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from sqlalchemy import Date, Table, bindparam, delete, exists, func, insert, select, update

from monitor.domain.columns import IMPORTED_TABLE
from monitor.errors import InputError
from monitor.store.app_state import APPEND_ONLY_REVISIONS, DATA_REVISION, bump_data_revision, get_data_revision
from monitor.store.database import Connection, upsert_rows
from monitor.store.raw_payloads import set_mapping_fingerprint
from monitor.store.schema.filings import documents, downloads, filings, macro, raw_payloads
from monitor.store.schema.imports import imports
from monitor.store.schema.operations import app_state
from monitor.store.schema.sector import banks, closures, events, names, ratings, support

JsonRow = dict[str, Any]  # nulls omitted, dates as ISO strings
RowChange = tuple[JsonRow | None, JsonRow | None]  # before and after

_MUTABLE_TABLES = {table.name: table for table in (banks, closures, ratings, names, events, support, app_state)}
_APPEND_ONLY_TABLES = (filings, macro, documents)
_CONFIRMED_COLUMNS = "confirmed_columns"  # a key of a change's new row: the columns that a fetch has since reported


@dataclass(frozen=True)
class ImportRecord:
    id: int
    imported_at: datetime
    file: str
    row_count: int


@dataclass
class ImportChangeSet:
    """The caller sets `row_count`. `record_import` sets the other fields on exit; `id` is None if nothing changed."""

    row_count: int = 0
    id: int | None = None
    replaced: dict[str, list[RowChange]] = field(default_factory=dict)


@contextmanager
def record_import(conn: Connection, file: str, imported_at: datetime) -> Iterator[ImportChangeSet]:
    change_set, revision = ImportChangeSet(), get_data_revision(conn)
    rows_before, previous_max_ids, previous_hashes = (
        _dump_mutable_tables(conn),
        _get_max_ids(conn),
        _load_payload_hashes(conn),
    )
    yield change_set
    appended = {
        name: (previous_max_ids[name], max_id)
        for name, max_id in _get_max_ids(conn).items()
        if max_id > previous_max_ids[name]
    }
    if not appended and get_data_revision(conn) == revision:
        return
    for name, rows in _dump_mutable_tables(conn).items():
        table = _MUTABLE_TABLES[name]
        old_rows, new_rows = (
            _index_by_primary_key(table, row_set) for row_set in (rows_before[name] - rows, rows - rows_before[name])
        )
        if changes := [(old_rows.get(key), new_rows.get(key)) for key in sorted(old_rows | new_rows)]:
            change_set.replaced[name] = changes
    row = {
        "imported_at": imported_at,
        "file": file,
        "rows": change_set.row_count,
        "appended": appended,
        "replaced": change_set.replaced,
    }
    added_payloads = {"originals": sorted(_load_payload_hashes(conn) - previous_hashes)}
    change_set.id = conn.execute(insert(imports).returning(imports.c.id), row | added_payloads).scalar_one()


def load_imports(conn: Connection) -> list[ImportRecord]:
    query = select(*imports.c["id", "imported_at", "file", "rows"]).order_by(imports.c.id)
    return [ImportRecord(*row) for row in conn.execute(query)]


def confirm_imported_rows(conn: Connection, table: Table, fetched_rows: Iterable[Mapping[str, Any]]) -> None:
    """Exempt from undo each imported change to `table` that produced one of `fetched_rows`.

    A fetch that agrees with an import writes nothing, so the diff alone cannot tell that the row now has a second
    source. Each of `fetched_rows` has `regn` and the columns that the source attests.
    """
    rows_by_regn: dict[int, list[JsonRow]] = {}
    for row in fetched_rows:
        json_row = {name: str(value) if isinstance(value, date) else value for name, value in row.items()}
        rows_by_regn.setdefault(row["regn"], []).append(json_row)
    for import_id, replaced in conn.execute(select(*imports.c["id", "replaced"])).all() if rows_by_regn else ():
        is_modified = False
        for before, after in replaced.get(table.name, ()):
            for row in rows_by_regn.get(after["regn"], ()) if after and _CONFIRMED_COLUMNS not in after else ():
                if _has_values(after, row) and not _has_values(before, row):
                    after[_CONFIRMED_COLUMNS], is_modified = list(row), True
        if is_modified:
            conn.execute(update(imports).where(imports.c.id == import_id).values(replaced=replaced))


def _has_values(row: JsonRow | None, values: JsonRow) -> bool:
    return row is not None and all(row.get(name) == value for name, value in values.items())


def undo_import(conn: Connection, import_id: int) -> tuple[ImportRecord, int]:
    """Undo import `import_id`. Return its record and the count of rows that a later fetch changed or confirmed."""
    record = conn.execute(select(imports).where(imports.c.id == import_id)).first() if 0 < import_id < 2**31 else None
    if record is None:
        raise InputError(f"there is no import {import_id}; `bankwatch imports` lists them")
    changed_keys = _collect_change_keys(record.replaced)
    later_imports = (
        select(imports.c.id, imports.c.replaced).where(imports.c.id > import_id).order_by(imports.c.id.desc())
    )
    if conflicting_ids := [
        str(later_id)
        for later_id, replaced in conn.execute(later_imports)
        if changed_keys & _collect_change_keys(replaced)
    ]:
        raise InputError(
            f"import {import_id} has rows that later imports changed again; first undo {', '.join(conflicting_ids)}"
        )
    current_rows = _dump_mutable_tables(conn)
    retained_count = sum(
        _revert_changes(conn, _MUTABLE_TABLES[name], changes, current_rows[name])
        for name, changes in record.replaced.items()
    )
    _delete_appended_rows(conn, record.appended)
    unreferenced = [~exists().where(table.c.sha256 == raw_payloads.c.sha256) for table in (downloads, documents)]
    conn.execute(delete(raw_payloads).where(raw_payloads.c.sha256.in_(record.originals), *unreferenced))
    conn.execute(delete(imports).where(imports.c.id == import_id))
    bump_data_revision(conn)
    return ImportRecord(*record[:4]), retained_count


def _dump_mutable_tables(conn: Connection) -> dict[str, set[tuple[Any, ...]]]:
    rows_by_table = {
        name: set(map(tuple, conn.execute(select(table)).all())) for name, table in _MUTABLE_TABLES.items()
    }
    revision_keys = (DATA_REVISION.name, APPEND_ONLY_REVISIONS.name)  # an undo must not restore an old revision
    return rows_by_table | {
        app_state.name: {row for row in rows_by_table[app_state.name] if row[0] not in revision_keys}
    }


def _get_max_ids(conn: Connection) -> dict[str, int]:
    return {table.name: conn.scalar(select(func.max(table.c.id))) or 0 for table in _APPEND_ONLY_TABLES}


def _load_payload_hashes(conn: Connection) -> set[str]:
    return set(conn.scalars(select(raw_payloads.c.sha256)))


def _index_by_primary_key(table: Table, rows: set[tuple[Any, ...]]) -> dict[tuple[Any, ...], JsonRow]:
    columns, key_columns = table.c.keys(), table.primary_key.columns.keys()
    json_rows = (
        {
            column: str(value) if isinstance(value, date) else value
            for column, value in zip(columns, row, strict=True)
            if value is not None
        }
        for row in rows
    )
    return {tuple(row[name] for name in key_columns): row for row in json_rows}


def _get_change_key(table: Table, change: RowChange) -> tuple[Any, ...]:
    return tuple((change[0] or change[1] or {})[column.name] for column in table.primary_key)


def _collect_change_keys(replaced: Mapping[str, list[RowChange]]) -> set[tuple[Any, ...]]:
    return {
        (name, *_get_change_key(_MUTABLE_TABLES[name], change))
        for name, changes in replaced.items()
        for change in changes
    }


def _revert_changes(conn: Connection, table: Table, changes: list[RowChange], rows: set[tuple[Any, ...]]) -> int:
    current_rows, restored_rows, removed_rows = _index_by_primary_key(table, rows), [], []
    for before, after in changes:
        current = current_rows.get(_get_change_key(table, (before, after)))
        # A confirmed `after` has an extra key, so it never equals `current`.
        if current == after and before:
            restored_rows.append(before)
        elif current == after and after:
            removed_rows.append(after)
        elif table is banks and before and after and current:  # several sources write it: revert per column
            columns = (before | after).keys() - {*after.get(_CONFIRMED_COLUMNS, ())}
            restored_rows.append(
                current | {name: before.get(name) for name in columns if current.get(name) == after.get(name)}
            )
    upsert_rows(conn, table, [_deserialize_row(table, row) for row in restored_rows])
    if removed_rows:
        delete_statement = delete(table).where(*(column == bindparam(column.name) for column in table.primary_key))
        conn.execute(delete_statement, [_deserialize_row(table, row) for row in removed_rows])
    return 0 if table is app_state else len(changes) - len(restored_rows) - len(removed_rows)


def _deserialize_row(table: Table, row: JsonRow) -> dict[str, object]:
    dates = {
        column.name: date.fromisoformat(row[column.name])
        for column in table.c
        if isinstance(column.type, Date) and row.get(column.name)
    }
    return dict.fromkeys(table.c.keys()) | row | dates


def _delete_appended_rows(conn: Connection, appended: Mapping[str, list[int]]) -> None:
    """Delete the rows in the `appended` id ranges, and invalidate the related download records.

    A fetch skips data that is already stored, so anything it skipped because of the import must be fetched again.
    """
    id_conditions = {
        table.name: table.c.id.between(appended[table.name][0] + 1, appended[table.name][1])
        for table in _APPEND_ONLY_TABLES
        if table.name in appended
    }
    if macro.name in id_conditions:
        conn.execute(delete(macro).where(id_conditions[macro.name]))
        conn.execute(delete(downloads).where(downloads.c.key.startswith("macro/")))
    if filings.name in id_conditions:
        conn.execute(delete(filings).where(id_conditions[filings.name], filings.c.form == IMPORTED_TABLE))
    for document in (
        conn.execute(select(documents).where(id_conditions[documents.name])).all()
        if documents.name in id_conditions
        else ()
    ):
        conn.execute(delete(filings).where(filings.c.document_id == document.id))
        conn.execute(delete(documents).where(documents.c.id == document.id))
        conn.execute(delete(downloads).where(downloads.c.sha256 == document.sha256))
        if conn.scalar(select(exists().where(documents.c.form == document.form, documents.c.id > document.id))):
            set_mapping_fingerprint(conn, document.form, "")  # later documents were validated against it: re-parse them
