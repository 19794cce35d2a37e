// The tree's data, and the parts of the page that the questionnaire and the tree both show.

const byId = (id) => document.getElementById(id);
const { questions, nodes, caption, leafHeading, notes } = JSON.parse(byId("data").textContent);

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
const condition = (id) => nodes[id].branch.replace(/ (?=[<>=])/g, "\u200e ")
  .replaceAll("\u200e >= ", "\u200e \u2265 ").replaceAll("\u200e <= ", "\u200e \u2264 ")
  .replace(/(\u200e .) /g, "$1\u00a0"); // a sign stays on the line of its value

function pathTo(id) {
  return id < 0 ? [] : [...pathTo(nodes[id].parent), id];
}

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

function tableOf([header, ...rows]) {
  const row = (tag, cells) => make("tr", {}, ...cells.map((cell) => make(tag, {}, cell)));
  const body = make("tbody", {}, ...rows.map((cells) => row("td", cells)));
  return make("table", {}, make("thead", {}, row("th", header)), body);
}

// A node's prediction, the evidence for it and the way to it. `cautions` follow the prediction.
function describe(id, cautions = []) {
  const node = nodes[id];
  const heading = node.heading + (node.test ? ", if the tree stopped here" : "");
  const steps = pathTo(id).slice(1).map((step) => make("li", {}, condition(step)));
  return [
    make("div", { class: "verdict", tabindex: -1 },
      make("p", {}, heading),
      make("p", { class: "outcome" }, node.outcome),
      node.remark && make("p", {}, node.remark)),
    ...cautions.map((text) => make("p", { class: "caution" }, text)),
    tableOf(node.table),
    make("h3", {}, node.test ? "This group" : `This group (leaf ${id})`),
    steps.length > 0 && make("ul", { class: "path" }, ...steps),
    make("p", { class: "hint" }, `In training: ${node.evidence.join("; ")}.`),
    make("figure", {}, chartOf(node.chart), make("figcaption", { class: "hint" }, caption)),
  ].filter(Boolean);
}

byId("no-script").remove();
byId("leaf-heading").textContent = leafHeading;
byId("notes").append(...notes.map((note) => make("li", {}, note)));
