// What the reader can do, by mouse, keyboard and touch alike.
const tip = $("tip");
// The fewest events in sight, and about the fewest pixels for each that leave room for labels.
const LEAST_SPAN = 4, LEGIBLE_EVENT = 7;
// A pointer that moves less than this many pixels has tapped.
const TAP_SLACK = 6;
const MOST_SUGGESTED_KEYS = 500;

const limitedSpan = span => Math.min(Math.max(span, LEAST_SPAN), end + 1);

function look(from, span) {
  sight.span = limitedSpan(span);
  sight.from = Math.min(Math.max(from, -0.5), end + 0.5 - sight.span);
  redraw();
}

function zoom(factor, around = sight.from + sight.span / 2) {
  const span = limitedSpan(sight.span * factor);
  look(around - (around - sight.from) * span / sight.span, span);
}

function extent(ops) {
  const from = ops.reduce((least, op) => Math.min(least, op.call), end);
  return { from, span: ops.reduce((most, op) => Math.max(most, op.ret), 0) - from };
}

function frame(ops) {
  const { from, span } = extent(ops), margin = Math.max(span / 6, canvas.clientWidth < 500 ? 2 : 8);
  look(from - margin, span + 2 * margin);
}

const isInSight = op => op.ret >= sight.from && op.call <= sight.from + sight.span;

// Magnifies what is in sight, and keeps the chosen operation there if it is.
function zoomInPlace(factor) {
  const chosen = sight.selected;
  zoom(factor, chosen && isInSight(chosen) ? Math.max(chosen.call, sight.from) : undefined);
}

function frameCounterexample() {
  frame(counterexample);
  say("");
}

// The page opens on as much of the counterexample as stays legible. A pending operation can have begun long before the rest.
function frameLegibly() {
  const isLegible = ops => ops.length && extent(ops).span < canvas.clientWidth / LEGIBLE_EVENT;
  const parts = [counterexample, counterexample.filter(op => op.status === OK)];
  frame(parts.find(isLegible) ?? [culprit ?? counterexample.at(-1)]);
  const hidden = counterexample.filter(op => !isInSight(op)).length;
  if (hidden) say(`${hidden} of the counterexample's operations ${hidden === 1 ? "is" : "are"} out of view. The Counterexample button shows them all.`);
}

function say(message) {
  $("message").textContent = message;
}

function save() {
  const key = $("key").value;
  saveAddress(addressFor({ key: key === (data.focus_key ?? "") ? null : key, op: sight.selected?.id ?? null }));
}

function select(op) {
  sight.selected = op ?? null;
  $("details").hidden = !op;
  $("details").textContent = op ? describe(op, true) : "";
  say("");
  redraw();
}

function selectFault(fault) {
  select(null);
  $("details").hidden = false;
  $("details").textContent = describeFault(fault);
}

// Selects `op` and brings it into sight, zooming only if it would be too small to read.
function goTo(op) {
  select(op);
  if (sight.span > canvas.clientWidth / LEGIBLE_EVENT) frame([op]);
  else if (op.call < sight.from || op.ret > sight.from + sight.span) look(op.call - sight.span / 3, sight.span);
  $("cursor").style.top = lanesTop + op.lane * laneHeight + "px";
  $("cursor").style.scrollMarginBottom = $("details").offsetHeight + 2 * laneHeight + "px";
  $("cursor").scrollIntoView({ block: "nearest" });
  save();
}

// To the next or the previous of `ops`, which are in the order of their calls.
function step(ops, direction) {
  const here = sight.selected?.call ?? sight.from + sight.span / 2;
  const next = direction > 0 ? ops.find(op => op.call > here) : ops.findLast(op => op.call < here);
  if (next) goTo(next); else say(`This page has no ${direction > 0 ? "later" : "earlier"} operation to go to.`);
}

// To the operation nearest in time in the lane above or below.
function stepAcross(direction) {
  const here = sight.selected?.call ?? sight.from + sight.span / 2;
  const lane = lanes[sight.selected ? sight.selected.lane + direction : 0];
  if (lane) goTo(lane[search(lane, op => op.ret >= here)] ?? lane.at(-1));
}

