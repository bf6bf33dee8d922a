"""CSV files and inputs with a header: quoting, blank rows, titles and joined files."""

import csv
import gzip
import io
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamjob_runtime.inputs import file_reader
from streamjob_runtime.inputs.formats import csv as csv_format
from streamjob_runtime.inputs.formats import quoting
from streamjob_runtime.storage import filesystem
from tests.support import workers
from tests.support.inputs import PlannedInput, assert_job_error, write_files

TABLE_TEXT = "patient,event,day\np1,glucose,1\np2,urea,2\n"
values = st.text('a1"\n ,\t;é', max_size=6)
tables = st.lists(st.tuples(values, values), max_size=8)


def parse_rows(data, separator=","):
    return list(csv.reader(io.StringIO(data.decode(), newline=""), delimiter=separator))


def plan_file(directory, data, name="in.csv", split_size=1 << 20, **fields):
    write_files(directory, {name: data})
    return PlannedInput(directory, {"path": name, **fields}, splitSize=split_size)


def format_field(value, separator):
    """Quote only where a reader needs it, so that stray quotes stay in unquoted fields."""
    if value.startswith('"') or "\n" in value or separator in value:
        return '"' + value.replace('"', '""') + '"'
    return value


@settings(max_examples=150)
@given(
    rows=tables,
    name_and_separator=st.sampled_from(
        [("a.csv", ","), ("a.CSV", ";"), ("a.tsv", "\t"), ("a", ",")]
    ),
    ending=st.sampled_from(["\n", "\r\n"]),
    sizes=st.tuples(st.integers(1, 30), st.integers(1, 30)),
    fields=st.sampled_from([{}, {"linesPerTask": 2}, {"encoding": "cp1252"}]),
)
def test_splits_contain_complete_records(
    tmp_path_factory, rows, name_and_separator, ending, sizes, fields
):
    (name, separator), (chunk_size, split_size) = name_and_separator, sizes
    header = ["id", "long\nnamé", "note"]
    rows = [[str(index), *row] for index, row in enumerate(rows)]
    text = "".join(
        separator.join(format_field(value, separator) for value in row) + "\n"
        for row in [header, *rows]
    )
    data = text.replace("\n", ending).encode(fields.get("encoding", "utf-8"))
    with (
        mock.patch.object(filesystem, "CHUNK_BYTES", chunk_size),
        mock.patch.object(file_reader, "_PROBE_BYTES", chunk_size),
        mock.patch.object(csv_format, "_HEADER_SCAN_BYTES", chunk_size),
    ):
        directory = tmp_path_factory.mktemp("table")
        planned_input = plan_file(directory, data, name, split_size, header="repeat", **fields)
        parsed_splits = [parse_rows(text, separator) for text in planned_input.read_texts()]
        assert planned_input.count_records() == len(rows) + len(planned_input.splits)
    assert all(parsed[0] == header for parsed in parsed_splits)
    assert [row for parsed in parsed_splits for row in parsed[1:]] == rows


@pytest.mark.parametrize("header", [None, "skip"])
def test_large_file_stays_parallel(tmp_path, header):
    data = "id,note,size\n" + '1,"a\n2,b,c\nd",5" disk\n' * 1000
    texts = plan_file(tmp_path, data, split_size=2200, header=header).read_texts()
    assert len(texts) == 10
    rows = [row for text in texts for row in parse_rows(text)]
    assert rows == parse_rows(data.encode())[bool(header) :]


@pytest.mark.parametrize("punctuation", ";|\t")
def test_punctuation_in_multiline_fields_is_not_the_separator(tmp_path, punctuation):
    data = 'id,"long\nname",note\n0,";\n1",;\n1,";\n",";\n;"\n'.replace(";", punctuation)
    assert plan_file(tmp_path, data, header="skip").count_records() == 2


def test_compressed_file_has_multiline_records(tmp_path):
    planned_input = plan_file(
        tmp_path, gzip.compress(b'1,"a\r\nb"\r\n2,c'), "a.csv.gz", linesPerTask=1
    )
    assert planned_input.read_texts() == [b'1,"a\nb"\n', b"2,c\n"]
    assert planned_input.read_pairs() == [(b"0", b'1,"a\nb"'), (b"10", b"2,c")]


@pytest.mark.parametrize("data", ['a,b\n1,"cut\nshort', 'a,b\n1,"stray\n2,"x"\n'])
def test_unclosed_quote_in_csv_is_rejected(tmp_path, data):
    with assert_job_error("MalformedCsv", r"in\.csv .* at byte 6"):
        plan_file(tmp_path, data).read_texts()
    assert plan_file(tmp_path, data, quoting="none").count_records() == 3


@pytest.mark.parametrize("split_size", [3, 1000])
def test_unclosed_quote_in_tsv_is_literal(tmp_path, split_size):
    rows = ['1\t"Weird Al', '2\t"Heroes" live', '3\t"open']
    planned_input = plan_file(
        tmp_path, "\n".join(["id\tname", *rows]), "a.tsv", split_size, header="skip"
    )
    assert [value.decode() for _, value in planned_input.read_pairs()] == rows


