
// The table and its filters. Only the rows in view are in the document.

const rowHeight = parseFloat(getComputedStyle(document.documentElement).getPropertyValue("--row"));

/** `value` is what a column sorts by, and is its text unless it has a `text`. Numbers have a `width`, in pixels. */
const columns = [
  { name: "id", width: 68, value: (row) => rows.id[row] },
  anyHas(rows.score) && { name: "Score", width: 68, value: (row) => rows.score[row] ?? -1, falling: true,
    text: (_, row) => fixed(rows.score[row], 3) },
  anyHas(rows.false_per_hour) && { name: "False/h", width: 78, value: (row) => rows.false_per_hour[row] ?? Infinity,
    text: (_, row) => falseRate(row) },
  anyHas(rows.fetch) && { name: "FETCH", width: 72, value: (row) => rows.fetch[row] ?? -1, falling: true,
    text: (_, row) => fixed(rows.fetch[row], 2) },
  { name: "S/N", width: 62, value: (row) => rows.snr[row], text: (snr) => fixed(snr, 1), falling: true },
  { name: "Time (s)", width: 88, value: (row) => rows.time_s[row], text: (time) => fixed(time, 4) },
  { name: "DM (pc cm⁻³)", width: 112, value: (row) => rows.dm[row], text: (dm) => fixed(dm, 2) },
  observations.some(({ dm_galaxy }) => dm_galaxy) && { name: "Over Galaxy", width: 104, falling: true,
    value: (row) => rows.dm[row] - (observationOf(row).dm_galaxy ?? Infinity),
    text: (excess) => (excess > 0 ? `+${figures(excess)}` : Number.isFinite(excess) ? "no" : "–") },
  { name: "Width (ms)", width: 98, value: (row) => 1e3 * rows.width_s[row], text: (ms) => figures(ms) },
  { name: "Band (MHz)", width: 104, value: (row) => rows.freq_low_mhz[row] + rows.freq_high_mhz[row],
    text: (_, row) => band(rows.freq_low_mhz[row], rows.freq_high_mhz[row]) },
  { name: "Family", width: 72, value: (row) => rows.family[row], text: (family) => (family < 0 ? "–" : family) },
  rows.source.some((source) => source) && { name: "Source", value: (row) => rows.source[row] },
  several && { name: "File", value: (row) => nameOf(observationOf(row)) },
  { name: "Verdict", value: (row) => rows.reason[row] || "accepted" },
  { name: "Label", value: labelOf },
].filter((column) => column);

function tableRow(row) {
  const cells = columns.map(({ width, value, text }) => {
    const content = String(text ? text(value(row), row) : value(row));
    return element("td", width ? {} : { className: "text", title: content }, content);
  });
  const line = element("tr", { className: isAccepted(row) ? "" : "rejected" }, ...cells);
  line.dataset.row = row;
  line.setAttribute("aria-current", row === state.current);
  return line;
}

function drawTable() {
  const { scrollTop, clientHeight } = byId("scroller");
  const fitting = Math.ceil(clientHeight / rowHeight);
  const first = Math.max(Math.min(Math.floor(scrollTop / rowHeight), state.shown.length - fitting) - 10, 0);
  const drawn = state.shown.slice(first, first + fitting + 20);
  const space = (lines) => element("tr", { style: `height: ${lines * rowHeight}px` });
  const after = state.shown.length - first - drawn.length;
  byId("table").tBodies[0].replaceChildren(space(first), ...drawn.map(tableRow), space(after));
}

function revealCurrent() {
  const scroller = byId("scroller");
  const top = state.shown.indexOf(state.current) * rowHeight;
  const least = top + 2 * rowHeight - scroller.clientHeight; // the headings take a row
  if (top >= 0) scroller.scrollTop = Math.min(Math.max(scroller.scrollTop, least), top);
  drawTable();
}

function sortBy(column, heading) {
  const before = heading.getAttribute("aria-sort");
  const falling = before ? before === "ascending" : column.falling;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", falling ? "descending" : "ascending");
  const keys = everyRow.map(column.value);
  choose({ order: (a, b) => ((keys[a] > keys[b]) - (keys[a] < keys[b])) * (falling ? -1 : 1) });
}

function readFilter() {
  const fields = byId("filters").elements;
  const tests = [];
  const verdict = fields.verdict.value;
  if (verdict === "rejected") tests.push((row) => !isAccepted(row));
  else if (verdict !== "all") tests.push((row) => rows.reason[row] === verdict);
  const label = fields.label.value;
  if (label !== "any") tests.push((row) => labelOf(row) === label);
  const limit = (name, passes) => {
    const bound = fields[name].valueAsNumber;
    if (!Number.isNaN(bound)) tests.push((row) => passes(row, bound));
  };
  if (fields.hide_known.checked) tests.push((row) => !rows.known[row]);
  limit("score_min", (row, score) => (rows.score[row] ?? -1) >= score);
  limit("snr_min", (row, snr) => rows.snr[row] >= snr);
  limit("dm_min", (row, dm) => rows.dm[row] >= dm);
  limit("dm_max", (row, dm) => rows.dm[row] <= dm);
  limit("width_min", (row, ms) => rows.width_s[row] >= ms / 1e3);
  limit("width_max", (row, ms) => rows.width_s[row] <= ms / 1e3);
  limit("family", (row, family) => rows.family[row] === family);
  const text = fields.text.value.trim().toLowerCase();
  if (text) {
    const has = (name) => name.toLowerCase().includes(text);
    const named = observations.map(({ file, source_name }) => several && (has(file) || has(source_name)));
    tests.push((row) => named[rows.observation[row]] || has(rows.source[row]) || String(rows.id[row]) === text);
  }
  return (row) => tests.every((test) => test(row));
}

function makeTable() {
  for (const column of columns) {
    const look = column.width ? { style: `width: ${column.width}px` } : { className: "text" };
    const heading = element("th", { scope: "col", onclick: () => sortBy(column, heading), ...look }, column.name);
    byId("table").tHead.rows[0].append(heading);
  }
  byId("table").style.minWidth = `${columns.reduce((sum, { width }) => sum + (width ?? 104), 0)}px`;
  byId("table").tBodies[0].onclick = ({ target }) => {
    const line = target.closest("[data-row]");
    if (line) setCurrent(Number(line.dataset.row));
  };
  byId("scroller").onscroll = drawTable;
  addEventListener("resize", drawTable);

  const form = byId("filters");
  const verdicts = [["Accepted", ""], ["Rejected", "rejected"], ["All", "all"], ...reasons.map((r) => [r, r])];
  for (const [name, value] of verdicts) form.elements.verdict.add(new Option(name, value));
  for (const field of form.elements) {
    field.addEventListener(field.tagName === "SELECT" ? "change" : "input", () => choose({ filter: readFilter() }));
  }
  byId("score-filter").hidden = !anyHas(rows.score);
  byId("known-filter").hidden = !rows.known.includes(1);
  byId("unselect").onclick = () => choose({ selection: null });

  changes.addEventListener("shown", () => {
    byId("count").textContent = `${count(state.shown.length)} of ${count(everyRow.length)} shown`;
    byId("unselect").hidden = !state.selection;
    drawTable();
    revealCurrent();
  });
  changes.addEventListener("current", revealCurrent);
  changes.addEventListener("labels", drawTable);
}
