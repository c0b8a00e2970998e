"use strict";
const element = (id) => document.getElementById(id);
const data = JSON.parse(element("data").textContent);
const state = JSON.parse(localStorage.getItem(data.key)) ?? { at: 0, answers: {}, cues: {} };
const KEYS = "1234567890abcdefghijklmnopqrstuvwxyz";

function made(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text, dir: "auto" });
}

function show() {
  localStorage.setItem(data.key, JSON.stringify(state));
  const answered = Object.keys(state.answers).length;
  const row = data.rows[state.at];
  element("progress").value = answered;
  element("place").textContent = `${answered} of ${data.rows.length} answered` + (row ? `; this is text ${state.at + 1}` : "");
  element("texts").replaceChildren(...(row ?? ["That was the last text. Save your answers."]).map((text) => made("p", text)));
  [...element("classes").children].forEach((button, at) => {
    button.setAttribute("aria-pressed", state.answers[state.at] === at);
    button.disabled = !row;
  });
  element("flags").textContent = Object.entries(state.cues).map(([at, flag]) => `--${flag}=${data.cues[at]}`).join(" ");
}

function move(step) {
  state.at = Math.min(Math.max(state.at + step, 0), data.rows.length);
  show();
}

function answer(label) {
  if (state.at < data.rows.length) {
    state.answers[state.at] = label;
    move(1);
  }
}

// A spreadsheet would run a text that starts like a formula.
function cell(text) {
  const isFormula = /^\s*[=+\-@]/.test(text) && !/^[+-]?[\d.,]+$/.test(text);
  return `"${isFormula ? "'" : ""}${text.replaceAll('"', '""')}"`;
}

function save() {
  const header = [...data.columns.slice(0, data.rows[0].length), "label"];
  const rows = Object.entries(state.answers).map(([at, label]) => [...data.rows[at], data.classes[label]]);
  const lines = [header, ...rows].map((row) => row.map(cell).join(",") + "\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "answers.csv" }).click();
}

data.classes.forEach((name, at) => {
  element("classes").appendChild(made("button", KEYS[at] ? `${KEYS[at]}: ${name}` : name)).onclick = () => answer(at);
});
for (const input of document.querySelectorAll("input")) {
  input.checked = state.cues[input.name] === input.value;
  input.onchange = () => {
    state.cues[input.name] = input.value;
    show();
  };
}
element("back").onclick = () => move(-1);
element("skip").onclick = () => move(1);
element("save").onclick = save;
document.onkeydown = (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const label = event.key.length === 1 ? KEYS.indexOf(event.key) : -1;
  const step = event.target.tagName === "INPUT" ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (label >= 0 && label < data.classes.length) answer(label);
  else if (step) move(step);
};
show();
