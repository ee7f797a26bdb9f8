// The table of runs, and the links that filter it.
const PAGE = 25;

function readRun([outcome, path, cell, detail, operations, microseconds, started, evidence, extras]) {
  const [database, version, test, model, level] = data.cells[cell].map(label => label ?? "");
  const [recorded, message, labels, findings, logs] = extras;
  const run = {
    outcome: data.outcomes[outcome], path, detail, operations, microseconds, started, evidence, logs,
    database, version, test, model, level,
    group: groupName(cell),
    recorded: recorded ?? "",
    message: data.texts[message],
    findings: findings.map(([anomaly, signature, own], index) =>
      ({ anomaly: data.texts[anomaly], signature: data.texts[signature], evidence: index ? own : evidence })),
  };
  const found = { "expected-failure": "violation", "unexpected-pass": "consistent" }[run.outcome] ?? run.outcome;
  const areDecided = [found, recorded].every(verdict => verdict === "consistent" || verdict === "violation");
  run.agreement = !areDecided ? "" : found === recorded ? "agrees" : "disagrees";
  const moment = started === null ? "" : new Date(started * 1000).toISOString().replace(".000", "");
  const signatures = run.findings.map(finding => finding.signature);
  const words = [data.root + path, detail, run.message, database, version, test, model, level, data.texts[labels], moment];
  run.text = [run.outcome, ...words, ...signatures].join(" ").toLowerCase();
  return run;
}

// Unlike a cell's number, this still means the same after the next sweep.
const groupName = cell => JSON.stringify(data.cells[cell] ?? null);
const runs = data.rows.map(readRun);
const signatures = new Set(runs.flatMap(run => run.findings.map(finding => finding.signature)));

const small = (text, className = "") => text ? element("small", { className }, text) : "";
const spaced = outcome => outcome.replace("-", " ");
const encodePath = path => path.split("/").map(encodeURIComponent).join("/");
const bundleLink = (bundle, words) => bundle ? element("a", { href: `./${encodePath(bundle)}/view.html` }, words) : words;
const time = microseconds => microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(1)} s`;
const date = seconds => seconds === null ? "" : new Date(seconds * 1000).toISOString().replace("T", " ").replace(/:\d\d\..*/, "");

// Each anomaly leads to its own counterexample.
function outcomeCell(run) {
  const linked = anomaly => bundleLink(run.findings.find(own => own.anomaly === anomaly && own.evidence)?.evidence, anomaly);
  const names = run.detail ? run.detail.split(", ").flatMap(name => [", ", linked(name)]).slice(1) : [];
  return [element("span", { className: "badge " + run.outcome }, spaced(run.outcome)), element("small", {}, ...names)];
}

function historyCell(run) {
  const folder = "file://" + encodePath((data.root + run.path).replace(/[^/]*$/, ""));
  const logLink = name => element("a", { href: folder + encodeURIComponent(name) }, name || "folder");
  const logs = run.logs ? element("small", { className: "logs" }, ...["", ...run.logs].map(logLink)) : "";
  return [bundleLink(run.evidence, run.path), small(run.message, "message"), logs];
}

// `field` is what a column sorts by.
const columns = [
  { title: "Outcome", field: "outcome", className: "wide", content: outcomeCell },
  { title: "History", field: "path", className: "wide path", content: historyCell },
  { title: "Version", field: "version", content: run => [run.version, small(run.database)] },
  { title: "Test", field: "test", content: run => [run.test] },
  { title: "Level", field: "level", content: run => [run.level, small(run.model)] },
  { title: "Recorded", field: "recorded", content: run => [run.recorded, small(run.agreement === "disagrees" && "disagrees")] },
  { title: "Started (UTC)", field: "started", className: "tight", content: run => [date(run.started)] },
  { title: "Operations", field: "operations", className: "number", content: run => [thousands(run.operations)] },
  { title: "Time", field: "microseconds", className: "number", content: run => [time(run.microseconds)] },
].filter(column => column.field !== "recorded" || runs.some(run => run.recorded));

// `groups` has a group's name on each line, and `sort` is a field, after a minus sign if the order is descending.
const EVERYTHING = { search: "", outcome: "", recorded: "", groups: "", sort: "", rows: "" };
let state = EVERYTHING;

// A path may be pasted as a command printed it: with a colon after it, or from another directory than the sweep's.
function searchWord(typed) {
  let word = typed.replace(/^["'`(]+|["'`),:;]+$/g, "").replace(/^(\.\.?\/)+/, "");
  const isKnown = part => runs.some(run => run.text.includes(part));
  // Fewer names than a run's folder and its file could be those of any history.
  while (word.split("/").length > 3 && !isKnown(word)) word = word.slice(word.indexOf("/") + 1);
  return word;
}