function goToLine(line) {
  const found = operations.filter(op => op.callLine === line || op.retLine === line);
  const fault = faults.find(fault => fault.start.line === line || fault.end?.line === line);
  const mayBeLeftOut = data.gaps.some(({ lines: [lowest, highest] }) => lowest <= line && line <= highest);
  if (found.length) {
    frame([found[0]]);
    goTo(found[0]);
  } else if (fault) {
    frame([{ call: fault.from, ret: fault.to ?? end }]);
    selectFault(fault);
  } else if (mayBeLeftOut) {
    say(`This page holds only part of the history. For one with ${unit} ${line}, run histsweep show with --html and --around ${line}.`);
  } else {
    say(`No operation is called or completed on ${unit} ${line}.`);
  }
}

function filterKey(typed) {
  const keys = typed.trim() ? keysSpelled(typed.trim()) : null;
  sight.keys = keys?.length ? keys : null;
  if (keys?.length === 0) {
    say(`No operation on this page has the key ${typed}.` + (data.gaps.length ? " It may be in the part of the history that is left out." : ""));
  }
  redraw();
}

// Moves to the nearest operation on the chosen key, unless one can be seen already.
function bringKeyIntoSight() {
  const onKey = sight.keys ? operations.filter(isOnKey) : [];
  if (!onKey.length || onKey.some(isInSight)) return;
  const distance = op => Math.abs(op.call - sight.from - sight.span / 2);
  const nearest = onKey.reduce((best, op) => distance(op) < distance(best) ? op : best);
  look(nearest.call - sight.span / 2, sight.span);
}

function faultAt(event) {
  const position = positionAt(event.offsetX), slack = 2 * sight.span / width, row = Math.floor(event.offsetY / FAULT_ROW);
  if (event.offsetX < gutter) return undefined;
  return faults.find(fault => rowOfFault(fault) === row && fault.from - slack <= position && position <= (fault.to ?? end + 1) + slack);
}

function operationAt(event) {
  const position = positionAt(event.offsetX), slack = (event.pointerType === "touch" ? 12 : 2) * sight.span / width;
  const lane = lanes[Math.floor((event.offsetY - lanesTop) / laneHeight)] ?? [];
  const near = lane.slice(search(lane, op => op.ret >= position - slack), search(lane, op => op.call > position + slack));
  return event.offsetX < gutter ? undefined : near.find(op => op.ret >= position) ?? near.at(-1);
}

function hover(event) {
  const op = operationAt(event), fault = faultAt(event);
  tip.hidden = !op && !fault;
  if (tip.hidden) return;
  tip.textContent = op ? describe(op) : describeFault(fault);
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20)) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
}

// Each pointer that is down keeps the position that it touched under it: one drags, and two pinch.
const pointers = new Map();
let isTap = false;
canvas.onpointerdown = event => {
  pointers.set(event.pointerId, { position: positionAt(event.offsetX), pixel: event.offsetX, start: event.offsetX });
  isTap = pointers.size === 1;
  tip.hidden = true;
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = event => {
  const pointer = pointers.get(event.pointerId);
  if (!pointer) return hover(event);
  pointer.pixel = event.offsetX;
  if (Math.abs(pointer.pixel - pointer.start) > TAP_SLACK) isTap = false;
  if (isTap) return;
  const [first, second] = pointers.values();
  let span = sight.span;
  if (second && Math.abs(first.pixel - second.pixel) > TAP_SLACK) {
    span = limitedSpan(Math.abs((first.position - second.position) / (first.pixel - second.pixel)) * (width - gutter));
  }
  look(first.position - (first.pixel - gutter) / (width - gutter) * span, span);
};
canvas.onpointerup = event => {
  if (pointers.delete(event.pointerId) && isTap) {
    const fault = faultAt(event);
    if (fault) selectFault(fault); else select(operationAt(event));
    save();
  }
};
canvas.onpointercancel = event => pointers.delete(event.pointerId);
canvas.onpointerleave = () => { tip.hidden = true; };
canvas.ondblclick = event => zoom(event.shiftKey ? 3 : 1 / 3, positionAt(event.offsetX));
canvas.addEventListener("wheel", event => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 250), positionAt(event.offsetX));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) look(sight.from + event.deltaX / width * sight.span, sight.span);
  else return;
  event.preventDefault();
}, { passive: false });
overview.onpointerdown = overview.onpointermove = event => {
  if (event.buttons) look((event.offsetX - gutter) / (width - gutter) * end - sight.span / 2, sight.span);
};

