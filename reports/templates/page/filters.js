// The page's state lives in the address, after the #. Every change goes through it, so links and Back work.
"use strict";

const KEYS = ["host", "study", "device", "model", "framework", "baseline", "sort", "row"];
const MOST_CONTESTS = 16;
const form = document.getElementById("filters"), dialog = document.getElementById("details"), hosts = new Map();
let drawn;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1) || location.search);
  return Object.fromEntries(KEYS.map(key => [key, given.get(key) ?? ""]));
}

function addressOf(state) {
  return "#" + new URLSearchParams(Object.entries(state).filter(([, value]) => value));
}

function go(changes) {
  history.pushState(null, "", location.pathname + addressOf({...readState(), ...changes}));
  draw();
}

/** A host's data, which is parsed when it is first shown. */
function hostData(at) {
  if (!hosts.has(at)) {
    const read = name => JSON.parse(document.getElementById(`${name}-${at}`).textContent), data = read("host");
    data.contests.forEach((contest, place) => {
      contest.place = place;
      contest.rows.forEach((row, place) => Object.assign(row, {place, id: `${row.cell}-${row.status}`}));
    });
    hosts.set(at, {...data, past: read("past")});
  }
  return hosts.get(at);
}

/** Fills a filter. A value from the address stays on offer even if nothing has it. */
function offer(name, values, chosen, empty) {
  const options = [...new Set([...values, chosen])].filter(Boolean).map(value => new Option(value, value));
  form.elements[name].replaceChildren(...(empty ? [new Option(empty, "")] : []), ...options);
  form.elements[name].value = chosen;
}

function drawContests(data, state) {
  const sorted = values => d3.sort(values, value => value.toLowerCase());
  const inTable = data.contests.filter(contest => contest.study === state.study), rows = inTable.flatMap(contest => contest.rows);
  const wanted = part => ["device", "framework"].every(key => !state[key] || part[key] === state[key]);
  const ofModel = part => !state.model || part.model === state.model;
  const found = inTable.filter(contest => ofModel(contest) && contest.rows.some(wanted)), contests = found.slice(0, MOST_CONTESTS);
  offer("study", data.contests.map(contest => contest.study), state.study, "matrix");
  offer("device", rows.map(row => row.device), state.device, "all");
  offer("model", inTable.map(contest => contest.model), state.model, "all");
  offer("framework", sorted(rows.map(row => row.framework)), state.framework, "all");
  offer("baseline", sorted(contests.flatMap(contest => contest.rows.filter(row => row.speed).map(nameOf))), state.baseline, "fastest");

  const more = found.length > contests.length && `Choose a model to see the other ${found.length - contests.length} tables.`;
  const said = contests.length ? answers(contests, state) : [element("p", {}, "No row matches these filters. ", element("a", {href: "#"}, "Clear them"))];
  document.getElementById("answers").replaceChildren(...said, more || "");
  const main = document.getElementById("contests"), detailed = state.model || contests.length === 1;
  main.className = detailed ? "" : "cards";
  main.replaceChildren(...contests.map(contest => (detailed ? inFull : card)(contest, state)));
  const histories = data.histories.filter(part => ofModel(part) && wanted(part)).slice(-MOST_CONTESTS);
  document.getElementById("histories").replaceChildren(...revisions(histories));
  drawCharts(document.body);
}

function drawDetails(data, id) {
  const contest = id && data.contests.find(contest => contest.rows.some(row => row.id === id));
  if (!contest) return dialog.close();
  const row = contest.rows.find(row => row.id === id);
  dialog.replaceChildren(...rowDetails(contest, row, data.past[row.cell]));
  if (!dialog.open) dialog.showModal();
  drawCharts(dialog);
}

function draw() {
  const state = readState(), at = state.host ? about.hosts.indexOf(state.host) : 0;
  if (at > 0 && document.readyState === "loading") return document.addEventListener("DOMContentLoaded", draw);
  const data = at < 0 ? {contests: [], histories: []} : hostData(at);
  if (!state.study && !data.contests.some(contest => !contest.study)) state.study = data.contests[0]?.study ?? "";
  if (!state.row) dialog.close();
  const view = JSON.stringify([{...state, row: ""}, document.body.clientWidth]);
  if (view !== drawn) {
    const focused = document.activeElement.id;
    offer("host", about.hosts, state.host || about.hosts[0]);
    drawContests(data, {...state, row: ""});
    document.getElementById(focused)?.focus({preventScroll: true});
    drawn = view;
  }
  drawDetails(data, state.row);
}

// Another host or table has other models and rows, so those filters start afresh.
const RESETS = {host: ["study", "device", "model", "baseline"], study: ["model", "baseline"]};
form.onchange = ({target}) => go({[target.name]: target.value, ...Object.fromEntries((RESETS[target.name] ?? []).map(key => [key, ""]))});
dialog.onclose = () => !dialog.open && readState().row && go({row: ""});
addEventListener("hashchange", draw);
addEventListener("resize", draw);
draw();
