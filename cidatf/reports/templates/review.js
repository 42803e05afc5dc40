"use strict";
// Users' text reaches the page through textContent alone.
const part = (id) => document.getElementById(id);
const { file, cells, items, classes, order, examples, junk, skipped, mostShown, gate } = JSON.parse(part("sheet").textContent);
const storageKey = "cidatf " + document.querySelector("meta[name=cidatf-sheet]").content;
// None of them is an action's. A class that is named by one character takes even an action's key.
const KEYS = [..."1234567890qwertiopadfkl"];
const MOST_FOUND = 9;
const [LABEL, GUESS] = [1, 2];
const positions = new Map(classes.map((name, position) => [name, position]));
const showsAll = classes.length <= mostShown;
const mostLikely = Math.max(...items.map((item) => item.choices.length));

// `made` are the new classes. `tour` is "all", "one" for an answer that is mended, or "skipped"
// for the images that are `toured`.
let state = { at: 0, labels: items.map(() => ""), history: [], made: [], tour: "all", toured: [], time: 0 };
// [key, class] pairs.
let offered = [];
let makesNew = false;
// A typed name that waits for a yes.
let unconfirmed = "";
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

const known = () => [...classes, ...state.made, junk];
const wasSeen = (at) => state.history.some(([place]) => place === at);
const isSkipped = (at) => !state.labels[at] && wasSeen(at);
const marked = () => state.labels[state.at] || items[state.at]?.guess || undefined;

// As names.lookalikes: one slip of the finger away, where other numbers are no slip.
function lookalikes(typed) {
  const bare = (name) => plain(name).replace(/[-.]/g, "");
  const slips = (word) => [...word, ""].map((_, cut) => word.slice(0, cut) + word.slice(cut + 1));
  const letters = (name) => bare(name).replace(/\d/g, "");
  const own = typed.length > 2 ? slips(bare(typed)) : [];
  const isSlip = (name) => letters(name) !== letters(typed) && slips(bare(name)).some((slip) => own.includes(slip));
  return known().filter((name) => bare(name) === bare(typed) || isSlip(name));
}

function found(typed) {
  const same = known().filter((name) => plain(name) === plain(typed));
  if (!same.length && plain(`(${typed})`) === junk) same.push(junk);
  const like = known().filter((name) => !same.includes(name) && plain(name).includes(plain(typed)));
  like.sort((a, b) => plain(a).indexOf(plain(typed)) - plain(b).indexOf(plain(typed)));
  if (same.length) return [...same, ...like];
  return makesNew ? [typed, ...like] : [...like.slice(0, MOST_FOUND - 1), typed];
}

const ownKey = (name) => ([...name].length === 1 ? name.toLowerCase() : undefined);

// A class's place in the lineage's `order` fixes its key. Of many classes, the likeliest get the first keys.
function keysOf(likely) {
  const keys = new Map([...classes, ...state.made].filter(ownKey).map((name) => [name, ownKey(name)]));
  const taken = new Set(keys.values());
  const unnamed = KEYS.filter((key) => !taken.has(key));
  const ranked = Array.from({ length: mostLikely }, (_, rank) => likely[rank]);
  const [places, pool] = showsAll ? [order, KEYS] : [ranked, unnamed];
  const wanted = [...places, ...state.made].map((name, place) => [name, pool[place]]).filter(([name]) => name && !keys.has(name));
  const spare = unnamed.filter((key) => !wanted.some(([, own]) => own === key));
  for (const [name, key] of wanted) keys.set(name, key && !taken.has(key) ? key : spare.pop());
  return keys;
}

const likely = () => (showsAll ? classes : items[state.at].choices.map((position) => classes[position]));

function classOf(key) {
  if (state.at >= items.length) return undefined;
  if (unconfirmed) return new Map(offered).get(key);
  return [...keysOf(likely())].find(([, own]) => own === key)?.[0];
}

function choices() {
  if (unconfirmed) {
    const keys = keysOf(likely());
    return [...lookalikes(unconfirmed).slice(0, MOST_FOUND).map((name) => [keys.get(name), name]), ["y", unconfirmed]];
  }
  const typed = part("search").value.trim();
  if (typed) return found(typed).slice(0, MOST_FOUND).map((name) => [undefined, name]);
  const keys = keysOf(likely());
  const keyed = [...likely(), ...state.made].map((name) => [keys.get(name), name]);
  const lacksMarked = marked() && !keyed.some(([, name]) => name === marked());
  return lacksMarked ? [...keyed, [keys.get(marked()), marked()]] : keyed;
}

