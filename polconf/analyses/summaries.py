"""Summaries to save: counts and sums on a fixed grid of scores, and what opens them again."""

from __future__ import annotations

import polars as pl

from polconf.analyses import Predictions
from polconf.charts import dots
from polconf.charts.figure import Figure
from polconf.charts.parts import Result
from polconf.engines.base import Engine
from polconf.errors import UsageError, method, option
from polconf.ir.plan import Output, Plan, double, integer
from polconf.ir.steps import Aggregate, Scan, Step, Table, Top, derive, keep
from polconf.ir.terms import TRUE, Term, cases, col, largest, lit, smallest, unsigned_zero, when
from polconf.metrics.record import ANSWERED
from polconf.metrics.registry import request
from polconf.queries.query import Display, Query
from polconf.tasks.binary import SCORE, BinaryTask
from polconf.tasks.grid import with_cell
from polconf.tasks.made_from import MADE_FROM, MadeFrom, is_saved_summary
from polconf.tasks.reduce import reduce_rows
from polconf.tasks.saved_summary import SUMMED_LOSSES, saved_task
from polconf.tasks.segments import Segments
from polconf.tasks.task import PRED, TRUTH, Task

_MOST_ORIGINS_READ = 10


def _on_grid(task: BinaryTask, rows: Step) -> tuple[Step, dict[str, Term]]:
    """The rows with their `cell`, and what is summed of their scores."""
    # NaN becomes null, which no aggregate sees.
    of_scores = (name for name in rows.names if name in ("score", "flagged"))
    masked = {name: when(task.has("score"), col(name)) for name in of_scores}
    rows = with_cell(derive(rows, masked), SCORE)
    if not task.has_probabilities:
        return rows, {}
    # PostgreSQL raises where a square overflows or underflows.
    safe = (
        SCORE
        if task.score_is == "logit"
        else cases([(SCORE < 1e-100, 0.0), (SCORE > 1.0, 1.0)], SCORE)
    )
    rows = derive(rows, {"probability": task.probability(task.oriented(safe))})
    meanings = {"y": when(task.actual, 1.0, 0.0), "p": col("probability")}
    losses = {name: request(name).term.substitute(meanings) for name in SUMMED_LOSSES}
    sums = {f"{name}_sum": task.weigh(col(name), TRUE) for name in ("probability", *losses)}
    return derive(rows, losses, "losses"), sums


def summary(data: Predictions[Task], segments: Segments) -> Query:
    task = data.task
    if task.clustered:
        raise UsageError(
            f"A summary holds no id, so its intervals could not allow for {option('cluster')}. "
            "Drop that, and take intervals from the rows."
        )
    if segments.overlap:
        raise UsageError(
            "Rolling windows and tags share rows, so their summaries would not add up. Make a "
            f"column for each tag, and give {option('period')} when the summaries are read."
        )
    if task.is_binned:
        raise UsageError("These are summaries already. Keep their files, and open them together.")
    sums: dict[str, Term] = {}
    if task.has_mass:
        sums["weight"] = task.mass()
    if task.weighted:
        sums["squared_weight"] = task.mass(TRUE, "squares")
    rows, ends = task.rows(segments), {}
    if isinstance(task, BinaryTask) and task.has_scores:
        rows, of_scores = _on_grid(task, rows)
        sums, ends = sums | of_scores, {"min_score": smallest(SCORE), "max_score": largest(SCORE)}
    aggregates = {f"saved_{name}": term for name, term in ({"n": task.n()} | sums | ends).items()}
    checks = task.checks_for(task.roles | ANSWERED if task.can_predict else task.roles)
    cells = [
        name for name in (*task.cell_columns, "cell") if name in rows.names and name != "has_score"
    ]
    step = reduce_rows(task, rows, segments, aggregates, checks, by=keep(cells), cell_columns=cells)
    keys = [task.label_output("truth", TRUTH)]
    if "pred" in cells:
        keys.append(task.label_output("pred", PRED))
    elif "flagged" in cells:
        keys.append(Output("pred", col("flagged"), pl.Boolean()))
    if ends:
        keys.append(integer("cell"))
    weighed = task.has("weight")
    values = [
        integer("n", col("saved_n")),
        *(double(name, when(weighed, col(f"saved_{name}"))) for name in sums),
        *(double(name, unsigned_zero(col(f"saved_{name}"))) for name in ends),
        Output(MADE_FROM, lit(MadeFrom.of(task, segments.by).text), pl.String()),
    ]
    order = [*segments.order, *map(col, cells)]
    plan = Plan(step, [*segments.outputs, *keys], values, order, task.faults(*checks))
    return data.query(Display("summary", segments.columns, _chart), plan)


def _chart(result: Result) -> Figure:
    rows, n = result.frame, pl.col("n").sum()
    sizes = rows.group_by(result.keys, maintain_order=True).agg(n) if result.by else rows.select(n)
    return dots.values(Result(sizes.rename({"n": "rows"}), result.by), "Rows")


def open_summary(source: Table, engine: Engine) -> Predictions[Task]:
    if not is_saved_summary(source):
        raise UsageError(
            f"This is no saved summary: it has no column {MADE_FROM!r} or 'n'. "
            f"Make one with {method('summary')}."
        )
    origins = Aggregate(Scan(source, {MADE_FROM: source.resolve(MADE_FROM)}), [MADE_FROM], {})
    texts = engine.run(Top(origins, (), [col(MADE_FROM)], _MOST_ORIGINS_READ)).to_series()
    made = MadeFrom.read(texts.cast(pl.String).sort().to_list())
    return Predictions(saved_task(source, made, dict(made.settings)), engine)
