"""Decides whether a script may exit before the end of its stdin."""

import posixpath
import re
import shlex
from itertools import dropwhile, groupby, pairwise

from streamjob_api.v1alpha1.programs import Command

# Hadoop detects no broken pipe within its 128 KiB write buffer plus a 64 KiB pipe.
MAX_UNREAD_BYTES = 192 << 10

_SIGPIPE_EXIT_CODE = 141
_SHELLS = {"sh", "bash", "dash", "ksh", "zsh"}
_COMMAND_PREFIX = re.compile(r"\w+=.*|(.*/)?(env|busybox)|exec|command|\(", re.DOTALL)
_LIST_OPERATOR = re.compile(r"\)?([;\n]+|&&?|\|\|)\n*\(?")
_COMMENT_LINE = re.compile(r"^\s*#.*$", re.MULTILINE)


def is_stopped_by_head(command: Command, exit_code: int) -> bool:
    """Whether `command` is one pipeline that starts with `head`, or whose `head` caused SIGPIPE."""
    programs = _parse_pipeline(command)
    return "head" in (programs if exit_code == _SIGPIPE_EXIT_CODE else programs[:1])


def _parse_pipeline(command: Command) -> list[str]:
    """Return the program names of a pipeline, or no names for a list such as `a; b`."""
    if not isinstance(command, str):
        return _parse_simple_command(command)
    text = re.sub(r"(?<=\|)\s*\n|\\\n", " ", _COMMENT_LINE.sub("", command)).strip("; \t\n")
    lexer = shlex.shlex(text, posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    try:
        tokens = list(lexer)
    except ValueError:  # shell syntax that shlex lacks, such as a quote in a here-document
        return []
    if any(map(_LIST_OPERATOR.fullmatch, tokens)):
        return []
    groups = groupby(tokens, lambda token: token == "|")
    return [
        program
        for is_pipe, arguments in groups
        if not is_pipe
        for program in _parse_simple_command(list(arguments)) or [""]
    ]


def _parse_simple_command(arguments: list[str]) -> list[str]:
    program, *options = list(dropwhile(_COMMAND_PREFIX.fullmatch, arguments)) or [""]
    name = posixpath.basename(program)
    if name in _SHELLS:
        for option, script in pairwise(options):
            if re.fullmatch(r"-[a-z]*c", option):
                return _parse_pipeline(script)
    return [name]