// What Enter gives. It never confirms a new class.
function preferred() {
  if (unconfirmed) return lookalikes(unconfirmed)[0];
  return part("search").value.trim() ? offered[0]?.[1] : marked();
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

function choiceButton([key, name]) {
  const pictures = examplesOf(name).map(({ image, labeled }) =>
    element("img", { src: image, alt: "", className: labeled ? "labeled" : "" }),
  );
  const isDefault = name === preferred();
  const keys = [key?.toUpperCase(), isDefault && "Enter"].filter(Boolean);
  const isNew = !positions.has(name) && name !== junk;
  return element(
    "button",
    { className: isDefault ? "guess" : "", onclick: () => choose(name) },
    ...keys.map((key) => element("kbd", { textContent: key })),
    element("span", { className: "name", textContent: name }),
    element("span", { className: "new", textContent: isNew ? " new class" : "" }),
    element("span", { className: "examples" }, ...pictures),
  );
}

function grid() {
  const places = items.map((_, at) => at).filter(wasSeen);
  return [...known(), ""].flatMap((name) => {
    const own = places.filter((at) => state.labels[at] === name);
    const button = (at) => element("button", { onclick: () => goTo(at, "one") }, element("img", { src: items[at].image, alt: `Image ${at + 1}` }));
    const title = element("h3", { textContent: `${name || "Skipped"}: ${own.length}` });
    return own.length ? [title, element("div", {}, ...own.map(button))] : [];
  });
}

function draw() {
  if (gate) drawClaims(state.labels);
  const done = state.labels.filter(Boolean).length;
  const isOver = state.at >= items.length;
  const place = isOver ? "" : `Image ${state.at + 1} of ${items.length} · `;
  part("count").textContent = `${place}${done} labeled`;
  Object.assign(part("progress"), { max: items.length, value: done });
  part("question").hidden = isOver;
  part("done").hidden = !isOver;
  part("grid").replaceChildren(...(isOver ? grid() : []));
  offered = isOver ? [] : choices();
  if (isOver) {
    part("skipped").hidden = !items.some((_, at) => isSkipped(at));
    part("onward").hidden = items.every((_, at) => wasSeen(at));
    return;
  }
  const { image, guess, heat, note } = items[state.at];
  const notes = [note && `It is ${note}.`, guess === junk && "The guess is junk.", state.labels[state.at] && `You said: ${state.labels[state.at]}`];
  part("image").src = (showsHeat && heat) || image;
  // Folder names may give the class away, so the path is only a tooltip.
  part("image").title = cells[state.at + 1][0];
  part("path").textContent = notes.filter(Boolean).join(" ");
  part("ask").hidden = !unconfirmed;
  const near = offered.length > 1 ? `Did you mean “${offered[0][1]}”? Enter takes that. ` : "";
  part("ask").textContent = `There is no class “${unconfirmed}”. ${near}Y makes it, and Escape goes back.`;
  part("choices").replaceChildren(...offered.map(choiceButton));
  for (const button of part("actions").children) button.firstChild.hidden = classOf(button.dataset.key) !== undefined;
}

function choose(name) {
  if (name === undefined) return;
  const isMeant = name === unconfirmed || (makesNew && !lookalikes(name).length);
  if (!known().includes(name) && !isMeant) {
    unconfirmed = name;
    document.activeElement.blur();
    return draw();
  }
  if (!known().includes(name)) state.made.push(name);
  answer(name);
}

function next() {
  if (state.tour === "all") return state.at + 1;
  return (state.tour === "skipped" && state.toured.find((at) => at > state.at)) || items.length;
}

// Passing over an image leaves its label, unless it was clicked to be mended.
function answer(label, clears = false) {
  if (state.at >= items.length) return;
  const { guess, sure } = items[state.at];
  const number = state.at + 1;
  state.history.push([state.at, state.labels[state.at]]);
  const kept = clears ? "" : state.labels[state.at];
  const listed = cells[number][LABEL];
  state.labels[state.at] = label || kept;
  state.at = next();
  const isDoubt = Boolean(label) && sure && label !== guess;
  const doubt = isDoubt ? ` The model is sure that it is “${guess}”. If you slipped, press U.` : "";
  const told = label ? `“${label}”.${doubt}` : kept ? `still “${kept}”.` : listed ? "its label stays." : "skipped.";
  changed(`Image ${number}: ${told}`, isDoubt);
}

function undo() {
  if (!state.history.length) return;
  const [at, label] = state.history.pop();
  const undone = state.labels[at];
  state.at = at;
  state.labels[at] = label;
  const isUsed = state.labels.includes(undone) || state.history.some(([, earlier]) => earlier === undone);
  if (state.made.at(-1) === undone && !isUsed) state.made.pop();
  changed("Undone.");
}

function goTo(at, tour = "all", message = "") {
  Object.assign(state, { at: Math.max(at, 0), tour });
  changed(message);
}

function back() {
  // An answer beyond the last image that was shown would make all between count as skipped.
  if (state.at >= items.length) return goTo(items.findLastIndex((_, at) => wasSeen(at)));
  const earlier = state.tour === "skipped" ? state.toured.findLast((at) => at < state.at) : undefined;
  goTo(earlier ?? state.at - 1, state.tour === "skipped" ? "skipped" : "all");
}

function tourSkipped() {
  state.toured = items.map((_, at) => at).filter(isSkipped);
  goTo(state.toured[0], "skipped");
}

function toggleHeat() {
  showsHeat = !showsHeat;
  draw();
}

function openSearch(forNew) {
  closeSearch();
  makesNew = forNew;
  part("search").placeholder = forNew ? "Name the new class, then Enter" : "Type part of a name, then Enter";
  part("search").focus();
}

function closeSearch() {
  makesNew = false;
  unconfirmed = "";
  Object.assign(part("search"), { value: "", placeholder: "Find a class, or name a new one" });
  document.activeElement.blur();
  draw();
}

function save() {
  if (state.at < items.length) return goTo(items.length, "all", "Not saved yet. Look these over, and Save again.");
  // As lists.as_cell does, so that no spreadsheet runs a label as a formula.
  const asCell = (text) => (/^'*[=+\-@\t\r]/.test(text) ? "'" + text : text);
  const quoted = (text) => (/[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  const rows = cells.map((row) => [...row]);
  state.labels.forEach((label, at) => {
    rows[at + 1][LABEL] = asCell(label) || rows[at + 1][LABEL];
    if (isSkipped(at)) rows[at + 1][GUESS] = skipped;
  });
  const text = rows.map((row) => row.map(quoted).join(",") + "\n").join("");
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: file }).click();
  changed(`Saved ${file} among your downloads.`);
}

const actions = new Map([
  ["Enter", () => choose(preferred())],
  ["Escape", closeSearch],
  ["g", () => goTo(items.length)],
  ["c", () => openSearch(false)],
  ["n", () => openSearch(true)],
  ["j", () => answer(junk)],
  ["s", () => answer("", state.tour === "one")],
  ["ArrowRight", () => answer("")],
  ["u", undo],
  ["h", toggleHeat],
  ["ArrowLeft", back],
]);
const whileTyping = new Map([
  ["Enter", () => part("search").value.trim() && choose(preferred())],
  ["Escape", closeSearch],
]);
const withControl = new Map([["s", save]]);

document.addEventListener("keydown", (event) => {
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const table = event.ctrlKey || event.metaKey ? withControl : event.target === part("search") ? whileTyping : actions;
  const name = table === actions ? classOf(key) : undefined;
  const action = name === undefined ? table.get(key) : () => choose(name);
  const pressesButton = key === "Enter" && event.target.tagName === "BUTTON";
  if (!action || pressesButton || event.altKey || event.isComposing) return;
  event.preventDefault();
  // A key that is held down would accept guesses that nobody has looked at.
  if (!event.repeat) action();
});
// The second click of a double click would answer an image that nobody has looked at.
const answersAtOnce = (event) => event.detail > 1 && event.target.closest("#choices, #actions");
document.addEventListener("click", (event) => answersAtOnce(event) && event.stopPropagation(), true);
for (const button of part("actions").children) {
  button.onclick = () => {
    button.blur();
    actions.get(button.dataset.key)();
  };
}
part("save").onclick = save;
part("skipped").onclick = tourSkipped;
part("onward").onclick = () => goTo(items.findIndex((_, at) => !wasSeen(at)));
part("search").oninput = () => {
  unconfirmed = "";
  draw();
};
// A second tab of this page must not undo the first one's work.
addEventListener("storage", restore);
restore();
closeSearch();
