
// The overview and the map.

const css = (colour) => `#${colour.toString(16).padStart(6, "0")}`;
const scale = (stops) => stops.map((colour, i) => [i / (stops.length - 1), css(colour)]);
const plain = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const ink = css(run.colours.ink);
const categories = run.colours.categories.map(css);
const dmTitle = "DM (pc cm<sup>−3</sup>)";

function axis(title, more = {}) {
  return { title: { text: title, standoff: 6 }, showline: true, mirror: true, linecolor: "#8a94a0", ticks: "outside",
           ticklen: 3, tickcolor: "#8a94a0", zeroline: false, gridcolor: "#eef0f3", exponentformat: "none",
           automargin: false, ...more };
}

function colourBar(title, more = {}) {
  return { title: { text: title, side: "right", font: { size: 11 } }, thickness: 9, outlinewidth: 0, xpad: 2, ypad: 0,
           tickfont: { size: 10 }, ...more };
}

function draw(target, traces, layout, tools = []) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11, color: ink };
  return Plotly.react(target, traces, { font, showlegend: false, ...layout }, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    doubleClick: "autosize",
    modeBarButtons: [[...tools, "zoom2d", "pan2d", "autoScale2d", "toImage"]],
    toImageButtonOptions: { filename: target.id, scale: 3 },
  });
}

/** Colours by a number, on a scale that spans the rows shown. */
function byValue(name, value, logarithmic = false) {
  const scaled = logarithmic ? (row) => Math.log10(Math.max(value(row), 1e-3)) : value;
  const groups = (drawn) => {
    const [low, high] = extremes(state.shown, scaled);
    const [cmin, cmax] = low < high ? [low, high] : [low - 0.5, high + 0.5];
    const ticks = [0, 1, 2, 3, 4].map((step) => cmin + ((cmax - cmin) * step) / 4);
    const ticktext = ticks.map((tick) => figures(10 ** tick, cmax - cmin > 0.3 ? 2 : 3));
    const colorbar = colourBar(name, logarithmic ? { tickvals: ticks, ticktext } : {});
    const marker = { color: drawn.map(scaled), colorscale: scale(run.colours.brightness), cmin, cmax, colorbar };
    return [{ drawn, marker }];
  };
  return { name, groups };
}

/** Colours by a category. Each of `kinds` has a colour, and the rest are grey. */
function byKind(name, kindOf, kinds, rest) {
  const groups = (drawn) =>
    [undefined, ...kinds].map((kind, place) => ({
      drawn: drawn.filter((row) => (place === 0 ? !kinds.includes(kindOf(row)) : kindOf(row) === kind)),
      marker: { color: place === 0 ? css(run.colours.muted) : categories[(place - 1) % categories.length] },
      key: { name: plain(kind ?? rest), legendrank: place || kinds.length + 1 },
    }));
  return { name, groups };
}

const reasons = [...new Set(rows.reason)].filter((reason) => reason).sort();
const colourings = {
  family: byKind("Family", (row) => `family ${rows.family[row]}`, run.main_families.map((n) => `family ${n}`), "other"),
  ...(anyHas(rows.score) && { score: byValue("Score", (row) => rows.score[row]) }),
  snr: byValue("S/N", (row) => rows.snr[row], true),
  dm: byValue("DM (pc cm⁻³)", (row) => Math.max(rows.dm[row], 1), true),
  width: byValue("Width (ms)", (row) => 1e3 * rows.width_s[row], true),
  zero_dm_ratio: byValue("DM 0 ratio", (row) => rows.zero_dm_ratio[row]),
  peak_share: byValue("Peak share", (row) => rows.peak_share[row]),
  masked_share: byValue("Masked share", (row) => rows.masked_share[row]),
  noise: byValue("Noise ratio", (row) => rows.noise[row]),
  scatter: byValue("Scattering (ms)", (row) => 1e3 * rows.scatter_s[row]),
  reason: byKind("Verdict", (row) => rows.reason[row] || "accepted", ["accepted", ...reasons], ""),
  label: byKind("Label", labelOf, ["real", "interference"], "no label"),
};

/** A coordinate of a chart. `limits` gives what it must span; its range has a little more, as plotly counts it. */
function coordinate(title, value, { limits = extremes(everyRow, value), log = false, spare = 0.03, shapes = [],
                                    ...more } = {}) {
  const [low, high] = log ? limits.map(Math.log10) : limits;
  const margin = (high - low) * spare || 0.5;
  const position = log ? (row) => Math.log10(value(row)) : value;
  const layout = axis(title, { type: log ? "log" : "linear", ...more });
  return { value, position, layout, shapes, whole: [low - margin, high + margin] };
}

function insideOutline(x, y, outline) {
  let inside = false;
  for (let i = 0, j = outline.x.length - 1; i < outline.x.length; j = i++) {
    const [x1, y1, x2, y2] = [outline.x[i], outline.y[i], outline.x[j], outline.y[j]];
    if (y1 > y !== y2 > y && x < x1 + ((x2 - x1) * (y - y1)) / (y2 - y1)) inside = !inside;
  }
  return inside;
}

