"""For the operator: `daemon`, `status` and `doctor`."""

import gc
from typing import Annotated

import typer

from jobs.cli.common import Format, FormatOption, OutOption, open_session, print_status, resolve_format, write_listing
lazy from jobs.daemon import run_daemon
lazy from jobs.doctor import check_installation, check_sources, write_bug_report
lazy from jobs.logs import start_logging
lazy from jobs.registry import check_health
lazy from monitor.reports.health import build_health_rows, summarize_health

app = typer.Typer()
_COLUMNS = ("check", "state", "detail")


@app.command()
def daemon() -> None:
    """Run the jobs on their schedules until stopped."""
    gc.set_threshold(100_000)  # a long-running process must free its reference cycles sooner than a command
    with open_session() as ctx:
        start_logging(ctx.settings.log_format, timestamps=True)
        run_daemon(ctx)


@app.command()
def status(output_format: FormatOption = None, out: OutOption = None) -> None:
    """Is it healthy? Exits 1 if banks go unwatched, a job is failing or messages cannot go."""
    with open_session() as ctx:
        health = check_health(ctx)
        rows = build_health_rows(health, ctx.db.name, ctx.settings.time_zone)
        # a step goes below its issue
        if resolve_format(output_format, out) == Format.TABLE:
            lines = []
            for (check, state, detail, step), next_row in zip(rows, [*rows[1:], None], strict=True):
                lines.append((check, state, detail))
                if step and not (next_row and next_row[3] == step):
                    lines.append(("", "", f"-> {step}"))
            write_listing(_COLUMNS, lines, output_format, out, warnings=[summarize_health(health), ""])
        else:
            write_listing((*_COLUMNS, "next_step"), rows, output_format, out)
    raise typer.Exit(int(not health.is_healthy))


@app.command()
def doctor(
    recipients: Annotated[
        list[str] | None,
        typer.Option(
            "--mail", "--channel", metavar="TO", help="Send a test to an address or a channel. May be repeated."
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also try every source and form, and write a report to attach to a bug.")
    ] = False,
    output_format: FormatOption = None,
    out: OutOption = None,
) -> None:
    """Can it reach the database, the CBR and the mail server, and is it set up safely?"""
    with open_session() as ctx:
        installation_results = check_installation(ctx, recipients or [])
        source_results = check_sources(ctx) if live else []
        write_listing(_COLUMNS, installation_results + source_results, output_format, out)
        if live:
            path = write_bug_report(ctx, installation_results, source_results)
            print_status(f"A report with no secrets or holdings is in {path}")
    raise typer.Exit(int(any(result.state == "problem" for result in installation_results + source_results)))
