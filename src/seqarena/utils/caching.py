"""Results kept on an instance, so that they are freed with it, as those of `functools.cache` are not."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[[Any, Any], Any])


def cached_method(method: Method) -> Method:
    """As `cached_property`, for a method of one argument."""

    @wraps(method)
    def cached(self: Any, key: Any) -> Any:
        results = vars(self).setdefault(method.__qualname__, {})
        if key not in results:
            results[key] = method(self, key)
        return results[key]

    return cast(Method, cached)
