import os

from optnet.evaluators.pool import Machines, Pool


def where(shared, number):
    return shared + number, os.getpid()


def test_cheap_work_stays_here_and_costly_work_goes_to_workers(monkeypatch):
    monkeypatch.setattr("optnet.evaluators.pool.WORTH_STARTING", 0)
    pool, calls = Pool(10, Machines(2)), [(n,) for n in range(4)]
    first, cheap, costly = (list(pool.map(where, calls, costly=c)) for c in (False, False, True))
    pool.close()
    assert [value for value, _ in first] == [value for value, _ in cheap] == [10, 11, 12, 13]
    assert {pid for _, pid in cheap} == {os.getpid()} and os.getpid() not in dict(costly).values()
