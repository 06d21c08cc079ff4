"""Confidence intervals: how sure to be, and the closed forms that run in every engine."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, Literal, get_args

from polconf.errors import Limit, UsageError, option, require_choice, require_whole

Method = Literal["auto", "linear", "bootstrap"]
FEWEST_RESAMPLES = 100
RESAMPLES = Limit(100_000, "resamples", "Ask for fewer.")


@dataclass(frozen=True)
class Confidence:
    level: float
    ci_method: Method = "auto"
    resamples: int = 1_000
    seed: int = 0

    def __post_init__(self) -> None:
        if not isinstance(self.level, Real) or not 0.5 <= self.level <= 0.999999:
            raise UsageError(
                f"ci is a level from 0.5 to 0.999999, such as 0.95, not {self.level!r}."
            )
        object.__setattr__(self, "level", float(self.level))
        require_choice("ci_method", self.ci_method, get_args(Method))
        require_whole("resamples", self.resamples, FEWEST_RESAMPLES, RESAMPLES.most)
        require_whole("seed", self.seed, 0, 2**63 - 1)

    @classmethod
    def of(cls, level: float, **resampling: Any) -> Confidence:
        """An option that is None takes its default."""
        return cls(
            level, **{name: value for name, value in resampling.items() if value is not None}
        )

    @classmethod
    def if_asked(cls, level: float | None, **resampling: Any) -> Confidence | None:
        if level is not None:
            return cls.of(level, **resampling)
        for name, value in resampling.items():
            if value is not None:
                raise UsageError(f"{option(name)} is for intervals. Add {option('ci', 0.95)}.")
        return None

    @property
    def tail(self) -> float:
        return (1.0 - self.level) / 2.0

    @cached_property
    def z(self) -> float:
        from statistics import NormalDist

        return -NormalDist().inv_cdf(self.tail)

    def require_resolution(self) -> None:
        """The ends of a bootstrap interval must lie among the resamples, not beyond them."""
        needed = round(2.0 / self.tail)
        if self.resamples < needed:
            raise UsageError(
                f"A bootstrap interval at {option('ci', self.level)} needs {needed:,} resamples, "
                f"not {self.resamples:,}. Raise {option('resamples')}, up to {RESAMPLES.most:,}, "
                "or lower the level."
            )
