// Draws the timeline and its overview. Sizes are in pixels.
const FAULT_ROW = 18, CHARACTER = 7.3, OVERVIEW_HEIGHT = 34;
// Faults of more names than this share the last row.
const MOST_FAULT_ROWS = 12;
// Browsers refuse a canvas much taller than this.
const MOST_HEIGHT = 16_000;
const canvas = $("timeline"), overview = $("overview");
const faultNames = [...new Set(faults.map(fault => fault.name))].slice(0, MOST_FAULT_ROWS);
const rowOfFault = fault => faultNames.includes(fault.name) ? faultNames.indexOf(fault.name) : faultNames.length - 1;
const lanesTop = faultNames.length * FAULT_ROW + 4;
const laneHeight = Math.min(lanes.length <= 24 ? 28 : 20, MOST_HEIGHT / lanes.length);

// What is in sight: `span` positions from `from` on, with the operations on `keys` brought forward unless that is null.
const sight = { from: 0, span: end, keys: null, selected: null };
let width = 1, gutter = 64, colour, isDrawQueued = false;

const pixelOf = position => gutter + (position - sight.from) / sight.span * (width - gutter);
const positionAt = pixel => sight.from + (pixel - gutter) / (width - gutter) * sight.span;
const isOnKey = op => !sight.keys || op.keys.some(key => sight.keys.includes(key));
const standsOut = op => op.marked || op === sight.selected;
const layers = [op => !standsOut(op) && !isOnKey(op), op => !standsOut(op) && isOnKey(op), standsOut];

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

function box(pen, fill, left, top, across, down) {
  pen.fillStyle = fill;
  pen.fillRect(left, top, across, down);
}

function label(pen, fill, text, left, middle, room) {
  const fits = Math.floor(room / CHARACTER);
  if (fits < Math.min(5, text.length)) return;
  pen.fillStyle = fill;
  pen.fillText(text.length > fits ? text.slice(0, fits - 1) + "…" : text, left, middle);
}

function drawBar(pen, op, top) {
  const left = Math.max(pixelOf(op.call), gutter - 4), pad = laneHeight > 12 ? 3 : 0.5;
  const across = Math.max(Math.min(pixelOf(op.ret), width + 4) - left, standsOut(op) ? 4 : 1), down = laneHeight - 2 * pad;
  const fill = op.marked ? colour["bad-bg"] : op.rank ? colour.legal : op.status === OK ? colour.op : null;
  if (fill || across < 4) box(pen, fill ?? colour.rule, left, top + pad, across, down);
  if (across < 4) return;
  pen.strokeStyle = op === sight.selected ? colour.link : op.marked ? colour.bad : colour.dim;
  pen.lineWidth = op === sight.selected || op === culprit ? 3 : op.marked ? 2 : op.status === FAILED ? 0.3 : 0.7;
  pen.setLineDash(op.status === PENDING ? [4, 3] : []);
  pen.strokeRect(left, top + pad, across, down);
  if (op.point < op.ret) box(pen, colour.link, pixelOf(op.point) - 1, top + laneHeight - pad - 4, 2, 4 + pad);
}

// Inside the bar, or after it if only the room before the lane's next operation is enough.
function drawText(pen, op, next, laneName, middle) {
  const sign = op === culprit ? "▶ " : ["", "✗ ", "? "][op.status];
  const text = sign + (op.process === laneName ? "" : op.process + ": ") + op.text;
  const left = Math.max(pixelOf(op.call), gutter), right = Math.min(pixelOf(op.ret), width);
  const inside = right - left, after = Math.min(pixelOf(next?.call ?? Infinity), width) - right;
  const goesAfter = inside - 6 < text.length * CHARACTER && after > inside;
  const ink = op.marked ? colour.bad : op.status === FAILED ? colour.dim : colour.ink;
  label(pen, ink, text, (goesAfter ? right : left) + 4, middle, (goesAfter ? after : inside) - 6);
}

// Returns the process that names the lane.
function drawLane(pen, lane, top) {
  const first = search(lane, op => op.ret >= sight.from);
  const visible = lane.slice(first, search(lane, op => op.call > sight.from + sight.span));
  const name = (visible.findLast(standsOut) ?? lane[first] ?? lane.at(-1)).process;
  const isLegible = laneHeight > 14 && visible.length < width / 4;
  // One bar a pixel is all that can be seen, which keeps any history as quick to draw as a short one.
  for (const isInLayer of layers) {
    let covered = -1;
    visible.forEach((op, index) => {
      if (!isInLayer(op) || (pixelOf(op.ret) < covered + 1 && !standsOut(op))) return;
      covered = pixelOf(op.ret);
      pen.globalAlpha = isOnKey(op) || standsOut(op) ? 1 : 0.25;
      drawBar(pen, op, top);
      if (isLegible) drawText(pen, op, visible[index + 1], name, top + laneHeight / 2);
    });
  }
  pen.globalAlpha = 1;
  return name;
}

