"""Which files a commit replaces, and how a delayed committer affects a later result."""

import contextlib
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamjob_api.errors import JobError
from streamjob_runtime.commit import committer
from streamjob_runtime.commit.cleanup import delete_run_files
from streamjob_runtime.outputs import part_plan
from streamjob_runtime.state.commit_log import list_result_files, validate_input_directory
from streamjob_runtime.state.layout import RunLayout
from tests.support.workers import (
    InstrumentedLocation,
    RootedResolver,
    build_test_config,
    create_root,
    create_worker,
    parametrize_storage,
    read_output_files,
    run_job,
)

DYNAMIC_OUTPUT = {"splitBy": {"field": 1, "name": "day"}, "partitionOverwriteMode": "dynamic"}


def build_config(run_id, text="a\t1\nb\t2\n", output=None, **fields):
    output = {"path": "out", "overwrite": True, **(output or {})}
    return build_test_config({"inputs": [{"text": text}], "output": output, **fields}, run_id)


def list_result_names(root, run_id):
    return [entry.name for entry in list_result_files(root / "out", run_id)]


@parametrize_storage
@pytest.mark.parametrize(
    "name", ["thesis.docx", ".git/HEAD", "k=v/deep/notes.txt", "part-time.xlsx", "part-1.docx"]
)
def test_foreign_file_rejects_the_job_before_any_write(storage_kind, name, tmp_path):
    root = create_root(storage_kind, tmp_path)
    for file_name in (name, "part-00000", "_SUCCESS"):
        (root / "out" / file_name).write(b"old")
    files_before = list(root.walk())
    with pytest.raises(JobError, match=f"contains {name}, which no job wrote"):
        run_job(build_config("run"), root, tmp_path)
    assert list(root.walk()) == files_before


@parametrize_storage
def test_foreign_file_that_appears_later_fails_the_commit(storage_kind, tmp_path):
    root, config = create_root(storage_kind, tmp_path), build_config("run")
    (root / "out/part-00003").write(b"old")
    worker = create_worker(config, root, tmp_path)
    worker.run_stage("map")
    (root / "out/notes.txt").write(b"keep")
    assert worker.run_stage("reduce").failure.reason == "OutputHasForeignFiles"
    assert read_output_files(root / "out") == {"notes.txt": b"keep", "part-00003": b"old"}
    (root / "out/notes.txt").delete()
    report = run_job(build_config("again", resumeFrom="reduce"), root, tmp_path)
    assert report.state == "Succeeded"


@parametrize_storage
def test_files_of_hadoop_and_spark_are_replaced(storage_kind, tmp_path):
    root = create_root(storage_kind, tmp_path)
    for name in ("part-r-00001.gz", ".part-00000.crc", "._SUCCESS.crc", "d=1/part-00000-ab.c0.csv"):
        (root / "out" / name).write(b"old")
    run_job(build_config("run"), root, tmp_path)
    assert (root / "out").list_names() == [".streamjob", "_SUCCESS", "part-00000"]


def test_side_file_is_replaceable_only_while_it_belongs_to_the_result(tmp_path):
    root = create_root("filesystem", tmp_path)
    mapper = 'echo x > "${mapreduce_task_output_dir#file:}/audit.txt"; cat'
    run_job(build_config("first", mapper=mapper), root, tmp_path)
    assert "audit.txt" in read_output_files(root / "out")
    run_job(build_config("second"), root, tmp_path)
    assert "audit.txt" not in read_output_files(root / "out")
    (root / "out/audit.txt").write(b"the user's")
    with pytest.raises(JobError, match=r"audit\.txt"):
        run_job(build_config("third"), root, tmp_path)


