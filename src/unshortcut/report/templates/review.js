"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";
const hasKeys = data.classes.length <= KEYS.length;
const FORMULA = /^'*\s*[=+\-@]/; // a spreadsheet would run such a cell. data/answers_file.py reads the guard back

// Each answer is an item of its own, so that no tab can overwrite what another has stored.
// It is kept under the review's folder and under its model, and so outlives a change of either.
const memory = new Map(); // for a browser that stores nothing
function stored(name) {
  try {
    const values = data.scopes.map((scope) => localStorage.getItem(`${scope} ${name}`));
    return JSON.parse(memory.get(name) ?? values.find((value) => value !== null) ?? "null");
  } catch {
    return JSON.parse(memory.get(name) ?? "null");
  }
}

function store(name, value) {
  try {
    data.scopes.forEach((scope) => localStorage.setItem(`${scope} ${name}`, JSON.stringify(value)));
  } catch {
    memory.set(name, JSON.stringify(value));
    say("This browser can't keep your answers. Save them before you close the page.");
  }
}

const labelOf = (row) => stored(`row ${row.id}`);
const say = (message) => (element("message").textContent = message);

function nextUnanswered(start) {
  const order = data.rows.map((_, step) => (start + step) % data.rows.length);
  return order.find((position) => labelOf(data.rows[position]) === null) ?? data.rows.length;
}

function afterLastAnswer() {
  return data.rows.findLastIndex((row) => labelOf(row) !== null) + 1;
}

let position = afterLastAnswer();

function made(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto", className });
}

function show() {
  const answered = data.rows.filter((row) => labelOf(row) !== null).length;
  const row = data.rows[position];
  element("progress").value = answered;
  element("place").textContent = `${answered} of ${data.rows.length} answered` + (row ? `; this is text ${position + 1}` : "");
  const named = (text, side) => [...(row.texts.length > 1 ? [made("p", data.names[side], "faint")] : []), made("p", text)];
  element("texts").replaceChildren(...(row ? row.texts.flatMap(named) : [made("p", "That was the last text. Save your answers.")]));
  const typed = element("search").value.trim().toLowerCase();
  [...element("classes").children].forEach((button, index) => {
    button.setAttribute("aria-pressed", Boolean(row) && labelOf(row) === data.classes[index]);
    button.disabled = !row;
    button.hidden = !data.classes[index].toLowerCase().includes(typed);
  });
  element("withdraw").disabled = !row || labelOf(row) === null;
  element("unanswered").disabled = answered === data.rows.length;
  const choiceOf = (cue) => stored(`cue ${cue}`);
  for (const button of document.querySelectorAll("[data-cue]")) {
    button.setAttribute("aria-pressed", choiceOf(data.cues[button.dataset.cue]) === button.value);
  }
  element("flags").textContent = data.cues.filter(choiceOf).map((cue) => `--${choiceOf(cue)}=${cue}`).join(" ");
}

function goTo(target) {
  position = Math.min(Math.max(target, 0), data.rows.length);
  element("search").value = "";
  element("texts").scrollTop = 0;
  show();
}

function answer(label) {
  if (position < data.rows.length) {
    store(`row ${data.rows[position].id}`, label);
    goTo(label === null ? position : position + 1);
  }
}

// The texts of a row, without what a spreadsheet may change when it saves them again.
const keyOf = (texts) => JSON.stringify(texts.map((text) => text.trim().replace(/\s+/g, " ")));

function allAnswers() {
  const here = data.rows.map((row) => ({ ...row, label: labelOf(row) })).filter((row) => row.label !== null);
  const rows = [...data.earlier, ...(stored("loaded") ?? []), ...here];
  return [...new Map(rows.map((row) => [keyOf(row.texts), row])).values()];
}

