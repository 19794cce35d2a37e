// The whole tree, as nested lists that fold and zoom, and a dialog with a node's details.

const MOST_UNFOLDED = 63;
const boxes = [], branches = [], toggles = [];
const tree = byId("tree"), viewport = byId("viewport");
let zoom = 1;

function fold(id, folded) {
  if (!toggles[id]) return;
  branches[id].hidden = folded;
  toggles[id].textContent = folded ? "+" : "\u2212";
  toggles[id].setAttribute("aria-label", `${folded ? "Unfold" : "Fold"} ${nodes[id].branch}`);
  boxes[id].setAttribute("aria-expanded", !folded);
}

function showDetails(id) {
  byId("details-heading").textContent = nodes[id].test ? `Split ${id}` : `Leaf ${id}`;
  byId("details-body").replaceChildren(...describe(id));
  byId("details").showModal();
}

function moveByKey(id, event) {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const shown = boxes.filter((box) => box.offsetParent), place = shown.indexOf(boxes[id]);
  const open = branches[id] && !branches[id].hidden;
  const action = {
    ArrowDown: () => shown[place + 1]?.focus(),
    ArrowUp: () => shown[place - 1]?.focus(),
    ArrowRight: () => (open ? boxes[id + 1].focus() : fold(id, false)),
    ArrowLeft: () => (open ? fold(id, true) : boxes[nodes[id].parent]?.focus()),
    Home: () => shown[0].focus(),
    End: () => shown.at(-1).focus(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
}

function grow(id) {
  const node = nodes[id];
  boxes[id] = button({ class: node.test ? "box" : "box leaf", "data-node": id }, () => showDetails(id),
    make("span", { class: "branch" }, condition(id)),
    !node.test && make("b", {}, node.outcome),
    make("span", { class: "hint" }, node.test ? node.rows : `leaf ${id}, ${node.rows}`));
  boxes[id].addEventListener("keydown", (event) => moveByKey(id, event));
  if (node.test) {
    branches[id] = make("ul", {}, ...node.children.map(grow));
    toggles[id] = button({ class: "toggle", tabindex: -1 }, () => fold(id, !branches[id].hidden));
    fold(id, nodes.length > MOST_UNFOLDED && pathTo(id).length > 3);
  }
  return make("li", {}, make("div", { class: "node" }, boxes[id], toggles[id]), branches[id]);
}

// Marks the way that the answers have taken, and brings its end into the tree's window.
function markPath(end) {
  const path = pathTo(end);
  boxes.forEach((box, id) => {
    box.classList.toggle("taken", path.includes(id));
    box.setAttribute("aria-current", id === end);
  });
  for (const id of path.slice(0, -1)) fold(id, false);
  const box = boxes[end].getBoundingClientRect(), frame = viewport.getBoundingClientRect();
  const beyond = (start, stop) =>
    Math.min(0, box[start] - frame[start] - 16) || Math.max(0, box[stop] - frame[stop] + 32);
  viewport.scrollBy(beyond("left", "right"), beyond("top", "bottom"));
}

function setZoom(wanted) {
  zoom = Math.min(2.5, Math.max(0.1, wanted));
  tree.style.fontSize = `${zoom}em`; // all of the tree's sizes are in em
}

function fitZoom() {
  setZoom(1);
  const tallest = parseFloat(getComputedStyle(viewport).maxHeight) || Infinity;
  const room = Math.min(viewport.clientWidth / tree.scrollWidth, tallest / tree.offsetHeight);
  return room >= 1 ? 1 : 0.97 * room;
}

tree.append(grow(0));
setZoom(Math.max(0.85, fitZoom()));
const actions = {
  "fold": () => nodes.forEach((_, id) => fold(id, id > 0)),
  "unfold": () => nodes.forEach((_, id) => fold(id, false)),
  "zoom-out": () => setZoom(zoom / 1.2),
  "zoom-in": () => setZoom(zoom * 1.2),
  "zoom-fit": () => setZoom(fitZoom()),
  "close": () => byId("details").close(),
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
