"use strict";
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const PAGE = 25;
const collator = new Intl.Collator("en", { numeric: true });

const runs = data.rows.map(([outcome, path, cell, detail, operations, microseconds, started, evidence]) => {
  const [database, version, test, model, level] = data.cells[cell].map(label => label ?? "");
  const run = { outcome: data.outcomes[outcome], path, cell, detail, operations, microseconds, started, evidence };
  const text = [run.outcome, path, detail, database, version, test, model, level].join(" ").toLowerCase();
  return { ...run, database, version, test, model, level, text };
});

// Everything from a history goes in as a text node, never as markup.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const small = text => element("small", {}, text);
const spaced = outcome => outcome.replace("-", " ");
const bundlePage = bundle => "./" + bundle.split("/").map(encodeURIComponent).join("/") + "/view.html";
const time = microseconds => microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(1)} s`;
const date = seconds => seconds === null ? "" : new Date(seconds * 1000).toISOString().replace("T", " ").replace(/:\d\d\..*/, "");

// Title, the field to sort by, the cells' class, and their content.
const columns = [
  ["Outcome", "outcome", "", run => [element("span", { className: "badge " + run.outcome }, spaced(run.outcome)), small(run.detail)]],
  ["History", "path", "path", run => [run.evidence ? element("a", { href: bundlePage(run.evidence) }, run.path) : run.path]],
  ["Version", "version", "", run => [run.version, small(run.database)]],
  ["Test", "test", "", run => [run.test]],
  ["Level", "level", "", run => [run.level, small(run.model)]],
  ["Started (UTC)", "started", "tight", run => [date(run.started)]],
  ["Operations", "operations", "number", run => [run.operations.toLocaleString("en")]],
  ["Time", "microseconds", "number", run => [time(run.microseconds)]],
];

let picked = null, limit = PAGE;

function show() {
  const words = $("search").value.toLowerCase().split(/\s+/), outcome = $("outcome").value;
  const matches = runs.filter(run =>
    (!outcome || run.outcome === outcome) && (!picked || picked.includes(run.cell)) && words.every(word => run.text.includes(word)));
  const row = run => element("tr", {}, ...columns.map(([, , className, content]) => element("td", { className }, ...content(run))));
  $("rows").replaceChildren(...matches.slice(0, limit).map(row));
  $("matches").textContent = `${matches.length.toLocaleString("en")} of ${runs.length.toLocaleString("en")}`;
  $("more").hidden = matches.length <= limit;
  $("unpick").hidden = !picked;
}

function refilter() { limit = PAGE; show(); }

function pick(outcome, cells) {
  $("search").value = "";
  $("outcome").value = outcome;
  picked = cells;
  refilter();
}

for (const [title, field, className] of columns) {
  const heading = element("th", { className: className === "number" ? className : "" });
  const onclick = () => {
    const direction = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of $("columns").children) other.ariaSort = null;
    heading.ariaSort = direction > 0 ? "ascending" : "descending";
    runs.sort((a, b) => direction * (typeof a[field] === "string" ? collator.compare(a[field], b[field]) : a[field] - b[field]));
    show();
  };
  heading.append(element("button", { onclick }, title));
  $("columns").append(heading);
}
$("outcome").append(...data.outcomes.map(value => element("option", { value }, spaced(value))));
$("search").oninput = $("outcome").onchange = refilter;
$("more").onclick = () => { limit *= 4; show(); };
$("unpick").onclick = () => pick("", null);
for (const tile of document.querySelectorAll("[data-outcome]")) tile.onclick = () => pick(tile.dataset.outcome, null);
for (const square of document.querySelectorAll("[data-cells]")) {
  square.onclick = () => {
    const version = square.closest("table").rows[0].cells[square.parentElement.cellIndex].textContent;
    $("unpick").textContent = `${square.closest("tr").cells[0].firstChild.textContent}, ${version} ✕`;
    pick("", square.dataset.cells.split(" ").map(Number));
  };
}
// The newest versions are on the right.
for (const grid of document.querySelectorAll(".grid")) grid.parentElement.scrollLeft = grid.scrollWidth;
show();