/** A chart of all candidates. Those that are shown have colours, and the others are faint. */
class Scatter {
  /** Beyond this many in view, only the best of each cell of a grid is drawn. Selecting takes in the rest too. */
  static most = 1000;
  static columns = 44;
  static lines = 22;

  constructor(id, colouring, margin, x, y) {
    Object.assign(this, { id, margin, x, y, target: byId(id), ranges: [x.whole, y.whole] });
    this.ring = this.target.nextElementSibling;
    this.colouring = byId(`${id}-colour`);
    for (const [key, { name }] of Object.entries(colourings)) this.colouring.add(new Option(name, key));
    this.colouring.value = colouring;
    this.colouring.onchange = () => this.draw();
    changes.addEventListener("shown", () => this.draw());
    changes.addEventListener("current", () => this.placeRing());
    changes.addEventListener("labels", () => this.colouring.value === "label" && this.draw());
  }

  setAcross(x) {
    this.x = x;
    this.ranges = [x.whole, this.y.whole];
    this.draw();
  }

  /** Where a row is, in shares of the view. */
  share(row, dimension) {
    const [low, high] = this.ranges[dimension];
    return ((dimension ? this.y : this.x).position(row) - low) / (high - low);
  }

  /** The cell of the grid that a row is in, or -1 if it is out of view. */
  cellOf(row) {
    const column = Math.floor(this.share(row, 0) * Scatter.columns);
    const line = Math.floor(this.share(row, 1) * Scatter.lines);
    const inView = column >= 0 && column < Scatter.columns && line >= 0 && line < Scatter.lines;
    return inView ? column * Scatter.lines + line : -1;
  }

  /** The rows to draw, with the best last and so on top: `faint`, `shown`, and whether any shown were left out. */
  thin() {
    const isShown = new Uint8Array(everyRow.length);
    for (const row of state.shown) isShown[row] = 1;
    const kinds = [0, 1].map(() => ({ all: [], best: [], taken: new Uint8Array(Scatter.columns * Scatter.lines) }));
    for (let row = 0; row < isShown.length; ++row) {
      const cell = this.cellOf(row);
      if (cell < 0) continue;
      const { all, best, taken } = kinds[isShown[row]];
      if (all.length <= Scatter.most) all.push(row);
      if (!taken[cell]) best.push(row);
      taken[cell] = 1;
    }
    const [faint, shown] = kinds.map(({ all, best }) => (all.length > Scatter.most ? best : all).reverse());
    const thinned = kinds[1].all.length > Scatter.most;
    return { faint: thinned ? faint.filter((row) => !kinds[1].taken[this.cellOf(row)]) : faint, shown, thinned };
  }

  trace({ drawn, marker }) {
    const size = (row) => Math.min(6 + 2.2 * Math.log2(Math.max(rows.snr[row] / 7, 1)), 18);
    const about = (row) => `id ${rows.id[row]}: S/N ${fixed(rows.snr[row], 1)}, DM ${fixed(rows.dm[row], 1)}`;
    return {
      type: "scatter",
      mode: "markers",
      x: drawn.map(this.x.value),
      y: drawn.map(this.y.value),
      customdata: drawn,
      text: drawn.map(about),
      hoverinfo: "text",
      marker: { size: drawn.map(size), symbol: drawn.map((row) => (isAccepted(row) ? "circle" : "x")), opacity: 0.9,
                line: { width: 0.5, color: "#3c4654" }, ...marker },
      showlegend: false,
    };
  }

  draw() {
    const { faint, shown, thinned } = this.thin();
    const others = { drawn: faint, marker: { color: "#c0c6ce", size: 6, line: { width: 0 } } };
    const groups = [others, ...colourings[this.colouring.value].groups(shown)].filter((group) => group.drawn.length);
    byId(`${this.id}-note`).textContent = thinned ? "Thinned" : "";

    // The legend has traces of its own, or it would take the shape of each group's first mark.
    const entry = ({ key, marker }) => ({ x: [null], y: [null], mode: "markers", marker, ...key });
    const legend = groups.filter((group) => group.key).map(entry);
    draw(this.target, [...groups.map((group) => this.trace(group)), ...legend], {
      margin: { ...this.margin, autoexpand: false },
      xaxis: { ...this.x.layout, range: [...this.ranges[0]] },
      yaxis: { ...this.y.layout, range: [...this.ranges[1]] },
      shapes: this.x.shapes,
      dragmode: this.target.layout?.dragmode ?? "select",
      hovermode: "closest",
      showlegend: true,
      legend: { x: 1, bgcolor: "rgba(0,0,0,0)", itemsizing: "constant", itemclick: false, itemdoubleclick: false,
                font: { size: 10 } },
      annotations: everyRow.length ? [] : [{ text: "No candidates", xref: "paper", yref: "paper", showarrow: false }],
    }, ["select2d", "lasso2d"]);
    if (!this.listening) this.listen();
    this.placeRing();
  }

