"""The C++ core's includes run one way."""

import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
CORE = ROOT / "cpp/flybots"
LAYERS = [
    "support",
    "api",
    "simd",
    "autodiff networks",
    "physics",
    "control geometry",
    "sensors terms",
    "planning",
    "tasks",
    "engine",
    "rollout",
]
"""Lowest first. A folder may include from itself and from the layers before its own."""
LEVELS = {name: level for level, layer in enumerate(LAYERS) for name in layer.split()}


def includes(path):
    """The generated derivatives include every stage, and so count as that list."""
    text = path.read_text().replace('"derivatives.hpp"', '"flybots/terms/stages.hpp"')
    return re.findall(r'^#include "flybots/(.+)"', text, re.MULTILINE)


INCLUDES = {str(path.relative_to(CORE)): includes(path) for path in CORE.glob("*/*")}


def folder(name):
    return name.partition("/")[0]


def test_every_folder_has_a_layer():
    assert {folder(name) for name in INCLUDES} == set(LEVELS)


def test_no_file_includes_from_a_later_layer_or_a_neighbour():
    assert not [
        (name, other)
        for name, others in INCLUDES.items()
        for other in others
        if folder(other) != folder(name) and LEVELS[folder(other)] >= LEVELS[folder(name)]
    ]


def test_includes_have_no_cycle():
    graphlib.TopologicalSorter(INCLUDES).prepare()


def test_the_bindings_see_no_eigen_and_no_simd():
    used = {folder(name) for path in (ROOT / "bindings").glob("*pp") for name in includes(path)}
    assert used == {"api", "support"}
