"""The influence values of ranking metrics. DeLong's placements are those of the AUC."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from polconf.analyses.intervals.influence import (
    SHARE,
    Influences,
    Part,
    Tasks,
    influence_of,
    sign_of,
    used_rows,
    with_totals,
)
from polconf.ir.derivatives import ONE, ZERO, derivative, product, sum_of
from polconf.ir.rank_sums import RANK_FIELDS
from polconf.ir.steps import (
    Aggregate,
    Filter,
    Join,
    Placements,
    Select,
    Stack,
    Step,
    Sweep,
    derive,
    keep,
)
from polconf.ir.terms import (
    AGGREGATES,
    FALSE,
    ROW_NUMBER,
    TRUE,
    Term,
    add_up,
    coalesce,
    col,
    count,
    hoist,
    largest,
    lit,
    prefixed,
    running,
    smallest,
    total,
    when,
)
from polconf.metrics.registry import Request, request
from polconf.tasks.class_scores import ScoredClasses
from polconf.tasks.segments import Segments
from polconf.tasks.summary import Averaging
from polconf.tasks.task import CLUSTER, MASS, OTHER, Task

AUC, AVERAGE_PRECISION = request("roc_auc"), request("average_precision")
TILT = 2.0**-20
"""Times recall, added to what is maximised: of equal peaks the one with most recall counts."""
_ACTUAL, _SCORE, _ROW, _ROWS = map(col, ("actual", "score", "row_id", "unit_rows"))
_POSITIVES, _NEGATIVES = col("positives"), col("negatives")
_SIDES = {"pos": _ACTUAL, "neg": ~_ACTUAL}


def from_auc(asked: Request, auc: Term) -> Term:
    """roc_auc or gini, given the AUC."""
    return asked.term.rewrite(lambda part: auc if part == AUC.term else None)


def is_linear(asked: Request) -> bool:
    """Whether a metric of ranks has influence values that are worth going by.

    One that is read off at a threshold moves with that threshold, by a density that is not known.
    """
    return asked.metric.kind == "pairs" or asked.metric.statistic is not None


def _term(asked: Request) -> Term:
    return asked.multiclass_term if asked.metric.kind == "pairs" else asked.term


def _rows(task: Task, segments: Segments, asked: Request, *, ids: bool) -> tuple[Step, list[str]]:
    """The rows, and the columns that a unit needs of them."""
    columns = {_ROWS.value: task.row_measure("rows")}
    if task.clustered:
        columns[CLUSTER.value] = CLUSTER
    else:
        mass = task.row_measure("mass")
        columns[SHARE.value] = task.row_measure("squares") / mass / mass if task.has_mass else ONE
    if ids:
        # Any order will do, but Spark and Snowflake want one.
        columns[_ROW.value] = ROW_NUMBER.over((), [task.has("score")])
    return derive(used_rows(task, segments, asked.roles), columns, "units"), list(columns)


def _mass(rows: Step) -> Term:
    return MASS.cast("double") if "mass" in rows.names else ONE


def _by_unit(rows: Step, keys: Sequence[str], sums: Mapping[str, tuple[Term, Term]]) -> Step:
    """Sums each value, where its condition holds, over the rows that belong to one unit."""
    totals = {
        name: count(where).cast("double") if value == ONE else total(value, where)
        for name, (value, where) in sums.items()
    }
    if CLUSTER.value in rows.names:
        return derive(Aggregate(rows, [*keys, CLUSTER.value], totals, "units"), {SHARE.value: ONE})
    if _ROW.value in rows.names:
        return Aggregate(rows, [*keys, _ROW.value], totals | {SHARE.value: largest(SHARE)}, "units")
    alone = {name: when(where, value, 0.0) for name, (value, where) in sums.items()}
    return Select(rows, keep([*keys, SHARE.value]) | alone, "units")


def _class_sizes(task: Task, rows: Step) -> dict[str, tuple[Term, Term]]:
    sizes = {f"{side}_mass": (_mass(rows), among) for side, among in _SIDES.items()}
    if task.weighted:
        sizes |= {f"{side}_rows": (_ROWS, among) for side, among in _SIDES.items()}
    return sizes


def _part(task: Task, side: str, influence: Term) -> Part:
    mass = col(f"{side}_mass")
    return Part(influence, mass, col(f"{side}_rows") if task.weighted else mass)


def _of_aucs(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], *, per_class: bool
) -> Influences:
    """Of one class against the rest. Placements need no join, which makes this much faster."""
    task = tasks[""]
    rows, carry = _rows(task, segments, asked[0], ids=False)
    carry = carry if task.weighted else carry[1:]
    if OTHER in tasks:
        theirs = prefixed(tasks[OTHER].columns_read_by(AUC.metric)["score"], OTHER)
        rows, carry = derive(rows, {f"{OTHER}score": theirs}), [*carry, f"{OTHER}score"]
    scored, keys = task.ranked_rows(rows, segments, per_class=per_class, carry=carry)
    placed = Placements(scored, keys, [f"{prefix}score" for prefix in tasks])
    above = product(_mass(placed), _SCORE - col(f"{OTHER}score") if OTHER in tasks else _SCORE)
    sums = _class_sizes(task, placed) | {f"{s}_above": (above, _SIDES[s]) for s in _SIDES}
    summed = ("pos_mass", "neg_mass", "pos_above", "neg_above")
    step = with_totals(
        _by_unit(placed, keys, sums), keys, {f"all_{name}": total(col(name)) for name in summed}
    )

    def influence(side: str, rivals: str) -> Term:
        mass, whole = col(f"{side}_mass"), col(f"all_{side}_mass")
        excess = col(f"{side}_above") - mass * (col(f"all_{side}_above") / whole)
        return excess / whole / col(f"all_{rivals}_mass")

    # A positive gains where fewer negatives are above it, a negative where more positives are.
    columns = {"pos_influence": -influence("pos", "neg"), "neg_influence": influence("neg", "pos")}
    scales = {one: derivative(from_auc(one, col("auc")), "auc") for one in asked}
    parts = {
        one: [_part(task, side, product(scale, col(f"{side}_influence"))) for side in _SIDES]
        for one, scale in scales.items()
    }
    return Influences(derive(step, columns, "influences", reused=True), keys, parts)


def _by_score(scored: Step, keys: Sequence[str], asked: Sequence[Request]) -> Step:
    """For each distinct score, each metric's slope on a positive's mass there, and a negative's.

    A row adds to `tp` or `fp` at its own score and at all lower ones, so it gathers their slopes.
    """
    read = keep([*keys, "score", "actual", *(["mass"] if "mass" in scored.names else [])])
    tp, pos = col("tp"), col("pos")
    swept = Sweep(Select(scored, read, "scored_rows"), keys)
    step = derive(swept, RANK_FIELDS, "fields", reused=True)
    wholes = {largest(whole): whole for whole in (_POSITIVES, _NEGATIVES)}
    terms = {one.slot: _term(one).rewrite(wholes.get) for one in asked}
    parts, formulas = hoist(terms, AGGREGATES, "part")
    counted = dict.fromkeys(parts, pos > 0.0)
    peaks = {n: part.args[0] for n, part in parts.items() if part.op == "max"}
    tilted = {
        f"tilted_{n}": when(pos > 0.0, t + TILT * (tp / _POSITIVES)) for n, t in peaks.items()
    }
    step = derive(step, tilted, "tilted", reused=True)
    step = with_totals(step, keys, {f"peak_{n}": largest(col(f"tilted_{n}")) for n in peaks})
    counted |= {n: col(f"tilted_{n}").eq(col(f"peak_{n}")) for n in peaks}
    step = with_totals(step, keys, {n: total(p.args[0], counted[n]) for n, p in parts.items()})
    outer = {f"{n}_on_{slot}": derivative(f, n) for slot, f in formulas.items() for n in parts}
    step = derive(step, formulas | {n: t for n, t in outer.items() if t != ZERO}, "values")

    def slope(slot: str, field: str) -> Term:
        inner = {n: derivative(part.args[0], field) for n, part in parts.items()}
        return sum_of(
            when(counted[n], coalesce(col(f"{n}_on_{slot}") * d, 0.0), 0.0)
            for n, d in inner.items()
            if ZERO not in (d, outer[f"{n}_on_{slot}"])
        )

    local, gathered = {}, {}
    for slot, formula in formulas.items():
        for side, reached, whole in (("pos", "tp", "positives"), ("neg", "fp", "negatives")):
            name, above = f"{side}_on_{slot}", slope(slot, f"{reached}_above")
            own = [slope(slot, "mass")] if side == "pos" else []
            local[f"lower_{name}"] = sum_of([slope(slot, reached), above])
            local[f"whole_{name}"] = slope(slot, whole)
            local[f"own_{name}"] = sum_of([*own, derivative(formula, whole)]) - above
            gathered[name] = (
                col(f"own_{name}")
                + running(col(f"lower_{name}")).over(keys, [_SCORE])
                + total(col(f"whole_{name}")).over(keys)
            )
    return derive(derive(step, local, "slopes", reused=True), gathered, "gathered_slopes")


def _averaged(slopes: Step, keys: Sequence[str], asked: Sequence[Request], weighted: bool) -> Step:
    """Turns the slopes of each class's value into those of the mean over a key's classes."""
    weight = col("pos") if weighted else col("pos") / _POSITIVES
    sums, columns = {}, {}
    for one in asked:
        value, classes = col(one.slot), col(f"classes_of_{one.slot}")
        sums[classes.value] = total(weight, value.not_null())
        sums[f"sum_of_{one.slot}"] = total(weight * value, value.not_null())
        for side in _SIDES:
            slope = col(f"{side}_on_{one.slot}") * (_POSITIVES if weighted else ONE)
            if weighted and side == "pos":
                slope += value - col(f"sum_of_{one.slot}") / classes
            columns[f"{side}_on_{one.slot}"] = when(value.not_null(), slope / classes, 0.0)
    sums["rarest_share"] = smallest(_POSITIVES / (_POSITIVES + _NEGATIVES), _POSITIVES > 0.0)
    return derive(with_totals(slopes, keys, sums), columns, "averaged_slopes")


def both_models(tasks: Tasks, rows: Step, asked: Request) -> Step:
    """Each row twice, the second time with the other model's scores for this one's."""
    task, other = tasks[""], tasks[OTHER]
    own = keep(rows.names) | {"model": lit(sign_of(""))}
    if isinstance(task, ScoredClasses) and isinstance(other, ScoredClasses):
        ours, vector = task.vector.term, other.vector
        items = {item.value: vector.at(place) for place, item in enumerate(ours.args)}
        scores = items or {ours.value: vector.term}
    else:
        # Orienting a score twice gives it back.
        ours, oriented = (one.columns_read_by(asked.metric)["score"] for one in (task, other))
        scores = {"score": ours.substitute({"score": oriented})}
    theirs = {name: prefixed(term, OTHER) for name, term in scores.items()}
    return Stack(rows, [own, own | theirs | {"model": lit(sign_of(OTHER))}], "both_models")


def _class_pairs(scored: Step, keys: Sequence[str]) -> Step:
    """For each ordered pair of classes, one's score ranks its rows against the other's."""
    own = {"own_class": largest(col("class_order"), _ACTUAL), "own_score": largest(_SCORE, _ACTUAL)}
    others = Filter(with_totals(scored, [*keys, _ROW.value], own), ~_ACTUAL, "other_classes")
    negative = keep(scored.names) | {"actual": FALSE, "rival": col("own_class")}
    positive = {"actual": TRUE, "score": col("own_score"), "class_order": col("own_class")}
    return Stack(others, [negative, negative | positive | {"rival": col("class_order")}], "pairs")


def of_rankings(
    tasks: Tasks, segments: Segments, asked: Sequence[Request], averaging: Averaging
) -> Influences:
    """For metrics of one kind. Those that are not `is_linear` get sizes, and no influence."""
    task, pairs = tasks[""], asked[0].metric.kind == "pairs"
    averaged, linear = task.has_classes and not averaging.per_class, [*filter(is_linear, asked)]
    if not averaged and all(one.metric.statistic == "auc" for one in linear):
        found = _of_aucs(tasks, segments, linear or [AUC], per_class=averaging.per_class)
        sizes = [_part(task, side, ZERO) for side in _SIDES]
        parts = {one: found.parts.get(one, sizes) for one in asked}
        return Influences(found.step, found.keys, parts)
    ids = pairs or (not task.clustered and (averaged or OTHER in tasks))
    rows, carry = _rows(task, segments, asked[0], ids=ids)
    models = ["model"] if OTHER in tasks else []
    rows = both_models(tasks, rows, asked[0]) if models else rows
    by_class = averaging.per_class or pairs or (averaged and averaging.average != "micro")
    scored, keys = task.ranked_rows(
        rows, segments, per_class=by_class or averaging.over is not None, carry=[*carry, *models]
    )
    keys = keys if by_class else segments.names
    by, shown = [*keys, *models], segments.names if averaged else keys
    if pairs:
        scored, by = _class_pairs(scored, [*shown, *models]), [*by, "rival"]
    if isinstance(task, ScoredClasses):
        scored = task.only_chosen(scored, averaging)
    slopes = _by_score(scored, by, linear)
    names = [f"{side}_on_{one.slot}" for one in linear for side in _SIDES]
    if averaged:
        weighted = averaging.average == "weighted" and not pairs
        slopes = _averaged(slopes, [*shown, *models], linear, weighted)
    wanted = [*by, "score", *names, *(["rarest_share"] if averaged else [])]
    met = Join(scored, Select(slopes, keep(wanted)), [*by, "score"], "inner", never_null=["score"])
    mass = product(_mass(met), col("model") if models else ONE)
    first = col("model") > 0.0 if models else TRUE

    def moved(one: Request, side: str) -> Term:
        return product(mass, col(f"{side}_on_{one.slot}")) if one in linear else ZERO

    if not averaged:
        sums = {n: (value, where & first) for n, (value, where) in _class_sizes(task, met).items()}
        sums |= {f"{s}_{one.slot}": (moved(one, s), _SIDES[s]) for one in asked for s in _SIDES}
        parts = {one: [_part(task, s, col(f"{s}_{one.slot}")) for s in _SIDES] for one in asked}
        return Influences(_by_unit(met, shown, sums), shown, parts)
    sums = {"unit_mass": (_mass(met), first), "all_rows": (_ROWS, first)}
    sums |= {"rarest_shares": (_ROWS * col("rarest_share"), first)}
    for one in asked:
        sums[influence_of(one).value] = when(_ACTUAL, *(moved(one, s) for s in _SIDES)), TRUE
    whole = {one: [Part(influence_of(one), col("unit_mass"), col("all_rows"))] for one in asked}
    rarest = col("rarest_shares") / col("all_rows") if by_class else None
    return Influences(_by_unit(met, shown, sums), shown, whole, rarest=rarest)


def rank_sums(asked: Request) -> dict[str, Term] | None:
    """For independent rows of equal weight: aggregates of a `Rank` that give the variance.

    They spare a second sort. `variance_of_ranks` reads them.
    """
    tp, fp, tp_above, fp_above = map(col, ("tp", "fp", "tp_above", "fp_above"))
    positives, negatives = largest(_POSITIVES), largest(_NEGATIVES)
    sums = {"rank_positives": positives, "rank_negatives": negatives}
    if asked.metric.statistic == "auc":
        above = (fp + fp_above) * (fp + fp_above)
        # The negatives' squares telescope to a sum over the positives, so one pass gives both.
        below = (tp + tp_above) * (_NEGATIVES - fp) + (fp - fp_above) * (tp + 3.0 * tp_above) / 4.0
        return sums | {
            "rank_auc": AUC.term,
            "positive_squares": total(MASS / _POSITIVES * above) / (4.0 * negatives * negatives),
            "negative_squares": total(MASS / _POSITIVES * below) / (negatives * positives),
        }
    if asked.metric.statistic == "maximum":
        # Tilting a maximum by recall raises it by the recall at its peak.
        for name, sign, hits, alarms in (("after", 1, tp, fp), ("before", -1, tp_above, fp_above)):
            recall, fpr = hits / _POSITIVES, alarms / _NEGATIVES
            gap = recall - fpr if sign > 0 else -(recall - fpr)
            sums[f"gap_{name}"] = largest(gap)
            sums[f"recall_{name}"] = (largest(gap + TILT * recall) - largest(gap)) / TILT
        return sums
    if asked.metric is AVERAGE_PRECISION.metric:
        # A row's influence is a sum over the positives below it, so its square is one over pairs.
        seen = tp + fp
        precision, gain = tp / seen, MASS * fp / seen / seen
        both = gain * tp
        squares = total(MASS * precision * precision + both * (2.0 * precision - MASS / seen))
        pairs = total(MASS / seen * running(both)) + total(gain * running(MASS * precision))
        pairs -= total(gain * precision * running(MASS))
        return sums | {"precision_squares": squares + 2.0 * pairs, "precision_gains": total(both)}
    return None


def variance_of_ranks(asked: Request) -> Term:
    """Over the columns of `rank_sums`."""
    positives, negatives = col("rank_positives"), col("rank_negatives")
    if asked.metric is AVERAGE_PRECISION.metric:
        value, n = col(asked.slot), positives + negatives
        squares = col("precision_squares") - value * (
            positives * value + 2.0 * col("precision_gains")
        )
        return squares / positives / positives * n / (n - 1.0)
    if asked.metric.statistic == "auc":
        auc, scale = col("rank_auc"), derivative(from_auc(asked, col("auc")), "auc")
        spreads = (
            col("positive_squares") - (1.0 - auc) * (1.0 - auc),
            col("negative_squares") - auc * auc,
        )
    else:
        after, before, scale = col("gap_after"), col("gap_before"), ONE
        recall = when(after >= before, col("recall_after"), col("recall_before"))
        fpr = recall - when(after >= before, after, -before)
        spreads = (recall * (1.0 - recall), fpr * (1.0 - fpr))
    variance = add_up(v / (n - 1.0) for v, n in zip(spreads, (positives, negatives), strict=True))
    return product(product(scale, scale), variance)
