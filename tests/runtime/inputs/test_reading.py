import codecs
import gzip

import pytest
from pydantic import ValidationError

from streamjob_api.v1alpha1.inputs import Input
from streamjob_runtime.inputs.reader import includes_key
from streamjob_runtime.records import lines
from tests.support.inputs import PlannedInput, assert_job_error, write_files


def test_inline_text_is_split_like_file(tmp_path):
    planned_input = PlannedInput(tmp_path, {"text": "é1\r\nb2\nc3"}, splitSize=4)
    assert planned_input.read_texts() == ["é1\n".encode(), b"b2\nc3\n", b""]
    assert planned_input.splits[1].describe() == "inputs[0].text bytes 4-8"


@pytest.mark.parametrize("name", ["in", "in.gz"])
def test_whole_file_is_one_unmodified_record(tmp_path, name):
    data = codecs.BOM_UTF8 + b"a\r\nb\rc\0" * 200_000
    write_files(tmp_path, {name: data})
    planned_input = PlannedInput(tmp_path, {"path": name, "format": "wholeFile"}, splitSize=1000)
    assert planned_input.read_texts() == [data]
    assert planned_input.count_records() == 1
    assert planned_input.read_pairs() == [(bytes(tmp_path / name), data)]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252", "shift_jis"])
def test_encoding_is_decoded_to_utf8(tmp_path, encoding):
    data = "h\r\n§1\r\n°2".encode(encoding)
    write_files(tmp_path, {"in/a": data, "in/b.gz": gzip.compress(data)})
    planned_input = PlannedInput(
        tmp_path, {"path": "in", "encoding": encoding, "header": "skip"}, splitSize=3
    )
    assert b"".join(planned_input.read_texts()) == "§1\n°2\n".encode() * 2
    plain_splits = [split for split in planned_input.splits if not split.url.endswith(".gz")]
    assert (len(plain_splits) > 1) == (encoding in ("cp1252", "shift_jis"))


def test_each_split_receives_decoded_header(tmp_path):
    write_files(tmp_path, {"in": "é\nà\nü\n".encode("latin-1")})
    planned_input = PlannedInput(
        tmp_path, {"path": "in", "encoding": "latin-1", "header": "repeat"}, splitSize=3
    )
    assert [text.decode() for text in planned_input.read_texts()] == ["é\nà\n", "é\nü\n"]


def test_utf16_without_encoding_is_rejected(tmp_path):
    write_files(tmp_path, {"in": "a\r\n".encode("utf-16")})
    with assert_job_error("InputEncoding", r"inputs\[\]\.encoding"):
        PlannedInput(tmp_path, {"path": "in"}).read_texts()


def test_latin1_with_utf16_bom_prefix_is_kept(tmp_path):
    write_files(tmp_path, {"in": b"\xff\xfe caf\xe9\n"})
    assert PlannedInput(tmp_path, {"path": "in"}).read_texts() == [b"\xff\xfe caf\xe9\n"]


def test_decoding_error_names_file(tmp_path):
    write_files(tmp_path, {"menu": b"caf\xe9\n"})
    with assert_job_error("InputEncoding", "menu is not utf-8 text"):
        PlannedInput(tmp_path, {"path": "menu", "encoding": "utf-8"}).read_texts()


def test_upstream_parts_are_read_unmodified(tmp_path):
    parts = {"_w/part-0.gz": codecs.BOM_UTF8 + b"a\n", "_w/part-1": b"\xff\xfe\0\n"}
    write_files(tmp_path, parts)
    upstream_outputs = {"one": [str(tmp_path / name) for name in parts]}
    assert PlannedInput(
        tmp_path, {"step": "one"}, upstream_outputs=upstream_outputs
    ).read_texts() == list(parts.values())


@pytest.mark.parametrize(
    "modify_file", [lambda path: path.write_text("a\nb\nc\n"), lambda path: path.unlink()]
)
def test_file_changed_after_planning_fails_job(tmp_path, modify_file):
    write_files(tmp_path, {"in": "a\nb\n"})
    planned_input = PlannedInput(tmp_path, {"path": "in"})
    modify_file(tmp_path / "in")
    with assert_job_error("InputChanged", "while the job was running"):
        planned_input.read_texts()


def test_truncation_error_names_file(tmp_path):
    write_files(tmp_path, {"logs.GZ": gzip.compress(b"line\n" * 100)[:-3]})
    with assert_job_error("TruncatedArchive", "logs.GZ is truncated"):
        PlannedInput(tmp_path, {"path": "logs.GZ"}).read_texts()


@pytest.mark.parametrize("input_fields", [{}, {"delimiter": ";"}, {"header": "skip"}])
def test_oversized_record_is_rejected(tmp_path, monkeypatch, input_fields):
    monkeypatch.setattr(lines, "MAX_RECORD_BYTES", 1 << 20)
    write_files(tmp_path, {"in": b"x" * (3 << 20)})
    with assert_job_error("RecordTooLong"):
        PlannedInput(tmp_path, {"path": "in", **input_fields}, splitSize="1Gi").read_texts()


def test_includes_key_depends_on_format():
    assert not includes_key(Input(path="a"))
    assert includes_key(Input(path="a", with_key=True))
    assert includes_key(Input(path="a", format="keyValue"))
    assert not includes_key(Input(path="a", format="keyValue", with_key=False))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": "xml"}, "require each other"),
        ({"xml": {"begin": "<", "end": ">"}}, "require each other"),
        ({"format": "wholeFile", "linesPerTask": 1}, "not support linesPerTask"),
        ({"encoding": "utf-99"}, "not a text encoding"),
        ({"encoding": "zlib"}, "not a text encoding"),
        ({"text": "a"}, "exactly one"),
    ],
)
def test_invalid_field_combinations_are_rejected(fields, message):
    with pytest.raises(ValidationError, match=message):
        Input.model_validate({"path": "a", **fields})
