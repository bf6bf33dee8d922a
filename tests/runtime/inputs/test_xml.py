import pytest

from tests.support.inputs import PlannedInput, assert_job_error


def read_xml(directory, text, split_size, **tags):
    xml = {"begin": "<p>", "end": "</p>"} | tags
    planned_input = PlannedInput(
        directory, {"text": text, "format": "xml", "xml": xml}, splitSize=split_size
    )
    return [record.decode() for record, _ in planned_input.read_pairs()]


@pytest.mark.parametrize("split_size", [2, 9, 1000])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<p>1</p>\n<p>2 trunc", "a truncated record, at byte 9"),
        ("<p>1</p>\n<p>2</", "a truncated record"),
        ("<p>1</p>\n<p", "a truncated begin tag"),
        ("<p>1 trunc<p>2</p>", "a begin tag inside a record"),
        ("<p>1</p><p id='2'>2</p>", "an end tag without a begin tag"),
    ],
)
def test_unbalanced_tags_are_rejected(tmp_path, text, message, split_size):
    with assert_job_error("MalformedXml", message):
        read_xml(tmp_path, text, split_size)
    assert len(read_xml(tmp_path, text, split_size, unbalanced="ignore")) == 1


@pytest.mark.parametrize("split_size", [2, 9, 1000])
def test_child_element_may_start_like_begin_tag(tmp_path, split_size):
    records = ["<p a='1'><price>1</price></p>", "<p>2</p>"]
    assert read_xml(tmp_path, f"<d>{' '.join(records)}</d>", split_size, begin="<p") == records
