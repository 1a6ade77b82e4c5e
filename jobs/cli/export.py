"""The `export` command."""

from datetime import date
from enum import StrEnum
from itertools import chain
from typing import Annotated

import typer

from jobs.cli.common import Format, FormatOption, OutOption, make_date_option, open_session, print_status, write_listing
from monitor.errors import InputError
lazy from monitor.reports.exports import WATCHLIST_COLUMNS, build_watchlist_rows
lazy from monitor.service.exporting import export_table, iter_rows
lazy from monitor.service.queries import iter_published_watchlists, resolve_banks

app = typer.Typer()


class TableName(StrEnum):
    SCORES = "scores"
    INDICATORS = "indicators"
    CLOSURES = "closures"
    BANKS = "banks"
    MACRO = "macro"
    RATINGS = "ratings"
    EVENTS = "events"
    SUPPORT = "support"


@app.command()
def export(
    table: Annotated[TableName, typer.Argument(case_sensitive=False)],
    day: Annotated[
        date | None, make_date_option("--date", "Only rows of this date; for banks and support, those in force then.")
    ] = None,
    banks: Annotated[
        list[str] | None, typer.Option("--bank", metavar="BANK", help="Only this bank. May be repeated.")
    ] = None,
    replays: Annotated[bool, typer.Option("--replays", help="With scores: those of replays, not live ones.")] = False,
    output_format: FormatOption = None,
    out: OutOption = None,
) -> None:
    """Write every published score, or a stored table in the form that import reads."""
    if replays and table != TableName.SCORES:
        raise InputError("--replays goes with scores")
    output_format = output_format or (None if out else Format.CSV)
    with open_session() as ctx:
        regns = [entry.regn for query in banks or () for entry in resolve_banks(ctx, [query], day)]
        if table == TableName.SCORES:
            watchlists = iter_published_watchlists(ctx, "replay" if replays else "live", day, regns)
            rows = (row for watchlist in watchlists for row in build_watchlist_rows(watchlist, watchlist.banks))
            if not (first := next(rows, None)) and not replays:
                print_status("No live cycle has published such a score. --replays gives those of replays.")
            write_listing(WATCHLIST_COLUMNS, chain([first], rows) if first else [], output_format, out)
            return

        frame = export_table(ctx, table.value, day, regns)
        write_listing(list(frame.columns), iter_rows(frame), output_format, out)
