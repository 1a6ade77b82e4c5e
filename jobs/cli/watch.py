"""The main commands: `demo`, `run`, `watchlist` and `bank`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from jobs.cli.common import (
    AsOfOption,
    Format,
    FormatOption,
    OutOption,
    format_table,
    open_session,
    print_status,
    resolve_format,
    strip_control_characters,
    write_listing,
    write_result,
)
from monitor.errors import InputError
lazy from jobs.cycle import run_cycle
lazy from jobs.demo import create_demo_settings, run_demo
lazy from jobs.runner import deliver_now
lazy from monitor.context import Context
lazy from monitor.domain.assessment import Assessment, Watchlist
lazy from monitor.domain.lookup import BankEntry
lazy from monitor.reports import terminal
lazy from monitor.reports.data_warnings import describe_warnings
lazy from monitor.reports.descriptions import explain_unlicensed
lazy from monitor.reports.exports import WATCHLIST_COLUMNS, build_unlicensed_row, build_watchlist_rows
lazy from monitor.reports.language import _
lazy from monitor.service.publishing import get_live_report_path
lazy from monitor.service.queries import get_last_forecasts, get_watchlist, resolve_banks
lazy from monitor.service.replay import enqueue_replay_messages, preview_replay_messages, write_replay

app = typer.Typer()


@app.command()
def demo() -> None:
    """Run the whole cycle on fictional banks, with no network."""
    with open_session(create_demo_settings()) as ctx:
        report = run_demo(ctx)
    print_status(f"Every bank here is fictional. To try other commands on them, set BANKWATCH_HOME={ctx.settings.home}")
    typer.echo(report)
    if sys.stdout.isatty():
        typer.launch(report.as_uri())


@app.command()
def run(
    as_of: AsOfOption = None,
    send: Annotated[bool, typer.Option("--send", help="With --as-of: mail the replay, not only preview it.")] = False,
) -> None:
    """One cycle: fetch, retrain if due, score, alert, report and mail.

    With --as-of, replay a past day from stored data instead. Prints the report's path.
    """
    if send and as_of is None:
        raise InputError("--send goes with --as-of; a live run always delivers its mail")
    with open_session() as ctx:
        if as_of:
            watchlist, report = write_replay(ctx, as_of)
            for warning in describe_warnings(watchlist):
                print_status(warning)
            typer.echo(report)
            _mail_replay(ctx, watchlist, send=send)
            raise typer.Exit(int(watchlist.is_stale))

        succeeded = run_cycle(ctx)
        if get_live_report_path(ctx).exists():
            typer.echo(get_live_report_path(ctx))
    raise typer.Exit(int(not succeeded))


@app.command()
def watchlist(
    as_of: AsOfOption = None,
    include_all: Annotated[bool, typer.Option("--all", help="Every licensed institution.")] = False,
    output_format: FormatOption = None,
    out: OutOption = None,
) -> None:
    """List the riskiest banks, and those flagged or not scored. Exits 1 if all the data is old."""
    with open_session() as ctx:
        result = get_watchlist(ctx, as_of)
        banks = result.banks if include_all else result.get_notable_banks()
        if resolve_format(output_format, out) == Format.TABLE:
            _write_lines(_describe_watchlist(result, banks), out)
        else:
            write_listing(
                WATCHLIST_COLUMNS,
                build_watchlist_rows(result, banks),
                output_format,
                out,
                warnings=describe_warnings(result),
            )
    raise typer.Exit(int(result.is_stale))


@app.command()
def bank(
    query: Annotated[list[str], typer.Argument(metavar="BANK...", help="Registration numbers, BICs, OGRNs or names.")],
    as_of: AsOfOption = None,
    output_format: FormatOption = None,
    out: OutOption = None,
) -> None:
    """Show a bank's level, grade, probabilities and reasons, or several banks side by side."""
    with open_session() as ctx:
        result = get_watchlist(ctx, as_of)
        entries, by_regn = (
            resolve_banks(ctx, query, as_of),
            {assessment.regn: assessment for assessment in result.banks},
        )
        for entry in filter(lambda entry: entry.matched_former_name, entries):
            names = {"name": entry.name or f"№ {entry.regn}", "former": entry.matched_former_name}
            print_status(_("%(name)s was formerly listed as %(former)s.") % names)
        active = [by_regn[entry.regn] for entry in entries if entry.regn in by_regn]
        closed = {
            e: explain_unlicensed(e.closed_on, e.closure, result.as_of, e.may_be_annulled)
            for e in entries
            if e.regn not in by_regn
        }
        if resolve_format(output_format, out) == Format.TABLE:
            _write_lines(_describe_banks(ctx, result, active, closed), out)
        else:
            closed_rows = [
                build_unlicensed_row(entry.regn, entry.name, result.as_of, explanation)
                for entry, explanation in closed.items()
            ]
            write_listing(
                WATCHLIST_COLUMNS,
                [*build_watchlist_rows(result, active), *closed_rows],
                output_format,
                out,
                warnings=describe_warnings(result),
            )
    raise typer.Exit(int(result.is_stale))


def _mail_replay(ctx: Context, replay: Watchlist, *, send: bool) -> None:
    if send and enqueue_replay_messages(ctx, replay):
        deliver_now(ctx)
    elif paths := preview_replay_messages(ctx, replay):
        print_status("\n".join(f"Wrote {path}; --send would mail it" for path in paths))
    else:
        print_status("Nobody is subscribed, so there is no mail. `bankwatch subscribe EMAIL` adds a recipient.")


def _write_lines(lines: Sequence[str], out: Path | None) -> None:
    write_result("".join(f"{strip_control_characters(line)}\n" for line in lines).encode(), out)


def _describe_watchlist(result: Watchlist, institutions: Sequence[Assessment]) -> list[str]:
    lines = terminal.format_heading(result)
    for non_banks in (False, True):
        banks = [bank for bank in institutions if bank.non_bank == non_banks]
        if banks or not non_banks:
            # Zero counts on stale data would read as calm.
            if non_banks or not result.is_stale:
                lines.append(terminal.describe_level_counts(banks, non_banks=non_banks))
            lines += [*format_table(*terminal.build_brief_watchlist_table(banks)), ""]
    return lines[:-1]


def _describe_banks(
    ctx: Context, result: Watchlist, active: list[Assessment], closed: dict[BankEntry, str]
) -> list[str]:
    parts = []
    for entry, explanation in closed.items():
        parts.append([f"{entry.name or ''} (№ {entry.regn})", explanation])
        forecasts, replayed = get_last_forecasts(ctx, entry, result)
        if forecasts:
            title = (
                _("Its last forecasts, replayed from what was known then:") if replayed else _("Its last forecasts:")
            )
            parts.append([title, *format_table(*terminal.build_forecast_history_table(forecasts))])
    if len(active) == 1:
        parts.append(terminal.format_bank_summary(active[0], result))
    elif active:
        parts += [format_table(*terminal.build_comparison_table(active)), *map(terminal.format_bank_reasons, active)]
    return [*terminal.format_heading(result), *(line for part in parts for line in (*part, ""))][:-1]
