"""Imports run one way, and code asks what a task does, not what it is called."""

import ast
import collections
import graphlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import flybots
from flybots.sim.options import built_in_tasks

LAYERS = [
    "_core_baseline _core_avx2 _core_avx512 _core_reference",
    "_support",
    "backends",
    "model track",
    "sim",
    "policy planning",
    "episodes",
    "render",
    "viewer",
    "envs",
    "pettingzoo sb3",
    "learn export fit _flying",
    "torch",
    "__init__",
    "sweep",
    "cli",
    "__main__",
]
"""Lowest first. A module may import from its own layer and those before it."""
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer.split()}
RECIPES = "flybots.learn.recipes.presets"
ROOT = Path(flybots.__file__).parent


def parse(sources):
    return {name: ast.parse(text) for name, text in sources.items()}


def module_name(path):
    return ".".join(["flybots", *path.relative_to(ROOT).with_suffix("").parts])


FILES = [*ROOT.rglob("*.py"), *ROOT.rglob("*.pyi")]
PACKAGE = parse({module_name(path): path.read_text() for path in FILES})


def computed_imports(call, module, package):
    """What `import_module(...)` may load. A name with a blank in it could be any module that fits,
    among those that the importing file names in its strings."""
    name = call.args[0]
    if isinstance(name, ast.Constant):
        return [name.value]
    if not isinstance(name, ast.JoinedStr):  # a user's module, or an extra's
        return []
    own_name = module.removesuffix(".__init__")
    texts = [getattr(part, "value", None) for part in name.values]
    texts = [own_name if getattr(text, "id", "") == "__name__" else text for text in texts]
    pattern = "".join(re.escape(text) if isinstance(text, str) else r"(\w+)" for text in texts)
    strings = [node.value for node in ast.walk(package[module]) if isinstance(node, ast.Constant)]
    words = {word for text in strings if isinstance(text, str) for word in text.split(".")}
    matches = (re.fullmatch(pattern, other.removesuffix(".__init__")) for other in package)
    return [match[0] for match in matches if match and words.issuperset(match.groups())]


def imports_of(module, package):
    """Wherever they stand: in functions and under TYPE_CHECKING too."""
    names = []
    for node in ast.walk(package[module]):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            parents = module.split(".")[: -node.level] if node.level else []
            source = ".".join(filter(None, [*parents, node.module]))
            names += [f"{source}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Call) and re.search(
            r"(import_module|import_extra|__import__)$", ast.unparse(node.func)
        ):
            names += computed_imports(node, module, package)
    found = set()
    for name in names:
        while name and not (homes := {name, f"{name}.__init__"} & package.keys()):
            name = name.rpartition(".")[0]
        found |= homes if name else set()
    return found - {module}


def upward_imports(package):
    def level(module):
        return LEVELS[module.split(".")[1]]  # a new module must be given its layer

    pairs = ((module, other) for module in package for other in imports_of(module, package))
    return sorted(f"{one} imports {other}" for one, other in pairs if level(other) > level(one))


def circle(package):
    try:
        graphlib.TopologicalSorter({name: imports_of(name, package) for name in package}).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def task_names_in(node):
    parts = node.elts if isinstance(node, ast.Tuple | ast.List | ast.Set) else [node]
    return {part.value for part in parts if isinstance(part, ast.Constant)} & set(built_in_tasks())


def asks_for_a_name(node):
    """A comparison with a task's name, a case for one, or a table keyed by them."""
    if isinstance(node, ast.Compare):
        return any(map(task_names_in, [node.left, *node.comparators]))
    if isinstance(node, ast.Dict):
        return any(map(task_names_in, node.keys))
    if isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("startswith", "endswith")):
        return any(map(task_names_in, node.args))
    return isinstance(node, ast.MatchValue) and bool(task_names_in(node.value))


def places(package, is_at_fault):
    return [
        f"{module}:{node.lineno}: {ast.unparse(node)[:80]}"
        for module, tree in package.items()
        for node in ast.walk(tree)
        if is_at_fault(node)
    ]


def test_no_module_imports_from_a_higher_layer():
    assert upward_imports(PACKAGE) == []


def test_no_imports_go_round_in_a_circle():
    assert circle(PACKAGE) == []


def test_the_package_has_at_most_20_public_entries():
    entries = [path.name for path in ROOT.iterdir() if not path.name.startswith(("_", "."))]
    assert len(entries) <= 20, sorted(entries)


def test_no_two_modules_share_a_name():
    """A module may be named for a package, as the command `cli/fit.py` is for `fit`."""
    counts = collections.Counter(path.stem for path in FILES if path.stem != "__init__")
    assert [name for name, count in counts.items() if count > 1] == []


def test_only_the_recipes_know_a_task_by_name():
    others = {name: tree for name, tree in PACKAGE.items() if name != RECIPES}
    assert places(others, asks_for_a_name) == []


@pytest.mark.parametrize(
    "line",
    [
        "import flybots.cli.main",
        "from flybots.cli import main",
        "from ..cli.main import run",
        "def later():\n    from flybots.cli.main import run",
        "if TYPE_CHECKING:\n    from flybots.cli.main import Run",
        "importlib.import_module('flybots.cli.main')",
        "name = 'main'; importlib.import_module(f'flybots.cli.{name}')",
    ],
)
def test_every_way_to_import_is_seen(line):
    package = parse({"flybots.sim.state": line, "flybots.cli.main": "import flybots.sim.state"})
    assert upward_imports(package) == ["flybots.sim.state imports flybots.cli.main"]
    assert set(circle(package)) == set(package)


@pytest.mark.parametrize(
    "line",
    [
        "task == 'race'",
        "sim.base not in ('hover', 'waypoint')",
        "{'race': 15}.get(task)",
        "task.startswith('race')",
        "match task:\n    case 'landing': pass",
    ],
)
def test_every_way_to_test_a_name_is_seen(line):
    assert len(places(parse({"flybots.render.scene": line}), asks_for_a_name)) == 1


@pytest.mark.parametrize(("given", "seen"), [({}, "20"), ({"OPENBLAS_THREAD_TIMEOUT": "9"}, "9")])
def test_blas_is_told_not_to_spin_before_numpy_loads(given, seen, monkeypatch):
    monkeypatch.delenv("OPENBLAS_THREAD_TIMEOUT")
    code = """import os, sys
def watch(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        print(os.environ.get("OPENBLAS_THREAD_TIMEOUT"))
sys.addaudithook(watch)
import flybots"""
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | given)
    assert printed.decode().split()[0] == seen