  listen() {
    this.listening = true;
    this.target.addEventListener("pointerdown", (down) => {
      const still = (up) => Math.hypot(up.clientX - down.clientX, up.clientY - down.clientY) < 4;
      addEventListener("pointerup", (up) => still(up) && this.pick(down), { once: true });
    });
    // Plotly must finish with an event before its chart is drawn again.
    this.target.on("plotly_selected", (event) => (event?.range || event?.lassoPoints) && setTimeout(() => this.select(event)));
    this.target.on("plotly_relayout", (change) => {
      if (!Object.keys(change).some((key) => /^[xy]axis\.(auto)?range/.test(key))) return;
      const { xaxis, yaxis } = this.target.layout;
      const reset = "xaxis.autorange" in change;
      this.ranges = reset ? [this.x.whole, this.y.whole] : [xaxis.range, yaxis.range];
      setTimeout(() => this.draw());
    });
  }

  /** Makes the nearest mark current. Plotly's own clicks are lost if they come before its hover has settled. */
  pick({ clientX, clientY, target }) {
    if (!target.matches(".nsewdrag")) return;
    const { left, bottom, width, height } = target.getBoundingClientRect();
    const distance = (row) =>
      Math.hypot(left + width * this.share(row, 0) - clientX, bottom - height * this.share(row, 1) - clientY);
    const near = this.target.data.flatMap((trace) => trace.customdata ?? []).filter((row) => distance(row) < 12);
    if (near.length) setCurrent(near.sort((a, b) => distance(a) - distance(b) || a - b)[0]);
  }

  select({ range, lassoPoints }) {
    const corners = range && { x: [0, 1, 1, 0].map((i) => range.x[i]), y: [0, 0, 1, 1].map((i) => range.y[i]) };
    const outline = corners ?? lassoPoints;
    const inside = (row) => insideOutline(this.x.value(row), this.y.value(row), outline);
    choose({ selection: new Set(everyRow.filter(inside)) });
  }

  placeRing() {
    this.ring.hidden = state.current === undefined || this.cellOf(state.current) < 0;
    if (this.ring.hidden) return;
    const { l, r, t, b } = this.margin;
    this.ring.style.left = `calc(${l}px + (100% - ${l + r}px) * ${this.share(state.current, 0)})`;
    this.ring.style.top = `calc(${t}px + (100% - ${t + b}px) * ${1 - this.share(state.current, 1)})`;
  }
}

/** The observations in their order in time, with a grey stripe for each break between them. */
function timeline() {
  const stripe = ([start], i) => ({ type: "rect", xref: "x", yref: "y domain", x0: run.sessions[i][1], x1: start, y0: 0,
                                    y1: 1, layer: "below", fillcolor: css(run.colours.blank), line: { width: 0 } });
  const ticks = run.session_ticks;
  return coordinate(run.time_title, (row) => observationOf(row).offset_s + rows.time_s[row], {
    limits: run.times,
    shapes: run.sessions.length <= 200 ? run.sessions.slice(1).map(stripe) : [],
    ...(ticks.length && { tickvals: ticks.map(([place]) => place), ticktext: ticks.map(([, date]) => date),
                          tickangle: 0, tickfont: { size: 10 } }),
  });
}

function makeCharts() {
  const across = {
    Time: timeline,
    "Time in file": () => coordinate("Time from the start of the file (s)", (row) => rows.time_s[row]),
    MJD: () => coordinate("MJD", (row) => Number(rows.mjd[row]), { tickformat: ".10~r", nticks: 5 }),
    Observation: () => coordinate("Observation", (row) => rows.observation[row] + 1),
  };
  const floor = run.log_dm ? run.dms[0] : -Infinity;
  const dm = coordinate(dmTitle, (row) => Math.max(rows.dm[row], floor), {
    limits: run.dms,
    log: run.log_dm,
    spare: 0.05,
    ...(run.log_dm && { minorloglabels: "complete", labelalias: floor === 1 ? { 1: "≤1" } : {} }),
  });
  const overview = new Scatter("overview", "width", { l: 62, r: 84, t: 6, b: 42 }, across.Time(), dm);
  for (const name of Object.keys(across)) byId("across").add(new Option(name));
  byId("across").onchange = ({ target }) => overview.setAcross(across[target.value]());
  byId("across-choice").hidden = !several;

  const side = (title, values) =>
    coordinate(title, (row) => values[row], { spare: 0.08, showticklabels: false, ticks: "", showgrid: false });
  new Scatter("map", "family", { l: 30, r: 92, t: 6, b: 42 }, side("t-SNE 1 (no unit)", rows.map_x),
              side("t-SNE 2 (no unit)", rows.map_y));
}
