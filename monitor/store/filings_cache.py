"""An Arrow IPC cache of the stored filings, which loads many times faster than database rows.

The file holds the filings of one data revision. It may be deleted at any time: a missing or corrupt file is rebuilt.
"""

import zlib
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa

from monitor.files import write_atomically
from monitor.store.app_state import list_append_only_revisions
from monitor.store.database import Connection
from monitor.store.filings import load_filing_rows, sort_filing_rows
from monitor.store.schema import REVISION
from monitor.store.schema.filings import filings

MIN_CACHED_ROWS = 2_000  # smaller tables load quickly without a cache
_FORMAT_VERSION = 2


def load_filings_cached(conn: Connection, path: Path) -> pd.DataFrame:
    """Return the result of `load_filings`, reading from the database only the rows that the cache at `path` lacks."""
    revisions = list_append_only_revisions(conn)
    cached_revision, rows = _read_cache(path, revisions) or (None, load_filing_rows(conn))
    if cached_revision != revisions[-1]:
        if cached_revision is not None:
            rows = pd.concat([rows, load_filing_rows(conn, filings.c.id > int(rows.id.max()))], ignore_index=True)
        if len(rows) >= MIN_CACHED_ROWS:
            _write_cache(path, revisions[-1], rows)
    return sort_filing_rows(rows)


def _read_cache(path: Path, revisions: list[str]) -> tuple[str, pd.DataFrame] | None:
    """Return the revision and rows of the file at `path`, or None unless it is intact and of one of `revisions`."""
    with suppress(OSError), path.open("rb") as file:
        header = file.readline(100)
        revision = header.partition(b" ")[0].decode(errors="replace")
        if revision in revisions and header == _build_header(revision, body := file.read()):
            return revision, pa.ipc.open_stream(body).read_all().to_pandas().copy()  # Arrow's buffers are read-only
    return None


def _write_cache(path: Path, revision: str, rows: pd.DataFrame) -> None:
    table, sink = pa.Table.from_pandas(rows), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as stream:
        stream.write_table(table)
    body = sink.getvalue().to_pybytes()
    with suppress(OSError):  # the cache is optional, so a full or read-only disk is not an error
        write_atomically(path, _build_header(revision, body) + body)


def _build_header(revision: str, body: bytes) -> bytes:
    return f"{revision} {REVISION} {_FORMAT_VERSION} {zlib.crc32(body)}\n".encode()
