"use strict";
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { strings, status, call, ret, call_line: callLine, ret_line: retLine, counterexample } = data;
const OK = 0, FAILED = 1, PENDING = 2, GUTTER = 64, FAULT_ROW = 18, CHARACTER = 7.3, count = call.length;
const canvas = $("timeline"), overview = $("overview"), tip = $("tip");

// The columns arrive as differences. An operation that never returned is drawn half an event wide.
let end = 1;
for (let i = 0; i < count; i++) {
  if (i) { call[i] += call[i - 1]; callLine[i] += callLine[i - 1]; }
  retLine[i] = ret[i] ? callLine[i] + retLine[i] : 0;
  ret[i] = call[i] + (ret[i] || 0.5);
  end = Math.max(end, ret[i]);
}
const marked = new Set(counterexample);
const faultNames = [...new Set(data.faults.map(fault => fault[0]))].slice(0, 8);
const lanesTop = faultNames.length * FAULT_ROW + 4;

// Each ordered operation's number, and the earliest point that keeps the order.
const rank = new Uint32Array(count), point = new Float64Array(count);
let latest = 0;
data.order.forEach((i, place) => {
  const earliest = Math.max(latest, call[i]);
  rank[i] = place + 1;
  point[i] = latest = earliest + (Math.floor(earliest) + 1 - earliest) / 4;
});

// A lane for each process. A crashed client comes back as a new process, so where there are many they share lanes.
function assignLanes() {
  const tracks = [], ofProcess = new Map();
  for (let i = 0; i < count; i++) {
    const own = ofProcess.get(data.process[i]) ?? [];
    let track = own.find(other => ret[other.at(-1)] < call[i]);
    if (!track) { own.push(track = []); tracks.push(track); ofProcess.set(data.process[i], own); }
    track.push(i);
  }
  const lanes = [];
  for (const track of tracks) {
    const free = tracks.length > 12 && lanes.find(lane => ret[lane.at(-1)] < call[track[0]]);
    if (free) track.forEach(i => free.push(i)); else lanes.push(track);
  }
  const collator = new Intl.Collator("en", { numeric: true });
  return lanes.sort((a, b) => collator.compare(strings[data.process[a[0]]], strings[data.process[b[0]]]));
}
const lanes = assignLanes();
const row = Math.min(28, Math.max(640 / lanes.length, Math.min(6, 6000 / lanes.length)));
let from = 0, span = end, key = data.focus_key, selected = -1, width = 1, queued = false, colour;

const x = position => GUTTER + (position - from) / span * (width - GUTTER);
const positionAt = pixel => from + (pixel - GUTTER) / (width - GUTTER) * span;
const inKey = i => !key || data.key[i] === key;
const layers = [i => !marked.has(i) && !inKey(i), i => !marked.has(i) && inKey(i), i => marked.has(i)];

// The first index in 0..length that passes `test`, where all that fail come first.
function search(length, test) {
  let low = 0, high = length;
  while (low < high) { const middle = (low + high) >> 1; if (test(middle)) high = middle; else low = middle + 1; }
  return low;
}

function begin(target, height) {
  const scale = height > 4000 ? 1 : devicePixelRatio, pen = target.getContext("2d");
  target.style.height = height + "px";
  target.width = width * scale;
  target.height = height * scale;
  pen.scale(scale, scale);
  pen.font = "12px " + colour.mono;
  pen.textBaseline = "middle";
  return pen;
}

function box(pen, fill, left, top, across, down) { pen.fillStyle = fill; pen.fillRect(left, top, across, down); }

function label(pen, fill, text, left, middle, room) {
  const fits = Math.floor(room / CHARACTER);
  if (fits < Math.min(5, text.length)) return;
  pen.fillStyle = fill;
  pen.fillText(text.length > fits ? text.slice(0, fits - 1) + "…" : text, left, middle);
}

function drawBar(pen, i, top) {
  const left = Math.max(x(call[i]), GUTTER - 4), isMarked = marked.has(i), pad = row > 12 ? 3 : 0.5;
  const across = Math.max(Math.min(x(ret[i]), width + 4) - left, isMarked ? 4 : 1), down = row - 2 * pad;
  const fill = isMarked ? colour["bad-bg"] : rank[i] ? colour.legal : status[i] === OK ? colour.op : null;
  if (fill || across < 4) box(pen, fill ?? colour.rule, left, top + pad, across, down);
  if (across < 4) return;
  pen.strokeStyle = i === selected ? colour.link : isMarked ? colour.bad : colour.dim;
  pen.lineWidth = i === selected || i === data.culprit ? 3 : isMarked ? 2 : status[i] === FAILED ? 0.3 : 0.7;
  pen.setLineDash(status[i] === PENDING ? [4, 3] : []);
  pen.strokeRect(left, top + pad, across, down);
  if (rank[i] && point[i] < ret[i]) box(pen, colour.link, x(point[i]) - 1, top + row - pad - 4, 2, 4 + pad);
}

