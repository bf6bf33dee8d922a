"""Digests of environment variables, which reveal nothing about a value that may be a secret.

Plans are stored in the output directory, where a plain hash of a password could be guessed. A local
run therefore uses an HMAC whose key stays in the user's home directory. A Pod has no such key. It
never digests a credential, and for any other value of a Secret or of envFrom it stores a few bits
of a slow hash, which detect a change but cannot identify the value.
"""

import contextlib
import json
import os
import re
import tempfile
from collections.abc import Mapping, Set
from functools import cached_property
from pathlib import Path
lazy import hashlib
lazy import hmac

from streamjob_api.sensitive_names import is_sensitive_name
from streamjob_api.v1alpha1.pods import EnvVar
from streamjob_api.v1alpha1.step import Step
from streamjob_api.worker_protocol import RunConfig

# streamjob sets these for each task, or they differ between shells without affecting a result.
_IGNORED_NAMES = {"_", "HOME", "HOSTNAME", "OLDPWD", "PATH", "PWD", "SHLVL", "TMPDIR"}
_IGNORED_NAMES |= {"JOB_COMPLETION_INDEX"}
# Matches what `is_sensitive_name` does not: `Pwd=` in a connection string, SSHKEY, URL userinfo.
_EMBEDDED_CREDENTIAL_PATTERN = r"(?i)pwd|key(?![a-z_])|://[^/\s]*@"
_KEY_BYTES = 32
_SHORT_DIGEST_LENGTH = 4  # hexadecimal digits: 1 change in 65,536 is missed


def compute_digest(value: object) -> str:
    """Return a digest of the JSON `value` that is independent of the order of its keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def has_same_key(first_digest: str, second_digest: str) -> bool:
    """Return whether two digests are comparable: both have no key, or the same one."""
    return first_digest.rpartition(":")[0] == second_digest.rpartition(":")[0]


class VariableDigester:
    def __init__(self, config: RunConfig, environ: Mapping[str, str]) -> None:
        self._config, self._environ = config, environ
        self._is_local = config.base_url.startswith("/")

    def digest_declared(self, step: Step) -> dict[str, str]:
        return {variable.name: self._digest_variable(variable) for variable in step.env}

    def digest_inherited(self, step: Step, names: Set[str]) -> dict[str, str]:
        """Digest the inherited value of each of `names`; "" if it is unset."""
        if not self._is_local and not self._config.spec.env_from:
            return {}
        compute = self._compute_inherited_digest if self._is_local else self._compute_short_digest
        return {
            name: compute(name) if name in self._environ else ""
            for name in sorted(names - _IGNORED_NAMES - {variable.name for variable in step.env})
        }

    def _compute_inherited_digest(self, name: str) -> str:
        return self._compute_keyed_digest([name, self._environ[name]])

    def _compute_short_digest(self, name: str) -> str:
        value = self._environ.get(name, "")
        if _is_sensitive(name, value):
            return ""  # a credential may be rotated before a resume
        salt = f"{self._config.spec.output.path} {name}".encode()
        digest = hashlib.scrypt(os.fsencode(value), salt=salt, n=1 << 13, r=8, p=1)
        return digest.hex()[:_SHORT_DIGEST_LENGTH]

    def _digest_variable(self, variable: EnvVar) -> str:
        definition, value = variable.to_wire(), self._environ.get(variable.name)
        if variable.value_from is None:
            if self._is_local and _is_sensitive(variable.name, variable.value):
                return self._compute_keyed_digest(definition)
            return compute_digest(definition)
        if self._is_local:
            return self._compute_keyed_digest([definition, value])
        # Resume is validated in a Pod of the first step, which has only that step's variables.
        is_visible = variable in self._config.spec.resolve_steps()[0].env
        if is_visible and "secretKeyRef" in variable.value_from:
            return compute_digest([definition, self._compute_short_digest(variable.name)])
        is_public = "configMapKeyRef" in variable.value_from
        return compute_digest([definition, value if is_visible and is_public else None])

    def _compute_keyed_digest(self, value: object) -> str:
        digest = hmac.digest(self._key, json.dumps(value, sort_keys=True).encode(), "sha256")
        return f"{compute_digest(self._key.hex())}:{digest.hex()[:32]}"

    @cached_property
    def _key(self) -> bytes:
        """The user's key. If none can be stored, a random one, which matches no other run."""
        new_key = os.urandom(_KEY_BYTES)
        state_home = self._environ.get("XDG_STATE_HOME")
        if not state_home and (home := self._environ.get("HOME")):
            state_home = f"{home}/.local/state"
        if not state_home:
            return new_key
        try:
            return _read_or_create_key(Path(state_home, "streamjob", "resume.key"), new_key)
        except OSError:
            return new_key


def _is_sensitive(name: str, value: str) -> bool:
    """Return whether the name or the value suggests a credential. A false positive is harmless."""
    assignment = f"{name}={value}"
    return bool(re.search(_EMBEDDED_CREDENTIAL_PATTERN, assignment)) or any(
        is_sensitive_name(text, include_ambiguous=True) for text in (name, assignment)
    )


def _read_or_create_key(path: Path, new_key: bytes) -> bytes:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, buffering=0) as file:  # mode 0600
            file.write(new_key)
            with contextlib.suppress(FileExistsError):  # a concurrent run created it first
                path.hardlink_to(file.name)
    key = path.read_bytes()
    return key if len(key) == _KEY_BYTES else new_key
