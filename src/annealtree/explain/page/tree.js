// The list of leaves, the whole tree as nested lists that fold, and a dialog with a node's details.

const MOST_UNFOLDED = 63;
const boxes = [], branches = [], toggles = [], entries = [];
const tree = byId("tree"), viewport = byId("viewport");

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
    make("span", {}, signed(node.short)),
    !node.test && make("b", {}, node.outcome),
    make("span", { class: "hint" }, node.test ? node.rows : `leaf ${id}, ${node.rows}`),
    ...slopes.filter((slope) => slope.node === id).map(({ line }) => make("span", { class: "slope" }, line)));
  boxes[id].addEventListener("keydown", (event) => moveByKey(id, event));
  if (node.test) {
    branches[id] = make("ul", {}, ...node.children.map(grow));
    toggles[id] = button({ class: "toggle", tabindex: -1 }, () => fold(id, !branches[id].hidden));
    fold(id, nodes.length > MOST_UNFOLDED && pathTo(id).length > 3);
  }
  return make("li", {}, make("div", { class: "node" }, boxes[id], toggles[id]), branches[id]);
}

// Lists the leaves from the highest prediction down, or by their class or treatment.
function listLeaves() {
  const leaves = [...nodes.keys()].filter((id) => !nodes[id].test);
  const values = leaves.map((id) => nodes[id].value), numeric = !values.includes(null);
  const low = Math.min(0, ...values) / 2, range = Math.max(0, ...values) / 2 - low || 1;
  const place = (value) => (100 * (value / 2 - low)) / range; // halves cannot overflow
  leaves.sort((a, b) => (numeric ? nodes[b].value - nodes[a].value : nodes[a].outcome.localeCompare(nodes[b].outcome)));
  leaves.forEach((id, k) => {
    const { outcome, value, rule, rows } = nodes[id], bar = make("span", {});
    bar.style.marginLeft = `${place(Math.min(0, value))}%`;
    bar.style.width = `${Math.abs(place(value) - place(0))}%`;
    entries[id] = button({ "data-leaf": id }, () => showDetails(id),
      make("span", {}, make("b", {}, outcome), numeric && make("span", { class: "meter" }, bar)),
      make("span", {}, signed(rule), " ", make("span", { class: "hint" }, `(leaf\u00a0${id}, ${rows})`)));
    entries[id].addEventListener("keydown", (event) => {
      const target = entries[leaves[{ ArrowUp: k - 1, ArrowDown: k + 1, Home: 0, End: leaves.length - 1 }[event.key]]];
      if (!target) return;
      event.preventDefault();
      target.focus();
    });
    byId("leaves").append(make("li", {}, entries[id]));
  });
  byId("overview").hidden = leaves.length < 2;
}

// Marks the way that the answers have taken, and the leaves that are still in reach.
function markPath(end) {
  const path = pathTo(end);
  boxes.forEach((box, id) => {
    box.classList.toggle("taken", path.includes(id));
    box.setAttribute("aria-current", id === end);
  });
  entries.forEach((entry, id) => {
    entry.classList.toggle("reachable", end > 0 && pathTo(id).includes(end));
    entry.setAttribute("aria-current", id === end);
  });
  for (const id of path.slice(0, -1)) fold(id, false);
}

// The tree grows to the right if all its levels fit the window, and is otherwise an outline.
function arrange() {
  const levels = Math.max(...nodes.map((_, id) => pathTo(id).length));
  const room = viewport.clientWidth / parseFloat(getComputedStyle(tree).fontSize);
  tree.className = room >= 40 && room / levels >= 10.5 ? "branching" : "outline";
  tree.style.setProperty("--level", `${Math.min(room / levels, 18)}em`);
  tree.style.setProperty("--indent", `${Math.min(1.4, (0.45 * room) / levels)}em`);
}

tree.append(grow(0));
listLeaves();
arrange();
addEventListener("resize", arrange);
const actions = {
  "fold": () => nodes.forEach((_, id) => fold(id, id > 0)),
  "unfold": () => nodes.forEach((_, id) => fold(id, false)),
  "close": () => byId("details").close(),
};
for (const [id, action] of Object.entries(actions)) byId(id).addEventListener("click", action);
