// The table of runs, and the links that filter it.
const PAGE = 25;

function readRun([outcome, path, cell, detail, operations, microseconds, started, evidence, extras]) {
  const [database, version, test, model, level] = data.cells[cell].map(label => label ?? "");
  const [recorded, rest, message, labels, findings, logs] = extras;
  const run = {
    outcome: data.outcomes[outcome], path, detail, operations, microseconds, started, evidence, logs, rest,
    database, version, test, model, level,
    group: groupName(cell),
    recorded: recorded ?? "",
    message: data.texts[message],
    versionRank: data.version_ranks[cell] ?? null,
    findings: findings.map(([anomaly, signature, own, ticket], index) => ({
      anomaly: data.texts[anomaly],
      signature: data.texts[signature],
      ticket: data.texts[ticket] ?? "",
      // The run's own bundle shows its first finding.
      evidence: own ?? (index === 0 ? evidence : null),
    })),
  };
  const found = { "expected-failure": "violation", "unexpected-pass": "consistent" }[run.outcome] ?? run.outcome;
  const areDecided = [found, recorded].every(verdict => verdict === "consistent" || verdict === "violation");
  run.agreement = !areDecided ? "" : found === recorded ? "agrees" : "disagrees";
  const moment = started === null ? "" : new Date(started * 1000).toISOString().replace(".000", "");
  for (const finding of run.findings) finding.text = `${finding.signature} ${finding.ticket}`.toLowerCase();
  const words = [data.root + path, detail, run.message, database, version, test, model, level, data.texts[labels], moment];
  run.text = [run.outcome, ...words, ...run.findings.map(finding => finding.text)].join(" ").toLowerCase();
  return run;
}

// Unlike a cell's number, this still means the same after the next sweep.
const groupName = cell => JSON.stringify(data.cells[cell] ?? null);
const runs = data.rows.map(readRun);

const small = (text, className = "") => text ? element("small", { className }, text) : "";
const spaced = outcome => outcome.replace("-", " ");
const encodePath = path => path.split("/").map(encodeURIComponent).join("/");
const bundleLink = (bundle, words) => bundle ? element("a", { href: `./${encodePath(bundle)}/view.html` }, words) : words;
const time = microseconds => microseconds < 1e6 ? `${(microseconds / 1e3).toFixed(1)} ms` : `${(microseconds / 1e6).toFixed(1)} s`;
const date = seconds => seconds === null ? "" : new Date(seconds * 1000).toISOString().replace("T", " ").replace(/:\d\d\..*/, "");

// The finding that a run is listed for: the one with the chosen signature, or else the one that the search names best.
function soughtFinding(run) {
  if (state.signature) return run.findings.find(finding => finding.signature === state.signature);
  const words = state.search.toLowerCase().split(/\s+/).filter(Boolean);
  const hits = finding => words.filter(word => finding.text.includes(word)).length;
  const best = run.findings.reduce((best, finding) => hits(finding) > hits(best) ? finding : best, run.findings[0]);
  return best && hits(best) > 0 ? best : undefined;
}

// Each anomaly leads to its own counterexample.
function outcomeCell(run) {
  const sought = soughtFinding(run);
  const findingOf = anomaly => sought?.anomaly === anomaly ? sought : run.findings.find(own => own.anomaly === anomaly && own.evidence);
  const linked = anomaly => bundleLink(findingOf(anomaly)?.evidence, anomaly);
  const tickets = [...new Set(run.findings.map(finding => finding.ticket).filter(Boolean))].join(", ");
  const names = run.detail ? run.detail.split(", ").flatMap(name => [", ", linked(name)]).slice(1) : [];
  const badge = element("span", { className: "badge " + run.outcome }, spaced(run.outcome));
  return [badge, element("small", {}, ...names), small(tickets && `known as ${tickets}`), small(aboutTheRest(run), "rest")];
}

// A sweep sets a violation's findings aside and checks the rest of its history, so that a known bug hides no new one.
function aboutTheRest(run) {
  const isCovered = run.findings.length > 0 && run.findings.every(finding => finding.ticket);
  if (run.rest === "consistent") return isCovered ? "nothing else was found" : "";
  return run.rest === "unknown" || isCovered ? "may hide another bug" : "";
}

function historyCell(run) {
  const folder = "file://" + encodePath((data.root + run.path).replace(/[^/]*$/, ""));
  const logLink = name => element("a", { href: folder + encodeURIComponent(name) }, name || "folder");
  const logs = run.logs ? element("small", { className: "logs" }, ...["", ...run.logs].map(logLink)) : "";
  return [bundleLink((soughtFinding(run) ?? run).evidence, run.path), small(run.message, "message"), logs];
}

