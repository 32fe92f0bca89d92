"""Who flies, and in what conditions: `evaluate` and `play` choose both alike."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from flybots._support.checks import counted
from flybots._support.files import shipped
from flybots._support.seeds import Seeds
from flybots.cli import flags, report
from flybots.episodes.evaluation import evaluate, evaluation_options
from flybots.episodes.seats import as_rivals, in_seats
from flybots.policy.pilots import AnyPilot, as_pilot
from flybots.sim.options import as_task, declared, task_name
from flybots.sim.task import Task
from flybots.sim.vecsim import VecSim

CONDITIONS = (
    "With a trained policy, task options default to their values in its training run, and not to\n"
    "those shown above. The exception is that a race starts at the start line by default."
)


class Choice(NamedTuple):
    task: str | Task
    pilot: AnyPilot
    name: str
    """Of the policy, for the user."""
    given: dict[str, Any]
    """The options that were typed."""
    transfer: bool
    rivals: tuple[AnyPilot, ...]
    sources: tuple[str, ...]
    """The policy and then the rivals, as typed."""

    def options(self, **changes: Any) -> dict[str, Any]:
        given = self.given | changes
        return evaluation_options(self.task, self.pilot, given, self.transfer, self.rivals)

    def simulator(self, episodes: int, seed: int, **changes: Any) -> VecSim:
        """With the first episodes that `evaluate` flies for this seed."""
        return VecSim(self.task, episodes, Seeds.derive(seed).final, **self.options(**changes))

    def seat_names(self) -> list[str]:
        """Files are named without their folders, unless only those tell them apart."""
        first, *rivals = (Path(source).stem for source in self.sources)
        if len({first, *rivals}) < len(set(self.sources)):
            first, *rivals = self.sources
        return in_seats(first, rivals, self.options()["drones"])

    def evaluate(self, arguments: argparse.Namespace, episodes: int, **changes: Any) -> Any:
        how = {"per_episode": arguments.per_episode, "transfer": self.transfer}
        how |= {"rivals": self.rivals, **self.given, **changes}
        return evaluate(self.task, self.pilot, episodes, arguments.seed, **how)

    def describe(self, episodes: int, rows: Sequence[Mapping[str, Any]] = ()) -> str:
        """With the options of `--vary`'s rows, it tells what they share."""
        conditions = " for each row" * bool(rows)
        conditions += report.describe_conditions(self.task, *rows or [self.options()])
        against = f" against {', '.join(self.sources[1:])}" if self.rivals else ""
        return f"{self.name}{against} on {counted(episodes, 'episode')}{conditions}"


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--policy",
        "--model",
        metavar="FILE",
        help="a policy file, the name of a shipped policy, or cascaded for the built-in controller "
        "[policies/TASK.npz if it exists, else the task's shipped policy]",
    )
    add(
        "--rivals",
        nargs="+",
        default=[],
        metavar="POLICY",
        help="policies for the other drones in each world; the list repeats if --drones needs more",
    )
    add("--transfer", action="store_true", help="allow a policy that was trained on another task")
    flags.add_vec_normalize(parser)


def choose(arguments: argparse.Namespace) -> Choice:
    task = as_task(arguments.task)
    source = arguments.policy or _usual_policy(task_name(task), arguments.task)
    is_shipped = source in shipped("policies") and not Path(source).is_file()
    name = f"The shipped policy {source}" if is_shipped else source
    given = flags.given(arguments, [*declared(task), "threads"])
    pilot = as_pilot(source, arguments.vec_normalize)
    if getattr(pilot, "task", "") is None:
        name += ", which names no vehicle or options of its own,"
    rivals, sources = as_rivals(arguments.rivals), (source, *arguments.rivals)
    return Choice(task, pilot, name, given, arguments.transfer, rivals, sources)


def _usual_policy(name: str, as_typed: str) -> str:
    trained = Path("policies", f"{name}.npz")
    if trained.exists():
        return str(trained)
    if name not in shipped("policies"):
        raise FileNotFoundError(
            f"there is no {trained}: run `flybots train {as_typed}` first, or give --policy FILE"
        )
    return name
