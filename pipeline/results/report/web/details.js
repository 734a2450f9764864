
// The page's heading, the current candidate, and its observation.

const explanations = {
  "zero-dm": "best explained at DM 0",
  narrow: "in a few channels only",
  chirp: "its sweep is straight in frequency",
  broken: "missing from much of its sweep",
  wide: "a swell of the baseline",
  shadow: "the shadow of a brighter event",
  crowded: "in a storm, and not measured",
  "out-of-range": "outside the DMs or widths asked for",
  doubtful: "could not be measured again",
};

/** Fills a description list from [name, value, class] facts, leaving out any that are false. */
function listFacts(id, facts) {
  const item = ([name, value, className = ""]) =>
    element("div", { className }, element("dt", {}, name), element("dd", {}, value));
  byId(id).replaceChildren(...facts.filter((fact) => fact).map(item));
}

/** Shows `text` in place of a chart, or else the chart. */
function excuse(id, text) {
  byId(id).hidden = Boolean(text);
  Object.assign(byId(`no-${id}`), { hidden: !text, textContent: text });
}

const columnEdge = (image, column) => image.left + ((image.right - image.left) * column) / image.columns;

function heatmap(image, stops, more) {
  const levels = atob(image.levels);
  const value = (level) => (level ? image.low + ((image.high - image.low) * (level - 1)) / 254 : null);
  const line = (row) => Array.from({ length: image.columns }, (_, i) => value(levels.charCodeAt(row * image.columns + i)));
  return {
    type: "heatmap",
    x: Array.from({ length: image.columns + 1 }, (_, i) => columnEdge(image, i)),
    y: image.edges,
    z: image.edges.slice(1).map((_, row) => line(row)),
    zmin: image.low,
    zmax: image.high,
    colorscale: scale(stops),
    hoverinfo: "x+y",
    ...more,
  };
}

/** Grey behind a panel, for where its picture has no data. */
function backing(xref, yref) {
  return { type: "rect", xref: `${xref} domain`, yref: `${yref} domain`, x0: 0, x1: 1, y0: 0, y1: 1, layer: "below",
           fillcolor: css(run.colours.blank), line: { width: 0 } };
}

/** The sweep as it was recorded has a time axis of its own. The fit is drawn to either side, so that it hides nothing. */
function recordedPanel(image, sweep_ms, aside, domain) {
  const guide = (shift) => ({ x: sweep_ms.map((ms) => ms + shift), y: image.edges, xaxis: "x2", yaxis: "y4", mode: "lines",
                              line: { width: 0.7, color: "#fff", dash: "dot" }, hoverinfo: "skip" });
  const colorbar = colourBar("S/N of a cell", { y: domain[0], yanchor: "bottom", len: domain[1] - domain[0] });
  return {
    traces: [heatmap(image, run.colours.brightness, { xaxis: "x2", yaxis: "y4", colorbar }), guide(-aside), guide(aside)],
    layout: {
      xaxis2: axis("Time as recorded, uncleaned (ms)", { anchor: "y4", showgrid: false, range: [image.left, image.right] }),
      yaxis4: axis("Frequency (MHz)", { anchor: "x2", domain, showgrid: false, nticks: 5,
                                        range: [image.edges[0], image.edges.at(-1)] }),
    },
    shapes: [backing("x2", "y4")],
  };
}

function drawImages(row, { spectrum, profile, dm_time, recorded, sweep_ms, aside_ms }) {
  const floor = recorded ? 0.32 : 0;
  const domains = (dm_time ? [[0.84, 1], [0.34, 0.82], [0, 0.32]] : [[0.72, 1], [0, 0.7]])
    .map((ends) => ends.map((end) => floor + (1 - floor) * end));
  const below = recorded && recordedPanel(recorded, sweep_ms, aside_ms, [0, 0.23]);
  const picture = (image, panel, title) => {
    const [low, high] = domains[panel];
    const colorbar = colourBar(title, { y: low, yanchor: "bottom", len: high - low });
    return heatmap(image, run.colours.brightness, { yaxis: `y${panel + 1}`, colorbar });
  };
  const side = (title, panel, image) =>
    axis(title, { domain: domains[panel], showgrid: false, nticks: 6, range: image && [image.edges[0], image.edges.at(-1)] });
  const times = profile.map((_, i) => columnEdge(spectrum, i + 0.5));
  const traces = [{ x: times, y: profile, mode: "lines", line: { shape: "hvh", width: 1.2, color: ink }, hoverinfo: "x+y" },
                  picture(spectrum, 1, "S/N of a cell")];
  if (dm_time) traces.push(picture(dm_time, 2, "Boxcar S/N"));
  const half = 500 * rows.width_s[row];
  const boxcar = { type: "rect", xref: "x", yref: "y domain", x0: -half, x1: half, y0: 0, y1: 1, layer: "below",
                   fillcolor: categories[0], opacity: 0.18, line: { width: 0 } };
  const bestBand = { type: "rect", xref: "x domain", yref: "y2", x0: 0, x1: 0.012, y0: rows.freq_low_mhz[row],
                     y1: rows.freq_high_mhz[row], fillcolor: categories[3], line: { width: 0 } };
  draw(byId("images"), [...traces, ...(below?.traces ?? [])], {
    margin: { l: 62, r: 62, t: 4, b: 40, autoexpand: false },
    xaxis: axis("Time from the centre of the pulse (ms)", { anchor: `y${domains.length}`, showgrid: false, mirror: "all",
                                                            range: [spectrum.left, spectrum.right] }),
    yaxis: side("S/N", 0),
    yaxis2: side("Frequency (MHz)", 1, spectrum),
    ...(dm_time && { yaxis3: side("DM", 2, dm_time) }),
    ...below?.layout,
    shapes: [backing("x", "y2"), boxcar, bestBand, ...(below?.shapes ?? [])],
  });
}

