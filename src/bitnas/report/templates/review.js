"use strict";
// Users' text reaches the page only as text nodes and attributes, never as markup.
const A_PAGE = 48;
const byId = (id) => document.getElementById(id);
const { cards, lists, file } = JSON.parse(byId("content").textContent);
const cells = new Map(file && [...file.labels, [file.leftOut, file.leftOut]]);
const changes = new Map(); // from a row of the file to its new label
const tabs = document.querySelectorAll("[data-list]");
const command = byId("command")?.textContent;
let list = "suspects";
let first = 0;
let unsaved = false;
let saves = 0;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

const term = (text) => make("bdi", { className: "term" }, text);

function controls(card, figure) {
  const options = file.labels.map(([label]) => new Option(label, label));
  const select = make("select", { ariaLabel: `Label of ${card.image}` }, ...options);
  select.add(new Option("(leave it out)", file.leftOut));
  const reflect = () => {
    select.value = changes.get(card.row) ?? card.label;
    figure.classList.toggle("changed", changes.has(card.row));
    byId("changed").textContent = `${changes.size} changed`;
  };
  const choose = (label) => {
    if (label === card.label) changes.delete(card.row);
    else changes.set(card.row, label);
    unsaved = true;
    reflect();
  };
  select.onchange = () => choose(select.value);
  reflect();
  if (card.suggested === card.label || !cells.has(card.suggested)) return [select];
  const accept = { onclick: () => choose(card.suggested) };
  return [select, make("button", accept, "Change to ", term(card.suggested))];
}

function draw(card) {
  const measure = list === "outliers" ? "strangeness" : "score";
  const doubt = card.suggested === card.label ? [] : [", looks like ", term(card.suggested)];
  const caption = make(
    "figcaption",
    {},
    make("code", {}, make("bdi", {}, card.image)),
    make("p", {}, "Is ", term(card.label), ...doubt),
    make("p", {}, `${measure} ${card[measure].toFixed(2)}`),
  );
  const figure = make("figure", {}, make("img", { src: card.picture, alt: card.image }), caption);
  if (file) caption.append(...controls(card, figure));
  return figure;
}

function show(newList, newFirst) {
  [list, first] = [newList, newFirst];
  const all = lists[list];
  const page = all.slice(first, first + A_PAGE);
  byId("cards").replaceChildren(...page.map((at) => draw(cards[at])));
  byId("place").textContent = `${first + 1}–${first + page.length} of ${all.length}`;
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + A_PAGE >= all.length;
  for (const tab of tabs) tab.ariaPressed = String(tab.dataset.list === list);
  scrollTo(0, 0);
}

function save() {
  const rows = file.rows.map(([image, label, ...rest], at) => {
    return [image, changes.has(at) ? cells.get(changes.get(at)) : label, ...rest];
  });
  const quoted = (cell) => (/[",;\t\r\n]/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);
  const lines = [file.headings, ...rows].map((row) => row.map(quoted).join(",") + "\n");
  // Without the byte order mark, Excel misreads UTF-8.
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  // Browsers rename a download whose name is taken, and the command would read the older one.
  const name = ++saves > 1 ? file.name.replace(/csv$/, `${saves}.csv`) : file.name;
  make("a", { href, download: name }).click();
  byId("command").textContent = command.replace(/(?<=--labels '?)[^ ']+(?='? --name )/, name);
  unsaved = false;
}

for (const tab of tabs) tab.onclick = () => show(tab.dataset.list, 0);
byId("previous").onclick = () => show(list, first - A_PAGE);
byId("next").onclick = () => show(list, first + A_PAGE);
if (file) byId("save").onclick = save;
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
show(list, first);
