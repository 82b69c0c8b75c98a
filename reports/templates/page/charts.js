// The charts, drawn by Observable Plot. Each takes its width in pixels.
"use strict";

const short = d3.format("~s");
const style = {fontSize: "12px", fontFamily: "inherit"};
const LETTER = 6.8, LINE = 13, DOT = 6;  // pixels

/** Chooses the points that have room for a label, to their right or left, without covering a point or another label. */
function labelsWithRoom(points, left, right) {
  const taken = points.map(({x, y}) => [x - DOT, y - DOT, x + DOT, y + DOT]), placed = [];
  const isFree = ([x1, y1, x2, y2]) => x1 >= left && x2 <= right && !taken.some(([a1, b1, a2, b2]) => x1 < a2 && a1 < x2 && y1 < b2 && b1 < y2);
  for (const {x, y, row, text} of points) {
    const length = LETTER * text.length, starts = {start: x + DOT + 2, end: x - DOT - 2 - length};
    for (const [anchor, start] of Object.entries(starts)) {
      const box = [start, y - LINE / 2, start + length, y + LINE / 2];
      if (!isFree(box)) continue;
      taken.push(box);
      placed.push({row, text, anchor});
      break;
    }
  }
  return placed;
}

/** Draws speed against a cost. The rows of the framework that is `picked` stand out. */
function costChart(width, contest, rows, name, cost, label, picked) {
  const x = row => row[cost], y = row => row.speed[0], isPicked = row => row.framework === picked;
  const around = values => [d3.min(rows, values) / 1.5, d3.max(rows, values) * 1.5], margin = 48;
  const frame = {
    width, style, height: 340, marginLeft: margin, marginTop: 28, marginBottom: 40, ariaLabel: `Speed against ${label}`,
    x: {type: "log", domain: around(x), label, grid: true, ticks: 4, tickFormat: "~g"},
    y: {type: "log", domain: around(y), label: contest.unit, grid: true, ticks: 5, tickFormat: "~s"},
  };
  const empty = Plot.plot(frame), [across, down] = [empty.scale("x"), empty.scale("y")];
  const points = d3.sort(rows, row => !isPicked(row)).map(row => ({x: across.apply(x(row)), y: down.apply(y(row)), row, text: name(row)}));
  const labels = labelsWithRoom(points, margin, width);
  const texts = (anchor, dx) => Plot.text(labels.filter(one => one.anchor === anchor),
    {x: one => x(one.row), y: one => y(one.row), text: "text", textAnchor: anchor, dx, fill: one => isPicked(one.row) ? "var(--picked)" : "var(--ink)"});
  return Plot.plot({
    ...frame,
    marks: [
      Plot.dot(rows, {x, y, r: 4, fill: "var(--lead)", title: row => `${nameOf(row)}: ${row.shown} ${contest.unit}`}),
      Plot.dot(rows.filter(isPicked), {x, y, r: 8, stroke: "var(--picked)", strokeWidth: 3, ariaDescription: "picked"}),
      texts("start", DOT + 2),
      texts("end", -DOT - 2),
    ],
  });
}

/** Draws speed from one revision or day to the next. A point is its name, its speed with the interval, and a remark. */
function historyChart(width, title, unit, points) {
  const x = (_, at) => at, speed = end => point => point[1]?.[end], marks = points.map(([, , mark]) => mark !== "ok" && mark);
  const every = Math.ceil(points.length * 16 / width);
  return Plot.plot({
    width, style, height: 290, marginLeft: 56, marginTop: 28, marginBottom: 82, ariaLabel: title,
    x: {type: "point", domain: points.map(x), ticks: points.map(x).filter(at => at % every === 0), tickFormat: at => points[at][0], tickRotate: -60, label: null},
    y: {zero: true, nice: true, grid: true, tickFormat: short, label: unit},
    marks: [
      Plot.ruleX(points, {x, y1: speed(1), y2: speed(2), stroke: "var(--lead)"}),
      Plot.dot(points, {x, y: speed(0), fill: "var(--lead)", title: point => `${point[0]}: ${figure(point[1]?.[0])} ${point[3] ?? ""}`}),
      Plot.text(points, {x, text: (_, at) => marks[at] || null, frameAnchor: "bottom", rotate: -90, textAnchor: "start", dy: -6, fill: "var(--wrong)"}),
    ],
  });
}