/** The columns that the score and the sifting go by, under their names in candidates.csv. */
function showEvidence(row, more = {}) {
  const usual = ["zero_dm_ratio", "peak_share", "masked_share", "noise", "shadow_snr", "clipped_share", "restored_share",
                 "gap_share", "line_ratio"].map((name) => [name, rows[name][row]]);
  const known = [...usual, ...Object.entries(more)].filter(([name, value]) => name !== "score" && Number.isFinite(value));
  listFacts("evidence", [["members", fixed(rows.members[row], 0)], ...known.map(([name, value]) => [name, fixed(value, 2)])]);
  byId("evidence").hidden = byId("view").value !== "evidence" || row === undefined;
}

function fittedValues(row) {
  const measured = rows.noise[row] !== null;
  const error = rows.dm_error[row];
  const decimals = error > 0 ? Math.min(Math.max(1 - Math.floor(Math.log10(error)), 0), 4) : 2;
  return [
    ["DM (pc cm⁻³)", fixed(rows.dm[row], decimals) + (error > 0 ? ` ± ${fixed(error, decimals)}` : ""), "wide"],
    ["S/N", fixed(rows.snr[row], 1)],
    ["Boxcar S/N", fixed(rows.snr_boxcar[row], 1)],
    ["MJD, highest channel", rows.mjd[row], "wide"],
    rows.mjd_bary[row] && ["MJD, barycentric", rows.mjd_bary[row], "wide"],
    ["Time (s)", fixed(rows.time_s[row], 5)],
    ["Width (ms)", figures(1e3 * rows.width_s[row])],
    ["Band (MHz)", band(rows.freq_low_mhz[row], rows.freq_high_mhz[row])],
    measured && ["Scattering (ms)", figures(1e3 * rows.scatter_s[row], 2)],
    rows.score[row] !== null && ["Score", fixed(rows.score[row], 3)],
    rows.false_per_hour[row] !== null && ["False per hour", falseRate(row)],
    rows.fetch[row] !== null && ["FETCH", fixed(rows.fetch[row], 2)],
  ];
}

function whyNoCandidate() {
  if (everyRow.length === 0) return `Nothing reached S/N ${observations[0].threshold}.`;
  if (!isAccepted(0)) return "No candidate was accepted. Choose “Rejected” above the table to see the others.";
  return "No candidate passes the filters and the selection.";
}

function showCandidate() {
  const row = state.current;
  const none = row === undefined;
  const reason = rows.reason[row];
  byId("candidate-title").textContent = none ? "Candidate" : `Candidate ${rows.id[row]}`;
  const verdict = reason
    ? `${reason}: ${explanations[reason] ?? "rejected"}`
    : ["accepted", rows.source[row]].filter((part) => part).join(": ");
  Object.assign(byId("verdict"), { textContent: none ? "" : verdict, className: reason ? "rejected" : "" });
  listFacts("values", none ? [] : [...fittedValues(row), several && ["File", observationOf(row).file, "whole"]]);
  const images = block(`images-${row}`);
  showEvidence(row, images?.evidence);
  if (none) return excuse("images", whyNoCandidate());

  showObservation(rows.observation[row]);
  if (!images) {
    return excuse("images", rows.noise[row] === null
      ? "This candidate was not measured, so it has no pictures."
      : `The page has pictures of the best candidates only. “hodr plot --id ${rows.id[row]}” draws this one.`);
  }
  excuse("images", "");
  drawImages(row, images);
}

function drawBand(observation, { mask, freq_mhz, level }) {
  const hasBandpass = level.length > 0;
  const traces = [heatmap(mask, run.colours.shade, { hoverinfo: "x+y+z", zhoverformat: ".2f", colorbar: colourBar("Masked share") })];
  if (hasBandpass) {
    traces.push({ x: level, y: freq_mhz, xaxis: "x2", mode: "lines", line: { width: 1.2, color: ink }, hoverinfo: "x+y" });
  }
  draw(byId("band"), traces, {
    margin: { l: 62, r: 70, t: 6, b: 48, autoexpand: false },
    xaxis: axis("Time from the start of the file (s)", { domain: [hasBandpass ? 0.22 : 0, 1], showgrid: false }),
    ...(hasBandpass && { xaxis2: axis("Bandpass (units of the data)", { domain: [0, 0.2], nticks: 4, exponentformat: "e" }) }),
    yaxis: axis("Frequency (MHz)", { range: [...observation.band], anchor: hasBandpass ? "x2" : "x", mirror: "all" }),
  });
}

