"""Names the nearest keyword to a mistyped one, which Python does only from 3.13."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ParamSpec, TypeVar, cast

from polconf.errors import UsageError, unknown
from polconf.queries.query import Query
from polconf.sources.derived import with_names

P = ParamSpec("P")
R = TypeVar("R")
# Keywords of other libraries, or of other calls, that no spelling is near to.
_MEANT = {
    "y_true": "Name the column with truth=.",
    "y_pred": "Name the column with pred=.",
    "y_score": "Name the column with score=.",
    "pos_label": "Use positive=.",
    "sample_weight": "Name the column with weight=.",
    "sensitive_features": "Name the columns with by=.",
    "by": "Give it to a method, as in metrics(by=...).",
}


def checks_keywords(function: Callable[P, R]) -> Callable[P, R]:
    """It also names the expressions among the arguments, and tells a query what call made it."""
    code = function.__code__
    known = [
        n for n in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount] if n != "self"
    ]

    # The functions that return an expression take expressions as they are.
    takes_columns = code.co_varnames[:1] in (("source",), ("self",), ("column",))

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        for name in keywords:
            if name in _MEANT and name not in known:
                raise UsageError(f"There is no option {name!r}. {_MEANT[name]}")
            if name not in known:
                raise unknown("option", name, known)
        if takes_columns:
            named: Any = {name: with_names(value) for name, value in keywords.items()}
            result = cast(Any, function)(*map(with_names, arguments), **named)
        else:
            result = function(*arguments, **keywords)
        if isinstance(result, Query):
            result.call = partial(checked, *arguments, **keywords)
        return cast(R, result)

    return checked
