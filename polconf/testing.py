"""Assertions for pytest and other test runners."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polconf.analyses.gates.rule_files import Rules
    from polconf.api.evaluation import Evaluation


def assert_passes(evaluation: Evaluation[Any], rules: Rules, **options: Any) -> None:
    """Fails, and shows the rows at fault, unless `evaluation.check(rules, **options)` passes.

    Args:
        evaluation: What `pcf.binary`, `pcf.multiclass` or `pcf.multilabel` returns.
        rules: As in `check`.
        options: The keywords of `check`.

    >>> pcf.testing.assert_passes(ev, "recall >= 0.55", by="sex")
    """
    __tracebackhide__ = True
    verdict = evaluation.check(rules, **options)
    if not verdict:
        raise AssertionError(repr(verdict))