def test_search_for_closing_quote_in_tsv_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(quoting, "MAX_LENIENT_FIELD_BYTES", 10)
    data = 'id\tname\n1\t"a\n' + "2\tb\n" * 5 + '3\t5"\n'
    assert plan_file(tmp_path, data, "a.tsv", header="skip").count_records() == 7


@pytest.mark.parametrize("fields", [{}, {"quoting": "none"}, {"linesPerTask": 1}])
@pytest.mark.parametrize("split_size", [2, 1000])
@pytest.mark.parametrize(
    "data",
    [
        "sep=,\r\n" + TABLE_TEXT,
        '\ufeff"sep=,"\n' + TABLE_TEXT,
        "\n,,\n \n" + TABLE_TEXT,
        TABLE_TEXT.replace("\n", "\r\r\n"),
        TABLE_TEXT.replace("\np2", '\n,,\n"","",""\np2') + "\n\n",
    ],
)
def test_preamble_and_blank_rows_are_skipped(tmp_path, data, split_size, fields):
    planned_input = plan_file(tmp_path, data, split_size=split_size, header="skip", **fields)
    assert b"".join(planned_input.read_texts()).decode() == TABLE_TEXT.partition("\n")[2]


@pytest.mark.parametrize(
    "title",
    ["Events for March\n", "Events\n\n", "Events,,\n,,\n", "Events, March\n", "# a\n# b\n"],
)
def test_title_is_rejected_or_skipped(tmp_path, title):
    with assert_job_error("AmbiguousHeader", r"line 1 of .*in\.csv"):
        plan_file(tmp_path, title + TABLE_TEXT, header="repeat").read_texts()
    planned_input = plan_file(
        tmp_path, title + TABLE_TEXT, header="repeat", headerStartsWith="patient"
    )
    assert planned_input.read_texts() == [TABLE_TEXT.encode()]


def test_missing_header_is_rejected(tmp_path):
    with assert_job_error("HeaderNotFound", "no line starts with 'id'"):
        plan_file(tmp_path, TABLE_TEXT, header="skip", headerStartsWith="id").read_texts()


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("one-column.csv", 'name\nAda\n""\n"Smith, John"\n'),
        ("ragged.csv", "a,b,c\nx,y\nx,y,z,extra\nx,y,z\n"),
        ("trailing-separator.csv", "a,b\nx,y,\nx,z,\n"),
        ("row-names.tsv", "value\n1\t0.5\n2\t0.7\n"),
        ("unnamed-index.csv", ",count\nx,1\ny,2\n"),
        ("decimal-comma.csv", "a;b\n1,5;2,5\n3,5;4,5\n"),
        ("prose.txt", "Title\n\nOnce, upon a time\nthere was\n\na text\n"),
        ("app.log", "# version 1\n2026-01-01 10:00:00,123 a\n2026-01-01 10:00:01,456 b\n"),
    ],
)
def test_irregular_file_loses_only_its_header(tmp_path, name, data):
    texts = plan_file(tmp_path, data, name, header="skip").read_texts()
    assert texts == [data.partition("\n")[2].encode()]


def test_blank_rows_can_be_kept(tmp_path):
    assert plan_file(tmp_path, "a,b\n,\n\n", blankRows="keep").read_texts() == [b"a,b\n,\n\n"]


def run_joined_job(directory, files):
    root = workers.create_root("filesystem", directory)
    for name, data in files.items():
        (root / f"in/{name}").write(data)
    spec = {
        "inputs": [{"path": "in", "header": "repeat"}],
        "joinFiles": True,
        "mapper": "paste -sd+",
        "reducers": 0,
        "output": {"path": "out"},
    }
    report = workers.run_job(workers.build_test_config(spec), root, directory)
    return report.failure, (root / "out/part-00000").read()


def test_joined_files_share_one_header(tmp_path):
    files = {"0.csv": b"", "1.csv": b"a,b\n1,2", "2.csv": b"\xef\xbb\xbfa,b\r\n3,4\r\n"}
    assert run_joined_job(tmp_path, files) == (None, b"a,b+1,2+3,4\n")


def test_joined_files_with_different_headers_are_rejected(tmp_path):
    failure, _ = run_joined_job(tmp_path, {"1.csv": b"a,b\n1,2\n", "2.csv": b"b,a\n3,4\n"})
    assert failure.reason == "HeaderMismatch"
    assert "2.csv has 'b,a'" in failure.message


def test_sample_counts_multiline_records(tmp_path):
    write_files(tmp_path, {"in.csv": '1,"a\nb"\n2,"c\nd"\n3,e\n'})
    (tmp_path / "job.yaml").write_text(
        "apiVersion: streamjob.dev/v1alpha1\nkind: StreamingJob\nmetadata: {name: sample}\n"
        "spec: {inputs: [{path: in.csv}], mapper: paste -sd+, output: {path: out}}\n"
    )
    argv = [sys.executable, "-m", "streamjob", "run", "--sample", "2", "job.yaml"]
    result = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert '1,"a+b"+2,"c+d"\n' in result.stdout + result.stderr
