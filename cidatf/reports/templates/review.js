"use strict";
// Users' text reaches the page through textContent alone.
const part = (id) => document.getElementById(id);
const { file, cells, items, classes, examples, junk, fewestWins } = JSON.parse(part("sheet").textContent);
const storageKey = "cidatf " + document.querySelector("meta[name=cidatf-sheet]").content;
const MOST_CHOICES = 9;
const positions = new Map(classes.map((name, position) => [name, position]));

let state = { at: 0, labels: items.map(() => ""), history: [], time: 0 };
let offered = [];
let makesNew = false;
let showsHeat = false;

function withStorage(work) {
  try {
    work(localStorage);
  } catch {
    part("unkept").hidden = false;
  }
}

function adopt(kept) {
  if (kept?.key === storageKey && kept.time > state.time) state = kept;
}

function restore() {
  adopt(history.state);
  withStorage((storage) => adopt(JSON.parse(storage.getItem(storageKey))));
  draw();
}

function changed(message, isDoubt = false) {
  Object.assign(state, { key: storageKey, time: Math.max(Date.now(), state.time + 1) });
  withStorage((storage) => storage.setItem(storageKey, JSON.stringify(state)));
  try {
    // On a reload, Chromium now and then hands a local file an empty storage.
    history.replaceState(state, "");
  } catch {
    // Safari limits how often this is done, and the next key makes up for it.
  }
  part("status").textContent = message;
  part("status").className = isDoubt ? "doubt" : "note";
  closeSearch();
}

// cidatf refuses names that differ only by case or spacing, so these are one class.
const plain = (name) => name.normalize("NFC").toLowerCase().replace(/[\s_]/g, "");

function newClasses() {
  const latestFirst = state.history.map(([at]) => state.labels[at]).reverse();
  return [...new Set(latestFirst)].filter((name) => name && name !== junk && !positions.has(name));
}

function choices() {
  const typed = part("search").value.trim();
  if (!typed) {
    return [...items[state.at].choices.map((position) => classes[position]), ...newClasses()];
  }
  const all = [...classes, ...newClasses(), junk];
  const same = all.filter((name) => plain(name) === plain(typed));
  const like = all.filter((name) => !same.includes(name) && plain(name).includes(plain(typed)));
  like.sort((a, b) => plain(a).indexOf(plain(typed)) - plain(b).indexOf(plain(typed)));
  if (same.length) return [...same, ...like];
  return makesNew ? [typed, ...like] : [...like.slice(0, MOST_CHOICES - 1), typed];
}

