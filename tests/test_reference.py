"""Holds the manual's reference tables to the code.

`python -m tests.test_reference` rewrites the generated ones.
"""

import importlib
import inspect
import re

import pytest

import polconf as pcf
from polconf.metrics.registry import BUILT_IN
from tests.test_docs import PAGES, ROOT

METRICS = ROOT / "docs" / "metrics.md"
API = ROOT / "docs" / "api.md"
GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
LIMIT = re.compile(r"^\|.*\| ([\d,]+) \| `([\w.]+)\.([A-Z_]+)` \|$", re.MULTILINE)


def table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def names(metric):
    asked = f"{metric.name}({metric.parameter.name})" if metric.parameter else metric.name
    return ", ".join(f"`{name}`" for name in (asked, *metric.aliases))


def formula(metric, text):
    lines = [text]
    for line in lines:
        parts = (
            f"{n} = {part}" for n, part in metric.where.items() if re.search(rf"\b{n}\b", line)
        )
        lines += [part for part in parts if part not in lines]
    return "<br>".join(f"`{line}`" for line in lines)


def row(metric):
    meaning = metric.description
    if metric.parameter:
        meaning += f" `{metric.parameter.name}` is {metric.parameter.requirement}."
    return [
        names(metric),
        meaning,
        formula(metric, metric.formula or metric.multiclass),
        " to ".join(f"{bound:g}".replace("inf", "∞") for bound in metric.bounds),
        metric.better or "",
        metric.null_when,
    ]


def entry(name, thing, explained):
    """A heading, the call and the docstring, without the arguments that were explained above."""
    text, _, arguments = inspect.getdoc(thing).split(">>>")[0].partition("Args:\n")
    parts = [f"### `{name}`", text.strip()]
    if callable(thing):
        shown = [
            one.replace(annotation=one.empty)
            for one in inspect.signature(thing).parameters.values()
            if one.name != "self"
        ]
        parts.insert(1, f"`{name}{inspect.Signature(shown)}`")
    found = re.findall(r"^    (\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    lines = [f"- `{argument}`: {' '.join(meaning.split())}" for argument, meaning in found]
    parts.append("\n".join(line for line in lines if line not in explained))
    explained.update(lines)
    return "\n\n".join(filter(None, parts))


def api_entries(name):
    metrics = {one for metric in BUILT_IN for one in (metric.name, *metric.aliases)}
    if name == "functions":
        named = {f"pcf.{one}": getattr(pcf, one) for one in pcf.__all__ if one not in metrics}
        first = ["pcf.binary", "pcf.multiclass", "pcf.multilabel"]
        return {one: named[one] for one in [*first, *named] if inspect.isfunction(named[one])}
    kind, prefix = getattr(pcf, name), name.lower().replace("evaluation", "ev")
    members = {
        one: member
        for one, member in inspect.getmembers(kind)
        if not one.startswith("_") and (inspect.isfunction(member) or isinstance(member, property))
    }
    if kind is not pcf.Evaluation and issubclass(kind, pcf.Evaluation):
        members = {n: m for n, m in members.items() if m is not getattr(pcf.Evaluation, n, None)}
    return {f"{prefix}.{one}": member for one, member in members.items() if member.__doc__}


def api_reference():
    explained = set()

    def section(found):
        entries = [entry(*named, explained) for named in api_entries(found[2]).items()]
        return found[1] + "\n\n".join(entries) + "\n" + found[3]

    return GENERATED.sub(section, API.read_text(encoding="utf-8"))


def test_the_api_reference_is_current():
    assert API.read_text(encoding="utf-8") == api_reference(), "python -m tests.test_reference"


def generated(name):
    if name == "multiclass":
        own = (m for m in BUILT_IN if m.formula and m.multiclass not in (None, m.formula))
        return table(["name", "formula"], ([names(m), formula(m, m.multiclass)] for m in own))
    kinds = name.split("_")
    header = ["name", "meaning", "formula", "range", "better", "null when"]
    return table(header, (row(metric) for metric in BUILT_IN if metric.kind in kinds))


def metric_reference():
    page = METRICS.read_text(encoding="utf-8")
    return GENERATED.sub(lambda found: found[1] + generated(found[2]) + found[3], page)


def test_the_metric_reference_is_current():
    page = METRICS.read_text(encoding="utf-8")
    assert page == metric_reference(), "python -m tests.test_reference"
    assert [metric.name for metric in BUILT_IN if f"| {names(metric)} |" not in page] == []


def stated_limits():
    return LIMIT.findall((ROOT / "docs" / "meanings.md").read_text(encoding="utf-8"))


def limits_in_the_code():
    pattern = re.compile(r"^([A-Z_]+) = (?:Limit\(|replace\([A-Z_]+, most=)", re.MULTILINE)
    for file in (ROOT / "polconf").rglob("*.py"):
        module = ".".join(file.relative_to(ROOT / "polconf").with_suffix("").parts)
        for name in pattern.findall(file.read_text("utf-8")):
            yield module.removesuffix(".__init__"), name


@pytest.mark.parametrize(("stated", "module", "name"), stated_limits())
def test_a_stated_limit_is_the_one_in_the_code(stated, module, name):
    assert stated == f"{getattr(importlib.import_module(f'polconf.{module}'), name).most:,}"


def test_every_limit_is_stated():
    assert {*limits_in_the_code()} == {(module, name) for _, module, name in stated_limits()}


def test_ci_runs_the_test_command_of_the_readme():
    (command,) = re.findall(r"^.*pytest.*$", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    assert command in (ROOT / ".ci" / "run").read_text("utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`.*?`", "", page.read_text(encoding="utf-8"))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


if __name__ == "__main__":
    METRICS.write_text(metric_reference(), encoding="utf-8")
    API.write_text(api_reference(), encoding="utf-8")
