import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = ("panel", "bokeh", "finefield.app")


def imports_of(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "banned"),
    [("engine", (*PAGES, "matplotlib", "finefield.training")), ("training", PAGES)],
)
def test_imports_run_one_way(folder, banned):
    names = set(imports_of(folder))
    assert "torch" in names
    assert not [name for name in names if name.startswith(banned)]