@pytest.mark.parametrize("link_name", ["day=a", "part-00000", ".streamjob"])
def test_symbolic_link_is_never_followed(link_name, tmp_path):
    root = create_root("filesystem", tmp_path)
    (root / "elsewhere/part-00000").write(b"keep")
    (root / "out").make_directory()
    (root.path / "out" / link_name).symlink_to("../elsewhere")
    with pytest.raises(JobError, match=f"the symbolic link {link_name}"):
        run_job(build_config("run", output={"splitBy": DYNAMIC_OUTPUT["splitBy"]}), root, tmp_path)
    assert read_output_files(root / "elsewhere") == {"part-00000": b"keep"}


def test_fifo_is_a_foreign_file(tmp_path):
    root = create_root("filesystem", tmp_path)
    (root / "out").make_directory()
    os.mkfifo(root.path / "out/part-00000")
    with pytest.raises(JobError, match="no job wrote"):
        run_job(build_config("run"), root, tmp_path)


def test_shuffle_path_inside_the_output_is_rejected(tmp_path):
    root = create_root("filesystem", tmp_path)
    with pytest.raises(JobError, match=r"shuffle\.path"):
        run_job(build_config("run", shuffle={"path": "out/tmp"}), root, tmp_path)
    assert root.list_names() == []


@parametrize_storage
def test_dynamic_mode_replaces_only_the_partitions_that_the_run_wrote(storage_kind, tmp_path):
    root = create_root(storage_kind, tmp_path)
    run_job(build_config("first", "mon\t1\n", DYNAMIC_OUTPUT), root, tmp_path)
    (root / "out/day=tue/part-00007").write(b"stale\n")
    run_job(build_config("second", "tue\t2\nwed\t3\n", DYNAMIC_OUTPUT), root, tmp_path)
    run_job(build_config("third", "wed\t4\n", DYNAMIC_OUTPUT), root, tmp_path)
    run_job(build_config("empty", "", DYNAMIC_OUTPUT), root, tmp_path)
    assert read_output_files(root / "out") == {
        "_SUCCESS": b"",
        "day=mon/part-00000": b"mon\t1\n",
        "day=tue/part-00000": b"tue\t2\n",
        "day=wed/part-00000": b"wed\t4\n",
    }
    assert list_result_names(root, "first") == ["day=mon/part-00000"]
    with pytest.raises(JobError, match=r"a later run \(third\) replaced"):
        list_result_names(root, "second")


@pytest.mark.parametrize("name", ["part-00000", "month=1/part-00000"])
def test_dynamic_mode_rejects_parts_of_another_layout(name, tmp_path):
    root = create_root("filesystem", tmp_path)
    (root / "out" / name).write(b"old\n")
    with pytest.raises(JobError, match="not in a day=VALUE directory"):
        run_job(build_config("run", output=DYNAMIC_OUTPUT), root, tmp_path)


def test_dynamic_mode_requires_split_by():
    with pytest.raises(JobError, match="requires splitBy"):
        build_config("run", output={"partitionOverwriteMode": "dynamic"})


def run_with_late_operation(root, tmp_path, configs, is_late_operation):
    """Pause the second run before one operation until the third run has succeeded."""
    is_paused, can_resume = threading.Event(), threading.Event()

    @contextlib.contextmanager
    def pause_once(operation, url):
        if is_late_operation(operation, url) and not is_paused.is_set():
            is_paused.set()
            assert can_resume.wait(60)
        yield

    first_config, second_config, third_config = configs
    run_job(first_config, root, tmp_path)
    with ThreadPoolExecutor(1) as pool:
        late_run = pool.submit(
            run_job, second_config, InstrumentedLocation(root, pause_once), tmp_path
        )
        assert is_paused.wait(60)
        assert run_job(third_config, root, tmp_path).state == "Succeeded"
        expected_files = read_output_files(root / "out")
        can_resume.set()
        assert late_run.result().state == "Succeeded"
    return expected_files


