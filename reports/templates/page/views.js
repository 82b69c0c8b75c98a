// The parts of the page. All text goes in as text, and never as HTML.
"use strict";

const UNVERIFIED = "The first release measured these rows. It checked each framework's results, but not in the requests that it timed.";

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(child => child != null && child !== false));
  return made;
}

const faint = (...parts) => element("p", {class: "faint"}, ...parts);
const caveat = text => element("p", {class: "caveat"}, text);

/** Makes a place that `drawCharts` fills once its width is known. */
function chart(draw) {
  return Object.assign(element("div", {class: "chart"}), {draw});
}

function drawCharts(parent) {
  const places = [...parent.querySelectorAll(".chart")], widths = places.map(place => place.clientWidth);
  places.forEach((place, at) => place.replaceChildren(place.draw(widths[at])));
}

function scrolling(label, ...parts) {
  return element("div", {class: "scrolls", tabindex: "0", role: "region", "aria-label": label}, element("table", {}, parts));
}

function linkToModel(contest, state, text) {
  const changes = {model: contest.model};
  const onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    const heading = document.getElementById(`contest-${contest.place}`);
    heading.focus({preventScroll: true});
    heading.scrollIntoView();
  };
  return element("a", {href: addressOf({...state, ...changes}), onclick}, text);
}

/** Says who is fastest in each contest or, for a study, what its answer is. */
function answers(contests, state, studyAnswer) {
  const where = [...new Set(contests.map(contest => contest.processor))], days = contests.flatMap(contest => contest.dates);
  const line = contest => element("li", {},
    linkToModel(contest, state, contest.name), `, ${contest.about}`, where.length > 1 && `, on ${contest.processor}`, ". ",
    element(contest.claim[2] ? "strong" : "span", {}, `${contest.claim[0]}.`), ` ${contest.claim[1]}`);
  return [
    faint(`Measured on ${where.join(" and ")}`, days.length > 0 && `, ${d3.max(days)}`, ". The true ratio lies within the brackets, with 99% confidence."),
    contests.some(contest => contest.unverified) && caveat(UNVERIFIED),
    studyAnswer ? element("p", {}, element("strong", {}, studyAnswer[0]), ` ${studyAnswer[1]}`) : element("ul", {}, contests.map(line)),
  ].filter(Boolean);
}

function verdictCell(row, base, state) {
  const word = verdict(row, base);
  if (word === "baseline") return element("span", {class: "baseline"}, state.baseline ? "baseline" : "highest");
  return element("span", {class: word}, SIGNS[word] ? `${SIGNS[word]}\u00a0${word} (${times(row.speed[0] / base.speed[0])})` : word);
}

/** Gives a row's speed above a bar, on which a line shows its 95% interval. A row with no speed gets its reason. */
function speedCell(row, base, longest) {
  if (!row.speed) return element("span", {class: "faint reason"}, row.finding?.[1] ?? row.reason);
  const percent = speed => Math.min(100, 100 * speed / longest), [speed, low, high] = row.speed;
  return [
    row.shown,
    element("span", {class: `bar ${row.reference ? "reference" : verdict(row, base)}`, "aria-hidden": "true"},
      element("span", {class: "speed", style: `width: ${percent(speed)}%`}),
      low && element("span", {class: "interval", style: `left: ${percent(low)}%; width: ${percent(high) - percent(low)}%`})),
  ];
}

const MORE_COLUMNS = [
  ["accuracy", "accuracy"], ["loss", "test loss"], ["firstToken", "first token, ms"], ["bandwidth", "of the memory's bandwidth", d3.format(".0%")],
  ["ready", "seconds to the first result"], ["memory"],
];

function rowsTable(contest, rows, base, state, name, inFull) {
  // A reference far beyond the fastest framework is cut off, or all other bars would be squeezed.
  const longest = 1.15 * (d3.max(rows, row => row.reference ? null : row.speed?.[0]) ?? d3.max(rows, row => row.speed?.[0]));
  const open = row => element("button", {id: `row-${contest.place}-${row.place}`, "aria-haspopup": "dialog", onclick: () => openRow(row)}, name(row));
  const speed = row => row.speed?.[0];
  const columns = [
    [name === nameOf ? "runner" : "framework", name, open],
    [base ? `against ${name(base)}` : "status", speed, row => verdictCell(row, base, state)],
    [contest.unit, speed, row => speedCell(row, base, longest)],
  ];
  for (const [key, heading = contest.memory, format = figure] of inFull ? MORE_COLUMNS : []) {
    if (rows.some(row => row[key])) columns.push([heading, row => row[key], row => row[key] && format(row[key])]);
  }
  if (inFull && rows.some(row => row.differs)) columns.push(["differs by", row => row.differs, row => row.differs]);
  const descending = state.sort.startsWith("-"), by = inFull && state.sort ? Math.abs(state.sort) - 1 : -1;
  if (columns[by]) rows = d3.sort(rows, (a, b) => (descending ? d3.descending : d3.ascending)(columns[by][1](a), columns[by][1](b)));
  const sorter = (heading, at) => element("button", {id: `sort-${contest.place}-${at}`, onclick: () => go({sort: String(at === by && !descending ? -at - 1 : at + 1)})}, heading);
  const headings = columns.map(([heading], at) =>
    element("th", {scope: "col", "aria-sort": at === by && (descending ? "descending" : "ascending")}, inFull ? sorter(heading, at) : heading));
  const line = row => element("tr", {class: row.framework === about.featured && "featured"},
    columns.map(([, , cell], at) => element(at ? "td" : "th", {scope: !at && "row"}, cell(row))));
  return scrolling(contest.title, element("thead", {}, element("tr", {}, headings)), element("tbody", {}, rows.map(line)));
}