function save() {
  const cell = (text) => `"${FORMULA.test(text) ? "'" : ""}${text.replaceAll('"', '""')}"`;
  const answers = allAnswers();
  const extra = answers.some((row) => row.labelled_by) ? ["drawn", "labelled_by"] : ["drawn"];
  const rows = answers.map((row) => [...row.texts, row.label, ...extra.map((name) => row[name] ?? "")]);
  const lines = [[...data.columns, "label", ...extra], ...rows].map((row) => row.map(cell).join(",") + "\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "answers.csv" }).click();
}

function parsed(content) {
  const separator = content.match(/[,;\t]/)?.[0] ?? ",";
  const field = new RegExp(`(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r\\n?|\\n|$)`, "gy");
  const rows = [[]];
  for (const [, quoted, bare, end] of content.matchAll(field)) {
    const text = quoted?.replaceAll('""', '"') ?? bare;
    rows.at(-1).push(text.startsWith("'") && FORMULA.test(text) ? text.slice(1) : text);
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.some(Boolean));
}

function decoded(bytes) {
  try {
    return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : "utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes); // as Excel saves CSV
  }
}

async function load(file) {
  const [header = [], ...lines] = parsed(decoded(new Uint8Array(await file.arrayBuffer())));
  const cellOf = (line, name) => line[header.findIndex((title) => title.trim().toLowerCase() === name)] ?? "";
  const missing = [...data.columns, "label"].find((name) => !cellOf(header, name));
  if (missing) return say(`${file.name} has no column “${missing}”, so nothing was loaded.`);
  const classOf = (label) => data.classes.find((name) => name.toLowerCase() === label.trim().toLowerCase());
  const labelled = lines.filter((line) => cellOf(line, "label").trim());
  const stray = labelled.find((line) => classOf(cellOf(line, "label")) === undefined);
  if (stray) return say(`${file.name} has the label “${cellOf(stray, "label")}”, which is no class here, so nothing was loaded.`);
  const onThisPage = new Map(data.rows.map((row) => [keyOf(row.texts), row]));
  const others = stored("loaded") ?? [];
  let differing = 0;
  for (const line of labelled) {
    const texts = data.columns.map((name) => cellOf(line, name));
    const label = classOf(cellOf(line, "label"));
    const row = onThisPage.get(keyOf(texts));
    const drawn = cellOf(header, "drawn") ? cellOf(line, "drawn") : "random";
    if (!row) others.push({ texts, label, drawn, labelled_by: cellOf(line, "labelled_by") });
    else if (labelOf(row) === null) store(`row ${row.id}`, label);
    else if (labelOf(row) !== label) differing += 1;
  }
  store("loaded", [...new Map(others.map((row) => [keyOf(row.texts), row])).values()]);
  say(`Loaded ${labelled.length} answers.` + (differing ? ` ${differing} differ from those given here, which stay.` : ""));
  goTo(afterLastAnswer());
}

function isTextInView() {
  const box = element("texts").getBoundingClientRect();
  return box.bottom > 40 && box.top < window.innerHeight - 40;
}

data.classes.forEach((name, index) => {
  element("classes").appendChild(made("button", hasKeys ? `${KEYS[index]}: ${name}` : name)).onclick = () => answer(name);
});
for (const button of document.querySelectorAll("[data-cue]")) {
  button.onclick = () => {
    const name = `cue ${data.cues[button.dataset.cue]}`;
    store(name, stored(name) === button.value ? null : button.value);
    show();
  };
}
element("back").onclick = () => goTo(position - 1);
element("skip").onclick = () => goTo(position + 1);
element("withdraw").onclick = () => answer(null);
element("unanswered").onclick = () => goTo(nextUnanswered(position + 1));
element("save").onclick = save;
element("load").onchange = async ({ target }) => {
  if (target.files[0]) await load(target.files[0]);
  target.value = "";
  target.blur();
};
element("search").hidden = hasKeys;
element("search").oninput = show;
window.onstorage = show;

// A button that kept the focus after a click would be pressed again by the space bar.
document.onclick = (event) => event.detail && event.target.closest("button")?.blur();

document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat || !isTextInView()) return;
  const search = element("search");
  const typed = search.value.trim().toLowerCase();
  if (typed) {
    const matching = data.classes.filter((name) => name.toLowerCase().includes(typed));
    const chosen = matching.find((name) => name.toLowerCase() === typed) ?? (matching.length === 1 ? matching[0] : undefined);
    if (event.key === "Enter" && chosen !== undefined) answer(chosen);
    return;
  }
  const index = event.key.length === 1 ? KEYS.indexOf(event.key.toLowerCase()) : -1;
  if (event.key === "ArrowLeft") goTo(position - 1);
  else if (event.key === "ArrowRight") goTo(position + 1);
  else if (event.key === "Backspace" && event.target !== search) answer(null);
  else if (!hasKeys && event.key.length === 1 && event.key !== " ") search.focus();
  else if (hasKeys && index >= 0 && index < data.classes.length) answer(data.classes[index]);
};
show();
