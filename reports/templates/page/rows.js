// Which rows are shown, what they are called, and how they stand to the baseline. Nothing here draws.
"use strict";

const about = JSON.parse(document.getElementById("about").textContent);
const figure = value => value == null ? "" : d3.format(",.3r")(value);
const times = ratio => `${d3.format(ratio < 0.995 ? ".2r" : ",.3r")(ratio)}×`;
const OF_A_FRAMEWORK = "framework:";  // starts a baseline that is a framework's best row, whichever that is
const SIGNS = {faster: "▲", slower: "▼", same: "=", undecided: "?"};

function marked(name, marks) {
  const given = marks.filter(Boolean);
  return given.length ? `${name} (${given.join(", ")})` : name;
}

const nameOf = row => marked(row.name, [row.device !== "cpu" && row.device, row.changes && "changed", row.reference && "reference"]);
const frameworkOf = row => marked(row.framework + (row.base === row.framework ? "" : ` on ${row.base}`), [row.changes && "changed"]);
const baselineName = state => state.baseline.replace(OF_A_FRAMEWORK, "");

/** Gives the fastest stock row, or else the fastest. A framework's own kernels come before another's. */
function bestOf(rows) {
  const measured = rows.filter(row => row.speed), stock = measured.filter(row => !row.changes && !row.reference);
  return stock[0] ?? measured.find(row => !row.reference) ?? measured[0];
}

/** Gives the row that the others are held against. There is none if the chosen baseline has no result in this contest. */
function baselineOf(contest, state) {
  if (!state.baseline) return bestOf(contest.rows);
  if (state.baseline.startsWith(OF_A_FRAMEWORK)) {
    const own = contest.rows.filter(row => row.framework === baselineName(state));
    return bestOf(own.filter(row => row.base === row.framework)) ?? bestOf(own);
  }
  return contest.rows.find(row => row.speed && [nameOf(row), row.name].includes(state.baseline));
}

/** Says how a row's speed stands to another's of its contest. Each row lists the rows below it that it does not beat. */
function verdict(row, base) {
  if (!row.speed) return row.status;
  if (!base) return "";
  if (row === base) return "baseline";
  const [upper, lower] = row.place < base.place ? [row, base] : [base, row];
  return ["same", "undecided"].find(word => upper[word]?.includes(lower.place)) ?? (upper === row ? "faster" : "slower");
}

/** Gives the rows that the filters leave, and the baseline if one was chosen. */
function shownRows(contest, state, base) {
  const wanted = row => ["device", "framework"].every(key => !state[key] || row[key] === state[key]);
  return contest.rows.filter(row => wanted(row) || (state.baseline && row === base));
}

/** Gives each framework's best stock row, a changed one that is ahead of it, and its wrong row if no stock row passes. */
function oneForEachFramework(rows) {
  const withKernels = new Set(rows.filter(row => row.base === row.framework).map(row => row.framework));
  const lines = d3.group(rows.filter(row => !row.reference), row => withKernels.has(row.framework) ? `${row.framework} ${row.base}` : row.framework);
  const chosen = new Set();
  for (const own of lines.values()) {
    const stock = own.filter(row => !row.changes);
    chosen.add(stock.find(row => row.speed) ?? stock.find(row => row.status === "wrong"));
    chosen.add(own.find(row => row.speed));
  }
  return rows.filter(row => chosen.has(row));
}
