"""Sensitive values reach scripts, and no spec, message or stored file."""

import os
import shlex

import pytest

from streamjob.hadoop import property_names
from streamjob.hadoop.translate import translate_arguments
from streamjob.sensitive.secret_variables import (
    derive_secret_name,
    get_secret_values,
    to_secret_key,
)
from streamjob_api import urls
from streamjob_api.errors import JobError
from tests.support import cli_runner
from tests.support.inputs import assert_job_error, write_files

JOB_OPTIONS = "-input in -output out -mapper cat"
SECRET = "DUMMY-hunter2"


@pytest.fixture(autouse=True)
def _isolate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setitem(cli_runner.ENVIRON, "XDG_STATE_HOME", str(tmp_path / "state"))


def translate_options(options):
    return translate_arguments(shlex.split(f"{JOB_OPTIONS} {options}"), {"API_TOKEN": SECRET})


def run_command(directory, command):
    return cli_runner.run_streamjob(directory, *shlex.split(command))


@pytest.mark.parametrize(
    "name",
    """db.password db.passwd DB_PASS MYSQL_PWD clientSecret apiKey APIKEY API_KEY_VALUE STRIPE_KEY
    key GITHUB_TOKEN fs.azure.sas.fixed.token fs.s3a.encryption.key ssl.keystore.pass db.username
    fs.s3a.bucket.b.server-side-encryption.key fs.azure.oauth2.client.id my.credential
    gpg.passphrase""".split(),  # noqa: SIM905
)
@pytest.mark.parametrize("flag", ["-D", "-jobconf", "-cmdenv"])
def test_sensitive_name_becomes_a_reference(flag, name):
    translation = translate_options(f"{flag} {name}={SECRET}")
    assert list(get_secret_values(translation.spec).values()) == [SECRET]
    assert SECRET not in repr(translation) + str(translation.spec.to_wire())


@pytest.mark.parametrize(
    "value",
    [
        f"postgres://app:{SECRET}@db/x",
        f"redis://:{SECRET}@cache",
        f"s3n://id:a/{SECRET}@bucket",
        f"jdbc:mysql://db:3306/x?user=app&password={SECRET}",
        f"jdbc:sqlserver://db;user=app;Password={SECRET}",
        f"jdbc:oracle:thin:app/{SECRET}@db:1521:x",
        f"https://account.example/blob?sv=1&sig={SECRET}",
        f"Server=db;Uid=app;Pwd={SECRET}",
        f"host=db password={SECRET}",
        f"-Xmx1g -Djavax.net.ssl.keyStorePassword={SECRET}",
        f'{{"private_key": "{SECRET}"}}',
    ],
)
def test_value_with_a_password_becomes_a_reference(value):
    spec = translate_options(f"-D {shlex.quote(f'target={value}')}").spec
    assert get_secret_values(spec) == {"target": value}


@pytest.mark.parametrize(
    "options",
    [
        f"-D db.password={SECRET} -D a=x${{db.password}} -cmdenv B=${{a}}",
        f"-D fs.s3a.secret.key={SECRET} -cmdenv B=x${{fs.s3a.secret.key}}",
        "-cmdenv B=x${env.API_TOKEN}",
        f"-cmdenv B=x${{env.UNSET_PASSWORD:-{SECRET}}}",
        f"-D db.password={SECRET} -cmdenv B=x{SECRET}",
        f"-D db.password={SECRET} -D mapreduce.map.env=B=x${{db.password}}",
        f"-D hadoop.security.sensitive-config-keys=a$,^B$ -cmdenv B=x{SECRET}",
    ],
)
def test_derived_value_becomes_a_reference(options):
    spec = translate_options(options).spec
    assert get_secret_values(spec)["B"] == f"x{SECRET}"
    assert SECRET not in str(spec.to_wire())


def test_conf_file_value_becomes_a_reference(tmp_path):
    element = f"<property><name>db.password</name><value>{SECRET}</value></property>"
    write_files(tmp_path, {"site.xml": f"<configuration>{element}</configuration>"})
    assert get_secret_values(translate_options("-conf site.xml").spec) == {"db_password": SECRET}


def test_conf_fifo_without_a_writer_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "site.xml")
    with assert_job_error("BadArguments", "site.xml"):
        translate_options("-conf site.xml")


def test_record_keys_are_not_sensitive():
    options = (
        "-D stream.num.map.output.key.fields=2 -D map.output.key.field.separator=. "
        "-D mapred.text.key.comparator.options=-k1,1 -D num.key.fields.for.partition=1 "
        "-D stream.num.reduce.output.fields=1 -D my.key.column=3 -D use.token=true "
        "-cmdenv SORT_KEY=2 -cmdenv TOKENIZER=words -cmdenv KEYWORD=a -cmdenv FILTER=key=a "
        "-cmdenv URL=http://host:8080/a@b?page=2 -D mapreduce.job.name=tokens"
    )
    assert get_secret_values(translate_options(options).spec) == {}
    properties = " ".join(f"-cmdenv {name}=x" for name in property_names.DEFAULTS)
    assert get_secret_values(translate_options(properties).spec) == {}


