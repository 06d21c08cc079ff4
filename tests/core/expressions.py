"""A runner that also asks the bare expressions for whatever `metrics` is asked for."""

import polars as pl
from polars.testing import assert_frame_equal

import polconf as pcf
from polconf.metrics.registry import request, requests


def expression(name, truth, second, **options):
    """What a user would write for a metric that a query knows as `name`."""
    asked = name if not isinstance(name, str) else request(name)
    function, _, penalty = asked.metric.name.removesuffix(")").partition("(")
    arguments = [penalty] if penalty else [] if asked.argument is None else [asked.argument]
    return getattr(pcf, function)(truth, second, *arguments, **options).alias(asked.column)


def binary_expression(asked, *, truth=None, pred=None, score=None, threshold=None, **options):
    if (favourable := options.pop("favourable", None)) and asked.metric.name == "favourable_rate":
        options["favourable"] = favourable
    if asked.metric.of_scores:
        options.pop("missing_pred", None)
        return expression(asked, truth, score, **options)
    if pred is None:
        threshold = 0.5 if threshold is None and "score_is" not in options else threshold
        return expression(asked, truth, score, threshold=threshold, **options)
    options.pop("score_is", None)
    return expression(asked, truth, pred, **options)


def multiclass_expression(
    asked, *, truth=None, pred=None, scores=None, zero_division=None, **options
):
    if asked.metric.kind in ("ranking", "loss"):
        options.pop("missing_pred", None)
        return expression(asked, truth, scores, **options)
    if asked.metric.kind == "pairs" or pred is None or "labels" not in options:
        return None
    options.pop("score_is", None)
    return expression(asked, truth, pred, zero_division=zero_division, **options)


class CrossChecked:
    def __init__(self, evaluation, data, options, build):
        self._evaluation, self._options, self._build = evaluation, options, build
        self._frame = data if isinstance(data, pl.DataFrame) else pl.DataFrame(data, strict=False)

    def __getattr__(self, name):
        return getattr(self._evaluation, name)

    def metrics(self, names=None, *, by=None, **options):
        result = self._evaluation.metrics(names, by=by, **options)
        roles = self._options | options
        if names in (None, "all") or {"count", "higher_is", "totals", "ci"} & set(roles):
            return result
        if roles.get("score_is") == "confidence" or isinstance(roles.get("scores"), str):
            return result
        built = [self._build(asked, **roles) for asked in requests(names)]
        if wanted := [one for one in built if one is not None]:
            frame = self._frame
            if by is None:
                theirs = frame.select(wanted)
            else:
                keys = [by] if isinstance(by, str) else by
                groups = frame.group_by(pl.selectors.by_name(keys)).agg(wanted)
                ordered = groups.sort(pl.selectors.by_name(keys), nulls_last=True)
                theirs = ordered[:, len(keys) :]
                if "weight" in roles and theirs.height > result.height:
                    return result  # Zero weights removed a segment, which group_by still has.
            assert_frame_equal(theirs, result.select(theirs.columns), rel_tol=1e-9, abs_tol=1e-9)
        return result


class WithExpressions:
    def __init__(self, runner):
        self._runner = runner

    def __getattr__(self, name):
        return getattr(self._runner, name)

    def binary(self, data, **options):
        evaluation = self._runner.binary(data, **options)
        return CrossChecked(evaluation, data, options, binary_expression)

    def multiclass(self, data, **options):
        evaluation = self._runner.multiclass(data, **options)
        return CrossChecked(evaluation, data, options, multiclass_expression)