function examplesOf(name) {
  const own = items.filter((_, at) => state.labels[at] === name && at !== state.at).slice(-3);
  const labeled = own.map(({ image }) => ({ image, labeled: true }));
  return [...labeled, ...(examples[positions.get(name)] || [])].slice(0, 3);
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function choiceButton(name, index) {
  const isTyping = part("search").value.trim() !== "";
  const isDefault = isTyping ? index === 0 : name === items[state.at].guess;
  const pictures = examplesOf(name).map(({ image, labeled }) =>
    element("img", { src: image, alt: "", className: labeled ? "labeled" : "" }),
  );
  const keys = [...(isTyping ? [] : [index + 1]), ...(isDefault ? ["Enter"] : [])];
  const isNew = !positions.has(name) && name !== junk;
  return element(
    "button",
    { className: isDefault ? "guess" : "", onclick: () => answer(name) },
    ...keys.map((key) => element("kbd", { textContent: key })),
    element("span", { className: "name", textContent: name }),
    element("span", { className: "new", textContent: isNew ? "new class" : "" }),
    ...pictures,
  );
}

// As paired.Tally does. Which side is which model, the page neither knows nor shows.
function isDecided() {
  const reached = state.labels.slice(0, state.labels.findLastIndex(Boolean) + 1);
  const skipped = reached.filter((label) => !label).length;
  const [first, second] = [0, 1].map(
    (side) => reached.filter((label, at) => label === classes[items[at].sides[side]]).length,
  );
  return first >= fewestWins[0][second + skipped] || second >= fewestWins[1][first + skipped];
}

function draw() {
  if (fewestWins) {
    part("more").hidden = isDecided();
    part("enough").hidden = !isDecided();
  }
  const done = state.labels.filter(Boolean).length;
  const isOver = state.at >= items.length;
  const place = isOver ? "" : `Image ${state.at + 1} of ${items.length} · `;
  part("count").textContent = `${place}${done} labeled`;
  Object.assign(part("progress"), { max: items.length, value: done });
  part("question").hidden = isOver;
  part("done").hidden = !isOver;
  part("skipped").hidden = done === items.length;
  offered = isOver ? [] : choices().slice(0, MOST_CHOICES);
  if (isOver) return;
  const { image, guess, heat, note } = items[state.at];
  const notes = [note && `It is ${note}.`, guess === junk && "The guess is junk.", state.labels[state.at] && `You said: ${state.labels[state.at]}`];
  part("image").src = (showsHeat && heat) || image;
  // Folder names may give the class away, so the path is only a tooltip.
  part("image").title = cells[state.at + 1][0];
  part("path").textContent = notes.filter(Boolean).join(" ");
  part("choices").replaceChildren(...offered.map(choiceButton));
}

function answer(label) {
  if (state.at >= items.length || label === undefined) return;
  const { guess, sure } = items[state.at];
  state.history.push([state.at, state.labels[state.at]]);
  // Skipping an image that has a label leaves it.
  state.labels[state.at] = label || state.labels[state.at];
  const number = ++state.at;
  const isDoubt = Boolean(label) && sure && label !== guess;
  const doubt = isDoubt ? ` The model is sure that it is “${guess}”. If you slipped, press U.` : "";
  changed(label ? `Image ${number}: “${label}”.${doubt}` : `Image ${number}: skipped.`, isDoubt);
}

function undo() {
  if (!state.history.length) return;
  const [at, label] = state.history.pop();
  state.at = at;
  state.labels[at] = label;
  changed("Undone.");
}

function goTo(at) {
  state.at = Math.max(at, 0);
  changed("");
}

function toggleHeat() {
  showsHeat = !showsHeat;
  draw();
}

function openSearch(forNew) {
  makesNew = forNew;
  part("search").placeholder = forNew ? "Name the new class, then Enter" : "Type part of a name, then Enter";
  part("search").focus();
}

function closeSearch() {
  makesNew = false;
  Object.assign(part("search"), { value: "", placeholder: "Find a class, or name a new one" });
  document.activeElement.blur();
  draw();
}

function save() {
  // As lists.as_cell does, so that no spreadsheet runs a label as a formula.
  const asCell = (text) => (/^'*[=+\-@\t\r]/.test(text) ? "'" + text : text);
  const quoted = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const rows = cells.map((row) => [...row]);
  state.labels.forEach((label, at) => (rows[at + 1][1] = asCell(label) || rows[at + 1][1]));
  const text = rows.map((row) => row.map(quoted).join(",") + "\n").join("");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: file }).click();
  changed(`Saved ${file} among your downloads.`);
}

const actions = new Map([
  ["Enter", () => answer(items[state.at]?.guess || undefined)],
  ["c", () => openSearch(false)],
  ["n", () => openSearch(true)],
  ["j", () => answer(junk)],
  ["s", () => answer("")],
  ["ArrowRight", () => answer("")],
  ["u", undo],
  ["h", toggleHeat],
  ["ArrowLeft", () => goTo(state.at - 1)],
  ...Array.from({ length: MOST_CHOICES }, (_, index) => [`${index + 1}`, () => answer(offered[index])]),
]);
const whileTyping = new Map([
  ["Enter", () => part("search").value.trim() && answer(offered[0])],
  ["Escape", closeSearch],
]);
const withControl = new Map([["s", save]]);

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const usual = event.target === part("search") ? whileTyping : actions;
  const action = (event.ctrlKey || event.metaKey ? withControl : usual).get(key);
  const pressesButton = key === "Enter" && event.target.tagName === "BUTTON";
  if (!action || pressesButton || event.altKey || event.isComposing) return;
  event.preventDefault();
  // A key that is held down would accept guesses that nobody has looked at.
  if (!event.repeat) action();
});
for (const button of part("actions").children) {
  button.onclick = () => {
    button.blur();
    actions.get(button.dataset.key)();
  };
}
part("save").onclick = save;
part("skipped").onclick = () => goTo(state.labels.indexOf(""));
part("search").oninput = draw;
// A second tab of this page must not undo the first one's work.
addEventListener("storage", restore);
restore();
closeSearch();