@pytest.mark.parametrize(
    "option", ["-input data/${db.password}", "-D mapred.job.name=${db.password}"]
)
def test_secret_in_another_field_is_rejected(option):
    with assert_job_error("SecretInSpec", "db.password"):
        translate_options(f"-D db.password={SECRET} {option}")


def test_task_variable_with_a_node_reference_is_never_dropped_silently():
    with assert_job_error("Unsupported", "MODEL"):
        translate_options("-D mapreduce.map.env=MODEL=$PWD/model")
    translation = translate_options("-D mapreduce.map.env=PRICE=$5,LIB=$HADOOP_HOME/lib")
    assert translation.spec.get_literal_env()["PRICE"] == "$5"
    assert "Hadoop node: LIB" in translation.notes[0]


@pytest.mark.parametrize(
    "path",
    [
        f"s3n://id:{SECRET}@bucket/in",
        f"S3A://id:a/b+{SECRET}@bucket/in",
        f"s3://id:123/{SECRET}@bucket/in",
        f"s3n:/id:{SECRET}@bucket/in",
        f"s3://id:{SECRET}",
        f"gs://{SECRET}@bucket/in",
        f"az://container/in?sv=1&sig={SECRET}",
        f"ftp://user:{SECRET}@host/in",
        f"file://user:{SECRET}@host/in",
        f"jdbc:mysql://db/x?password={SECRET}",
    ],
)
def test_path_with_credentials_is_rejected_and_redacted(path):
    with pytest.raises(JobError) as error_info:
        urls.parse_url(path, "/")
    assert error_info.value.failure.reason == "CredentialsInPath"
    assert SECRET not in error_info.value.failure.format_details()


@pytest.mark.parametrize(
    "path",
    ["s3://bucket/12:30/a@b", "s3://bucket/key=a/token=b/part-?", "mail/a:b@c", "file:///a:b@c"],
)
def test_path_without_credentials_is_accepted(path):
    assert path.endswith(urls.parse_url(path, "/").key)


@pytest.mark.parametrize(
    "command",
    [
        f"submit --dry-run {JOB_OPTIONS} -D db.password={SECRET} "
        f"-cmdenv AWS_SECRET_ACCESS_KEY={SECRET}",
        f"run --dry-run {JOB_OPTIONS} -Ddb.password={SECRET}",
        f"submit --dry-run {JOB_OPTIONS} -D db.password:{SECRET}",
        f"submit --dry-run {JOB_OPTIONS} -D db.password {SECRET}",
        f"run {JOB_OPTIONS} -cmdenv TOKEN=two {SECRET}",
        f"run {JOB_OPTIONS} -cmdenv=TOKEN={SECRET}",
        f"run {JOB_OPTIONS} --password={SECRET}",
        f"run job.yaml -Ddb.password={SECRET}",
        f"run {JOB_OPTIONS} -files s3n://id:{SECRET}@bucket/a",
        f"run {JOB_OPTIONS} -fs s3n://id:{SECRET}@bucket",
        f"debug -- {JOB_OPTIONS} -jobconf db.password:{SECRET}",
        f"fs ls s3n://id:{SECRET}@bucket/in",
    ],
)
def test_command_prints_no_secret(tmp_path, command):
    result = run_command(tmp_path, command)
    assert "redacted" in result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_local_run_passes_secrets_and_resumes_only_with_the_same_values(tmp_path):
    write_files(tmp_path, {"in": "x\n"})
    mapper = shlex.quote("sh -c 'printenv db_password | tr a-z A-Z'")
    job = f"-input in -output out -mapper {mapper} -D mapreduce.map.maxattempts=1"
    failed_job = f"{job} -reducer /bin/false -D db.password={SECRET}"
    failed_result = run_command(tmp_path, f"run --parallelism 1 {failed_job}")
    assert "db.password=<redacted>" in failed_result.stderr
    assert SECRET not in failed_result.stderr
    assert run_command(tmp_path, f"debug --to replay -- {failed_job}").returncode == 0
    assert SECRET not in (tmp_path / "replay/run.sh").read_text()

    resume_command = f"run --parallelism 1 {job} -reducer cat --resume-from reduce -D db.password="
    assert "cannot resume" in run_command(tmp_path, f"{resume_command}changed").stderr
    assert run_command(tmp_path, resume_command + SECRET).returncode == 0
    assert (tmp_path / "out/part-00000").read_text() == f"{SECRET.upper()}\t\n"
    metadata_files = [path for path in tmp_path.glob("out/.streamjob/**") if path.is_file()]
    assert metadata_files
    assert not [path for path in metadata_files if SECRET.encode() in path.read_bytes()]


def test_secret_name_depends_on_the_values_and_on_a_private_key(tmp_path, monkeypatch):
    name = derive_secret_name({"A": "1"}, "/out")
    assert derive_secret_name({"A": "1"}, "/out") == name
    assert derive_secret_name({"A": "2"}, "/out") != name
    assert (tmp_path / "state/streamjob/keys").stat().st_mode & 0o077 == 0
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))
    assert derive_secret_name({"A": "1"}, "/out") != name


def test_secret_keys_are_valid_and_distinct():
    assert [to_secret_key(name) for name in ("a_b", "a b", "a-20-b")] == [
        "a_b",
        "a-20-b",
        "a-2d-20-2d-b",
    ]
