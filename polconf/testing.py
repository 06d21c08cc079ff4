"""Assertions for pytest and other test runners."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polconf.api.monitoring import Monitoring
    from polconf.quality.gates.gate import Rules


def assert_passes(evaluation: Monitoring, rules: Rules, **options: Any) -> None:
    """Fails, and shows the rows at fault, unless `evaluation.check(rules, **options)` passes."""
    __tracebackhide__ = True
    verdict = evaluation.check(rules, **options)
    if not verdict:
        raise AssertionError(repr(verdict))
