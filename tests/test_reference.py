"""Holds the manual's reference tables to the code.

`python -m tests.test_reference` rewrites the generated ones.
"""

import importlib
import re

import pytest

from polconf.metrics.registry import BUILT_IN
from tests.test_docs import PAGES, ROOT

METRICS = ROOT / "docs" / "metrics.md"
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
