
// Labels, the keyboard, and the start of the page.

/** The browser keeps labels under what identifies a candidate, so that they outlast a page that is made again. */
const memoryKey = (row) => `hodr ${rows.mjd[row]} ${rows.dm[row]} ${rows.id[row]} ${observationOf(row).file}`;

let unsaved = false;

/** A browser may refuse its storage, or have no room in it. Labels then last until the page is closed. */
function withMemory(use) {
  try {
    use(localStorage);
  } catch {
    onbeforeunload = (event) => void (unsaved && event.preventDefault());
  }
}

function recallLabels(memory) {
  const keys = Object.keys(memory);
  const mjds = new Set(keys.map((key) => key.split(" ")[1]));
  for (const row of everyRow) {
    const label = mjds.has(rows.mjd[row]) && memory.getItem(memoryKey(row));
    if (label === "real" || label === "interference") state.labels.set(row, label);
    else if (label === "") state.labels.delete(row);
  }
}

function step(by) {
  const place = state.shown.indexOf(state.current);
  const row = state.shown[place < 0 ? 0 : place + by];
  if (row !== undefined) setCurrent(row);
}

/** A labelled row stays in the table until a filter changes, so that one can step back to it. */
function setLabel(label) {
  const row = state.current;
  if (row === undefined) return;
  if (label) state.labels.set(row, label);
  else state.labels.delete(row);
  unsaved = true;
  withMemory((memory) => (label || rows.label[row] ? memory.setItem(memoryKey(row), label) : memory.removeItem(memoryKey(row))));
  announce("labels");
  if (label) step(1);
}

/** A label that the run has and the reader has cleared is saved as empty, which clears it in the run too. */
const rowsToSave = () => everyRow.filter((row) => state.labels.has(row) || rows.label[row]);

function saveLabels() {
  const inFileOrder = (a, b) => rows.observation[a] - rows.observation[b] || rows.id[a] - rows.id[b];
  const line = (row) => [observationOf(row).file_cell, observationOf(row).beam, rows.id[row], rows.mjd[row],
                         rows.time_s[row], rows.dm[row], rows.snr[row], labelOf(row)].join();
  const lines = ["file,beam,id,mjd,time_s,dm,snr,label", ...rowsToSave().sort(inFileOrder).map(line)];
  const href = URL.createObjectURL(new Blob([`${lines.join("\n")}\n`], { type: "text/csv" }));
  element("a", { href, download: "labels.csv" }).click();
  unsaved = false;
}

function showReview() {
  for (const button of byId("review").children) button.disabled = state.current === undefined;
  for (const label of ["real", "interference"]) byId(label).setAttribute("aria-pressed", labelOf(state.current) === label);
  byId("labelled").textContent = `${count(state.labels.size)} labelled`;
  byId("save").disabled = state.labels.size === 0 && !rows.label.some((label) => label);
}

const buttonOfKey = { j: "next", arrowright: "next", k: "previous", arrowleft: "previous", r: "real", i: "interference",
                      u: "unlabel", s: "save", escape: "unselect" };

function pressKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key?.toLowerCase();
  if (event.target.matches("input:not([type=checkbox])")) {
    if (key === "enter" || key === "escape") event.target.blur();
    return;
  }
  if (!Object.hasOwn(buttonOfKey, key) || (event.target.matches("select") && key.length > 1 && key !== "escape")) return;
  event.preventDefault();
  byId(buttonOfKey[key]).click();
}

function makeReview() {
  withMemory(recallLabels);
  byId("next").onclick = () => step(1);
  byId("previous").onclick = () => step(-1);
  byId("real").onclick = () => setLabel("real");
  byId("interference").onclick = () => setLabel("interference");
  byId("unlabel").onclick = () => setLabel("");
  byId("save").onclick = saveLabels;
  addEventListener("keydown", pressKey);
  changes.addEventListener("current", showReview);
  changes.addEventListener("labels", showReview);
}

makeReview();
makeDetails();
makeTable();
makeCharts();
choose({ filter: readFilter() });
requestAnimationFrame(() => setTimeout(() => performance.mark("ready")));
