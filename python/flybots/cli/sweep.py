"""`flybots sweep`."""

import argparse
import contextlib
import dataclasses
import sys
from pathlib import Path

from rich import progress
from rich.console import Console
from rich.table import Table

from flybots import backends
from flybots._support.checks import counted, whole_number
from flybots.cli import flags, report
from flybots.episodes.intervals import is_share
from flybots.episodes.summaries import HEADLINES
from flybots.learn.selection import is_solved
from flybots.learn.training.interrupts import signals_as_exceptions
from flybots.render.style import one_line
from flybots.sweep.cluster import check_address, run_on_ray
from flybots.sweep.definition import read_sweep
from flybots.sweep.grid import Cell, describe, spell
from flybots.sweep.job import Arrivals, Outcome
from flybots.sweep.local import run_locally
from flybots.sweep.study import Group, Study, headline_figures

EXAMPLE = "flybots sweep examples/sweep.toml"
TAKES_TASK = False

_MOST_FAILURES = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "flybots sweep FILE [flags]"
    add = parser.add_argument
    add("file", metavar="FILE", help="a TOML file with `task`, `output` and a [grid] of values")
    add("--output", metavar="DIR", help="folder for the results [the file's `output`]")
    place = parser.add_mutually_exclusive_group().add_argument
    place("--workers", type=flags.whole, metavar="N", help="parallel runs [one for each core]")
    place("--ray", metavar="ADDRESS", help="a Ray cluster: HOST:PORT, ray://HOST:PORT or auto")
    text = "threads for each run [an equal share of the cores; 1 on Ray]"
    add("--threads", type=flags.whole, metavar="N", help=text)
    add("--dry-run", action="store_true", help="check the file and list the runs left to do")


def run(arguments: argparse.Namespace) -> int:
    sweep = read_sweep(arguments.file)
    if arguments.output:
        sweep = dataclasses.replace(sweep, output=Path(arguments.output))
    study = Study(sweep)
    place, arrivals = _choose_workers(study, arguments)

    console = report.console(stderr=arguments.json)
    _introduce(study, place, console)
    if arguments.dry_run:
        for name in study.pending:
            console.print(f"{name}  {one_line(describe(study.cells[name].point))}")
    else:
        # Ray prints its news, such as of a lost node, and --json needs stdout to itself.
        with contextlib.redirect_stdout(sys.stderr if arguments.json else sys.stdout):
            _carry_out(study, arrivals, console)
        _conclude(study, console)
    if arguments.json:
        result = {"output": sweep.output, "runs": study.results(), "summary": study.summary()}
        report.print_json(result)
    return 1 if study.failed else 0


