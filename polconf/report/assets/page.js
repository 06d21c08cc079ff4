"use strict";
const byId = (id) => document.getElementById(id);
const add = (parent, tag, properties) =>
  parent.appendChild(Object.assign(document.createElement(tag), properties));

// Sorting and searching.

const naturally = new Intl.Collator("en", { numeric: true }).compare;
const bodyOf = (table) => table.tBodies[table.tBodies.length - 1];

function sortKey(cell) {
  const text = cell.firstChild?.textContent.trim() ?? "";
  if (!cell.classList.contains("number")) return text;
  return parseFloat(text.replace(/[,\u2248]|^over /g, "").replace("\u221e", "Infinity"));
}

function sortBy(head) {
  const body = bodyOf(head.closest("table"));
  const sign = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of head.parentNode.cells) other.removeAttribute("aria-sort");
  head.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...body.rows].map((row) => [sortKey(row.cells[head.cellIndex]), row]);
  // Undefined values come last either way.
  keyed.sort(([a], [b]) =>
    typeof a === "string" ? sign * naturally(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0,
  );
  body.append(...keyed.map(([, row]) => row));
}

for (const head of document.querySelectorAll(".sortable th")) {
  const textContent = head.textContent;
  head.textContent = "";
  add(head, "button", { type: "button", textContent, onclick: () => sortBy(head) });
}

for (const search of document.querySelectorAll(".search")) {
  const [input, status] = search.children;
  const rows = [...bodyOf(search.nextElementSibling.querySelector("table")).rows];
  search.hidden = false;
  input.addEventListener("input", () => {
    const wanted = input.value.trim().toLowerCase();
    for (const row of rows) {
      const parts = [...row.querySelectorAll(".name, .prose, .badge")];
      row.hidden = !parts.some((part) => part.textContent.toLowerCase().includes(wanted));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    status.textContent = wanted && `${shown} of ${rows.length} rows match \u201c${wanted}\u201d.`;
  });
}

// The threshold slider.

const operations = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0 ? NaN : a / b),
};

// A formula is the library's own: a number, a count's name, or [operation, left, right].
function evaluate(formula, counts) {
  if (typeof formula === "string") return counts[formula] ?? NaN;
  if (!Array.isArray(formula)) return formula;
  const [operation, left, right] = formula;
  return operations[operation](evaluate(left, counts), evaluate(right, counts));
}

// As charts/text.py writes a number.
function rateText(rate) {
  if (Number.isNaN(rate)) return "\u2013";
  if (rate > 0 && rate < 1e-4) return rate.toExponential(1).replace(/e-(\d)$/, "e-0$1");
  if (rate > 0 && rate < 0.01) return rate.toFixed(rate >= 0.001 ? 4 : 5);
  return rate >= 0.9995 && rate < 1 ? Math.min(rate, 0.99999).toFixed(5) : rate.toFixed(3);
}

function countText(count) {
  const digits = count >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return count.toLocaleString("en-US", digits);
}

function startSlider(data) {
  const [stop, typed, reset, trial] = ["stop", "typed", "reset", "trial"].map(byId);
  const lines = [...document.querySelectorAll("#rates tbody tr")].map((row) =>
    data.rates.map(() => add(row, "td", { className: "number rate" })),
  );
  const countsOf = (segment) =>
    Object.fromEntries(data.names.map((name, i) => [name, data.counts[segment][stop.value][i]]));

  function drawMatrix() {
    const counts = countsOf(0);
    const beside = { tp: "fn", fn: "tp", fp: "tn", tn: "fp" };
    for (const cell of document.querySelectorAll("[data-cell]")) {
      const count = counts[cell.dataset.cell];
      const share = count / (count + counts[beside[cell.dataset.cell]]);
      cell.querySelector("b").textContent = countText(count);
      cell.querySelector("small").textContent = share >= 0 ? `${(100 * share).toFixed(1)}%` : "";
      cell.style.setProperty("--share", share || 0);
    }
  }

  function drawRates(cells, segment) {
    const counts = countsOf(segment);
    cells.forEach((cell, index) => {
      const rate = evaluate(data.rates[index], counts);
      cell.textContent = rateText(rate);
      cell.style.setProperty("--share", rate || 0);
    });
  }

  function draw(asked) {
    const threshold = data.thresholds[stop.value];
    const atStart = Number(stop.value) === data.start;
    const isTrial = !(atStart && data.in_use);
    const elsewhere = data.in_use ? `uses ${data.thresholds[data.start]}` : "does not use it";
    trial.textContent = isTrial
      ? `Trial threshold ${threshold}. The rest of this report ${elsewhere}.`
      : `${threshold} is the threshold in use.`;
    if (asked !== undefined && asked !== threshold) {
      trial.textContent += ` It is the nearest to ${asked} that this page has counts for.`;
    }
    byId("slider").classList.toggle("doubt", isTrial);
    typed.value = threshold;
    stop.setAttribute("aria-valuetext", threshold);
    reset.disabled = atStart;
    drawMatrix();
    lines.forEach(drawRates);
  }

  stop.addEventListener("input", () => draw());
  typed.addEventListener("change", () => {
    const asked = typed.valueAsNumber;
    if (Number.isNaN(asked)) return draw();
    const distances = data.thresholds.map((threshold) => Math.abs(threshold - asked));
    stop.value = distances.indexOf(Math.min(...distances));
    draw(asked);
  });
  reset.addEventListener("click", () => {
    stop.value = data.start;
    draw();
  });
  byId("slider").hidden = false;
  draw();
}

if (byId("counts")) startSlider(JSON.parse(byId("counts").textContent));
