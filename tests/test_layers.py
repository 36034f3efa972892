"""Imports follow the layers of docs/architecture.md, and form no cycle between files."""

import ast
from graphlib import TopologicalSorter

import pytest

from tests.running import ROOT

LAYERS = [
    {"core"},
    {"content"},
    {"titles"},
    {"documents"},
    {"extraction"},
    {"http", "scheduler", "inputs", "storage", "demo"},
    {"browser"},
    {"engine"},
    {"indexing", "report"},
    {"cli", "api"},
    {"", "__main__"},
]
LEVELS = {package: level for level, layer in enumerate(LAYERS) for package in layer}


def get_package(module):
    return module.partition(".")[2].partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    """For each of our modules, every module that it imports: lazily, locally or for types too."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "crawler").rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in paths else node.module for name in names}
            elif isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
    return graph


def test_every_package_has_a_layer(imports):
    assert set(map(get_package, imports)) == set(LEVELS)


def test_packages_import_only_lower_layers(imports):
    violations = [
        f"{module} imports {imported}"
        for module in imports
        for imported in imports[module] & imports.keys()
        if get_package(imported) != get_package(module)
        and LEVELS[get_package(imported)] >= LEVELS[get_package(module)]
        and module != "crawler.__main__"
    ]
    assert violations == []


def test_files_form_no_import_cycle(imports):
    assert set(TopologicalSorter(imports).static_order()) >= set(imports)  # Raises CycleError.


@pytest.mark.parametrize("package", ["titles", "scheduler"])
def test_pure_packages_import_no_event_loop_and_no_network(imports, package):
    modules = [module for module in imports if get_package(module) == package]
    libraries = {imported.partition(".")[0] for module in modules for imported in imports[module]}
    assert not libraries & {"asyncio", "aiohttp", "socket"}
