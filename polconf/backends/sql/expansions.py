"""Rewrites the steps that SQL has no clause for into ones that it has."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from polconf.backends.sql.dialect import Dialect
from polconf.backends.sql.one_scan import curve_in_one_scan, joined_in_one_scan, without_cells
from polconf.backends.sql.scored import banded, by_rows, merged
from polconf.ir import steps
from polconf.ir.steps import Aggregate, Filter, Join, Scan, Select, Step, Values, derive, keep
from polconf.ir.terms import ROW_NUMBER, Term, cases, col
from polconf.ir.two_stage import TwoStage, unused_name


def lower(root: Step, dialect: Dialect, *, for_people: bool = False, may_vary: bool = True) -> Step:
    """See `statement.to_sql`."""
    is_direct = for_people or not dialect.groups_cells
    shared = _shared_scans(root) if may_vary and dialect.holds_rows else {}

    @cache
    def lowered(step: Step) -> Step:
        if step in shared:
            return shared[step]
        if is_direct and isinstance(step, Aggregate) and (direct := without_cells(step)):
            return lowered(direct)
        if (expanded := _expand(step, dialect, for_people)) is not step:
            return lowered(expanded)
        return with_inputs(step, [*map(lowered, step.inputs)])

    return lowered(root)


def times_read(root: Step, dialect: Dialect) -> Counter[steps.Table]:
    """How often the engine may read each source, if it computes a CTE anew for each use."""
    ordered = lower(root, dialect).walk()
    paths = Counter([ordered[-1]])
    reads: Counter[steps.Table] = Counter()
    for step in reversed(ordered):
        for source in step.inputs:
            paths[source] += paths[step]
        if isinstance(step, Scan):
            reads[step.source] += paths[step]
    return reads


def with_inputs(step: Step, inputs: Sequence[Step]) -> Step:
    match step:
        case _ if tuple(inputs) == step.inputs:
            return step
        case Join():
            return replace(step, left=inputs[0], right=inputs[1])
        case steps.Union():
            return replace(step, parts=inputs)
    assert isinstance(step, steps.Unary)
    return replace(step, input=inputs[0])


def _shared_scans(root: Step) -> dict[Step, Step]:
    """For each of several scans of one source, the same columns from a single scan."""
    scans: dict[steps.Table, list[Scan]] = defaultdict(list)
    for step in root.walk():
        if isinstance(step, Scan):
            scans[step.source].append(step)
    shared: dict[Step, Step] = {}
    for source, several in scans.items():
        names: dict[str, str] = {}
        for ours, theirs in (pair for scan in several for pair in scan.columns.items()):
            names[theirs] = names.get(theirs) or unused_name(ours, set(names.values()))
        single = Scan(source, {ours: theirs for theirs, ours in names.items()})
        for scan in several if len(several) > 1 else ():
            columns = {ours: col(names[theirs]) for ours, theirs in scan.columns.items()}
            shared[scan] = Select(single, columns)
    return shared


def _expand(step: Step, dialect: Dialect, for_people: bool) -> Step:
    ranking = dialect.ranking
    match step:
        case steps.Stack():
            return _stack(step)
        case Aggregate(few=[_, *_]):
            split = TwoStage(step.few)
            over_cells = {name: split(term) for name, term in step.columns.items()}
            cells = Aggregate(step.input, [*step.keys, *step.few], split.parts, "label_cells")
            return Aggregate(cells, step.keys, over_cells, step.title)
        case steps.Top(keys=[_, *_]):
            place = ROW_NUMBER.over(step.keys, step.order)
            numbered = derive(step.input, {"place": place}, "numbered")
            return Select(
                Filter(numbered, col("place") <= step.limit), keep(step.names), step.title
            )
        case Join() if ranking == "rows":
            short = joined_in_one_scan(step, by_rows.auc_and_sums) if for_people else None
            return short or step
        case Join():
            rank = banded.rank_and_sum if ranking == "banded" else merged.rank
            curve = None if dialect.holds_rows else curve_in_one_scan(step)
            return curve or joined_in_one_scan(step, rank) or step
        case steps.Union() if not dialect.holds_rows:
            return curve_in_one_scan(step) or step
        case steps.Sweep() if ranking == "banded":
            return banded.sweep(step)
        case steps.Sweep():
            return by_rows.sweep(step) if ranking == "rows" else merged.sweep(step)
        case steps.Rank() if ranking == "banded":
            return banded.rank(step)
        case steps.Rank():
            return by_rows.rank(step) if ranking == "rows" else merged.rank(step)
        case steps.Placements() if dialect.has_tie_frames:
            return by_rows.place(step, numbers=ranking == "rows")
        case steps.Placements():
            return merged.place(step)
    return step


def _stack(step: steps.Stack) -> Step:
    variants = Values({"variant": range(len(step.variants))}, "variants")

    def column(name: str) -> Term:
        users: dict[Term, list[int]] = defaultdict(list)
        for index, variant in enumerate(step.variants):
            users[variant[name]].append(index)
        *others, last = users
        branches = [(col("variant").is_in(users[term]), term) for term in others]
        return cases(branches, last) if others else last

    repeated = Join(step.input, variants, (), title="repeated")
    return Select(repeated, {name: column(name) for name in step.names}, step.title)