/** Says what the filters ask for and this contest lacks. */
function missing(contest, state, base) {
  const lacksFramework = state.framework && !contest.rows.some(row => row.framework === state.framework);
  return [
    lacksFramework && caveat(`${state.framework} was not run on this model.`),
    state.baseline && !base && caveat(`The baseline, ${baselineName(state)}, has no result on this model, so no row is compared with it.`),
  ];
}

const settingsOf = contest => `At ${contest.title.slice(contest.title.indexOf(", ") + 2)}`;
const heading = (contest, text) => element("h2", {id: `contest-${contest.place}`, tabindex: "-1"}, text);

/** Shows a contest at a glance: one line for each framework, or all rows of the one that is chosen. */
function card(contest, state) {
  const base = baselineOf(contest, state), rows = shownRows(contest, state, base), best = oneForEachFramework(rows);
  const byRunner = state.framework || state.study || !best.length;
  const shown = byRunner ? rows : rows.filter(row => best.includes(row) || row === base);
  const name = byRunner ? nameOf : row => row === base && state.baseline && !best.includes(row) ? nameOf(row) : frameworkOf(row);
  return element("section", {},
    heading(contest, contest.name),
    faint(`${settingsOf(contest)}. `, linkToModel(contest, state, "All rows")),
    missing(contest, state, base),
    shown.length > 0 && rowsTable(contest, shown, base, state, name, false));
}

/** Draws speed against each cost, with a button for each framework that picks out its points. */
function costCharts(contest, rows, state) {
  const measured = rows.filter(row => row.speed), best = oneForEachFramework(measured);
  const [points, name] = state.framework || !best.length ? [measured, nameOf] : [best, frameworkOf];
  const costs = [["memory", contest.memory], ["ready", "seconds to the first result"]].filter(([cost]) => points.some(row => row[cost]));
  if (!costs.length) return null;
  let picked = about.featured;
  const charts = element("div", {class: "cards"}, costs.map(([cost, label]) =>
    chart(width => costChart(width, contest, points.filter(row => row[cost]), name, cost, label, picked))));
  const figures = element("p", {class: "picked", "aria-live": "polite"}, "Choose a framework to find its points.");
  const describe = row => [`${nameOf(row)} does ${row.shown} ${contest.unit}`, row.memory && `needs ${figure(row.memory)} MB`,
    row.ready && `gives its first result after ${figure(row.ready)} s`].filter(Boolean).join(", ");
  const pick = framework => () => {
    picked = framework;
    figures.textContent = points.filter(row => row.framework === framework).map(row => `${describe(row)}.`).join(" ");
    drawCharts(charts);
  };
  const frameworks = d3.sort(new Set(points.map(row => row.framework)), framework => framework.toLowerCase());
  return [
    element("h3", {}, "Speed against memory and start-up"),
    charts,
    element("p", {class: "picks", role: "group", "aria-label": "Find a framework"}, frameworks.map(x => element("button", {onfocus: pick(x), onclick: pick(x)}, x))),
    figures,
  ];
}

function inFull(contest, state) {
  const base = baselineOf(contest, state), rows = shownRows(contest, state, base);
  return element("section", {},
    heading(contest, `${contest.name}, on ${contest.processor}`),
    faint(`${settingsOf(contest)}. Choose a runner for its details and its command. A changed one has a workaround or hand-written code.`),
    missing(contest, state, base),
    rows.length > 0 && rowsTable(contest, rows, base, state, nameOf, true),
    costCharts(contest, rows, state));
}

function revisions(histories) {
  const one = ({name, unit, points}) => element("div", {}, element("h3", {}, name), chart(width => historyChart(width, name, unit, points)));
  return histories.length ? [element("h2", {}, "From revision to revision"), element("div", {class: "cards"}, histories.map(one))] : [];
}