// Inside the bar, or after it if only the gap before the lane's next operation has room.
function drawText(pen, i, next, named, middle) {
  const process = data.process[i] === data.process[named] ? "" : strings[data.process[i]] + ": ";
  const text = (i === data.culprit ? "▶ " : ["", "✗ ", "? "][status[i]]) + process + strings[data.text[i]];
  const left = Math.max(x(call[i]), GUTTER), right = Math.min(x(ret[i]), width);
  const gap = Math.min(x(call[next] ?? Infinity), width) - right;
  const [start, room] = right - left - 6 < text.length * CHARACTER && gap > right - left ? [right, gap] : [left, right - left];
  label(pen, marked.has(i) ? colour.bad : status[i] === FAILED ? colour.dim : colour.ink, text, start + 4, middle, room - 6);
}

// Returns the operation whose process names the lane.
function drawLane(pen, lane, top) {
  const first = search(lane.length, n => ret[lane[n]] >= from), last = search(lane.length, n => call[lane[n]] > from + span);
  const visible = lane.slice(first, last), named = visible.findLast(i => marked.has(i)) ?? lane[Math.min(first, lane.length - 1)];
  // One bar a pixel is all that can be seen, which keeps any history as quick to draw as a short one.
  for (const wanted of layers) {
    let covered = -1;
    visible.forEach((i, n) => {
      if (!wanted(i) || x(ret[i]) < covered + 1) return;
      covered = x(ret[i]);
      pen.globalAlpha = inKey(i) || marked.has(i) ? 1 : 0.2;
      drawBar(pen, i, top);
      if (row > 16 && visible.length < width / 4) drawText(pen, i, visible[n + 1], named, top + row / 2);
    });
  }
  pen.globalAlpha = 1;
  return named;
}

function draw() {
  queued = false;
  width = canvas.clientWidth;
  const style = getComputedStyle(canvas), names = "card ink dim rule link bad bad-bg warn warn-bg op legal mono";
  colour = Object.fromEntries(names.split(" ").map(name => [name, style.getPropertyValue("--" + name)]));
  const height = lanesTop + lanes.length * row + 2, pen = begin(canvas, height), small = begin(overview, 22);
  const overviewX = position => GUTTER + position / end * (width - GUTTER);
  box(small, colour.rule, GUTTER, 5, width, 12);
  for (const [name, start, stop] of data.faults) {
    box(small, colour.warn, overviewX(start), 14, Math.max(1, overviewX(stop ?? end) - overviewX(start)), 3);
    const left = Math.max(x(start), GUTTER), across = Math.min(x(stop ?? end + 1), width) - left;
    if (across <= 0) continue;
    const top = Math.max(faultNames.indexOf(name), 0) * FAULT_ROW;
    box(pen, colour["warn-bg"], left, top, across, height);
    box(pen, colour.warn, left, top, across, 2);
    label(pen, colour.warn, name, left + 4, top + 11, across - 6);
  }
  const named = lanes.map((lane, number) => drawLane(pen, lane, lanesTop + number * row));
  box(pen, colour.card, 0, 0, GUTTER, height);
  if (row > 11) named.forEach((i, n) => label(pen, colour.dim, strings[data.process[i]], 4, lanesTop + (n + 0.5) * row, GUTTER - 6));
  for (const i of counterexample) box(small, colour.bad, overviewX(call[i]) - 1, 0, 3, 22);
  small.strokeStyle = colour.link;
  small.lineWidth = 2;
  small.strokeRect(overviewX(Math.max(from, 0)), 2, Math.max(3, overviewX(Math.min(from + span, end)) - overviewX(Math.max(from, 0)) - 1), 18);
  const lineAt = position => callLine[Math.min(count - 1, search(count, i => call[i] >= position))];
  $("range").textContent = count ? `calls on lines ${lineAt(from)} to ${lineAt(from + span)}` : "no operations";
}

function view(start, length) {
  span = Math.min(Math.max(length, 4), end + 1);
  from = Math.min(Math.max(start, -0.5), end + 0.5 - span);
  if (!queued) { queued = true; requestAnimationFrame(draw); }
}

function zoom(factor, around = from + span / 2) {
  const length = Math.min(Math.max(span * factor, 4), end + 1);
  view(around - (around - from) * length / span, length);
}

