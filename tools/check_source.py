"""Refuse import circles between files, and statements that pack several assignments.

Run it from the root of the repository. Imports inside functions and those made only for type
annotations count too, since a reader has to follow them all the same.
"""

import ast
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import grimp

PACKAGE = "svmcli"
FOLDERS = (PACKAGE, "tests", "benchmarks", "tools", "data")


def import_circles(package: str) -> Iterator[str]:
    """Yield circles of imports, until removing one import from each would leave none."""
    graph = grimp.build_graph(package, cache_dir=None)
    imported = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    while True:
        try:
            TopologicalSorter({name: sorted(imported[name]) for name in sorted(imported)}).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            imported[circle[0]].remove(circle[1])
            yield f"import circle: {' -> '.join(circle)}"
        else:
            return


def packed_assignments(path: Path) -> Iterator[str]:
    """Yield the place of each `a, b = x, y` and `a = b = x`. A swap needs one line, and passes."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Assign) and (len(node.targets) > 1 or _is_packed(node)):
            yield f"{path}:{node.lineno}: write one assignment a line"


def _is_packed(node: ast.Assign) -> bool:
    (target,) = node.targets
    if not (isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple)):
        return False
    return sorted(map(ast.unparse, target.elts)) != sorted(map(ast.unparse, node.value.elts))


def main() -> int:
    faults = list(import_circles(PACKAGE))
    for folder in FOLDERS:
        for path in sorted(Path(folder).rglob("*.py")):
            faults += packed_assignments(path)
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
