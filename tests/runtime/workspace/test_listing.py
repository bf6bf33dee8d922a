"""A shipped directory excludes credentials, and rejects link cycles and special files."""

import json
import os

import pytest

from streamjob_api.v1alpha1.step import Step
from streamjob_runtime.workspace.localization import (
    get_credential_notice,
    list_files_to_ship,
    read_file_versions,
)
from tests.support.cli_runner import run_job
from tests.support.inputs import assert_job_error, create_resolver_at, write_files
from tests.support.workspaces import create_workspace, read_tree

PRIVATE_KEY = f"-----BEGIN PRIVATE KEY-----\n{'A' * 100}\n-----END PRIVATE KEY-----\n"
CREDENTIAL_NAMES = [
    ".env",
    ".env.local",
    ".envrc",
    "prod.env",
    ".aws/credentials",
    ".ssh/config",
    ".netrc",
    ".kube/config",
    ".docker/config.json",
    ".config/gcloud/credentials.db",
    ".azure/tokens",
    ".git-credentials",
    ".pypirc",
    ".npmrc",
    ".pgpass",
    "nested/.s3cfg",
    "id_ed25519",
    "store.p12",
    "terraform.tfstate",
]
NON_CREDENTIAL_NAMES = [
    ".env.example",
    "env.py",
    ".docker/Dockerfile",
    ".config/app.toml",
    "id_ed25519.pub",
    "credentials.py",
    "gcloud/client.py",
]


def list_shipped_names(tmp_path, path="code"):
    return {
        entry.name for entry in list_files_to_ship(create_resolver_at(tmp_path).resolve_url(path))
    }


def test_credential_files_are_excluded_by_name(tmp_path):
    write_files(tmp_path / "code", dict.fromkeys(CREDENTIAL_NAMES + NON_CREDENTIAL_NAMES, "dummy"))
    assert list_shipped_names(tmp_path) == set(NON_CREDENTIAL_NAMES)


def test_private_keys_are_excluded_by_content_and_through_links(tmp_path):
    files = {
        "code/server.pem": PRIVATE_KEY,
        "code/deploy_key": PRIVATE_KEY,
        "code/project-1234.json": json.dumps({"private_key": PRIVATE_KEY}),
        "code/ca.pem": PRIVATE_KEY.replace("PRIVATE KEY", "CERTIFICATE"),
        "home/.aws/credentials": "dummy",
    }
    write_files(tmp_path, files)
    (tmp_path / "code/link").symlink_to("../home/.aws/credentials")
    assert list_shipped_names(tmp_path) == {"ca.pem"}
    notice = get_credential_notice(create_resolver_at(tmp_path).resolve_url("code"))
    assert ": deploy_key, link, project-1234.json, server.pem. " in notice


def test_credentials_are_shipped_by_their_own_path(tmp_path):
    write_files(tmp_path, {"code/a": "a", "code/.env": "b", "code/.ssh/id_rsa": "c"})
    ship = [{"path": "code/.env", "name": "code/.env"}, {"path": "code"}, {"path": "code/.ssh"}]
    with create_workspace(tmp_path, ship=ship).acquire_directory() as directory:
        assert read_tree(directory) == {"code/a": "a", "code/.env": "b", ".ssh/id_rsa": "c"}


def test_report_names_the_excluded_credentials(tmp_path):
    write_files(tmp_path / "code", dict.fromkeys(["a.py", ".aws/credentials", ".netrc"], "dummy"))
    mapper = "cat > /dev/null; find code -type f"
    result = run_job(tmp_path, ship=[{"path": "code"}], mapper=mapper, reducers=0)
    assert (tmp_path / "out/part-00000").read_text() == "code/a.py\n"
    [warning] = result.report.warnings
    assert "code: .aws, .netrc. To ship one explicitly" in warning
    assert warning in result.stderr


@pytest.mark.parametrize(
    ("links", "shipped_path", "expected_reason"),
    [
        ({"a/up": "..", "b/up": ".."}, "code", "SymlinkCycle"),
        ({"a/next": "../b", "b/next": "../a"}, "code", "SymlinkCycle"),
        ({"a/self": "self"}, "code", "SymlinkCycle"),
        ({"a/self": "self"}, "code/a/self", "SymlinkCycle"),
        ({"a/broken": "missing"}, "code", "ShippedFileMissing"),
        (
            {f"d{depth}/{name}": f"../d{depth + 1}" for depth in range(30) for name in "ab"}
            | {"d30/end": "../f"},
            "code",
            "SymlinkCycle",
        ),
    ],
)
def test_invalid_links_are_rejected(tmp_path, links, shipped_path, expected_reason):
    write_files(tmp_path, {"code/f": "x"})
    for name, target in links.items():
        (tmp_path / "code" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "code" / name).symlink_to(target)
    with assert_job_error(expected_reason):
        read_file_versions(
            Step(name="main", ship=[{"path": shipped_path}]), create_resolver_at(tmp_path)
        )


def test_links_without_a_cycle_are_followed(tmp_path):
    write_files(tmp_path, {"code/lib/f": "x"})
    (tmp_path / "code/alias").symlink_to("lib")
    (tmp_path / "code/g").symlink_to("lib/f")
    assert list_shipped_names(tmp_path) == {"alias/f", "g", "lib/f"}


@pytest.mark.parametrize("shipped_path", ["code", "code/pipe"])
def test_fifo_is_rejected(tmp_path, shipped_path):
    (tmp_path / "code").mkdir()
    os.mkfifo(tmp_path / "code/pipe")
    with assert_job_error("ShippedFileNotRegular", "code/pipe is a FIFO"):
        read_file_versions(
            Step(name="main", ship=[{"path": shipped_path}]), create_resolver_at(tmp_path)
        )