// The part of the positions from `from` to `to` that is in sight, in pixels.
function stretch(from, to) {
  const left = Math.max(pixelOf(from), gutter);
  return { left, across: Math.min(pixelOf(to), width) - left };
}

// Each name has a row of its own, and the tints over the lanes add up, so that faults that overlap all show.
function drawFaults(pen, height) {
  for (const fault of faults) {
    const { left, across } = stretch(fault.from, fault.to ?? end + 1);
    if (across <= 0) continue;
    const top = rowOfFault(fault) * FAULT_ROW;
    pen.globalAlpha = 0.1;
    box(pen, colour.warn, left, lanesTop - 4, across, height);
    pen.globalAlpha = 1;
    box(pen, colour["warn-bg"], left, top, across, FAULT_ROW - 1);
    box(pen, colour.warn, left, top, across, 2);
    label(pen, colour.warn, fault.name, left + 4, top + 10, across - 6);
  }
}

function drawGaps(pen, height) {
  for (const gap of data.gaps) {
    const { left, across } = stretch(gap.from, gap.to);
    if (across <= 0) continue;
    pen.globalAlpha = 0.6;
    box(pen, colour.rule, left, lanesTop, across, height);
    pen.globalAlpha = 1;
    label(pen, colour.dim, `${unit}s ${gap.first_line} to ${gap.last_line} are not on this page`, left + 8, lanesTop + 14, across - 12);
  }
}

// The whole history: the share of its operations that completed, its faults, the counterexample and what is in sight.
function drawOverview() {
  const pen = begin(overview, OVERVIEW_HEIGHT), floor = OVERVIEW_HEIGHT - 7, tallest = floor - 4;
  const pixel = position => gutter + Math.min(Math.max(position / end, 0), 1) * (width - gutter);
  const mark = (fill, from, to, top, down) => box(pen, fill, pixel(from), top, Math.max(1, pixel(to) - pixel(from)), down);
  mark(colour.page, 0, end, floor - tallest, tallest);
  data.overview.forEach((bar, index) => {
    const each = (end + 1) / data.overview.length, down = bar.calls ? tallest * bar.ok / bar.calls : 0;
    mark(gapAt((index + 0.5) * each) ? colour.rule : colour.legal, index * each, (index + 1) * each, floor - down, down);
  });
  for (const fault of faults) mark(colour.warn, fault.from, fault.to ?? end, floor + 1, 3);
  for (const op of counterexample) box(pen, colour.bad, pixel(op.call) - 1, 0, 3, OVERVIEW_HEIGHT);
  pen.strokeStyle = colour.link;
  pen.lineWidth = 2;
  const left = pixel(sight.from);
  pen.strokeRect(left, 2, Math.max(3, pixel(sight.from + sight.span) - left - 1), OVERVIEW_HEIGHT - 4);
}

function draw() {
  isDrawQueued = false;
  width = canvas.clientWidth;
  gutter = width < 500 ? 44 : 64;
  const style = getComputedStyle(canvas), names = "page card ink dim rule link bad bad-bg warn warn-bg op legal mono";
  colour = Object.fromEntries(names.split(" ").map(name => [name, style.getPropertyValue("--" + name)]));
  const height = lanesTop + lanes.length * laneHeight + 2, pen = begin(canvas, height);
  drawFaults(pen, height);
  drawGaps(pen, height);
  const laneNames = lanes.map((lane, number) => drawLane(pen, lane, lanesTop + number * laneHeight));
  box(pen, colour.card, 0, 0, gutter, height);
  if (laneHeight > 11) {
    laneNames.forEach((name, number) => label(pen, colour.dim, name, 2, lanesTop + (number + 0.5) * laneHeight, gutter - 4));
  }
  drawOverview();
  const range = () => `calls on ${unit}s ${lineAt(sight.from)} to ${lineAt(sight.from + sight.span)}`;
  $("range").textContent = operations.length ? range() : "no operations";
}

function redraw() {
  if (!isDrawQueued) requestAnimationFrame(draw);
  isDrawQueued = true;
}
