"""Removes the credentials of package indexes from the installer's output."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import unquote

from streamjob_api.sensitive_names import is_sensitive_name

_REPLACEMENT = "***"
_MIN_SECRET_LENGTH = 4  # replacing a shorter string would corrupt unrelated words
_REMOTE_URL = re.compile(
    r"(?<![\w+])(?!file:)([a-z][a-z0-9+]*://)(?:\S*@)?([\w.:\[\]-]*)([^\s`)]*)"
)
_USER_INFO = re.compile(r"://((?:(?!://).)*)@")


def redact_output(output: str, requirements: str, environ: Mapping[str, str]) -> str:
    """Reduce each remote URL to its host, since indexes also put tokens in paths and queries."""
    secrets = {
        variant
        for secret in _find_secrets(requirements, environ)
        for variant in (secret, unquote(secret))
    }
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _MIN_SECRET_LENGTH:
            output = output.replace(secret, _REPLACEMENT)
    return _REMOTE_URL.sub(_redact_url, output)


def _find_secrets(requirements: str, environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the values that a build or a parse error could print outside a well-formed URL."""
    for name, value in environ.items():
        if is_sensitive_name(name, include_ambiguous=True):
            yield value
    for user_info in _USER_INFO.findall("\n".join([requirements, *environ.values()])):
        yield user_info.partition(":")[2] or user_info


def _redact_url(match: re.Match[str]) -> str:
    scheme, host, path = match.groups()
    return f"{scheme}{host}/{_REPLACEMENT}" if path else f"{scheme}{host}"
