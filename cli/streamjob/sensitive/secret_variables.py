"""Keeps the values of sensitive variables out of a spec, which holds only references to them."""

import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
lazy import hmac

from pydantic import Field

from streamjob.sensitive.redaction import contains_credentials
from streamjob_api.errors import JobError
from streamjob_api.sensitive_names import is_sensitive_name
from streamjob_api.v1alpha1.job import JobSpec
from streamjob_api.v1alpha1.pods import EnvVar
from streamjob_api.v1alpha1.step import StepSpec
from streamjob_runtime.storage.filesystem import FilesystemLocation

SECRET_NAME_PREFIX = "streamjob-env-"
_HMAC_KEY_BYTES = 32


class SecretVariable(EnvVar):
    """A `valueFrom` reference that carries its value in memory, and never serializes it."""

    secret_value: str = Field(exclude=True, repr=False)


def mark_secret_variables(spec: JobSpec, names: Collection[str], secret_name: str) -> JobSpec:
    """Replace the literal variables `names` with SecretVariables that refer to `secret_name`."""
    env = [
        SecretVariable(
            name=variable.name,
            value_from=_build_reference(secret_name, variable.name),
            secret_value=variable.value,
        )
        if variable.name in names
        else variable
        for variable in spec.env
    ]
    return spec.model_copy(update={"env": env})


def get_secret_values(spec: JobSpec) -> dict[str, str]:
    """Return the value of each SecretVariable in `spec.env`, by variable name.

    Call this before `Job.with_options`, which reparses the spec and therefore drops the values.
    """
    return {
        variable.name: variable.secret_value
        for variable in spec.env
        if isinstance(variable, SecretVariable)
    }


def reference_secret[S: StepSpec](step: S, names: Collection[str], secret_name: str) -> S:
    """Return a copy of `step` whose variables `names` refer to the Secret `secret_name`."""
    env = [
        EnvVar(name=variable.name, value_from=_build_reference(secret_name, variable.name))
        if variable.name in names
        else variable
        for variable in step.env
    ]
    return step.model_copy(update={"env": env})


def redact_literals(spec: JobSpec) -> JobSpec:
    """Replace each sensitive literal value, in the job and its steps, with a reference."""

    def redact_step[S: StepSpec](step: S) -> S:
        names = [
            name
            for name, value in step.get_literal_env().items()
            if is_sensitive_name(name) or contains_credentials(value)
        ]
        return reference_secret(step, names, "redacted")

    return redact_step(spec).model_copy(update={"steps": list(map(redact_step, spec.steps))})


def get_redaction_note(secret_values: Mapping[str, str]) -> str | None:
    """Return the complete `note:` line for a dry run, or None if `secret_values` is empty."""
    if not secret_values:
        return None
    return (
        f"note: sensitive values are redacted, and shown as valueFrom: {', '.join(secret_values)}; "
        "to run this YAML, export those variables or create the Secret that it names"
    )


def to_secret_key(variable_name: str) -> str:
    """Escape the characters that the key of a Secret cannot contain."""
    return re.sub(r"[^A-Za-z0-9_]", lambda match: f"-{ord(match[0]):x}-", variable_name)


def derive_secret_name(secret_values: Mapping[str, str], output_url: str) -> str:
    """Return a name that changes exactly when `secret_values` or `output_url` does.

    Resume compares references, so it detects a changed value. The name is an HMAC under a key
    that stays on this machine, so a reader of the spec or the output cannot brute-force the values.
    """
    message = json.dumps([output_url, sorted(secret_values.items())]).encode()
    return SECRET_NAME_PREFIX + hmac.digest(_load_hmac_key(), message, "sha256").hex()[:24]


def _load_hmac_key() -> bytes:
    new_key = os.urandom(_HMAC_KEY_BYTES)
    try:
        state_directory = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
        key_path = state_directory / "streamjob" / "keys" / "hmac"
        key_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        key_file = FilesystemLocation(key_path, str(key_path))
        key = key_file.read() or key_file.create_if_absent(new_key)
    except OSError, RuntimeError, JobError:
        return new_key  # without a stored key, resume treats every value as changed
    return key if len(key) == _HMAC_KEY_BYTES else new_key


def _build_reference(secret_name: str, variable_name: str) -> dict[str, object]:
    return {"secretKeyRef": {"name": secret_name, "key": to_secret_key(variable_name)}}
