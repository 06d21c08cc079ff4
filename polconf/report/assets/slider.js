"use strict";
const data = JSON.parse(document.getElementById("counts").textContent);
const stop = document.getElementById("stop");
const reset = document.getElementById("reset");

const operations = {
  add: (a, b) => a + b,
  mul: (a, b) => a * b,
  div: (a, b) => (b === 0 ? NaN : a / b),
};

// A formula is the library's own: a number, a count's name, or [operation, left, right].
function evaluate(formula, counts) {
  if (!Array.isArray(formula)) return counts[formula] ?? formula;
  const [operation, left, right] = formula;
  return operations[operation](evaluate(left, counts), evaluate(right, counts));
}

function countsOf(segment) {
  const [tp, fp, fn, tn] = data.counts[segment][stop.value];
  return { tp, fp, fn, tn };
}

function rateText(rate) {
  if (Number.isNaN(rate)) return "\u2013";
  if (rate > 0 && rate < 0.001) return String(Number(rate.toPrecision(2)));
  return rate >= 0.9995 && rate < 1 ? Math.min(rate, 0.99999).toFixed(5) : rate.toFixed(3);
}

function countText(count) {
  const digits = count >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return count.toLocaleString("en-US", digits);
}

function drawMatrix() {
  const counts = countsOf(0);
  const beside = { tp: "fn", fn: "tp", fp: "tn", tn: "fp" };
  for (const cell of document.querySelectorAll("[data-cell]")) {
    const count = counts[cell.dataset.cell];
    const share = count / (count + counts[beside[cell.dataset.cell]]);
    cell.querySelector("b").textContent = countText(count);
    cell.querySelector("small").textContent = share >= 0 ? `${(100 * share).toFixed(1)}%` : "";
    cell.style.setProperty("--share", share || 0);
    cell.classList.toggle("dark", share > 0.6);
  }
}

function drawRates() {
  document.querySelectorAll("#rates tbody tr").forEach((row, segment) => {
    const counts = countsOf(segment);
    for (const cell of row.querySelectorAll("[data-rate]")) {
      const rate = evaluate(data.rates[cell.dataset.rate], counts);
      cell.textContent = rateText(rate);
      cell.style.setProperty("--share", rate || 0);
    }
  });
}

function draw() {
  const threshold = String(data.thresholds[stop.value]);
  document.getElementById("stop-value").textContent = threshold;
  stop.setAttribute("aria-valuetext", threshold);
  reset.disabled = stop.value === stop.defaultValue;
  drawMatrix();
  drawRates();
}

stop.addEventListener("input", draw);
reset.addEventListener("click", () => {
  stop.value = stop.defaultValue;
  draw();
});
document.getElementById("slider").hidden = false;
draw();
