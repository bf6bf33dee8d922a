"""Recognizes credential files, which a shipped directory excludes."""

import posixpath
import re

from streamjob_runtime.storage.base import FileStatus, Location

# Each pattern matches the last components of a path.
_PATH_PATTERNS = (
    r"\.env[^/]*|[^/]+\.env",
    r"\.(aws|azure|boto|gnupg|gsutil|kube|mc|oci|password-store|ssh)|\.config/(gcloud|gh|rclone)",
    r"[._]netrc|\.git-credentials|\.(npmrc|pypirc|yarnrc\.yml|pgpass|my\.cnf|mylogin\.cnf)",
    r"\.(databrickscfg|dockercfg|htpasswd|passwd-s3fs|s3cfg|terraformrc|vault-token)",
    r"\.docker/config\.json|containers/auth\.json|\.m2/settings(-security)?\.xml",
    r"\.(cargo|gem|terraform\.d)/credentials[^/]*|huggingface/(token|stored_tokens)",
    r"\.kaggle|\.streamlit/secrets\.toml|rclone\.conf|([^/]+\.)?kubeconfig",
    r"gcloud/(credentials\.db|access_tokens\.db|legacy_credentials)",
    r"(application_default_)?credentials\.json|client_secret[^/]*\.json",
    r"id_(rsa|dsa|ecdsa|ed25519)(_sk)?|[^/]+\.(jceks|jks|keystore|keytab|p12|pfx|ppk)",
    r"[^/]+\.tfstate(\.backup)?",
)
_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
# These suffixes are also used by certificates and data, so the content is inspected.
KEY_FILE_SUFFIXES = (".asc", ".json", ".key", ".p8", ".pem", ".priv")
_KEY_FILE_SIZES = range(100, 16 << 10)
_PRIVATE_KEY_PATTERN = rb"""(?m)(^|": *")-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----"""


def is_credential_path(path: str) -> bool:
    """Return whether the last components of `path` are a conventional name for credentials."""
    pattern = rf"(?i)(?:^|/)(?:{'|'.join(_PATH_PATTERNS)})$"
    return not path.endswith(_TEMPLATE_SUFFIXES) and re.search(pattern, path) is not None


def is_credential_file(path: str) -> bool:
    """Return whether `path` or its directory has a conventional name for credentials."""
    return is_credential_path(path) or is_credential_path(posixpath.dirname(path))


def can_be_private_key(entry: FileStatus) -> bool:
    """Return whether the name and size of `entry` justify reading it with `has_private_key`."""
    suffix = posixpath.splitext(entry.name)[1].lower()
    return suffix in ("", *KEY_FILE_SUFFIXES) and entry.size in _KEY_FILE_SIZES


def has_private_key(file: Location) -> bool:
    """Return whether `file` contains a PEM private key, directly or as a JSON string."""
    try:
        return re.search(_PRIVATE_KEY_PATTERN, file.read() or b"") is not None
    except PermissionError:  # reported when the file is copied
        return False
