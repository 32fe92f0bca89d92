"""The docs and examples are run as a reader would run them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(script, folder):
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}  # more only cost torch CPU time here
    result = subprocess.run(
        [sys.executable, script], cwd=folder, env=one_thread, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_a_pages_python_runs_and_prints_what_it_shows(page, tmp_path):
    """The comment after a `print` is its output, and then any remark after a semicolon."""
    code = "\n".join(blocks(page, "python"))
    (tmp_path / "page.py").write_text(code)
    printed = (line.split() for line in run("page.py", tmp_path).splitlines())
    for shown in re.findall(r"^ *print\(.*\)  # ([^;\n]*)", code, re.MULTILINE):
        assert shown.split() in printed, shown  # this uses the lines up, so their order counts


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("example", "least_return"), [("sb3_ppo.py", 100), ("own_task.py", 400), ("own_drone.py", 550)]
)
def test_an_example_learns(example, least_return, tmp_path):
    output = run(ROOT / "examples" / example, tmp_path)
    assert float(re.search(r"return (\d+)", output)[1]) > least_return
