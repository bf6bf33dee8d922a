"""Credential resolution. Tests without credentials build only a store's arguments, not a store."""

import json
import traceback

import pytest
from pydantic import ValidationError

from streamjob_api.errors import JobError
from streamjob_api.v1alpha1.storage import StoreSettings
from streamjob_runtime.storage.credentials import build_store_arguments
from tests.support.stores import KEYS, create_test_resolver

LOCAL_ENDPOINT = {"AWS_ENDPOINT_URL": "http://127.0.0.1:9000"}


@pytest.fixture
def home_environ(tmp_path, monkeypatch):
    monkeypatch.delenv("AWS_PROFILE", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    return {"HOME": str(tmp_path)}


def build_config(scheme, environ, **settings):
    return build_store_arguments(scheme, "books", StoreSettings(**settings), environ)["config"]


@pytest.mark.parametrize(
    ("scheme", "environ", "expected_hint"),
    [
        ("s3", LOCAL_ENDPOINT, "AWS_SECRET_ACCESS_KEY"),
        ("s3", LOCAL_ENDPOINT | {"AWS_ACCESS_KEY_ID": "half"}, "AWS_SECRET_ACCESS_KEY"),
        ("gs", {}, "GOOGLE_APPLICATION_CREDENTIALS"),
        ("az", {"AZURE_STORAGE_ACCOUNT_NAME": "only"}, "AZURE_STORAGE_ACCOUNT_KEY"),
    ],
)
def test_missing_credentials_are_rejected_before_any_request(
    scheme, environ, expected_hint, home_environ
):
    with pytest.raises(JobError, match=f"no credentials for {scheme}://books") as error_info:
        build_config(scheme, environ | home_environ)
    assert expected_hint in error_info.value.failure.hint


def test_instance_credentials_need_no_access_key(home_environ):
    assert "access_key_id" not in build_config(
        "s3", LOCAL_ENDPOINT | home_environ, instance_credentials=True
    )


@pytest.mark.parametrize(
    ("scheme", "variables", "option"),
    [
        ("s3", ["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"], "web_identity_token_file"),
        (
            "az",
            ["AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"],
            "federated_token_file",
        ),
    ],
)
def test_workload_identity_is_accepted(scheme, variables, option, home_environ):
    assert (
        build_config(scheme, home_environ | {name: name for name in variables})[option]
        == variables[0]
    )


def test_spec_overrides_environment():
    environ = KEYS | LOCAL_ENDPOINT | {"AWS_REGION": "us-east-1"}
    config = build_config(
        "s3", environ, endpoint="http://localhost:1/", region="eu", path_style=False
    )
    assert (config["endpoint"], config["region"]) == ("http://books.localhost:1", "eu")
    assert config["virtual_hosted_style_request"]


def test_endpoint_with_password_is_rejected():
    with pytest.raises(ValidationError):
        StoreSettings(endpoint="https://user:password@localhost")


def test_aws_profile_provides_keys_and_endpoint(bucket, home_environ, tmp_path):
    (bucket.resolve_root() / "file").write(b"data")
    (tmp_path / ".aws").mkdir()
    keys = "".join(f"{name.lower()} = {value}\n" for name, value in KEYS.items())
    (tmp_path / ".aws/credentials").write_text(f"[work]\n{keys}")
    (tmp_path / ".aws/config").write_text(f"[profile work]\nendpoint_url = {bucket.endpoint}\n")
    assert build_config("s3", home_environ | {"AWS_PROFILE": "work"})["endpoint"] == bucket.endpoint
    assert (
        create_test_resolver(home_environ | {"AWS_PROFILE": "work"}).resolve_url(bucket.url)
        / "file"
    ).read() == b"data"
    with pytest.raises(JobError, match=r"profile \(play\) could not be found"):
        build_config("s3", home_environ | LOCAL_ENDPOINT | {"AWS_PROFILE": "play"})


def test_anonymous_request_is_unsigned(bucket, proxy):
    (bucket.resolve_root() / "file").write(b"data")
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject"}
    statement["Resource"] = f"arn:aws:s3:::{bucket.name}/*"
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    bucket.client.put_bucket_policy(Bucket=bucket.name, Policy=policy)
    public_root = bucket.resolve_root(endpoint=proxy.endpoint, anonymous=[bucket.name])
    assert (public_root / "file").read() == b"data"
    assert ["Authorization" in headers for _, _, headers in proxy.requests] == [False]


def test_access_denied_error_omits_credentials(bucket):
    invalid_keys = {name: f"invalid-{value}" for name, value in KEYS.items()}
    root = create_test_resolver(bucket.environ | invalid_keys).resolve_url(bucket.url)
    with pytest.raises(JobError, match="denied access") as error_info:
        root.list_entries()
    assert "invalid-dummy" not in "".join(traceback.format_exception(error_info.value))


def test_gcs_request_has_token_and_generation_precondition(proxy):
    proxy.select_fault = lambda request: "fake-success"
    environ = {"GOOGLE_BEARER_TOKEN": "dummy", "GOOGLE_BASE_URL": proxy.endpoint}
    assert (
        create_test_resolver(environ).resolve_url("gs://books/claim").create_if_absent(b"content")
        == b"content"
    )
    ((method, path, headers),) = proxy.requests
    assert (method, path, headers["Authorization"]) == ("PUT", "/books/claim", "Bearer dummy")
    assert headers["x-goog-if-generation-match"] == "0"
