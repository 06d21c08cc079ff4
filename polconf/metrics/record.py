"""What is known of a metric."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from polconf.ir.terms import Term

# count:   tp, fp, fn or tn itself.
# rate:    a formula over those four.
# ranking: sums and maxima over the positive rows, of the fields of `steps.Rank`.
# loss:    the mean of a formula over each row's truth `y` and probability `p`, or a formula over
#          sums of such.
# pairs:   the mean of a ranking formula over all ordered pairs of classes.
# sets:    a formula over the label sets of a multilabel task.
Kind = Literal["count", "rate", "ranking", "loss", "pairs", "sets"]
Direction = Literal["higher", "lower"]
Role = Literal["truth", "pred", "score"]
Roles = frozenset[Role]
"""The columns that a row must have for a metric to use it. It needs its weight too."""

LABELLED: Roles = frozenset({"truth"})
HAS_SCORE: Roles = frozenset({"score"})
ANSWERED: Roles = frozenset({"pred"})
CLASSIFIED: Roles = frozenset({"truth", "pred"})
SCORED: Roles = frozenset({"truth", "score"})

COUNTS = ("tp", "fp", "fn", "tn")


def outcomes(actual: Term, predicted: Term) -> dict[str, Term]:
    """Where a row is in each of the `COUNTS`."""
    cells = (actual & predicted, ~actual & predicted, actual & ~predicted, ~actual & ~predicted)
    return dict(zip(COUNTS, cells, strict=True))


@dataclass(frozen=True)
class Parameter:
    name: str
    example: float
    accepts: Callable[[float], bool]
    requirement: str
    optional: bool = False


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    kind: Kind
    formula: str | None
    """For a binary task, or one class against the rest. None: only for several classes."""
    description: str
    null_when: str = "never"
    better: Direction | None = "higher"
    bounds: tuple[float, float] = (0.0, 1.0)
    aliases: tuple[str, ...] = ()
    multiclass: str | None = None
    """The true multiclass form. Without one, the classes' values are averaged."""
    where: Mapping[str, str] = field(default_factory=dict)
    """Names that the formulas use for their own parts."""
    parameter: Parameter | None = None
    needs_only: Roles | None = None
    """For a metric that is the same whatever the truth, or whatever the prediction."""
    statistic: Literal["share of rows", "auc", "area", "maximum"] | None = None
    """What kind of figure it is, where that decides how its interval and its test are found."""
    needs_probabilities: bool = False
    needs_order: bool = False
    zero_without_positives: bool = False
    """For a ranking metric, which is otherwise null where there is no positive to sum over."""
    binned: bool = False
    """Losses cancel within each of `parameter` equal bins of probability, but not between them."""

    @property
    def of_scores(self) -> bool:
        return self.kind in ("ranking", "loss", "pairs")

    @property
    def roles(self) -> Roles:
        return self.needs_only or (SCORED if self.of_scores else CLASSIFIED)

    @property
    def worst(self) -> float | None:
        if self.better is None:
            return None
        return self.bounds[0] if self.better == "higher" else self.bounds[1]

    @property
    def example(self) -> str:
        """A way to ask for this metric."""
        if self.parameter is None or self.parameter.optional:
            return self.name
        return f"{self.name}({self.parameter.example:g})"
