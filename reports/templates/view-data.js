// The operations, their lanes, and what is said of each.
const OK = 0, FAILED = 1, PENDING = 2;
const { actor, unit } = $("timeline").dataset;
const { strings, end } = data;
const MOST_LISTED_FAULTS = 12;

function readOperations(columns) {
  let id = 0, call = 0, callLine = 0, callTime = 0;
  return columns.id.map((_, index) => {
    id += columns.id[index];
    call += columns.call[index];
    callLine += columns.call_line[index];
    callTime += columns.call_time[index] ?? NaN;
    const returned = columns.ret[index] > 0;
    return {
      index, id, call, callLine, callTime, returned,
      // One that never returned is drawn half an event wide.
      ret: call + (columns.ret[index] || 0.5),
      retLine: callLine + columns.ret_line[index],
      retTime: callTime + columns.ret_time[index],
      process: strings[columns.process[index]],
      node: strings[columns.node[index]],
      keys: columns.keys[index].map(key => strings[key]),
      text: strings[columns.text[index]],
      status: columns.status[index],
      rank: columns.rank[index],
    };
  });
}
const operations = readOperations(data.operations);
const byId = new Map(operations.map(op => [op.id, op]));
const counterexample = data.counterexample.map(id => byId.get(id));
const culprit = byId.get(data.culprit);
for (const op of counterexample) op.marked = true;

// Gives each ordered operation the earliest point that keeps the order.
let latestPoint = 0;
for (const op of operations.filter(op => op.rank).sort((a, b) => a.rank - b.rank)) {
  const earliest = Math.max(latestPoint, op.call);
  op.point = latestPoint = earliest + (Math.floor(earliest) + 1 - earliest) / 4;
}

// A crashed client comes back as a new process, so past this many, processes that do not overlap share a lane.
const FEW_PROCESSES = 12;

function assignLanes() {
  const tracks = [], ofProcess = new Map();
  for (const op of operations) {
    if (!ofProcess.has(op.process)) ofProcess.set(op.process, []);
    let track = ofProcess.get(op.process).find(other => other.at(-1).ret < op.call);
    if (!track) {
      track = [];
      tracks.push(track);
      ofProcess.get(op.process).push(track);
    }
    track.push(op);
  }
  const lanes = [];
  for (const track of tracks) {
    const free = tracks.length > FEW_PROCESSES && lanes.find(lane => lane.at(-1).ret < track[0].call);
    if (free) track.forEach(op => free.push(op)); else lanes.push(track);
  }
  lanes.sort((a, b) => collator.compare(a[0].process, b[0].process));
  lanes.forEach((lane, number) => lane.forEach(op => { op.lane = number; }));
  return lanes;
}
const lanes = assignLanes();

// The first index of `items` that passes `test`, where all that fail come first.
function search(items, test) {
  let low = 0, high = items.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) high = middle; else low = middle + 1;
  }
  return low;
}

// The page, EDN and JSON spell one key in several ways: "x", :x and x, or [1 2] and [1,2].
const plainKey = key => key.replace(/"|(?<=^|[\s,([]):/g, "").replace(/[\s,]+/g, " ").replace(/^\((.*)\)$/, "[$1]").trim();
const allKeys = [...new Set(operations.flatMap(op => op.keys))].sort(collator.compare);

// The keys that `typed` stands for: the one spelled exactly so, or else all that are spelled alike.
function keysSpelled(typed) {
  return allKeys.includes(typed) ? [typed] : allKeys.filter(key => plainKey(key) === plainKey(typed));
}

const faults = data.faults.map(fault => ({ ...fault, from: fault.start.position, to: fault.end?.position }));

const gapAt = position => data.gaps.find(gap => gap.from <= position && position <= gap.to);

// The line of the first call from `position` on. In a gap, it is only as near as the overview knows.
function lineAt(position) {
  const gap = gapAt(Math.min(Math.max(position, 0), end));
  if (gap) {
    const bar = data.overview[Math.floor(Math.max(position, 0) / (end + 1) * data.overview.length)] ?? data.overview.at(-1);
    return Math.min(Math.max(bar.line, gap.first_line), gap.last_line);
  }
  const last = data.gaps.at(-1);
  return operations[search(operations, op => op.call >= position)]?.callLine ?? Math.max(last?.last_line ?? 0, operations.at(-1).callLine);
}

const DAY = 86_400e6;
const seconds = microseconds => (microseconds / 1e6).toFixed(6);

function timeOfDay(microseconds) {
  const moment = data.clock + microseconds, days = Math.floor(moment / DAY);
  const time = new Date(Math.floor((moment - days * DAY) / 1000)).toISOString().slice(11, -1);
  return days ? `${time}${days > 0 ? "+" : ""}${days}d` : time;
}

// `elapsed 1.000000–2.000000 s, clock 19:41:01.000–19:41:02.000`, for one moment or for two.
function describeTimes(...times) {
  const clock = data.clock === null ? "" : `, clock ${times.map(timeOfDay).join("–")}`;
  return `elapsed ${times.map(seconds).join("–")} s${clock}`;
}

const faultLines = fault => fault.end ? `${unit}s ${fault.start.line} to ${fault.end.line}` : `from ${unit} ${fault.start.line} on`;

function describeFault(fault) {
  const moment = ({ line, time }) => `${unit} ${line}, ${time === null ? "time not recorded" : describeTimes(time)}`;
  const ending = fault.end ? `ended on ${moment(fault.end)}` : "had not ended when the history did";
  return `fault ${fault.name}\nbegan on ${moment(fault.start)}\n${ending}`;
}

// With `inFull`, long values are spelled out if the page holds them.
function describe(op, inFull = false) {
  const outcome = op.returned ? `${["completed", "failed", "left pending"][op.status]} on ${unit} ${op.retLine}` : "never returned";
  const times = op.returned ? [op.callTime, op.retTime] : [op.callTime];
  const node = op.node ? `node ${op.node}` : "node not recorded";
  const lines = [op.text];
  lines.push(`${actor} ${op.process}, ${node}` + (op.keys.length === 1 ? `, key ${op.keys[0]}` : ""));
  lines.push(`called on ${unit} ${op.callLine}, ${outcome}`);
  lines.push(Number.isNaN(op.callTime) ? "time not recorded" : describeTimes(...times));
  if (op.status === PENDING) lines.push("pending: it may take effect at any later time, or never");
  if (op.rank) lines.push(`number ${op.rank} of ${data.ordered} in the legal ${counterexample.length ? "prefix" : "order"}`);
  if (op.marked) lines.push(op === culprit ? "in the counterexample: the first that cannot be explained" : "in the counterexample");
  const during = faults.filter(fault => fault.from <= op.ret && op.call <= (fault.to ?? end));
  if (during.length) lines.push("during " + during.slice(0, MOST_LISTED_FAULTS).map(fault => `${fault.name} (${faultLines(fault)})`).join(", "));
  if (inFull && op.text.includes("…")) {
    const whole = data.unabridged[op.id];
    lines.push(whole ? `in full: ${whole}` : `This page has no room for all of it: see ${unit} ${op.retLine} of the source.`);
  }
  return lines.join("\n");
}
