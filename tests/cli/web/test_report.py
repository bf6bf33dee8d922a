"""`streamjob report` renders the latest run as one self-contained page of bounded size."""

import shutil

from streamjob.web import charts, pages, run_details
from streamjob_api.report import AttemptRecord, KeyCount, PartitionRecord, Report, StageRecord
from streamjob_runtime.state.layout import RunLayout
from tests.support.cli_runner import run_job, run_streamjob
from tests.support.inputs import create_resolver_at


def build_attempt(task_index, start_time, end_time, worker="0", outcome="won"):
    time_fields = {
        "started": start_time,
        "ended": end_time,
        "script_seconds": 2,
        "engine_seconds": 1,
    }
    return AttemptRecord(task=task_index, attempt=0, worker=worker, outcome=outcome, **time_fields)


def test_report_is_self_contained_and_escapes_markup(succeeded_run, load_in_browser):
    directory = succeeded_run.directory
    assert run_streamjob(directory, "report", "out").stdout == "tiny-report.html\n"
    page = load_in_browser((directory / "tiny-report.html").as_uri())
    assert page.texts["title"] == "tiny: Succeeded · streamjob"
    assert page.texts["counters"].startswith("Counters <b> <script> 7")
    assert "<script>document.title='injected'</script> 50" in page.texts["partitions"]
    assert "<script>document.title='injected'</script>\t1" in page.texts["output"]
    assert "part-00001.gz" in page.texts["output"]
    assert len([bar for bar in page.find_elements("i") if bar.get("class") == "won"]) == 3
    assert page.find_elements("script") == []
    urls = [
        attributes[name]
        for _, attributes in page.elements
        for name in ("src", "href")
        if name in attributes
    ]
    assert urls == ["data:,"]


def test_report_shows_latest_run_with_traceback(succeeded_run, tmp_path, parse_html):
    shutil.copytree(succeeded_run.directory / "out", tmp_path / "out")
    files = {"m.py": "raise ValueError('</pre><h1>\\x1b[2J')"}
    output = {"path": "out", "overwrite": True}
    run_job(tmp_path, mapper="python3 m.py", files=files, maxAttempts=2, output=output)
    page = parse_html(run_streamjob(tmp_path, "report", "out", "-o", "-").stdout)
    assert page.texts["h1"] == "tiny Failed"
    assert "Traceback (most recent call last):\n" in page.texts["failure"]
    assert "ValueError: </pre><h1>\\x1b[2J" in page.texts["pre"]
    assert page.texts["errors"].startswith(
        "Failed Error First occurrence 2 \N{MULTIPLICATION SIGN} the mapper"
    )


def test_replaced_output_has_no_previews(succeeded_run, tmp_path):
    shutil.copytree(succeeded_run.directory / "out", tmp_path / "out")
    run_job(tmp_path, output={"path": "out", "overwrite": True, "compression": "gzip"})
    details = run_details.read_run_details(
        RunLayout(create_resolver_at(tmp_path).resolve_url("out"), succeeded_run.report.run)
    )
    assert details.previews == {}
    assert "replaced" in details.note


def test_missing_report_falls_back_to_latest_phase_result(succeeded_run, tmp_path):
    shutil.copytree(succeeded_run.directory / "out", tmp_path / "out")
    layout = RunLayout(create_resolver_at(tmp_path).resolve_url("out"), succeeded_run.report.run)
    for file in (
        layout.report_file,
        layout.locate_phase_result("publish"),
        layout.locate_phase_result("reduce"),
    ):
        file.delete()
    assert [stage.name for stage in run_details.read_run_details(layout).report.stages] == ["map"]


def test_directory_without_report_is_rejected(tmp_path):
    result = run_streamjob(tmp_path, "report", ".")
    assert result.returncode == 1
    assert "no job report exists" in result.stderr


def test_bars_and_timings_are_proportional():
    attempts = [
        build_attempt(0, 100, 102, outcome="failed"),
        build_attempt(0, 102, 110),
        build_attempt(1, 105, 106, "1"),
    ]
    stages = [StageRecord(name="map", task_count=2, attempts=attempts)]
    bars_by_worker = charts.build_timeline(stages).stages[0].bars_by_worker
    assert {
        worker: [(bar.left_percent, bar.width_percent) for bar in bars]
        for worker, bars in bars_by_worker.items()
    } == {
        "0": [(0, 20), (20, 80)],
        "1": [(50, 10)],
    }
    assert charts.compute_stage_timings(stages) == [
        charts.StageTiming("map", 2, 10, 6, 3, 2, attempts[1])
    ]


def test_page_size_is_bounded_and_outliers_are_shown(parse_html):
    attempts = [
        build_attempt(index, index // 50, index // 50 + 1, str(index % 50))
        for index in range(50_000)
    ]
    attempts.append(build_attempt(7, 3, 4, "failing", "failed"))
    partitions = [PartitionRecord(record_count=10, byte_size=100)] * 10_000
    partitions[4321] = PartitionRecord(
        record_count=900, byte_size=1, top_keys=[KeyCount(key="hot", record_count=450)]
    )
    stage = StageRecord(name="reduce", task_count=50_000, attempts=attempts, partitions=partitions)
    report = Report(run="r", name="large", state="Succeeded", stages=[stage])
    html = pages.render_job_page(run_details.RunDetails(report), "out")
    assert len(html) < 1_000_000
    assert "on worker failing" in html
    assert "partition 4321: 900 records" in html
    assert "hot 450 4321 50.0%" in parse_html(html).texts["partitions"]
