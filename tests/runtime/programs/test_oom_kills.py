"""The reuse of the OOM kill count between consecutive scripts."""

from streamjob_runtime.programs import oom_kills


def test_only_a_recent_count_is_reused(monkeypatch):
    monkeypatch.setattr(oom_kills.cgroups, "count_oom_kills", iter([1, 2, 3]).__next__)
    monkeypatch.setattr(oom_kills, "_MAX_AGE_SECONDS", 3600)
    counter = oom_kills.OomKillCounter()
    assert [counter.get_recent_count(), counter.get_recent_count()] == [1, 1]
    assert [counter.read_count(), counter.get_recent_count()] == [2, 2]
    monkeypatch.setattr(oom_kills, "_MAX_AGE_SECONDS", 0)
    assert counter.get_recent_count() == 3
