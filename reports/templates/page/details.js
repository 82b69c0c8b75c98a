// One row in full: what became of it, why, and the command that shows it again.
"use strict";

const STATUSES = {
  wrong: "Wrong: it computed something other than the float64 reference, and so was not timed.",
  unsupported: "Unsupported: the framework or its runner cannot run this model.",
  unavailable: "Unavailable: the machine could not install or run it.",
  failed: "Failed: it broke down.",
  timeout: "Timeout: it ran out of time.",
};

function facts(contest, row) {
  const link = (address, text) => element("a", {href: address}, text);
  const known = {
    Result: row.speed ? `${row.shown} ${contest.unit}` + (row.against ? `; ${row.against}.` : "") : STATUSES[row.status],
    Why: row.reason,
    "Known bug": row.finding && link(`${about.links.findings}#${row.finding[0]}`, row.finding[1]),
    Parity: row.parity && [
      `${figure(row.parity)}. This is its error against the reference, in units of normal rounding error. Up to 16 passes, and more if rounding is the only cause. `,
      link(about.links.method, "How this was measured"),
    ],
    Framework: `${row.framework} ${row.version ?? ""}`,
    Measured: `${row.day}, on ${contest.processor}` + (contest.unverified ? `. ${UNVERIFIED}` : ""),
    Step: row.step && `${figure(row.step)} ms` + (row.ready ? `. The first ended ${figure(row.ready)} s after the process started.` : ""),
    Memory: row.memory && `${figure(row.memory)} MB at the peak` + (row.device === "cpu" ? "" : ", on the device") + (row.added ? `, of which the work added ${figure(row.added)}` : ""),
    Changes: row.changes?.join(" "),
    Notes: row.notes?.join("; "),
  };
  return element("dl", {}, Object.entries(known).filter(([, fact]) => fact).flatMap(([name, fact]) => [element("dt", {}, name), element("dd", {}, fact)]));
}

function howToRepeat(row) {
  const command = element("pre", {id: "command"}, row.command);
  const copy = ({target}) => {
    getSelection().selectAllChildren(command);
    if (document.execCommand("copy")) target.textContent = "Copied";  // navigator.clipboard is absent on plain HTTP
  };
  return [
    element("h3", {}, "To see it for yourself"),
    command,
    element("p", {}, element("button", {onclick: copy}, "Copy the command")),
    faint("First install samestep. In a clone of it, run ", element("code", {}, "python3 scripts/install.py && . .venv/bin/activate"),
      ". It installs the frameworks by itself. ", element("a", {href: `${about.links.method}#repeat-a-measurement`}, "More on installing")),
  ];
}

function roundsTable(contest, row) {
  const headings = ["process", contest.unit, "start-up, s", "parity", "other work", "timings"].map(name => element("th", {scope: "col"}, name));
  const line = ([speed, startup, parity, busy, visits], at) =>
    element("tr", {}, [at + 1, figure(speed), figure(startup), figure(parity), d3.format(".0%")(busy), visits].map(cell => element("td", {}, cell)));
  return [element("h3", {}, "Each process"), scrolling("Each process", element("thead", {}, element("tr", {}, headings)), element("tbody", {}, row.rounds.map(line)))];
}

function rowDetails(contest, row, past) {
  const points = past?.map(([day, speed, version]) => [day, speed, "", version]);
  return [
    element("h2", {id: "details-title"}, `${nameOf(row)} on ${contest.name}`),
    element("p", {},
      element("button", {onclick: () => dialog.close()}, "Close"),
      row.speed && element("button", {onclick: () => go({row: "", baseline: nameOf(row)}, true)}, "Use as the baseline")),
    element("p", {}, row.summary ?? about.summaries[row.name.split(/[@+]/)[0]]),
    facts(contest, row),
    howToRepeat(row),
    row.rounds && roundsTable(contest, row),
    points && [element("h3", {}, "Earlier measurements, by the clock alone"), chart(width => historyChart(width, "History", contest.unit, points))],
  ].flat().filter(Boolean);
}
