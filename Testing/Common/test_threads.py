import os
import threading

import pytest

from DoseReadyLib import progress
from DoseReadyLib.clusters import on_cluster, one_cluster
from DoseReadyLib.threads import cores, in_threads


@pytest.fixture
def in_new_thread(monkeypatch):
    """With eight cores, and none of the pools that earlier tests left."""
    monkeypatch.setattr(os, "cpu_count", lambda: 8)

    def run(job):
        results = []
        thread = threading.Thread(target=lambda: results.append(job()))
        thread.start()
        thread.join()
        return results[0]

    return run


def test_nested_threads_share_the_cores_and_keep_the_order(in_new_thread):
    def inner(outer):
        return list(in_threads(lambda item: (outer, item, cores()), range(20)))

    found = in_new_thread(lambda: list(in_threads(inner, range(2))))
    assert found == [[(outer, item, 1) for item in range(20)] for outer in range(2)]


def test_an_error_leaves_no_work_running():
    running, failed = set(), threading.Event()

    def work(item):
        if item == 0:
            failed.set()
            raise ValueError
        running.add(item)
        failed.wait()
        sum(range(200_000))
        running.remove(item)

    with pytest.raises(ValueError):
        list(in_threads(work, range(50)))
    assert not running


def test_a_forked_process_does_not_wait_for_its_parents_threads(in_new_thread, monkeypatch):
    def threads_used():
        both = threading.Barrier(2)
        return set(in_threads(lambda _: (both.wait(), threading.current_thread())[1], range(2)))

    def before_and_after():
        before = threads_used()
        monkeypatch.setattr(os, "getpid", lambda: -1)
        return before, threads_used()

    before, after = in_new_thread(before_and_after)
    assert before.isdisjoint(after)


def test_a_lone_item_does_not_move_the_callers_progress():
    heard = []
    with progress.listening(lambda *report: heard.append(report)):
        list(in_threads(progress.report, [1.0]))
    assert not heard


def test_the_stages_of_a_job_share_one_worker():
    with one_cluster():
        ((_, first),), ((_, second),) = (on_cluster({0: os.getpid}) for _ in range(2))
    assert first == second != os.getpid()
