"""Caching results for as long as their study lives."""

import weakref
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any, cast

import pandas as pd

from taskonomy_core.study import Study

RESULTS_PER_STUDY = 256


def cache_per_study[Function: Callable[..., Any]](function: Function) -> Function:
    """Cache `function(study, *hashable)`. Each caller gets its own view of a table; other results are shared."""
    caches: weakref.WeakKeyDictionary[Study, Callable[..., Any]] = weakref.WeakKeyDictionary()

    def compute(reference: weakref.ref[Study], /, *args: Any, **kwargs: Any) -> Any:
        return function(reference(), *args, **kwargs)

    @wraps(function)
    def call_cached(study: Study, *args: Any, **kwargs: Any) -> Any:
        if study not in caches:
            caches[study] = lru_cache(RESULTS_PER_STUDY)(partial(compute, weakref.ref(study)))
        result = caches[study](*args, **kwargs)
        return result.copy(deep=False) if isinstance(result, pd.DataFrame | pd.Series) else result

    return cast(Function, call_cached)
