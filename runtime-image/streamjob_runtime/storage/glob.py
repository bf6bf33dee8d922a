"""Hadoop's glob syntax: `*`, `?`, `[a-b]`, `[^a]`, `{x,y}` and backslash."""

import re

from streamjob_api.errors import JobError
from streamjob_api.reasons import Reason

_MAX_ALTERNATIVES = 10_000
_TOKEN = re.compile(r"\\.|\[[!^]?(?:\\.|[^\]\\/])+\]|.", re.DOTALL)


def expand_braces(pattern: str) -> list[str]:
    """Return the distinct brace-free patterns that `pattern` expands to."""
    prefixes = [""]
    groups: list[tuple[list[str], list[str]]] = []  # outer prefixes and finished alternatives
    for token, is_syntax in _split_at_braces(pattern):
        if not is_syntax:
            prefixes = [prefix + token for prefix in prefixes]
        elif token == "{":
            groups.append((prefixes, []))
            prefixes = [""]
        else:
            outer_prefixes, alternatives = groups[-1]
            alternatives += prefixes
            if len(outer_prefixes) * len(alternatives) > _MAX_ALTERNATIVES:
                raise JobError(
                    Reason.INVALID_GLOB,
                    f"{pattern} has more than {_MAX_ALTERNATIVES:,} alternatives",
                    "use * or [a-b], or list the files in a manifest",
                )
            prefixes = [""]
            if token == "}":
                groups.pop()
                prefixes = [
                    prefix + alternative
                    for prefix in outer_prefixes
                    for alternative in alternatives
                ]
    return list(dict.fromkeys(prefixes))


def escape_glob(name: str) -> str:
    return re.sub(r"[*?\[\]{}\\]", r"\\\g<0>", name)


def is_literal(name: str) -> bool:
    return not any(
        token in ("*", "?") or _is_character_class(token) for token in _TOKEN.findall(name)
    )


def unescape_glob(name: str) -> str:
    return re.sub(r"\\(.)", r"\1", name, flags=re.DOTALL)


def compile_matcher(name: str) -> re.Pattern[str]:
    """Compile the brace-free path component `name` to a pattern for `fullmatch`."""
    prefix, *segments = "".join(map(_translate_token, _TOKEN.findall(name))).split("\0")
    # The earliest match between two `*` is sufficient, so atomic groups prevent backtracking.
    middle = "".join(f"(?>.*?{segment})" for segment in segments[:-1])
    try:
        return re.compile(prefix + middle + (f".*{segments[-1]}" if segments else ""), re.DOTALL)
    except re.error as error:
        raise JobError(Reason.INVALID_GLOB, f"{name} is not a valid glob: {error.msg}") from error


def _split_at_braces(pattern: str) -> list[tuple[str, bool]]:
    """Return runs of text, and the balanced braces and their commas, which are flagged True."""
    tokens = _TOKEN.findall(pattern)
    open_groups: list[list[int]] = []
    syntax_indices: list[int] = []
    for index, token in enumerate(tokens):
        if token == "{":
            open_groups.append([index])
        elif open_groups and token == ",":
            open_groups[-1].append(index)
        elif open_groups and token == "}":
            syntax_indices += [*open_groups.pop(), index]
    runs, start = [], 0
    for index in sorted(syntax_indices):
        runs += [("".join(tokens[start:index]), False), (tokens[index], True)]
        start = index + 1
    return [run for run in (*runs, ("".join(tokens[start:]), False)) if run[0]]


def _is_character_class(token: str) -> bool:
    return token.startswith("[") and len(token) > 1


def _translate_token(token: str) -> str:
    """Return the regular expression for `token`. NUL, which no name contains, represents `*`."""
    if not _is_character_class(token):
        return {"*": "\0", "?": "."}.get(token) or re.escape(token[-1])
    is_negated = token[1] in "!^" and len(token) > 3
    members = re.findall(r"\\.|.", token[1 + is_negated : -1], re.DOTALL)
    body = "".join(member if member == "-" else re.escape(member[-1]) for member in members)
    return f"[{'^' * is_negated}{body}]"