function matching() {
  const typed = state.search.trim(), groups = state.groups.split("\n");
  const words = typed.toLowerCase().split(/\s+/).map(searchWord);
  // One signature can be the start of another.
  const isSought = signatures.has(typed)
    ? run => run.findings.some(finding => finding.signature === typed)
    : run => words.every(word => run.text.includes(word));
  return runs.filter(run => (!state.outcome || run.outcome === state.outcome)
    && (!state.recorded || run.agreement === state.recorded)
    && (!state.groups || groups.includes(run.group))
    && isSought(run));
}

function sorted(matches) {
  const field = state.sort.replace("-", ""), direction = state.sort.startsWith("-") ? -1 : 1;
  const compare = (a, b) => typeof a === "string" ? collator.compare(a, b) : a - b;
  return columns.some(column => column.field === field) ? matches.sort((a, b) => direction * compare(a[field], b[field])) : matches;
}

function show() {
  const matches = sorted(matching()), limit = Math.max(Number(state.rows) || 0, PAGE);
  const cell = (run, column) => element("td", { className: column.className ?? "" }, ...column.content(run));
  $("rows").replaceChildren(...matches.slice(0, limit).map(run => element("tr", {}, ...columns.map(column => cell(run, column)))));
  titleCells($("table"));
  $("matches").textContent = `${thousands(matches.length)} of ${thousands(runs.length)}`;
  $("more").hidden = matches.length <= limit;
  $("nothing").hidden = matches.length > 0 || runs.length === 0;
  $("nothing").textContent = "No run in this table passes all the filters."
    + (state.search.trim() ? " Each word must be part of a run's path, labels, start time, message, anomalies or signatures." : "");
  for (const control of ["search", "outcome", "recorded", "sort"]) if ($(control).value !== state[control]) $(control).value = state[control];
  const picked = runs.find(run => state.groups.split("\n").includes(run.group));
  $("unpick").hidden = !state.groups;
  $("unpick").textContent = `${picked ? [picked.test, picked.version].filter(Boolean).join(", ") : "A group with no runs here"} ✕`;
  for (const { field, heading } of columns) {
    heading.ariaSort = state.sort === field ? "ascending" : state.sort === "-" + field ? "descending" : null;
  }
}

const addressOf = (wanted, fragment) => addressFor(Object.fromEntries(Object.entries(wanted).filter(([, value]) => value)), fragment);

function change(changes) {
  state = { ...state, rows: "", ...changes };
  saveAddress(addressOf(state, "#runs"));
  show();
}

function restore() {
  const saved = addressState();
  state = Object.fromEntries(Object.keys(EVERYTHING).map(name => [name, saved.get(name) ?? ""]));
  show();
}

for (const column of columns) {
  const { title, field } = column, onclick = () => change({ sort: state.sort === field ? "-" + field : field, rows: state.rows });
  column.heading = element("th", { className: column.className === "number" ? "number" : "" }, element("button", { onclick }, title));
  $("columns").append(column.heading);
  $("sort").append(element("option", { value: field }, `${title} ↑`), element("option", { value: "-" + field }, `${title} ↓`));
}
$("outcome").append(...data.outcomes.map(value => element("option", { value }, spaced(value))));
$("recorded").hidden = !runs.some(run => run.recorded);
for (const control of ["search", "outcome", "recorded", "sort"]) $(control).oninput = () => change({ [control]: $(control).value });
$("more").onclick = () => change({ rows: String(4 * $("rows").children.length) });
$("unpick").onclick = () => change({ groups: "" });

// Each is a true link, which can be copied or opened in a new tab. A plain click spares loading the page again.
for (const link of document.querySelectorAll("a:is([data-outcome], [data-search], [data-recorded], [data-cells])")) {
  const { outcome, search, recorded, cells } = link.dataset;
  link.href = addressOf({ search, outcome, recorded, groups: cells?.split(" ").map(groupName).join("\n") }, "#runs");
  link.onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    saveAddress(link.href, "pushState");
    restore();
    $("runs").scrollIntoView();
    $("outcome").focus({ preventScroll: true });
  };
}
// The newest versions are on the right.
for (const grid of document.querySelectorAll(".grid")) grid.parentElement.scrollLeft = grid.scrollWidth;
onpopstate = restore;
restore();
