import ast
from pathlib import Path

import pytest

import flybots


def declared(body):
    names = (
        node.target.id if isinstance(node, ast.AnnAssign) else getattr(node, "name", "_")
        for node in body
    )
    return {name for name in names if not name.startswith("_")}


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


@pytest.mark.parametrize("backend", flybots.backends.available())
def test_the_shipped_stub_names_all_that_a_backend_has(backend):
    package = Path(flybots.__file__).parent
    assert (package / "py.typed").exists()
    assert (package / f"_core_{backend}.pyi").exists()
    stub = ast.parse((package / "_core_baseline.pyi").read_text()).body
    core = flybots.backends.load(backend)
    assert declared(stub) == public(core)
    for node in stub:
        if isinstance(node, ast.ClassDef):
            assert declared(node.body) == public(getattr(core, node.name))
