import operator
import os
import time
from concurrent.futures import ThreadPoolExecutor

from joblib.externals.loky.process_executor import _ExecutorManagerThread

from optnet.helpers.parallel.pool import Pool, Resources
from optnet.helpers.parallel.workers import Payload, WorkerGroup


def where(shared, number):
    return shared + number, os.getpid()


def test_cheap_work_stays_here_and_costly_work_goes_to_workers(monkeypatch):
    monkeypatch.setattr("optnet.helpers.parallel.pool.WORTH_STARTING", 0)
    pool, calls = Pool(10, Resources(2)), [(n,) for n in range(4)]
    first, cheap, costly = (list(pool.map(where, calls, costly=c)) for c in (False, False, True))
    pool.close()
    assert [value for value, _ in first] == [value for value, _ in cheap] == [10, 11, 12, 13]
    assert {pid for _, pid in cheap} == {os.getpid()} and os.getpid() not in dict(costly).values()


def test_closing_just_after_a_task_was_sent_leaves_no_traceback(monkeypatch):
    monkeypatch.setattr("threading.excepthook", (crashes := []).append)
    wait = _ExecutorManagerThread.wait_result_broken_or_wakeup

    def slow_to_wake(manager):
        news = wait(manager)
        time.sleep(0.3)
        return news

    monkeypatch.setattr(_ExecutorManagerThread, "wait_result_broken_or_wakeup", slow_to_wake)
    group = WorkerGroup(Payload.of(1, ()))
    assert group.run(operator.add, [(2,)])[0][0] == 3
    with ThreadPoolExecutor(1) as thread:
        thread.submit(group.run, operator.add, [(2,)])
        time.sleep(0.1)
        group.close()
    assert not crashes
