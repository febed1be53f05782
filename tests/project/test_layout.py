"""Imports run one way, with no cycle, and one name means one thing."""

import ast
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter

from tests.support import ROOT

# Each may import only what comes before it.
ORDER = [
    "gdengine",
    "gdbase",
    "jobs",
    *(
        f"sweeps.{name}"
        for name in (
            *("table.reading", "table", "grid", "model", "planning", "search", "execution"),
            *("tracking", "results", "report", "running", "api", "cli"),
        )
    ),
    "sweeps",
]
STANDS_ON = {"gdengine": set(), "gdbase": set(), "jobs": {"gdbase"}}


@cache
def modules():
    paths = (path for top in (*STANDS_ON, "sweeps") for path in (ROOT / top).rglob("*.py"))
    return {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
            path.read_bytes()
        )
        for path in paths
    }


def imports(module):
    """The project's modules that it names anywhere: also in functions, and for typing alone."""
    found = set()
    for node in ast.walk(modules()[module]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, module
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found |= {name if name in modules() else node.module for name in inner}
    return found & modules().keys() - {module}


def package(module):
    return next(name for name in ORDER if f"{module}.".startswith(f"{name}."))


def test_the_top_of_sweeps_holds_only_its_entry_points():
    assert {name for name in modules() if package(name) == "sweeps"} == {
        "sweeps",
        "sweeps.__main__",
    }


def test_imports_run_one_way():
    def allowed(home):
        if home in STANDS_ON:
            return {home, *STANDS_ON[home]}
        return set(ORDER[: ORDER.index(home) + 1]) - ({"jobs"} if home != "sweeps.cli" else set())

    assert not [
        (module, other)
        for module in modules()
        for other in imports(module)
        if package(other) not in allowed(package(module))
    ]


def test_no_modules_import_each_other():
    graph = {module: imports(module) for module in modules()}
    assert sorted(TopologicalSorter(graph).static_order()) == sorted(graph)


def test_only_its_own_package_imports_ray():
    for module, tree in modules().items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", None) or node.names[0].name
                assert name.split(".")[0] != "ray" or ".execution.ray." in module, module


def test_no_class_name_is_used_twice():
    names = Counter(
        node.name for tree in modules().values() for node in tree.body if type(node) is ast.ClassDef
    )
    assert not [name for name, count in names.items() if count > 1]