// `field` is what a column sorts by.
const columns = [
  { title: "Outcome", field: "outcome", className: "wide", content: outcomeCell },
  { title: "History", field: "path", className: "wide path", content: historyCell },
  { title: "Version", field: "version", content: run => [run.version, small(run.database)] },
  { title: "Test", field: "test", content: run => [run.test] },
  { title: "Level", field: "level", content: run => [run.level, small(run.model)] },
  { title: "The test said", field: "recorded", content: run => [run.recorded, small(run.agreement === "disagrees" && "disagrees")] },
  { title: "Started (UTC)", field: "started", className: "tight", content: run => [date(run.started)] },
  { title: "Operations", field: "operations", className: "number", content: run => [thousands(run.operations)] },
  { title: "Time", field: "microseconds", className: "number", content: run => [time(run.microseconds)] },
].filter(column => column.field !== "recorded" || runs.some(run => run.recorded));

// `groups` has a group's name on each line, `signature` is a whole one, and `sort` is a field, after a minus sign if the order is descending.
const EVERYTHING = { search: "", outcome: "", recorded: "", groups: "", signature: "", sort: "", rows: "" };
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
  return runs.filter(run => (!state.outcome || run.outcome === state.outcome)
    && (!state.recorded || run.agreement === state.recorded)
    && (!state.groups || groups.includes(run.group))
    && (!state.signature || soughtFinding(run))
    && words.every(word => run.text.includes(word)));
}

function sorted(matches) {
  const field = state.sort.replace("-", ""), direction = state.sort.startsWith("-") ? -1 : 1;
  if (!columns.some(column => column.field === field)) return matches;
  const lacks = run => run[field] === "" || run[field] === null;
  const compare = (a, b) => {
    if (field === "version") return collator.compare(a.database, b.database) || a.versionRank - b.versionRank;
    return typeof a[field] === "string" ? collator.compare(a[field], b[field]) : a[field] - b[field];
  };
  // Runs that lack the field come last, whichever the direction.
  return matches.sort((a, b) => lacks(a) - lacks(b) || direction * compare(a, b));
}

function show() {
  const matches = sorted(matching()), limit = Math.max(Number(state.rows) || 0, PAGE);
  const cell = (run, column) => element("td", { className: column.className ?? "" }, ...column.content(run));
  $("rows").replaceChildren(...matches.slice(0, limit).map(run => element("tr", {}, ...columns.map(column => cell(run, column)))));
  titleCells($("table"));
  spellOutFileLinks($("rows"));
  $("matches").textContent = `${thousands(matches.length)} of ${thousands(runs.length)}`;
  $("more").hidden = matches.length <= limit;
  $("nothing").hidden = matches.length > 0 || runs.length === 0;
  $("nothing").textContent = "No run in this table passes all the filters."
    + (state.search.trim() ? " Each word must be part of a run's path, labels, start time, message, anomalies, signatures or tickets." : "");
  for (const control of ["search", "outcome", "recorded", "sort"]) if ($(control).value !== state[control]) $(control).value = state[control];
  const picked = runs.find(run => state.groups.split("\n").includes(run.group));
  $("unpick").hidden = !state.groups;
  $("unpick").textContent = `${picked ? [picked.test, picked.version].filter(Boolean).join(", ") : "A test with no runs here"} ✕`;
  $("any-signature").hidden = !state.signature;
  $("any-signature").textContent = `${state.signature} ✕`;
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
$("any-signature").onclick = () => change({ signature: "" });

// Each is a true link, which can be copied or opened in a new tab. A plain click spares loading the page again.
for (const link of document.querySelectorAll("a:is([data-outcome], [data-search], [data-signature], [data-recorded], [data-cells])")) {
  const { outcome, search, signature, recorded, cells } = link.dataset;
  link.href = addressOf({ search, signature, outcome, recorded, groups: cells?.split(" ").map(groupName).join("\n") }, "#runs");
  link.onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    saveAddress(link.href, "pushState");
    restore();
    $("runs").scrollIntoView();
    // On a control, the keys that scroll would change its value.
    $("runs-heading").focus({ preventScroll: true });
  };
}
// The newest versions are on the right.
for (const grid of document.querySelectorAll(".grid, .by-version")) grid.parentElement.scrollLeft = grid.scrollWidth;
onpopstate = restore;
restore();
