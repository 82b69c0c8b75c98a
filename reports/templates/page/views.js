// The parts of the page. All text goes in as text, and never as HTML.
"use strict";

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value) made.setAttribute(name, value);
  }
  made.append(...children.flat().filter(child => child != null && child !== false));
  return made;
}

/** A place that `drawCharts` fills once its width is known. */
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

function answers(contests, state) {
  const where = [...new Set(contests.map(contest => contest.processor))], days = contests.flatMap(contest => contest.dates);
  const line = contest => element("li", {},
    element("a", {href: addressOf({...state, model: contest.model})}, contest.name), `, ${contest.about}`,
    where.length > 1 && `, on ${contest.processor}`, ". ", element(contest.claim[2] ? "strong" : "span", {}, contest.claim[0]), `: ${contest.claim[1]}.`);
  return [
    element("p", {class: "faint"}, `On ${where.join(" and ")}`, days.length > 0 && `, ${d3.max(days)}`, ". Brackets hold a ratio's 99% interval."),
    element("ul", {}, contests.map(line)),
    element("p", {class: "faint"}, [
      ["lead", `${state.baseline || "fastest"}, or the same`],
      ["rest", state.baseline ? "faster or slower" : "slower"],
      ["undecided", "undecided"],
      state.model && ["reference", "reference, no framework"],
      about.featured && ["featured", about.featured],
    ].filter(Boolean).flatMap(([colour, meaning]) => [element("span", {style: `color: var(--${colour})`}, " ■\u00a0"), meaning])),
  ];
}

/** The rows that the filters leave, and the one that they are held against. */
function selection(contest, state) {
  const chosen = contest.rows.find(row => row.speed && nameOf(row) === state.baseline);
  const wanted = row => (!state.framework || row.framework === state.framework) && (!state.device || row.device === state.device);
  const entrants = contest.rows.filter(row => row.speed && !row.reference);
  const base = chosen ?? entrants.find(row => !row.changes) ?? entrants[0] ?? contest.rows[0];
  return {rows: contest.rows.filter(row => wanted(row) || row === chosen), base, relative: Boolean(chosen)};
}

/** A contest at a glance: each framework's best stock row and any changed one ahead of it, or all rows of the one that is chosen. */
function card(contest, state) {
  const {rows, base, relative} = selection(contest, state), measured = rows.filter(row => row.speed);
  const hasKernels = new Set(contest.rows.filter(row => row.base === row.framework).map(row => row.framework));
  const lineOf = row => hasKernels.has(row.framework) ? `${row.framework} ${row.base}` : row.framework;
  const standsFor = (other, row) => lineOf(other) === lineOf(row) && (row.changes || !other.changes);
  const isBest = row => row === measured.find(other => standsFor(other, row)) || (relative && row === base);
  const frameworkOf = row => row.framework + (row.base === row.framework ? "" : ` on ${row.base}`) + (row.changes ? " (changed)" : "");
  const label = row => state.framework || (relative && row === base) ? nameOf(row) : frameworkOf(row);
  const frameworks = measured.filter(row => isBest(row) && (!row.reference || row === base));
  const shown = state.framework || !frameworks.length ? measured : frameworks;
  return element("section", {},
    element("h2", {}, contest.name),
    element("p", {class: "faint"}, `${contest.title.replace(`${contest.model}, `, "")}. `, element("a", {href: addressOf({...state, model: contest.model})}, "All rows")),
    shown.length > 0 && chart(width => speedChart(width, contest, shown, base, label, relative)));
}

