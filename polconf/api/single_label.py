"""What evaluations offer where each row has one label. `ev` is as in `evaluation`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING

from polconf.analyses.intervals import Confidence
from polconf.api.evaluation import Evaluation, TaskT
from polconf.api.keywords import checks_keywords
from polconf.queries.query import Query
from polconf.tasks.segments import By

if TYPE_CHECKING:
    from polconf.analyses.confusion import Cells, Normalize


class SingleLabel(Evaluation[TaskT], ABC):
    @abstractmethod
    def _cells(self, by: By) -> Cells: ...

    @checks_keywords
    def confusion(self, *, by: By = None, normalize: Normalize = None) -> Query:
        """A row for each non-empty cell. Rows that are left out are cells with a null label.

        Args:
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            normalize: Shares of each "truth", of each "pred" or of "all" rows of the segment.

        >>> ev.confusion().collect().columns
        ['truth', 'pred', 'count']
        """
        from polconf.analyses.confusion import confusion

        return confusion(self.predictions, self._cells(by), normalize)

    @checks_keywords
    def summary(self, *, by: By = None) -> Query:
        """Counts and sums on a fixed grid of scores, to save and open with `pcf.from_summary`.

        It takes one scan and no sort, and holds no row and no id. Of several classes it keeps
        the predictions, and no scores.

        Args:
            by: The finest segments that will be asked for: columns, `pcf.bins` or `pcf.window`.

        >>> ev.summary(by="sex").collect()["n"].sum()
        32561
        """
        from polconf.analyses.summaries import summary

        return summary(self.predictions, self.predictions.segments(by))

    @checks_keywords
    def top_confusions(self, k: int = 10, *, by: By = None) -> Query:
        """The commonest mistakes of each segment, by weight where there is one.

        Args:
            k: How many.
            by: The segments: columns, `pcf.bins` or `pcf.window`.

        >>> ev.top_confusions(1).collect().select("truth", "pred").row(0)
        (1, 0)
        """
        from polconf.analyses.confusion import top_confusions

        return top_confusions(self.predictions, self._cells(by), k)

    @checks_keywords
    def errors(self, k: int = 10, *, by: By = None, columns: str | Iterable[str] = ()) -> Query:
        """The rows of the mistakes that the model was surest of, with its `confidence` in each.

        That is the probability of what it predicted or, for other scores, their distance from the
        threshold.

        Args:
            k: How many for each segment.
            by: The segments: columns, `pcf.bins` or `pcf.window`.
            columns: More columns to show, such as an id or the model's input.

        >>> ev.errors(3, columns="age").collect().columns
        ['age', 'truth', 'pred', 'score', 'confidence']
        """
        from polconf.analyses.mistakes import surest_mistakes

        shown = [columns] if isinstance(columns, str) else list(columns or ())
        return surest_mistakes(self.predictions, self.predictions.segments(by), k, shown)

    @checks_keywords
    def slices(
        self,
        features: By,
        metric: str = "error_rate",
        *,
        depth: int = 2,
        min_n: int = 30,
        by: By = None,
        bins: int = 5,
        fdr: float = 0.05,
        k: int = 20,
        ci: float = 0.95,
    ) -> Query:
        """The values of the features, and their intersections, where a rate is worst.

        Args:
            features: The columns to search, or `pcf.bins` of them.
            metric: One rate that has a worse direction.
            depth: How many features one slice may combine.
            min_n: The fewest rows in a slice.
            by: Segments, each of which is searched apart.
            bins: Into how many bins of about equal size a numeric feature is cut.
            fdr: The share of false discoveries to allow.
            k: How many slices to report for each segment, worst first.
            ci: The level of the intervals.

        >>> ev.slices("sex").collect()["slice"].to_list()
        ['sex = Male']
        """
        from polconf.analyses.slices import Slices, SliceSearch

        search = SliceSearch(depth, min_n, bins, fdr, k)
        return Slices(self.predictions, features, metric, by, search, Confidence(ci))
