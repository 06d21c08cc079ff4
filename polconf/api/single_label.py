"""What evaluations offer where each row has one label. `ev` is as in `evaluation`."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polconf.analyses.intervals import Confidence
from polconf.api.evaluation import Evaluation, TaskT
from polconf.api.keywords import checks_keywords
from polconf.errors import UsageError, require_whole
from polconf.outputs import write_whole
from polconf.queries.query import Query
from polconf.tasks.segments import By, as_keys
from polconf.tasks.task import Task

if TYPE_CHECKING:
    from polconf.analyses.confusion import Cells, Normalize
    from polconf.analyses.gates.rule_files import Rules
    from polconf.analyses.gates.verdict import Verdict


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

    @checks_keywords
    def report(
        self,
        path: str | os.PathLike[str],
        *,
        by: By = None,
        rules: Rules | Verdict | None = None,
        metrics: str | Iterable[str] | None = None,
        title: str = "Classifier report",
        id: str | Sequence[str] | None = None,
        ci: float = 0.95,
        hide_below: int = 2,
    ) -> Path:
        """Writes one HTML page that works offline and holds no row of the data. Runs at once.

        Args:
            path: The file to write.
            by: The segments to compare.
            rules: What `check` takes, to be checked for each segment, or a result of `check`.
            metrics: The metrics of the headline and of the segments.
            title: The page's heading.
            id: The column that the audit searches for duplicates.
            ci: The level of the intervals.
            hide_below: Segments of fewer rows are counted but never named.

        >>> ev.report("report.html", by="sex", rules="recall >= 0.55").name
        'report.html'
        """
        from polconf import __version__
        from polconf.analyses.gates.verdict import Verdict
        from polconf.charts import require_extra
        from polconf.report import render
        from polconf.report.study import Study

        require_extra()
        require_whole("hide_below", hide_below, 0, 2**62)
        require_apart(Path(path), self.task)
        if Path(path).suffix.lower() not in (".html", ".htm", ""):
            raise UsageError(
                f"A report is HTML, so {Path(path).name!r} would not open. "
                "End the name in .html; for a PDF, print that page from a browser."
            )
        keys, gate = as_keys(by), rules
        if gate is not None and not isinstance(gate, Verdict):
            gate = self.check(gate, by=keys or None, id=id)
        study = Study(self, keys, ci, int(hide_below))
        names = metrics if metrics is None or isinstance(metrics, str) else list(metrics)
        write_whole(path, render(study, title, names, id, gate, __version__))
        return Path(path)


def require_apart(path: Path, task: Task) -> None:
    files = map(Path, task.source.files)
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise UsageError(f"{str(path)!r} is an input. Write the result to another file.")
