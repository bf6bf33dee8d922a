"""Redacts sensitive values from command-line arguments and error messages."""

import contextlib
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Protocol, runtime_checkable

from streamjob_api.errors import JobError
from streamjob_api.redaction import REDACTED, redact_urls
from streamjob_api.sensitive_names import is_sensitive_name

MIN_SECRET_LENGTH = 6  # a shorter value would match inside unrelated text

# `NAME=VALUE` or `"NAME": VALUE` inside a connection string, an option list or JSON.
_EMBEDDED_ASSIGNMENT = r"""(?<![\w.-])([\w.-]+)(?:\s*=|["']\s*:)\s*(?=[^\s,;&])"""
_ASSIGNMENT_FLAGS = ("D", "jobconf", "cmdenv")


@runtime_checkable
class _ErrorWithMessage(Protocol):
    """An exception that is displayed through `message`, such as click's or our UsageError."""

    message: str


def contains_credentials(text: str) -> bool:
    return redact_text(text) != text


def redact_text(text: str) -> str:
    """Redact URL credentials, and everything after the first assignment to a sensitive name."""
    text = redact_urls(text)
    for match in re.finditer(_EMBEDDED_ASSIGNMENT, text):
        name = match[1].lower()
        if name == "pwd" or (name != "key" and is_sensitive_name(match[1])):
            return text[: match.end()] + REDACTED
    return text


def redact_arguments(args: Sequence[str], secret_values: Collection[str] = ()) -> list[str]:
    """Return each of `args` with `secret_values` and any other recognizable secret redacted."""
    redacted_args: list[str] = []
    is_detached_value = False  # as in `-D db.password VALUE`, or a value with an unquoted space
    for previous_arg, arg in zip(["", *args], args, strict=False):
        is_detached_value = is_detached_value and not arg.startswith("-")
        redacted_arg = REDACTED if is_detached_value else _redact_argument(arg, secret_values)
        redacted_args.append(redacted_arg)
        if previous_arg.lstrip("-") in _ASSIGNMENT_FLAGS or arg.startswith("-D"):
            is_detached_value = redacted_arg != arg or is_sensitive_name(arg.partition("=")[0])
    return redacted_args


def _redact_argument(arg: str, secret_values: Collection[str]) -> str:
    if match := re.fullmatch(r'("?\s*[\w.-]+\s*)(=|:(?!/))(.+)', arg, re.DOTALL):
        name, separator, value = match.groups()
        if re.fullmatch(r"\$\{[\w.]+\}", value):
            return arg  # a reference contains no secret
        if value in secret_values or (name != "--secret" and is_sensitive_name(name)):
            return f"{name}{separator}{REDACTED}"
    for secret in sorted(secret_values, key=len, reverse=True):
        if len(secret) >= MIN_SECRET_LENGTH:
            arg = arg.replace(secret, REDACTED)
    return redact_text(arg)


@contextlib.contextmanager
def redact_errors(args: Sequence[str]) -> Iterator[None]:
    """Redact the secrets in `args` from any usage error or JobError that quotes them."""
    try:
        yield
    except JobError as error:
        message = _redact_message(error.failure.message, args)
        error.failure = error.failure.model_copy(update={"message": message})
        error.args = (message,)
        raise
    except Exception as error:
        if isinstance(error, _ErrorWithMessage):
            error.message = _redact_message(error.message, args)
            error.args = (error.message,)
        raise


def _redact_message(message: str, args: Sequence[str]) -> str:
    replacements = zip(args, redact_arguments(args), strict=True)
    for arg, redacted_arg in sorted(replacements, key=lambda pair: -len(pair[0])):
        if arg != redacted_arg:
            message = message.replace(repr(arg), repr(redacted_arg))
            if len(arg) >= MIN_SECRET_LENGTH:
                message = message.replace(arg, redacted_arg)
    return redact_urls(message)
