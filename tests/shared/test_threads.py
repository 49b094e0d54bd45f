import itertools
import threading

import pytest

from burnfed.shared.threads import in_threads


def test_results_keep_the_order_of_the_items_though_the_first_ends_last():
    second_done = threading.Event()

    def work(number):
        if number == 0:
            assert second_done.wait(30)
        second_done.set()
        return number**2

    assert list(in_threads(work, range(20), 2)) == [number**2 for number in range(20)]


def test_items_are_taken_only_a_few_ahead_of_the_results():
    endless = itertools.count()
    assert list(itertools.islice(in_threads(str, endless, 2), 3)) == ["0", "1", "2"]
    assert next(endless) < 10


def test_an_error_stops_the_work_and_leaves_no_thread():
    begun, before = [], set(threading.enumerate())

    def work(number):
        begun.append(number)
        return 1 / number

    with pytest.raises(ZeroDivisionError):
        list(in_threads(work, range(1000), 2))
    assert len(begun) < 10
    assert set(threading.enumerate()) <= before
