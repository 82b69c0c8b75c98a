// The charts, drawn by Observable Plot. Each takes its width in pixels.
"use strict";

const about = JSON.parse(document.getElementById("about").textContent);
const short = d3.format("~s");
const figure = value => value == null ? "" : d3.format(",.3r")(value);
const nameOf = row => row.name + (row.device === "cpu" ? "" : ` (${row.device})`) + (row.changes ? " (changed)" : "");
const style = {fontSize: "12px", fontFamily: "inherit"};

/** Blue for the row that the others are held against, and for those that are the same as it. */
function colourOf(row, base) {
  if (row.framework === about.featured) return "var(--featured)";
  if (row.reference) return "var(--reference)";
  if (verdict(row, base) === "undecided") return "var(--undecided)";
  return ["faster", "slower"].includes(verdict(row, base)) ? "var(--rest)" : "var(--lead)";
}

/** How a row's speed stands to another's of its contest. Each row lists the rows below it that it does not beat. */
function verdict(row, base) {
  if (!row.speed || !base?.speed) return "";
  if (row === base) return "baseline";
  const [upper, lower] = row.place < base.place ? [row, base] : [base, row];
  return ["same", "undecided"].find(word => upper[word]?.includes(lower.place)) ?? (upper === row ? "faster" : "slower");
}

function speedChart(width, contest, rows, base, label, relative) {
  const scale = relative ? base.speed[0] : 1, at = end => row => (row.speed[end] ?? row.speed[0]) / scale;
  const y = row => row.place, names = new Map(rows.map(row => [row.place, label(row)]));
  // A reference line or an interval far beyond the fastest framework is cut off, or all else would be squeezed.
  const most = d3.max(rows.filter(row => !row.reference), at(0)) ?? d3.max(rows, at(0));
  const right = Math.min(d3.max(rows, at(2)), 1.5 * most);
  return Plot.plot({
    width, style, height: 44 + 21 * rows.length, marginTop: 4, marginBottom: 40, marginRight: 78,
    marginLeft: Math.min(0.42 * width, 14 + 6.6 * d3.max(names.values(), name => name.length)),
    ariaLabel: `Speeds on ${contest.title}`,
    x: {
      domain: [0, right], clamp: true, grid: true, ticks: 4, tickFormat: relative ? x => `${x}×` : short, labelAnchor: "right",
      label: relative ? `speed over ${nameOf(base)}` : `${contest.unit}, with 95% intervals`,
    },
    y: {type: "band", domain: rows.map(y), label: null, tickSize: 0, padding: 0.3, axis: null},
    marks: [
      Plot.axisY({tickFormat: place => names.get(place), tickSize: 0, lineWidth: 0.042 * width, textOverflow: "ellipsis"}),
      relative ? Plot.ruleX([1]) : null,
      Plot.barX(rows, {x: at(0), y, fill: row => colourOf(row, base), title: row => `${nameOf(row)}: ${row.shown}`}),
      Plot.ruleY(rows, {x1: at(1), x2: at(2), y, strokeWidth: 1.5}),
      Plot.text(rows, {x: at(2), y, dx: 5, textAnchor: "start", stroke: "var(--paper)", fill: "currentColor", text: row => (at(0)(row) > right ? "▸ " : "") + figure(at(0)(row)) + (relative ? "×" : "")}),
    ],
  });
}

/** Speed against a cost. It names the rows that no other beats in both, where there is room. */
function costChart(width, contest, rows, base, cost, label) {
  rows = rows.filter(row => row[cost]);
  if (!rows.length) return "";
  const x = row => row[cost], y = row => row.speed[0];
  const unbeaten = [];
  for (const row of rows) {
    const beaten = rows.some(other => !other.reference && x(other) < x(row) && y(other) > y(row));
    if (!beaten && !unbeaten.some(other => y(other) < 1.2 * y(row))) unbeaten.push(row);
  }
  const around = (values, room) => [d3.min(rows, values) / 1.3, d3.max(rows, values) * room];
  return Plot.plot({
    width, style, height: 300, marginLeft: 44, marginTop: 28, marginBottom: 40, ariaLabel: `Speed against ${label}`,
    x: {type: "log", domain: around(x, 1.3), label, grid: true, ticks: 4, tickFormat: "~g"},
    y: {type: "log", domain: around(y, 1.5), label: contest.unit, grid: true, ticks: 5, tickFormat: "~s"},
    marks: [
      Plot.ruleX(rows, {x, y1: row => row.speed[1], y2: row => row.speed[2], stroke: row => colourOf(row, base), clip: true}),
      Plot.dot(rows, {x, y, r: 4, fill: row => colourOf(row, base)}),
      Plot.text(unbeaten, {x, y, text: nameOf, dx: 7, textAnchor: "start", fill: "currentColor", stroke: "var(--paper)"}),
      Plot.tip(rows, Plot.pointer({x, y, title: row => `${nameOf(row)}\n${row.shown} ${contest.unit}\n${figure(x(row))} ${label}`})),
    ],
  });
}

/** Speed from one revision or day to the next. A point is its name, its speed with the interval, and a remark. */
function historyChart(width, title, unit, points) {
  const x = (_, at) => at, speed = end => point => point[1]?.[end], marked = points.map(([, , mark]) => mark !== "ok" && mark);
  const every = Math.ceil(points.length * 16 / width);
  return Plot.plot({
    width, style, height: 280, marginLeft: 48, marginTop: 28, marginBottom: 72, ariaLabel: title,
    x: {type: "point", domain: points.map(x), ticks: points.map(x).filter(at => at % every === 0), tickFormat: at => points[at][0], tickRotate: -45, label: null},
    y: {zero: true, nice: true, grid: true, tickFormat: short, label: unit},
    marks: [
      Plot.ruleX(points, {x, y1: speed(1), y2: speed(2), stroke: "var(--lead)"}),
      Plot.dot(points, {x, y: speed(0), fill: "var(--lead)", title: point => `${point[0]}: ${figure(point[1]?.[0])} ${point[3] ?? ""}`}),
      Plot.text(points, {x, text: (_, at) => marked[at] || null, frameAnchor: "bottom", rotate: -90, textAnchor: "start", dy: -6, fill: "var(--wrong)"}),
    ],
  });
}
