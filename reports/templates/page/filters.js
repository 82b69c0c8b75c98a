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

/** Changes the state. With `replacing`, the change joins the last one, and Back undoes both. */
function go(changes, replacing = false, mark = null) {
  history[replacing ? "replaceState" : "pushState"](mark, "", location.pathname + addressOf({...readState(), ...changes}));
  draw();
}

function openRow(row) {
  go({row: row.id}, false, "opened here");
}

/** Closing a row takes back its opening, so that Back does not open it again. */
function closeRow() {
  if (dialog.open || !readState().row) return;
  if (history.state === "opened here") history.back();
  else go({row: ""}, true);
}

/** Gives a host's data, which is parsed when it is first shown. */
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

const placeOfHost = state => state.host ? about.hosts.findIndex(host => host.name === state.host) : 0;
const options = values => [...new Set(values)].filter(Boolean).map(value => new Option(value, value));
const sorted = values => d3.sort(values, value => value.toLowerCase());

/** Fills a menu. A value from the address stays on offer even if nothing has it. */
function offer(name, chosen, ...choices) {
  const menu = form.elements[name];
  menu.replaceChildren(...choices.flat().filter(Boolean));
  if (![...menu.options].some(option => option.value === chosen)) menu.append(new Option(chosen.replace(OF_A_FRAMEWORK, "") || "all", chosen));
  menu.value = chosen;
}

function fillMenus(data, state) {
  const inTable = data.contests.filter(contest => contest.study === state.study), rows = inTable.flatMap(contest => contest.rows);
  const measured = rows.filter(row => row.speed), frameworks = sorted(new Set(measured.map(row => row.framework)));
  offer("host", state.host || about.hosts[0].name, about.hosts.map(host => new Option(`${host.processors.join(" and ")} (${host.name})`, host.name)));
  offer("study", state.study, data.contests.some(contest => !contest.study) && new Option("none", ""), options(data.contests.map(contest => contest.study)));
  offer("device", state.device, new Option("all", ""), options(about.hosts.flatMap(host => host.devices)));
  offer("model", state.model, new Option("all", ""), options(inTable.map(contest => contest.model)));
  offer("framework", state.framework, new Option("all", ""), options(sorted(rows.map(row => row.framework))));
  offer("baseline", state.baseline, new Option("fastest", ""),
    element("optgroup", {label: "A framework's best"}, frameworks.map(name => new Option(name, OF_A_FRAMEWORK + name))),
    element("optgroup", {label: "One runner"}, options(sorted(measured.map(nameOf)))));
}

function drawContests(data, state) {
  const ofModel = part => !state.model || part.model === state.model, onDevice = part => !state.device || part.device === state.device;
  const found = data.contests.filter(contest => contest.study === state.study && ofModel(contest) && contest.rows.some(onDevice));
  const contests = found.slice(0, MOST_CONTESTS);
  const more = found.length > contests.length && `Choose a model to see the other ${found.length - contests.length} tables.`;
  const nothing = element("p", {}, "No row matches these filters. ", element("a", {href: "#"}, "Clear them"));
  document.getElementById("answers").replaceChildren(...(contests.length ? answers(contests, state, data.answers[state.study]) : [nothing]), more || "");
  const main = document.getElementById("contests"), detailed = state.model || contests.length === 1;
  main.className = detailed ? "" : "cards";
  main.replaceChildren(...contests.map(contest => (detailed ? inFull : card)(contest, state)));
  const histories = data.histories.filter(part => ofModel(part) && onDevice(part) && (!state.framework || part.framework === state.framework));
  document.getElementById("histories").replaceChildren(...revisions(histories.slice(-MOST_CONTESTS)));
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

/** Gives the study to show. A host that has no matrix shows its first study. */
function tableOf(data, study) {
  return study || data.contests.some(contest => !contest.study) ? study : data.contests[0]?.study ?? "";
}

function draw() {
  const state = readState(), at = placeOfHost(state);
  if (at > 0 && document.readyState === "loading") return document.addEventListener("DOMContentLoaded", draw);
  const data = at < 0 ? {contests: [], answers: {}, histories: []} : hostData(at);
  state.study = tableOf(data, state.study);
  if (!state.row) dialog.close();
  const view = JSON.stringify([{...state, row: ""}, document.body.clientWidth]);
  if (view !== drawn) {
    const focused = document.activeElement.id;
    fillMenus(data, state);
    drawContests(data, {...state, row: ""});
    document.getElementById(focused)?.focus({preventScroll: true});
    drawn = view;
  }
  drawDetails(data, state.row);
}

/** Gives the state after a choice. A device leads to a host that has it, and filters that would leave nothing are dropped. */
function afterChoosing(name, value) {
  const state = {...readState(), [name]: value};
  if (!["host", "device", "study"].includes(name)) return state;
  if (name === "device" && value && !about.hosts[placeOfHost(state)]?.devices.includes(value)) {
    state.host = about.hosts.find(host => host.devices.includes(value))?.name ?? state.host;
  }
  if (placeOfHost(state) < 0) return state;
  const data = hostData(placeOfHost(state));
  if (!data.contests.some(contest => contest.study === state.study)) state.study = "";
  const contests = data.contests.filter(contest => contest.study === tableOf(data, state.study));
  if (!contests.some(contest => contest.model === state.model)) state.model = "";
  if (name !== "device" && !contests.some(contest => contest.rows.some(row => row.device === state.device))) state.device = "";
  return state;
}

// Stepping through a closed menu with the keys changes it at each key, but is one choice.
let stepped = null, byKey = false;
form.onkeydown = () => byKey = true;
form.onpointerdown = () => byKey = false;
form.addEventListener("focusout", () => stepped = null);
form.onchange = ({target}) => {
  go(afterChoosing(target.name, target.value), byKey && stepped === target);
  stepped = byKey ? target : null;
};
dialog.onclose = closeRow;
addEventListener("popstate", () => {
  stepped = null;
  draw();
});
addEventListener("resize", draw);
draw();
