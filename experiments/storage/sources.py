"""Hashes of source files, found through their import statements without importing anything."""

import ast
import functools
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ..config.keys import compute_hash
from ..config.targets import BUILT_IN_PACKAGES, FRAMEWORKS
from ..errors import InputError


@dataclass(frozen=True)
class SourceFile:
    path: Path
    hash: str  # of the syntax tree, without comments and docstrings
    imports: tuple[str, ...]  # dotted names: modules, or attributes of modules


def find_module_path(name: str) -> Path | None:
    """The file of a module, or the directory of a namespace package."""
    parent, _, last = name.rpartition(".")
    if name == "__main__":
        if not (file := getattr(sys.modules[name], "__file__", None)):
            raise InputError("a _target_ must be defined in a file, so that edits are detected")
        return Path(file)
    if parent in ("", "sd_repro"):  # find_spec imports the parent package
        spec = importlib.util.find_spec(name)
        locations = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        return next((Path(p) for p in locations if p and Path(p).exists()), None)
    parent_path = find_module_path(parent)
    if parent_path is None or not (parent_path.is_dir() or parent_path.stem == "__init__"):
        return None
    directory = parent_path if parent_path.is_dir() else parent_path.parent
    files = [last + suffix for suffix in importlib.machinery.all_suffixes()]
    candidates = (directory / file for file in (f"{last}/__init__.py", *files, last))
    return next(filter(Path.exists, candidates), None)


def read_source(name: str, path: Path) -> SourceFile:
    status = path.stat()
    return _parse_source(name, path, status.st_mtime_ns, status.st_size)


def collect_sources(targets: Iterable[str], exclude: tuple[str, ...] = ()) -> dict[str, SourceFile]:
    """The modules that define `targets`, after all the project modules that they import.

    Project modules are those of a target's package, and those outside site-packages. Packages
    named in `exclude` are skipped.
    """
    names = [target.replace(":", ".") for target in targets]
    packages = {name.partition(".")[0] for name in names} | set(BUILT_IN_PACKAGES)
    sources: dict[str, SourceFile] = {}
    visited = {"sd_repro", "sd_repro.experiments", *FRAMEWORKS}
    prefixes = tuple(f"{package}." for package in (*exclude, *FRAMEWORKS))

    def visit(name: str) -> None:
        if not name or name in visited or f"{name}.".startswith(prefixes):
            return
        visited.add(name)
        package = name.partition(".")[0]
        if package not in packages and not _is_project_package(package):
            return
        visit(name.rpartition(".")[0])  # importing a module runs its package's __init__.py
        if (path := find_module_path(name)) and path.is_file():
            source = read_source(name, path)
            for imported in source.imports:
                visit(imported)
            sources[name] = source

    for name in names:
        visit(name)
    return sources


def compute_source_hash(targets: Iterable[str], exclude: tuple[str, ...] = ()) -> str:
    sources = collect_sources(targets, exclude)
    return compute_hash({name: source.hash for name, source in sources.items()})


def _is_project_package(package: str) -> bool:
    if package in sys.stdlib_module_names or package == "__main__":
        return False
    path = find_module_path(package)
    return path is not None and not {"site-packages", "dist-packages"} & set(path.parts)


@functools.cache
def _parse_source(name: str, path: Path, mtime_ns: int, size: int) -> SourceFile:
    """`mtime_ns` and `size` invalidate the cache."""
    content = path.read_bytes()
    if path.suffix != ".py":
        return SourceFile(path, compute_hash(content.hex()), ())
    try:
        tree = ast.parse(content, path)
    except SyntaxError:  # importing the module reports it, unless the import is optional
        return SourceFile(path, compute_hash(content.hex()), ())
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    return SourceFile(path, compute_hash(_normalize(tree)), tuple(_iterate_imports(tree, package)))


def _iterate_imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):  # a relative import outside a package
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{base}.{alias.name}" for alias in node.names)


def _normalize(node: object) -> object:
    """A syntax tree without docstrings, and without the unset fields that vary among Pythons."""
    if isinstance(node, list):
        return [_normalize(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.AST):
        fields = {
            field: _normalize(value)
            for field, value in ast.iter_fields(node)
            if value is not None and value != [] and (field, value) != ("is_lazy", 0)
        }
        return [type(node).__name__, fields]
    return repr(node)


def _is_docstring(node: object) -> bool:
    constant = node.value if isinstance(node, ast.Expr) else None
    return isinstance(constant, ast.Constant) and isinstance(constant.value, str)
