"""Compare the dependencies that pyproject.toml declares with the imports of the source."""

import ast
import importlib
import os
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
DEPENDENCIES = PYPROJECT["project"]["dependencies"]
OPERATOR_EXTRA = PYPROJECT["project"]["optional-dependencies"]["operator"]
GROUPS = PYPROJECT["dependency-groups"]
PACKAGES = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
API, CLI, OPERATOR, RUNTIME = sorted(PACKAGES)
FIRST_PARTY_MODULES = {Path(package).name for package in PACKAGES} | {
    "benchmarks",
    "tests",
    "tools",
}


def iter_imported_modules(source_file):
    """Yield the name of each module that `source_file` imports, including lazy imports."""
    for node in ast.walk(ast.parse(source_file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            yield node.module


def find_third_party_modules(*directories):
    return {
        module
        for directory in directories
        for source_file in (ROOT / directory).rglob("*.py")
        if not source_file.is_relative_to(ROOT / "tests/conformance/cases")
        for module in iter_imported_modules(source_file)
        if module.partition(".")[0] not in sys.stdlib_module_names | FIRST_PARTY_MODULES
    }


def find_imported_distributions(*directories):
    distributions = packages_distributions()
    packages = {module.partition(".")[0] for module in find_third_party_modules(*directories)}
    return {canonicalize_name(distributions.get(package, [package])[0]) for package in packages}


def parse_names(requirements):
    return {canonicalize_name(Requirement(requirement).name) for requirement in requirements}


def test_project_dependencies_match_imports():
    assert parse_names(DEPENDENCIES) == find_imported_distributions(API, CLI, RUNTIME)


def test_operator_extra_matches_imports():
    expected = find_imported_distributions(OPERATOR) - parse_names(DEPENDENCIES)
    assert parse_names(OPERATOR_EXTRA) == expected


def test_operator_image_group_matches_imports():
    assert parse_names(GROUPS["operator-image"]) == find_imported_distributions(API, OPERATOR)


def test_runtime_image_group_matches_imports():
    # botocore reads the AWS profiles of a local run, and is imported only if it is installed.
    expected = find_imported_distributions(API, RUNTIME) - {"botocore"}
    assert parse_names(GROUPS["runtime-image"]) == expected


def test_imports_of_tests_and_tools_are_declared():
    declared = parse_names([*DEPENDENCIES, *OPERATOR_EXTRA, *GROUPS["test"]])
    assert find_imported_distributions("tests", "tools") - declared == set()


def test_lock_file_pins_dependencies_without_urls():
    lock_text = (ROOT / "requirements.lock").read_text()
    assert "://" not in lock_text
    declared = parse_names([*DEPENDENCIES, *OPERATOR_EXTRA, *GROUPS["test"]])
    assert declared <= parse_names(lock_text.splitlines())


def test_all_modules_import():
    modules = find_third_party_modules(*PACKAGES)
    for package in (ROOT / package for package in PACKAGES):
        paths = (path.relative_to(package.parent) for path in package.rglob("[!_]*.py"))
        modules.update(".".join(path.with_suffix("").parts) for path in paths)
    for module in sorted(modules):
        assert importlib.import_module(module).__name__ == module


@pytest.mark.parametrize("requirement", [*map(Requirement, DEPENDENCIES + OPERATOR_EXTRA)], ids=str)
def test_installed_version_satisfies_floor(requirement):
    """`make test-floors` sets STREAMJOB_TEST_FLOORS, which requires exactly the lower bound."""
    (lower_bound,) = requirement.specifier
    installed, floor = Version(version(requirement.name)), Version(lower_bound.version)
    assert lower_bound.operator == ">="
    assert installed == floor if os.environ.get("STREAMJOB_TEST_FLOORS") else installed >= floor