def _choose_workers(study: Study, arguments: argparse.Namespace) -> tuple[str, Arrivals]:
    """Where the runs go, in words, and their outcomes. Nothing starts until one is asked for."""
    jobs, cores = study.pending, backends.thread_count(None)
    threads = 1 if arguments.threads is None else backends.thread_count(arguments.threads)
    if arguments.ray is not None:
        address = check_address(arguments.ray)
        return f"Ray at {address}", run_on_ray(jobs, address, threads)
    workers = cores // threads
    if arguments.workers is not None:
        workers = whole_number("--workers", arguments.workers, 1, backends.MAX_THREADS)
    workers = max(min(workers, len(jobs)), 1)
    if arguments.threads is None:
        threads = max(cores // workers, 1)
    place = f"{counted(workers, 'worker')} of {counted(threads, 'thread')}"
    return place, run_locally(jobs, workers, threads)


def _introduce(study: Study, place: str, console: Console) -> None:
    grid = " x ".join(f"{name} ({len(values)})" for name, values in study.sweep.grid.items())
    counts = {"finished earlier": study.finished, "refused": len(study.failed)}
    others = "".join(f", {count:,} {state}" for state, count in counts.items() if count)
    console.print(f"Task     {study.sweep.task}")
    console.print(f"Grid     {grid}")
    console.print(f"Runs     {len(study.pending):,} to do{others}")
    if study.pending:
        console.print(f"Machine  {place}")
    console.print()
    _list_failures(study, console)  # now, while a typing error has cost nothing


def _carry_out(study: Study, arrivals: Arrivals, console: Console) -> None:
    report.print_moved(console, study.store.claim())
    if not study.pending:
        study.write_tables()
        return
    total = len(study.cells)
    display = progress.Progress(
        progress.BarColumn(bar_width=20),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        refresh_per_second=2,
        disable=not console.is_terminal,
    )
    bar = display.add_task("", total=total, completed=len(study.outcomes))

    def show(cell: Cell, outcome: Outcome) -> None:
        display.advance(bar)
        news = "failed" if outcome.error else f"return {outcome.figures['mean_return']:.1f}"
        if is_solved(outcome.figures) is False:
            news += f", not solved: {outcome.figures['pct_success']:.1f}% success"
        if outcome.history and outcome.figures["best_steps"] == outcome.history[0]["steps"]:
            news += "; kept the starting policy"
        line = one_line(f"{describe(cell.point)}: {news}")
        console.print(f"{len(study.outcomes):{len(str(total))}}/{total}  {line}")

    try:
        with display, signals_as_exceptions():
            study.collect(arrivals, show)
    except (KeyboardInterrupt, SystemExit):
        console.print(f"Interrupted, with {study.finished:,} of {total:,} runs finished and kept.")
        console.print("The same command goes on from there.")
        raise
    console.print()


def _conclude(study: Study, console: Console) -> None:
    store, groups = study.store, study.groups()
    if study.finished:
        from flybots.sweep.chart import plot_sweep  # Matplotlib is slow to load

        episodes = f"{study.sweep.eval_episodes:,} held-out episodes"
        console.print(f"Mean ± standard deviation over seeds, each on {episodes}:\n")
        report.print_unfolded(console, _summary_table(study, groups))
        console.print()
        plot_sweep(groups, store.plot, f"{study.sweep.path.stem}: {study.sweep.task}")
    else:
        store.plot.unlink(missing_ok=True)  # it would be of an earlier grid
    _list_failures(study, console)
    console.print(f"Each run and its policy: {store.results}")
    if study.finished:
        console.print(f"Over seeds: {store.summary} and {store.plot}")


def _summary_table(study: Study, groups: list[Group]) -> Table:
    axes = [name for name in study.sweep.grid if name != "seed"]
    columns: list[tuple[str, list[str]]] = []
    for name in headline_figures(groups):
        columns.append((HEADLINES[name].label, [_spread_text(group, name) for group in groups]))
        if is_share(name) and any(intervals := [group.interval(name) for group in groups]):
            columns.append((report.INTERVAL, list(map(report.interval_text, intervals))))
    table = report.plain_table(*axes, "seeds", *(header for header, _ in columns), numbers=True)
    for row, group in enumerate(groups):
        values = (one_line(spell(group.point.get(name, "-"))) for name in axes)
        count = len(group.finished)
        seeds = str(count) if count == group.runs else f"{count} of {group.runs}"
        table.add_row(*values, seeds, *(cells[row] for _, cells in columns))
    return table


def _spread_text(group: Group, figure: str) -> str:
    if not (spread := group.spread(figure)):
        return "-"
    text = " ± ".join(f"{v:.{HEADLINES[figure].decimals}f}" for v in spread if v is not None)
    count = len(group.values(figure))
    return text if count == len(group.finished) else f"{text} (of {count})"


def _list_failures(study: Study, console: Console) -> None:
    if not (failed := study.failed):
        return
    console.print(f"{len(failed):,} of {len(study.cells):,} runs failed:")
    for name in failed[:_MOST_FAILURES]:
        line = f"{describe(study.cells[name].point)}: {study.outcomes[name].error}"
        console.print(f"  {one_line(line)}")
    if len(failed) > _MOST_FAILURES:
        console.print(f"  and {len(failed) - _MOST_FAILURES:,} more")
    console.print()
