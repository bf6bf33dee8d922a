"""Finds the files and environment variables that commands and their scripts refer to.

The analysis is lexical, so it cannot prove that a file is unused. Resume therefore treats every
file as a dependency of a stage, unless a later stage names it and this stage does not refer to it.
"""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field

_TOKEN = re.compile(r"""[^\s'"`|;&()<>=,:{}\[\]\\]+""")
_IMPORT = re.compile(r"""(?:\b(?:import|from|require\w*|use)\b|\s-m)(?=[ ('"]+([\w./, -]+))""")
_MODULE_OPTION = re.compile(r"\s-m +([\w.]+)")
_VARIABLE = re.compile(r"(?:\$\{?|(?i:env|environ|getenv)\W{1,3}(?:get\W{1,3})?)([A-Za-z_]\w*)")
_COMMENT = re.compile(r"(?m)(?:^|[ \t])(?:#|// ).*")
_DOCSTRING = re.compile(r"""(?ms)^[ \t]*[ru]?("{3}|'{3}).*?\1""")
_STRING_LITERAL = re.compile(r""""[^"\n]*"|'[^'\n]*'""")
_SCRIPT_SUFFIXES = {"", ".awk", ".bash", ".jq", ".js", ".lua", ".mjs", ".php", ".pl", ".pm"}
_SCRIPT_SUFFIXES |= {".py", ".r", ".rb", ".sed", ".sh"}


@dataclass
class References:
    file_names: set[str] = field(default_factory=set)
    variable_names: set[str] = field(default_factory=set)


class ReferenceIndex:
    """Resolves references against the files of one working directory."""

    def __init__(self, file_names: Collection[str], read_script: Callable[[str], str]) -> None:
        self._file_names, self._read_script = file_names, read_script
        self._multi_token_names = [name for name in file_names if not _TOKEN.fullmatch(name)]
        self._files_by_base_name: dict[str, set[str]] = defaultdict(set)
        self._files_by_directory_name: dict[str, set[str]] = defaultdict(set)
        self._files_by_module_name: dict[str, set[str]] = defaultdict(set)
        for name in file_names:
            *directory_names, base_name = name.split("/")
            self._files_by_base_name[base_name].add(name)
            module_path = posixpath.splitext(name)[0].removesuffix("/__init__")
            self._files_by_module_name[posixpath.basename(module_path)].add(name)
            for directory_name in directory_names:
                self._files_by_directory_name[directory_name].add(name)

    def find_named_files(self, commands: Iterable[str]) -> set[str]:
        """Return the files whose exact path is in one of `commands`."""
        text = "\n".join(commands)
        paths = {posixpath.normpath(token.removeprefix("$PWD/")) for token in _TOKEN.findall(text)}
        paths |= {path.partition("/")[0] for path in paths}  # a member of an unpacked archive
        paths |= {f"{module.replace('.', '/')}.py" for module in _MODULE_OPTION.findall(text)}
        paths |= {name for name in self._multi_token_names if name in text}
        return {path for path in paths if path in self._file_names}

    def find_references(self, commands: Iterable[str]) -> References:
        """Return what `commands` may refer to, directly or through any chain of scripts."""
        references = References()
        pending_sources = [(command, command) for command in commands]
        while pending_sources:
            code, literals = pending_sources.pop()
            references.variable_names.update(_VARIABLE.findall(code))
            for name in set(self._find_files(code, literals)) - references.file_names:
                references.file_names.add(name)
                if posixpath.splitext(name)[1].lower() in _SCRIPT_SUFFIXES:
                    pending_sources.append(_extract_code(name, self._read_script(name)))
        return references

    def _find_files(self, code: str, literals: str) -> Iterator[str]:
        yield from (name for name in self._multi_token_names if name in literals)
        for module_name in re.findall(r"[\w-]+", " ".join(_IMPORT.findall(code))):
            yield from self._files_by_module_name.get(module_name, ())
        for token in set(_TOKEN.findall(literals)):
            components = [
                segment
                for segment in token.split("/")
                if segment and not set(segment) & set("$*?%")
            ]
            for component in components:
                yield from self._files_by_base_name.get(component, ())
            if components:
                yield from self._files_by_directory_name.get(components[-1], ())
            pattern = posixpath.basename(token)
            if "*" in pattern and re.search(r"\w\w", pattern):  # not a multiplication
                for base_name in fnmatch.filter(self._files_by_base_name, pattern):
                    yield from self._files_by_base_name[base_name]


def _extract_code(name: str, script: str) -> tuple[str, str]:
    """Return `script` without comments, and the part of it that can contain file names."""
    first_line = script.partition("\n")[0]
    if name.endswith(".py") or (first_line.startswith("#!") and "python" in first_line):
        code = _COMMENT.sub("", _DOCSTRING.sub("", script))
        return code, "\n".join(_STRING_LITERAL.findall(code))
    code = _COMMENT.sub("", script)
    return code, code
