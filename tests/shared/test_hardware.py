import threading
import time
from concurrent.futures import ThreadPoolExecutor

from burnfed.shared import hardware


def test_sites_that_all_want_every_core_share_them():
    at_work, most, counting = [0], [0], threading.Lock()

    def work(item):
        with counting:
            at_work[0] += 1
            most[0] = max(most[0], at_work[0])
        time.sleep(0.005)
        with counting:
            at_work[0] -= 1
        return item

    with ThreadPoolExecutor(4) as sites:
        results = list(sites.map(lambda _: list(hardware.on_every_core(work, range(8))), range(4)))
    assert results == [list(range(8))] * 4
    assert most[0] <= hardware.CORES
