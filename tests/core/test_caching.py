import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

from taskonomy_core.caching import cache_per_study
from tests.core.enumeration import create_study


def test_threads_share_one_computation_and_the_cache_ends_with_its_study():
    calls, second_call = [], threading.Event()

    @cache_per_study
    def compute_square(study, number):
        calls.append(number)
        if len(calls) > 1:
            second_call.set()
        second_call.wait(timeout=0.3)
        return number**2

    studies = [create_study({("a", "b"): 1.0})] * 2
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(compute_square, studies, [3, 3])) == [9, 9]
    assert calls == [3]
    reference = weakref.ref(studies[0])
    studies.clear()
    gc.collect()
    assert reference() is None