function rowsTable(contest, rows, base, state) {
  const ratio = row => row.speed && base.speed && row.speed[0] / base.speed[0];
  const score = contest.unit === "img/s" ? "accuracy" : "loss";
  const columns = [
    ["row", nameOf],
    ["rank", row => row.rank, row => row.reference ? "ref" : row.rank],
    [contest.unit, row => row.speed?.[0], row => row.shown],
    [`over ${nameOf(base)}`, ratio, row => ratio(row) && `${figure(ratio(row))}×`],
    ["verdict", row => verdict(row, base) || row.status],
    ...[[score, score], ["start-up s", "startup"], ["peak MB", "memory"], ["parity", "parity"]]
      .map(([name, key]) => [name, row => row[key], row => figure(row[key])]),
  ];
  const descending = state.sort.startsWith("-"), by = state.sort ? Math.abs(state.sort) - 1 : -1;
  if (columns[by]) rows = d3.sort(rows, (a, b) => (descending ? d3.descending : d3.ascending)(columns[by][1](a), columns[by][1](b)));
  const heading = ([name], at) => element("th", {scope: "col", "aria-sort": at === by && (descending ? "descending" : "ascending")},
    element("button", {id: `sort-${contest.place}-${at}`, onclick: () => go({sort: String(at === by && !descending ? -at - 1 : at + 1)})}, name));
  const line = row => element("tr", {class: [row === base && "baseline", row.framework === about.featured && "featured"].filter(Boolean).join(" ")},
    element("th", {scope: "row"}, element("button", {id: `row-${contest.place}-${row.place}`, "aria-haspopup": "dialog", onclick: () => go({row: row.id})}, nameOf(row))),
    columns.slice(1).map(([, value, text = value]) => element("td", {}, text(row))));
  return scrolling(contest.title, element("thead", {}, element("tr", {}, columns.map(heading))), element("tbody", {}, rows.map(line)));
}

function inFull(contest, state) {
  const {rows, base, relative} = selection(contest, state), measured = rows.filter(row => row.speed);
  const against = (cost, name, label) => measured.some(row => row[cost]) &&
    element("div", {}, element("h3", {}, `Speed against ${name}`), chart(width => costChart(width, contest, measured, base, cost, label)));
  return element("section", {},
    element("h2", {}, `${contest.title}, on ${contest.processor}`),
    measured.length > 0 && chart(width => speedChart(width, contest, measured, base, row => nameOf(row) + (row.reference ? " (ref)" : ""), relative)),
    element("div", {class: "cards"}, against("memory", "memory", "peak MB"), against("startup", "start-up", "seconds to start")),
    element("h3", {}, "Rows"),
    rowsTable(contest, rows, base, state));
}

function revisions(histories) {
  const one = ({name, unit, points}) => element("div", {}, element("h3", {}, name), chart(width => historyChart(width, name, unit, points)));
  return histories.length ? [element("h2", {}, "From revision to revision"), element("div", {class: "cards"}, histories.map(one))] : [];
}

function rowDetails(contest, row, past) {
  const facts = {
    Status: row.status + (row.reason ? `: ${row.reason}` : ""),
    Framework: `${row.framework} ${row.version ?? ""}`,
    Measured: `${row.day}, on ${contest.processor}`,
    Speed: row.speed && `${row.shown} ${contest.unit}`,
    Step: row.step && `${figure(row.step)} ms` + (row.first ? `; the first took ${figure(row.first)} ms` : ""),
    Memory: row.memory && `${figure(row.memory)} MB at the peak` + (row.added ? `, of which the work added ${figure(row.added)}` : ""),
    Changes: row.changes?.join(" "),
    Notes: row.notes?.join("; "),
  };
  const headings = ["round", contest.unit, "start-up s", "parity", "other work", "visits"].map(name => element("th", {scope: "col"}, name));
  const round = ([speed, startup, parity, busy, visits], at) =>
    element("tr", {}, [at + 1, figure(speed), figure(startup), figure(parity), d3.format(".0%")(busy), visits].map(cell => element("td", {}, cell)));
  const points = past?.map(([day, speed, version]) => [day, speed, "", version]);
  return [
    element("h2", {id: "details-title"}, `${nameOf(row)} on ${contest.title}`),
    element("p", {},
      element("button", {onclick: () => go({row: ""})}, "Close"),
      row.speed && element("button", {onclick: () => go({row: "", baseline: nameOf(row)})}, "Use as the baseline")),
    element("p", {}, row.summary ?? about.summaries[row.name.split(/[@+]/)[0]]),
    element("dl", {}, Object.entries(facts).filter(([, fact]) => fact).flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)])),
    element("h3", {}, "To repeat it"),
    element("pre", {}, row.command),
    row.rounds && [element("h3", {}, "Rounds"), scrolling("Rounds", element("thead", {}, element("tr", {}, headings)), element("tbody", {}, row.rounds.map(round)))],
    points && [element("h3", {}, "History, as clocked"), chart(width => historyChart(width, "History", contest.unit, points))],
  ].flat().filter(Boolean);
}