const stepOnKey = direction => step(operations.filter(isOnKey), direction);
const pan = direction => look(sight.from + direction * sight.span / 4, sight.span);
const keyActions = {
  ArrowLeft: event => (event.shiftKey ? pan : stepOnKey)(-1),
  ArrowRight: event => (event.shiftKey ? pan : stepOnKey)(1),
  ArrowUp: () => stepAcross(-1),
  ArrowDown: () => stepAcross(1),
  "[": () => step(counterexample, -1),
  "]": () => step(counterexample, 1),
  "+": () => zoomInPlace(0.5),
  "=": () => zoomInPlace(0.5),
  "-": () => zoomInPlace(2),
  Escape: () => { select(null); save(); },
};
canvas.onkeydown = event => {
  // Ctrl and + zooms the browser, and Alt and ← goes back. Some keyboards type brackets with Alt.
  const isBrowsers = event.metaKey || event.ctrlKey !== event.altKey && !"[]".includes(event.key);
  if (isBrowsers || !keyActions[event.key]) return;
  event.preventDefault();
  keyActions[event.key](event);
};

$("previous").onclick = () => stepOnKey(-1);
$("next").onclick = () => stepOnKey(1);
$("zoom-in").onclick = keyActions["+"];
$("zoom-out").onclick = keyActions["-"];
$("to-all").onclick = () => look(-1, Infinity);
$("to-counterexample").onclick = frameCounterexample;
$("to-counterexample").hidden = !counterexample.length;
$("go").onsubmit = event => {
  event.preventDefault();
  if ($("line").value) goToLine($("line").valueAsNumber);
};
$("key").parentElement.hidden = !allKeys.length;
$("keys").append(...allKeys.slice(0, MOST_SUGGESTED_KEYS).map(value => element("option", { value })));
$("key").oninput = () => {
  say("");
  filterKey($("key").value);
  bringKeyIntoSight();
  save();
};
for (const link of document.querySelectorAll("[data-op]")) {
  const op = byId.get(Number(link.dataset.op));
  link.onclick = () => {
    if (!op || getSelection().toString()) return;
    frame([op]);
    goTo(op);
    canvas.focus({ preventScroll: true });
  };
  link.onkeydown = event => { if (event.key === "Enter" && event.target === link) link.onclick(); };
}
for (const cell of document.querySelectorAll("#counterexample .operation")) {
  const whole = data.unabridged[cell.parentElement.dataset.op];
  if (!whole || !cell.textContent.includes("…")) continue;
  const onclick = event => event.stopPropagation();
  cell.append(element("details", { onclick }, element("summary", {}, "Show all of it"), element("code", { className: "whole" }, whole)));
}
if (data.gaps.length) {
  $("partial").textContent = `This page holds ${thousands(operations.length)} of the ${thousands(data.total)} operations. The strip shows all.`;
}

function restore() {
  const state = addressState(), chosen = state.has("op") && byId.get(Number(state.get("op")));
  if (counterexample.length) frameLegibly(); else look(-1, canvas.clientWidth / 20);
  $("key").value = state.get("key") ?? data.focus_key ?? "";
  if (chosen) goTo(chosen); else if (data.focus_line !== null) goToLine(data.focus_line);
  if ($("key").value) filterKey($("key").value);
  if (state.has("key") && !chosen) bringKeyIntoSight();
}
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = redraw;
restore();
