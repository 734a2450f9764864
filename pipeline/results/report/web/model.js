// The data, and what the reader has chosen of them. The five scripts are one module, and this is its start.
//
// A candidate is known by its index in `rows`, which has an array for each column, the best candidate first.
// Text from the data goes into the page only as textContent, and to plotly only through plain().

const byId = (id) => document.getElementById(id);

/** A block of the data, or null if the page has none of that name. */
const block = (id) => JSON.parse(byId(id)?.textContent ?? "null");

const run = block("run");
const observations = block("observations");
const rows = block("rows");
const everyRow = Array.from(rows.id.keys());
const several = observations.length > 1;

const observationOf = (row) => observations[rows.observation[row]];
const isAccepted = (row) => rows.reason[row] === "";
const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
const nameOf = (observation) => baseName(observation.file) || "Spectra in memory";

const state = {
  labels: new Map(everyRow.filter((row) => rows.label[row]).map((row) => [row, rows.label[row]])), // to "real" or "interference"
  filter: isAccepted,
  selection: null, // the set of rows dragged over on a chart
  order: null, // compares two rows; null keeps the best first
  shown: [], // the rows that pass the filter and are selected, in order
  current: undefined,
};

const labelOf = (row) => state.labels.get(row) ?? "";

/** Announces "shown", "current" and "labels" when they change. */
const changes = new EventTarget();
const announce = (what) => changes.dispatchEvent(new Event(what));

function setCurrent(row) {
  state.current = row;
  announce("current");
}

/** Takes a new filter, selection or order. */
function choose(choice) {
  Object.assign(state, choice);
  state.shown = everyRow.filter((row) => state.filter(row) && (state.selection?.has(row) ?? true));
  if (state.order) state.shown.sort(state.order);
  announce("shown");
  if ("order" in choice || !state.shown.includes(state.current)) setCurrent(state.shown[0]);
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const count = (number) => number.toLocaleString("en");
const fixed = (value, decimals) => value?.toFixed(decimals) ?? "–";
const figures = (value, digits = 3) => String(Number(value.toPrecision(digits)));
const percent = (share) => `${figures(100 * share, share < 0.01 ? 2 : 3)} %`;
const band = (low, high) => (high > 0 ? `${figures(low, 4)}–${figures(high, 4)}` : "–");

const falseRate = (row) =>
  rows.false_per_hour[row] === null ? "–" : (rows.false_is_limit[row] ? "<" : "") + figures(rows.false_per_hour[row], 2);

/** Whether any row has a value in a column. */
const anyHas = (column) => column.some((value) => value !== null);

function duration(seconds) {
  if (seconds < 1000) return `${figures(seconds)} s`;
  return seconds < 7200 ? `${figures(seconds / 60)} min` : `${fixed(seconds / 3600, 1)} h`;
}

/** The least and the greatest of `value` over `indices`. */
function extremes(indices, value) {
  let [low, high] = [Infinity, -Infinity];
  for (const index of indices) {
    const one = value(index) ?? NaN;
    if (one < low) low = one;
    if (one > high) high = one;
  }
  return low <= high ? [low, high] : [0, 1];
}
