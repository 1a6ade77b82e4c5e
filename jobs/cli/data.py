"""The `import` and `imports` commands."""

from pathlib import Path
from typing import Annotated

import typer

from jobs.cli.common import FormatOption, OutOption, open_session, strip_control_characters, write_listing
lazy from monitor.service.importing import import_files, list_imports, revert_import

app = typer.Typer()


@app.command("import")
def import_(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Files or directories.")],
    trust: Annotated[
        bool,
        typer.Option("--trust", help="Accept units, months and names that contradict the stored data."),
    ] = False,
) -> None:
    """Store tables (CSV, TSV, xlsx), CBR archives, DBF files and the BIC directory."""
    with open_session() as ctx:
        for line in import_files(ctx, paths, trust=trust, undo_command="bankwatch imports --undo"):
            typer.echo(strip_control_characters(line))


@app.command()
def imports(
    undo: Annotated[int | None, typer.Option("--undo", metavar="ID", help="Undo the import with this id.")] = None,
    output_format: FormatOption = None,
    out: OutOption = None,
) -> None:
    """List the imports that changed anything, or undo one."""
    with open_session() as ctx:
        if undo is None:
            rows = [
                (record.id, record.imported_at.isoformat(" ", "seconds"), record.file, record.row_count)
                for record in list_imports(ctx)
            ]
            write_listing(("id", "when", "file", "rows"), rows, output_format, out)
            return
        undone, retained_count = revert_import(ctx, undo)
        typer.echo(strip_control_characters(f"Took back import {undone.id}: {undone.file}"))
        if retained_count:
            typer.echo(f"Rows left as they are, because a later fetch changed or confirmed them: {retained_count:,}")
