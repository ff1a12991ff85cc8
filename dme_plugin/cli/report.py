"""The command that writes a report."""

import sys
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from . import flags
from .terminal import command, say, say_json, stdout_reserved, warn


def report(
    folder: Annotated[Path, Argument(help="A run's or a study's folder.", metavar="DIR")],
    watch: Annotated[bool, Option("--watch", help="Keep the page up to date until the search ends.")] = False,
    out: Annotated[Path | None, Option(help="The page to write. Default: DIR/report.html.", metavar="FILE")] = None,
    runs: Annotated[int, Option(help="For a study: how many of its runs get a page too.", metavar="N")] = 12,
    as_json: flags.Json = False,
) -> None:
    """Write one HTML page that shows what a run or a study did."""
    stdout = sys.stdout

    def announce(page: Path) -> None:
        with redirect_stdout(stdout):
            if as_json:
                say_json({"page": page})
            else:
                say(str(page))
        stdout.flush()  # with --watch, the command goes on

    with command(as_json=as_json):
        from ..report.write import write_report

        with stdout_reserved():
            waiting = partial(warn, f"Waiting for a search to start in {folder}")
            write_report(folder, out=out, watch=watch, runs=runs, on_written=announce, on_waiting=waiting)