const extent = ops => ops.reduce(([start, stop], i) => [Math.min(start, call[i]), Math.max(stop, ret[i])], [end, 0]);

function frame(ops) {
  const [start, stop] = extent(ops), margin = Math.max((stop - start) / 6, 8);
  view(start - margin, stop - start + 2 * margin);
}

// As much of the counterexample as stays legible. A pending operation can have begun long before the rest.
function frameCounterexample() {
  const isLegible = ops => ops.length && extent(ops)[1] - extent(ops)[0] < 150;
  const parts = [counterexample, counterexample.filter(i => status[i] === OK)];
  frame(parts.find(isLegible) ?? [data.culprit ?? counterexample.at(-1)]);
}

function select(i) { selected = i; frame([i]); canvas.scrollIntoView({ block: "nearest" }); }

function describe(i) {
  const faults = data.faults.filter(([, start, stop]) => start <= ret[i] && call[i] <= (stop ?? end)).map(fault => fault[0]);
  return [
    strings[data.text[i]].slice(0, 2000),
    `${canvas.dataset.actor} ${strings[data.process[i]]}` + (data.key[i] ? `, key ${strings[data.key[i]]}` : ""),
    `called on line ${callLine[i]}, ` + (retLine[i] ? `${["completed", "failed", "left pending"][status[i]]} on line ${retLine[i]}` : "never returned"),
    status[i] === PENDING && "may take effect at any later time, or never",
    rank[i] && `number ${rank[i]} of ${data.order.length} in the legal ${marked.size ? "prefix" : "order"}`,
    marked.has(i) && "in the counterexample",
    faults.length && "during " + [...new Set(faults)].join(", "),
  ].filter(Boolean).join("\n");
}

let dragged = null;
canvas.onpointerdown = event => { dragged = positionAt(event.offsetX); canvas.setPointerCapture(event.pointerId); };
canvas.onpointerup = canvas.onpointercancel = () => { dragged = null; };
canvas.onpointerleave = () => { tip.hidden = true; };
canvas.onpointermove = event => {
  const position = positionAt(event.offsetX), slack = 2 * span / width;
  if (dragged !== null) view(from + dragged - position, span);
  const lane = lanes[Math.floor((event.offsetY - lanesTop) / row)] ?? [];
  const i = lane[search(lane.length, n => ret[lane[n]] >= position - slack)];
  tip.hidden = dragged !== null || event.offsetX < GUTTER || !(call[i] <= position + slack);
  if (tip.hidden) return;
  tip.textContent = describe(i);
  tip.style.left = Math.max(0, Math.min(event.clientX + 14, innerWidth - 480)) + "px";
  tip.style.top = Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 4) + "px";
};
canvas.ondblclick = event => zoom(event.shiftKey ? 3 : 1 / 3, positionAt(event.offsetX));
canvas.addEventListener("wheel", event => {
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(event.deltaY / 250), positionAt(event.offsetX));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) view(from + event.deltaX / width * span, span);
  else return;
  event.preventDefault();
}, { passive: false });
canvas.onkeydown = event => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key], factor = { "+": 0.5, "=": 0.5, "-": 2 }[event.key];
  if (step) view(from + step * span / 4, span); else if (factor) zoom(factor);
};
overview.onpointerdown = overview.onpointermove = event => {
  if (event.buttons) view((event.offsetX - GUTTER) / (width - GUTTER) * end - span / 2, span);
};
$("zoom-in").onclick = () => zoom(0.5);
$("zoom-out").onclick = () => zoom(2);
$("to-all").onclick = () => view(-1, Infinity);
$("to-counterexample").onclick = frameCounterexample;
$("to-counterexample").hidden = !marked.size;
$("line").onchange = event => {
  const line = event.target.valueAsNumber, distance = i => Math.min(Math.abs(callLine[i] - line), Math.abs((retLine[i] || Infinity) - line));
  if (count && line) select(call.reduce((best, _, i) => distance(i) < distance(best) ? i : best, 0));
};
$("key").parentElement.hidden = !data.key.some(Boolean);
$("key").value = strings[key];
$("key").oninput = event => {
  key = event.target.value ? data.key.find(other => strings[other] === event.target.value) ?? -1 : 0;
  view(from, span);
};
for (const element of document.querySelectorAll("[data-op]")) {
  element.onclick = () => select(Number(element.dataset.op));
  element.onkeydown = event => { if (event.key === "Enter") element.onclick(); };
}
onresize = matchMedia("(prefers-color-scheme: dark)").onchange = () => view(from, span);
if (marked.size) frameCounterexample(); else view(-1, 60);
