// The tree's data, and the parts of the page that the questionnaire and the tree both show.

const byId = (id) => document.getElementById(id);
const { questions, nodes, slopes, sum, caption, leafHeading, notes } = JSON.parse(byId("data").textContent);

// Strings among the children become text, never markup.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

function make(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function draw(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function button(attributes, action, ...children) {
  const element = make("button", { type: "button", ...attributes }, ...children);
  element.addEventListener("click", action);
  return element;
}

// The mark keeps a name in a right-to-left script from swapping the sides of a comparison.
const signed = (text) => text.replace(/ (?=[<>=])/g, "\u200e ")
  .replaceAll("\u200e >= ", "\u200e \u2265 ").replaceAll("\u200e <= ", "\u200e \u2264 ")
  .replace(/(\u200e .) /g, "$1\u00a0"); // a sign stays on the line of its value
const condition = (id) => signed(nodes[id].branch);

function pathTo(id) {
  return id < 0 ? [] : [...pathTo(nodes[id].parent), id];
}

const slopesTo = (id) => slopes.filter(({ node }) => pathTo(id).includes(node));

function chartOf({ size: [width, height], shapes, lines, texts }) {
  return draw(
    "svg",
    { viewBox: `-4 -2 ${width + 8} ${height + 4}`, width: 1.9 * (width + 8), "aria-hidden": true },
    ...shapes.map(([points, fill, opacity]) => draw("polygon", { points, fill, opacity })),
    ...lines.map(([points, stroke, width]) =>
      draw("polyline", { points, stroke, "stroke-width": width, fill: "none" })),
    ...texts.map(([x, y, text, size, fill, anchor]) =>
      draw("text", { x, y, fill, "font-size": size, "text-anchor": anchor }, text)),
  );
}

function tableOf([header, ...rows], attributes = {}) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const body = make("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return make("table", attributes, make("thead", {}, row("th", header)), body);
}

// A node's prediction, the evidence for it and the way to it. A person has their own of each.
function describe(id, found = nodes[id], steps = pathTo(id).slice(1).map(condition), caution = "") {
  const { test, evidence, chart } = nodes[id], pending = found.working ? [] : slopesTo(id);
  const list = (items) => items.length > 0 && make("ul", { class: "path" }, ...items.map((item) => make("li", {}, item)));
  const proviso = test ? ", if the tree stopped here" : pending.length ? ", before slopes" : "";
  return [
    // Slopes leave a split no one value to predict.
    !(test && sum) && make("div", { class: "verdict", tabindex: -1 },
      make("p", {}, found.heading + proviso),
      make("p", { class: "outcome" }, found.outcome),
      found.remark && make("p", {}, found.remark)),
    caution && make("p", { class: "caution" }, caution),
    found.working && tableOf(found.working, { class: "working" }),
    list(pending.map(({ line }) => line)),
    tableOf(found.table),
    make("h3", {}, test ? "This group" : `This group (leaf ${id})`),
    list(steps),
    make("p", { class: "hint" }, `In training: ${evidence.join("; ")}.`),
    make("figure", {}, chartOf(chart), make("figcaption", { class: "hint" }, caption)),
  ].filter(Boolean);
}

byId("no-script").remove();
for (const place of document.querySelectorAll(".leaf-heading")) place.textContent = leafHeading;
byId("notes").append(...notes.map((note) => make("li", {}, note)));
