"""Caching results for as long as their study lives."""

import threading
import weakref
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import pandas as pd
from cachetools import LRUCache, cached

from taskonomy_core.study import Study

RESULTS_PER_STUDY = 256


def cache_per_study[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache `function(study, *hashable)`. Each caller gets its own view of a table; other results are shared.

    A thread that asks for a result in progress waits for it.
    """
    caches: weakref.WeakKeyDictionary[Study, Callable[..., Any]] = weakref.WeakKeyDictionary()

    def compute(reference: weakref.ref[Study], /, *args: Any, **kwargs: Any) -> Any:
        return function(reference(), *args, **kwargs)

    @wraps(function)
    def call_cached(study: Study, *args: Any, **kwargs: Any) -> Any:
        if study not in caches:
            decorate = cached(LRUCache(RESULTS_PER_STUDY), condition=threading.Condition())
            caches.setdefault(study, decorate(partial(compute, weakref.ref(study))))
        result = caches[study](*args, **kwargs)
        return result.copy(deep=False) if isinstance(result, pd.DataFrame | pd.Series) else result

    return cast(Function, call_cached)