@pytest.mark.parametrize("move_index", range(5))
def test_late_committer_changes_nothing_on_a_file_system(move_index, tmp_path):
    root, move_indices = create_root("filesystem", tmp_path), iter(range(100))
    configs = [
        build_config("first", reducers=2),
        build_config("second", "c\t3\n"),
        build_config("third", reducers=2),
    ]
    expected_files = run_with_late_operation(
        root,
        tmp_path,
        configs,
        lambda operation, _: operation == "move" and next(move_indices) == move_index,
    )
    assert read_output_files(root / "out") == expected_files
    assert list_result_names(root, "third") == ["part-00000", "part-00001"]


@pytest.mark.parametrize(
    ("late_operation", "late_name"), [("delete", "out/part-00001"), ("write", "out/part-00000")]
)
def test_late_committer_deletes_success_file_on_an_object_store(
    late_operation, late_name, tmp_path
):
    root = create_root("memory", tmp_path)
    configs = [
        build_config("first", reducers=2),
        build_config("second", "c\t3\n"),
        build_config("third", reducers=2),
    ]
    run_with_late_operation(
        root,
        tmp_path,
        configs,
        lambda operation, url: operation == late_operation and url.endswith(late_name),
    )
    assert "_SUCCESS" not in read_output_files(root / "out")
    with pytest.raises(JobError, match="incomplete"):
        list_result_names(root, "third")
    with pytest.raises(JobError, match="unfinished output"):
        validate_input_directory(root / "out")


def test_late_deletion_of_unused_name_keeps_success_file_on_an_object_store(tmp_path):
    root = create_root("memory", tmp_path)
    configs = [build_config("first", reducers=2), build_config("second"), build_config("third")]
    expected_files = run_with_late_operation(
        root,
        tmp_path,
        configs,
        lambda operation, url: operation == "delete" and url.endswith("out/part-00001"),
    )
    assert read_output_files(root / "out") == expected_files


def test_dynamic_mode_rejects_an_incomplete_partition(tmp_path, monkeypatch):
    monkeypatch.setattr(part_plan, "MAX_PART_BYTES", 1)  # a part for each reducer
    root = create_root("memory", tmp_path)
    fields = {"key": {"fields": 2}, "output": DYNAMIC_OUTPUT}
    configs = [
        build_config("first", "mon\t1\nmon\t2\n", reducers=2, **fields),
        build_config("second", "mon\t3\n", **fields),
        build_config("third", "mon\t1\nmon\t2\n", reducers=2, **fields),
    ]
    run_with_late_operation(
        root,
        tmp_path,
        configs,
        lambda operation, url: operation == "delete" and url.endswith("mon/part-00001"),
    )
    report = run_job(build_config("tuesday", "tue\t1\n", **fields), root, tmp_path)
    assert "day=mon" in report.failure.message and "_SUCCESS" not in read_output_files(root / "out")


@parametrize_storage
def test_deleting_one_job_does_not_fence_another(storage_kind, tmp_path):
    root, deleted_config = create_root(storage_kind, tmp_path), build_config("deleted")
    worker = create_worker(build_config("other"), root, tmp_path)
    worker.run_stage("map")

    @contextlib.contextmanager
    def delete_job_before_commit(operation, url):
        if operation == "create_if_absent" and url.endswith("commit-1"):
            delete_run_files(deleted_config, RootedResolver(root))
        yield

    report = run_job(deleted_config, InstrumentedLocation(root, delete_job_before_commit), tmp_path)
    assert (report.failure.reason, read_output_files(root / "out")) == ("Deleted", {})
    assert worker.run_stage("reduce").state == "Succeeded"


@parametrize_storage
def test_delete_result_deletes_only_the_current_result(storage_kind, tmp_path):
    root = create_root(storage_kind, tmp_path)
    for run_id in ("first", "second"):
        run_job(build_config(run_id), root, tmp_path)
    committer.delete_result(RunLayout(root / "out", "first"))
    assert list_result_names(root, "second") == ["part-00000"]
    committer.delete_result(RunLayout(root / "out", "second"))
    assert read_output_files(root / "out") == {}
