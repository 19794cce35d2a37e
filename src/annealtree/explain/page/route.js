// The model's logic: where the answers lead, and what the slopes on the way add up to.

const OTHER = -1;
const SIGNS = {
  "<": (value, threshold) => value < threshold,
  ">=": (value, threshold) => value >= threshold,
  "in": (value, levels) => levels.includes(value),
  "not in": (value, levels) => !levels.includes(value),
  "always": () => true,
  "never": () => false,
};

// By column: { value, text }. The value is a number, a level's position, or null if missing.
const answers = new Map();

const passes = (test, value) => (value === null ? test.missing : SIGNS[test.sign](value, test.value));

function valueOf(test, [first, second]) {
  if (test.columns.length === 1) return first;
  if (first === null || second === null) return null;
  if (test.slope !== null) return first + test.slope * second;
  return second > 0 ? first / second : null;
}

// Returns the node where the answers run out, the columns used, and each split's values.
// Until the end, `next` is the column to ask for, and `asker` the test or slope that needs it.
function follow() {
  const used = new Set(), splits = [];
  let id = 0;
  while (nodes[id].test) {
    const { test, children } = nodes[id], values = [];
    for (const column of test.columns) {
      if (values.includes(null)) break; // the formula is missing, whatever the other value
      if (!answers.has(column)) return { id, used, next: column, asker: test };
      used.add(column);
      values.push(answers.get(column).value);
    }
    const value = valueOf(test, values);
    id = children[passes(test, value) ? 0 : 1];
    splits.push({ test, values, value, child: id });
  }
  for (const slope of slopesTo(id)) {
    if (!answers.has(slope.column)) return { id, used, next: slope.column, asker: slope };
    used.add(slope.column);
  }
  return { id, used, splits };
}

// What a slope adds on the scale of the link, and along a trend the steps and any end that holds.
function termOf({ column, amounts, trend }) {
  const { value } = answers.get(column);
  const amount = amounts.find(([test]) => passes(test, value))?.[1] ?? 0;
  if (!trend || value === null) return { amount };
  const { centre, unit, low, high, log, ends, way } = trend;
  const held = Math.min(Math.max(value, low), high);
  const steps = log ? Math.log2(held / centre) : (held - centre) / unit;
  return { amount: amount * steps, steps: way * steps, end: held === value ? "" : ends[Number(value > high)] };
}

// These two write numbers as `rounded` and `percent` do in words.py.

function rounded(value, spread = 0) {
  if (value === 0 || !Number.isFinite(value)) return String(value);
  const power = (number) => Math.floor(Math.log10(Math.abs(number))), size = power(value);
  const last = Math.max(Math.min(size, spread > 0 ? power(spread) : size) - 2, size - 16);
  if (size < -5 || size >= 15) return value.toExponential(size - last);
  return String(Number(value.toFixed(Math.max(0, -last))));
}

function percent(share) {
  if (share === 0 || share === 1) return `${100 * share}%`;
  return share < 0.001 ? "<0.1%" : share > 0.999 ? ">99.9%" : `${(100 * share).toFixed(1)}%`;
}

function termRow(slope, { amount, steps, end }) {
  const { sign, link, spread } = sum, { value, text } = answers.get(slope.column);
  const change = link === "identity"
    ? `${amount < 0 ? "\u2212" : "+"}\u00a0${rounded(Math.abs(amount), spread)}`
    : `\u00d7\u00a0${rounded(Math.exp(sign * amount))}`;
  const said = `${questions[slope.column].name}: ${value === null ? "not known" : text}`;
  const count = steps ? `${rounded(steps)} step${Math.abs(steps) === 1 ? "" : "s"} of ` : "";
  const cell = make("span", {}, said + (end ? `, which counts as ${end}` : ""),
    make("span", { class: "hint rule" }, count + slope.rule));
  return [cell, amount ? change : "no change"];
}

// Returns a leaf's finding for this person, with the working as a table.
function workedOut(id) {
  const node = nodes[id], { start, lean, hazards } = node.base, { sign, link, spread, labels } = sum;
  const terms = slopesTo(id).map((slope) => [slope, termOf(slope)]);
  const offset = terms.reduce((total, [, { amount }]) => total + amount, 0);
  const natural = (linked) => (link === "identity" ? linked : Math.exp(sign * linked));
  const total = natural(start + offset);
  const found = { ...node, value: total, outcome: rounded(total, spread) };
  if (labels) {
    found.value = 1 / (1 + 1 / total);
    found.outcome = percent(found.value);
    found.remark = labels[Number(lean + offset > 0)];
  } else if (hazards) {
    const risks = hazards.map((hazard) => 1 - Math.exp(-hazard * Math.exp(offset)));
    found.value = risks[sum.horizon];
    found.outcome = percent(found.value);
    found.table = node.table.map((row, k) => row.map((cell, j) => (k && j === 1 ? percent(risks[k - 1]) : cell)));
  }
  found.working = [
    ["How it adds up", sum.name],
    [`Leaf ${id}, before slopes`, rounded(natural(start), spread)],
    ...terms.map(([slope, term]) => termRow(slope, term)),
    ["Result", rounded(total, spread)],
  ];
  return found;
}
