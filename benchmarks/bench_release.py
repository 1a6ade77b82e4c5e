"""Compare this version with release 0.2.0, as interleaved subprocesses on the same real data.

The release is extracted from this repository and runs in this environment, so both use the same libraries. The CBR is
unreachable, so a live cycle starts each fetch and downloads nothing. Pass `month` or `history` to time one part.
"""

import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from statistics import median

import pandas as pd

from benchmarks.harness import (
    MODERN_DATA_DIRECTORY,
    RUSSIA_DATA_DIRECTORY,
    build_environment,
    print_table,
    time_process,
)
from tests.support import PROJECT_ROOT, MailServer

RELEASE_COMMIT, RELEASE_NAME = "ca1ea75", "0.2.0"
ROUND_COUNT = 5
PREVIOUS_DAY, PUBLICATION_DAY, REPLAY_DAY = "2025-03-26", "2025-03-27", "2025-04-01"  # around the latest archive
TRAINING_DAYS = ("2016-11-10", "2017-02-01", "2017-06-01", "2017-09-15")
HOLDINGS = "bank,amount\n" + "".join(f"{regn},1e8\n" for regn in (1, 354, 963, 1000, 1326, 1481, 2312, 3292))

# Starts the command line. If the first argument is a date, the clock is set to that day.
_LAUNCHER_SCRIPT = """
import gc, sys
from jobs.cli import main
if day := sys.argv.pop(1):
    gc.set_threshold(100_000)  # `main` raises it too, but only after this import
    from datetime import UTC, datetime
    import monitor.context
    offset = datetime.fromisoformat(f"{day}T09:00Z") - datetime.now(UTC)
    class ShiftedDatetime(datetime):
        now = staticmethod(lambda zone: datetime.now(zone) + offset)
    monitor.context.datetime = ShiftedDatetime
main()
"""

type TaskTimings = Iterator[tuple[str, str, float]]  # (task, version name, seconds)


@dataclass(frozen=True)
class Version:
    name: str
    source_directory: Path
    work_directory: Path
    mail: MailServer

    def time_command(self, home: str, *arguments: object, today: str = "", **settings: object) -> float:
        """Return the seconds that the command takes. `run` and `status` exit with 1 while the CBR is unreachable."""
        env = build_environment(self.work_directory / home, smtp_url=self.mail.url, request_rate=10_000, **settings)
        command = [sys.executable, "-P", "-c", _LAUNCHER_SCRIPT, today, *arguments]
        exit_codes = (0, 1) if arguments in (("run",), ("status",)) else (0,)
        return time_process(command, env | {"PYTHONPATH": str(self.source_directory)}, exit_codes).seconds

    def copy_home(self, source: str, destination: str) -> None:
        shutil.rmtree(self.work_directory / destination, ignore_errors=True)
        shutil.copytree(self.work_directory / source, self.work_directory / destination)

    def time_new_month(self, archive: Path, *run_options: str, today: str = "") -> float:
        """Time `import` and `run` in the home `current`, and check that they rewrote the report and sent mail."""
        message_count, started_at = len(self.mail.messages), (self.work_directory / "current").stat().st_ctime
        seconds = self.time_command("current", "import", archive, today=today)
        seconds += self.time_command("current", "run", *run_options, today=today)
        indexes = [
            path for path in self.work_directory.glob("current/**/index.html") if path.stat().st_mtime > started_at
        ]
        if len(indexes) != 2 or len(self.mail.messages) == message_count:
            raise SystemExit(f"{self.name} did not write the report in both languages, or sent no mail")
        return seconds


def extract_release(directory: Path) -> Path:
    archive_path = directory / "release.tar"
    subprocess.run(["git", "archive", "--output", archive_path, RELEASE_COMMIT], cwd=PROJECT_ROOT, check=True)
    shutil.unpack_archive(archive_path, directory / "release")
    return directory / "release"


def time_month_tasks(versions: list[Version], directory: Path) -> TaskTimings:
    """Time the latest archive of 2023-25, in homes that hold the earlier ones and have published a report."""
    *earlier_archives, latest_archive = sorted(MODERN_DATA_DIRECTORY.glob("101-*"))
    tables, holdings = [*MODERN_DATA_DIRECTORY.glob("*.csv*")], directory / "holdings.csv"
    holdings.write_text(HOLDINGS)
    for name in ("closures.csv", "macro.csv"):  # `import` refuses rows dated after the shifted clock
        table = pd.read_csv(RUSSIA_DATA_DIRECTORY / name, dtype=str)
        table[table.date <= PREVIOUS_DAY].to_csv(directory / name, index=False)
        tables.append(directory / name)
    for version in versions:
        version.time_command("published", "import", *earlier_archives, *tables, today=PREVIOUS_DAY)
        version.time_command("published", "subscribe", "treasury@example.org", "--level", "watch", today=PREVIOUS_DAY)
        version.time_command("published", "run", today=PREVIOUS_DAY)
    for _, version in product(range(ROUND_COUNT), versions):
        version.copy_home("published", "current")
        seconds = version.time_new_month(latest_archive, "--as-of", REPLAY_DAY, "--send")
        yield "A new month: `import`, then a replay with report and mail", version.name, seconds
        version.copy_home("published", "current")
        seconds = version.time_new_month(latest_archive, today=PUBLICATION_DAY)
        yield "A new month: `import`, then a live cycle with report and mail", version.name, seconds
        for arguments in (["--help"], ["status"], ["watchlist"], ["bank", 1481], ["exposure", holdings]):
            yield f"`{arguments[0]}`", version.name, version.time_command("current", *arguments, today=PUBLICATION_DAY)


def time_history_tasks(versions: list[Version]) -> TaskTimings:
    """Time past days of 2013-18. A changed cost ratio makes a replay rescore, with the model trained for that day."""
    for version in versions:
        version.time_command("history", "import", RUSSIA_DATA_DIRECTORY)
        version.time_command("history", "subscribe", "treasury@example.org")
    for day, version in product(TRAINING_DAYS, versions):
        seconds = version.time_command("history", "watchlist", "--as-of", day)
        yield "A past day's first watchlist, which trains a model", version.name, seconds
        seconds = version.time_command("history", "run", "--as-of", day, "--send", cost_watch=26)
        yield "A replay on a stored model, with report and mail", version.name, seconds


def main() -> None:
    parts = sys.argv[1:] or ["month", "history"]
    seconds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as temporary_directory, MailServer() as mail:
        directory = Path(temporary_directory)
        versions = [
            Version(RELEASE_NAME, extract_release(directory), directory / "old", mail),
            Version("This version", PROJECT_ROOT, directory / "new", mail),
        ]
        for task, name, elapsed in (
            *(time_month_tasks(versions, directory) if "month" in parts else ()),
            *(time_history_tasks(versions) if "history" in parts else ()),
        ):
            seconds[task][name].append(elapsed)
    medians = {task: [median(elapsed[version.name]) for version in versions] for task, elapsed in seconds.items()}
    rows = [[task, f"{old:.2f} s", f"{new:.2f} s", f"{old / new:.2f}×"] for task, (old, new) in medians.items()]
    print_table(["Task", *(version.name for version in versions), "Faster by"], rows)


if __name__ == "__main__":
    main()
