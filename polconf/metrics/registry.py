"""Finds a metric by the name it was asked for, and keeps the rates that users define."""

from __future__ import annotations

import keyword
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from polconf.errors import UsageError, listing, unknown
from polconf.ir.terms import AGGREGATES, Term, col, lit
from polconf.metrics.formula import parse
from polconf.metrics.rates import RATES
from polconf.metrics.record import COUNTS, Metric, Roles
from polconf.metrics.scores import SCORE_METRICS

BUILT_IN = (*RATES, *SCORE_METRICS)
_BY_NAME = {name: metric for metric in BUILT_IN for name in (metric.name, *metric.aliases)}
_defined: dict[str, Metric] = {}

_CALL = re.compile(r"(\w+)\(([^()]*)\)")
_RESERVED = {"all", "n", "n_missing", "label", "support", "threshold", "scope"}
# What other libraries call a metric, where the nearest name by spelling is a different metric.
_ELSEWHERE = {
    r"auc|auroc|(roc|auc)_?(auc|roc)(_score|_ovr)?|c_stat\w*": "roc_auc",
    r"ap|aupr|auprc|(pr|auc)_?(auc|pr)|avg_prec\w*": "average_precision",
    r"top_?(?:k_?)?(?P<argument>\d+)(_?acc\w*)?|acc\w*@(?P<at>\d+)": "top_k_accuracy",
    r"f_?(?P<argument>2|0\.5)(_score)?": "fbeta",
    r"(neg_)?log_?loss|(binary_|categorical_)?cross_?entropy|nll": "log_loss",
    r"matthews\w*": "mcc",
    r"iou": "jaccard",
    r"dice": "f1",
}


@dataclass(frozen=True)
class Request:
    """A metric as it was asked for: under an alias perhaps, and with its argument."""

    metric: Metric
    column: str
    argument: float | None = None

    @cached_property
    def term(self) -> Term:
        assert self.metric.formula is not None
        return self._read(self.metric.formula)

    @cached_property
    def multiclass_term(self) -> Term:
        assert self.metric.multiclass is not None
        return self._read(self.metric.multiclass)

    @property
    def roles(self) -> Roles:
        return self.metric.roles

    @property
    def slot(self) -> str:
        """The metric's column inside a plan, where `precision` would be a reserved word."""
        return f"value_{self.column}"

    def _read(self, formula: str) -> Term:
        return parse(formula, self._meaning)

    def _meaning(self, name: str) -> Term:
        metric = self.metric
        if name in metric.where:
            return self._read(metric.where[name])
        if metric.parameter is not None and name == metric.parameter.name:
            return lit(self.argument)
        if name in _BY_NAME and name not in COUNTS:
            return request(name).term
        return col(name)


def request(text: str) -> Request:
    """The request that `recall`, `PPV` or `fbeta(0.5)` stands for."""
    if not isinstance(text, str):
        raise UsageError(f"A metric is asked for by name, such as 'recall', not {text!r}.")
    return _request(text.replace(" ", "").lower())


@lru_cache(maxsize=1024)
def _request(text: str) -> Request:
    known = _BY_NAME | _defined
    call = _CALL.fullmatch(text)
    name, argument = (text, None) if text in known or call is None else call.groups()
    if name not in known:
        if meant := known_elsewhere(text):
            raise UsageError(f"There is no metric {text!r}. Did you mean {meant!r}?")
        raise unknown("metric", text, known)
    metric, parameter = known[name], known[name].parameter
    column = re.sub(r"\W", "_", text.removesuffix(")"), flags=re.ASCII)
    if parameter is None:
        if argument is not None:
            raise unknown("metric", text, known)
        return Request(metric, column)
    if argument is None and parameter.optional:
        return Request(metric, column, float(parameter.example))
    try:
        number = float(argument or "")
    except ValueError:
        number = None
    if number is None or not parameter.accepts(number):
        raise UsageError(
            f"{text!r} needs {parameter.name}, {parameter.requirement}. "
            f"Write it like '{name}({parameter.example:g})'."
        )
    return Request(metric, column, number)


def known_elsewhere(name: str) -> str | None:
    """polconf's name for a metric that other libraries know as `name`."""
    for pattern, meant in _ELSEWHERE.items():
        if found := re.fullmatch(pattern, name.replace("-", "_")):
            argument = next(filter(None, found.groupdict().values()), None)
            return f"{meant}({argument})" if argument else meant
    return None


def requests(names: str | Iterable[str]) -> list[Request]:
    """The distinct requests in a list of names, or in one string with commas."""
    texts = names.split(",") if isinstance(names, str) else names
    found = {asked.column: asked for asked in map(request, texts)}
    if not found:
        raise UsageError("The list of metrics is empty. Name one, or leave the list out.")
    return list(found.values())


def define(metric: Metric) -> None:
    """Makes a user's rate known by its name, in place of any earlier one of that name."""
    name = metric.name
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,49}", name) or keyword.iskeyword(name):
        raise UsageError(f"{name!r} cannot name a rate. Use lower-case letters, digits and '_'.")
    if name in _BY_NAME or name in _RESERVED:
        raise UsageError(f"polconf already uses the name {name!r}. Choose another.")
    term = Request(metric, name).term
    strangers = sorted(term.columns() - set(COUNTS))
    if (
        strangers
        or not term.columns()
        or any(p.op in {*AGGREGATES, "running", "variance_sum"} for p in term.walk())
    ):
        found = f", not {listing(strangers)}" if strangers else ""
        raise UsageError(f"A rate is a formula over tp, fp, fn, tn and built-in rates{found}.")
    _defined[name] = metric
    _request.cache_clear()
