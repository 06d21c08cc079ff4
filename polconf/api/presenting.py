"""How an evaluation is shown: in a notebook, and as a report."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from polconf.api.monitoring import Monitoring
from polconf.engines.base import columns_read
from polconf.errors import UsageError, require_whole
from polconf.outputs import write_whole
from polconf.plans.segments import By, Segments, as_keys
from polconf.plans.tasks.binary import BinaryTask
from polconf.plans.tasks.multiclass import MulticlassTask
from polconf.plans.tasks.task import Task
from polconf.queries import notebook

if TYPE_CHECKING:
    from polconf.quality.gates.gate import Rules
    from polconf.quality.gates.verdict import Verdict


class Presenting(Monitoring):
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
            by: The segments to compare.
            rules: What `check` takes, to be checked for each segment, or a result of `check`.
            metrics: The metrics of the headline and of the segments.
            id: The column that the audit searches for duplicates.
            hide_below: Segments of fewer rows are counted but never named.
        """
        from polconf import __version__
        from polconf.charts.extra import require_extra
        from polconf.quality.gates.verdict import Verdict
        from polconf.report import render
        from polconf.report.study import Study

        require_extra()
        if not isinstance(self.task, BinaryTask | MulticlassTask):
            raise UsageError("A report is for binary and multiclass tasks. Use per_class().plot().")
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

    def _repr_html_(self) -> str:
        task = self.task
        columns = [
            (role.removeprefix("raw_"), name, task.source.dtype(name))
            for role, name in task.reads.items()
        ]
        read = columns_read(task.rows(Segments(task.source, None)))
        sources = " and ".join(source.description for source in read)
        methods = (name for name in dir(type(self)) if not name.startswith("_"))
        return notebook.card_html(
            f"polconf {type(self).__name__}",
            f"of {sources}, on {self.engine.name}.",
            notebook.table_html(("role", "column", "type"), columns),
            methods,
        )


def require_apart(path: Path, task: Task) -> None:
    files = map(Path, task.source.files)
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise UsageError(f"{str(path)!r} is an input. Write the result to another file.")