let observationShown;
let waiting = null; // draws the mask, which is put off while it is below the window

function drawIfSeen() {
  if (!waiting || byId("band").getBoundingClientRect().top > innerHeight) return;
  waiting();
  waiting = null;
}

function showObservation(index) {
  if (index === observationShown) return;
  observationShown = index;
  waiting = null;
  byId("observation").selectedIndex = index;
  const o = observations[index];
  listFacts("set-up", [
    ["File", o.file || nameOf(o), "whole"],
    o.source_name && ["Source", o.source_name, "wide"],
    o.telescope && ["Telescope", o.telescope],
    ["Beam", o.beam],
    ["Start (MJD)", o.start_mjd, "wide"],
    o.ra_deg !== null && ["RA, Dec (degrees)", `${fixed(o.ra_deg, 4)}, ${fixed(o.dec_deg, 4)}`, "wide"],
    o.dm_galaxy && ["Galactic l, b (degrees)", `${fixed(o.gl_deg, 3)}, ${fixed(o.gb_deg, 3)}`, "wide"],
    o.dm_galaxy && ["Galaxy's DM", figures(o.dm_galaxy)],
    ...(o.channels > 0 ? [
      ["Time searched", `${figures(o.seconds_searched, 6)} s of ${figures(o.seconds_read, 6)} s`, "wide"],
      ["Masked", percent(o.masked_share)],
      ["Usable band", `${figures(o.bandwidth_mhz, 4)} MHz`],
      ["Band (MHz)", band(...o.band)],
      ["Channels", count(o.channels)],
      ["Sample (µs)", figures(1e6 * o.tsamp, 5)],
      ["DM (pc cm⁻³)", o.dm.join("–")],
    ] : []),
    ["Least S/N", o.threshold],
    ["Accepted", count(o.accepted)],
    ["Rejected", count(o.rejected)],
  ]);
  const conditions = block(`band-${index}`);
  if (o.channels === 0) return excuse("band", "A table of candidates has no bandpass or mask.");
  if (!conditions) return excuse("band", "“hodr report” on this observation alone shows its bandpass and mask.");
  if (!conditions.mask) return excuse("band", "The search ended before it had stored any data.");
  excuse("band", "");
  waiting = () => drawBand(o, conditions);
  drawIfSeen();
}

function showHeading() {
  const total = (value) => observations.reduce((sum, observation) => sum + value(observation), 0);
  const [first] = observations;
  const title = several ? `${count(observations.length)} observations` : nameOf(first);
  const about = several ? [`${nameOf(first)} to ${nameOf(observations.at(-1))}`] : [
    first.source_name, first.telescope, first.channels > 0 && `${band(...first.band)} MHz`,
    Number(first.start_mjd) > 0 && `MJD ${fixed(Number(first.start_mjd), 5)}`,
  ];
  document.title = `${title} – hodr`;
  byId("title").textContent = title;
  byId("subtitle").textContent = about.filter((part) => part).join("  ·  ");
  byId("version").textContent = `Made by hodr ${run.version}.`;

  const [accepted, rejected, read] = ["accepted", "rejected", "seconds_read"].map((key) => total((o) => o[key]));
  listFacts("totals", [
    ["accepted", count(accepted)],
    ["rejected", count(rejected)],
    read > 0 && ["searched", duration(total((o) => o.seconds_searched))],
    observations.some((o) => o.background_s > 0) && ["background", duration(total((o) => o.background_s))],
    read > 0 && ["masked", percent(total((o) => o.masked_share * o.seconds_read) / read)],
  ]);
  const unfinished = total((o) => !o.complete);
  const notices = [
    unfinished > 0 && (several ? `${count(unfinished)} of these searches did not finish.` : "This search did not finish."),
    accepted + rejected > everyRow.length &&
      `This page lists the best ${count(everyRow.length)} of ${count(accepted + rejected)} candidates. The CSV files have all.`,
  ].filter((notice) => notice);
  Object.assign(byId("notice"), { hidden: notices.length === 0, textContent: notices.join(" ") });
}

function makeDetails() {
  showHeading();
  const choice = byId("observation");
  choice.hidden = !several;
  choice.append(...observations.map((observation, index) => new Option(`${index + 1}: ${nameOf(observation)}`)));
  choice.onchange = () => showObservation(choice.selectedIndex);
  byId("view").onchange = showCandidate;
  changes.addEventListener("current", showCandidate);
  for (const event of ["scroll", "resize"]) addEventListener(event, drawIfSeen);
  addEventListener("beforeprint", () => waiting?.());
  showObservation(rows.observation[0] ?? 0);
}
