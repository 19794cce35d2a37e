// The questionnaire. It follows the tree as far as the answers go, and asks for the next value.

const MOST_BUTTONS = 8;
const OTHER = -1;
const MICROSECONDS = { Days: 86400e6, Hours: 3600e6, Minutes: 60e6, Seconds: 1e6 };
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

function valueOf(test, [first, second]) {
  if (test.columns.length === 1) return first;
  if (first === null || second === null) return null;
  if (test.slope !== null) return first + test.slope * second;
  return second > 0 ? first / second : null;
}

function cautionFor(test, values, value) {
  if (value === null && !values.includes(null)) {
    return `${test.name} divides by 0 or less, so it counts as missing. Check the answers.`;
  }
  if (value === null && !test.sawMissing) {
    return `${test.name} is not known here, though it was for every such row in training. ` +
      "Treat the result with care.";
  }
  const unseen = value === OTHER && Array.isArray(test.value);
  const met = test.sawRare ? "seldom or never met" : "never met";
  return unseen && `Training ${met} this value of ${test.name}. Treat the result with care.`;
}

const span = ([low, high]) => `about ${low} to ${high}`;

// A slip of the finger or the wrong unit would otherwise lead to a leaf like any other answer.
function cautionOnSize(column) {
  const { name, extent } = questions[column], { value, text } = answers.get(column);
  return extent && value !== null && (value < extent[0] || value > extent[1]) &&
    `${name} is ${text}, but in training it ran from ${span(extent)}. Check the value and its unit.`;
}

// Returns the node where the answers run out, the columns used, and the next column if any.
function follow() {
  const used = new Set(), cautions = new Set();
  let id = 0;
  while (nodes[id].test) {
    const { test, children } = nodes[id], values = [];
    for (const column of test.columns) {
      if (values.includes(null)) break; // the formula is missing, whatever the other value
      if (!answers.has(column)) return { id, used, next: column };
      used.add(column);
      cautions.add(cautionOnSize(column));
      values.push(answers.get(column).value);
    }
    const value = valueOf(test, values);
    cautions.add(cautionFor(test, values, value));
    const passes = value === null ? test.missing : SIGNS[test.sign](value, test.value);
    id = children[passes ? 0 : 1];
  }
  return { id, used, cautions: [...cautions].filter(Boolean) };
}

class Mistake extends Error {}

function readNumber(typed) {
  const text = typed.trim().replace("\u2212", "-");
  if (/^[-+]?[1-9]\d{0,2},\d{3}$/.test(text)) {
    throw new Mistake(`Write ${text.replace(",", "")} or ${text.replace(",", ".")}, with no comma.`);
  }
  const value = Number(text.replace(",", "."));
  if (!/^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i.test(text) || !Number.isFinite(value)) {
    throw new Mistake("Enter a number such as 42 or 0.5, with no unit, or choose Not known.");
  }
  return value;
}

// Each of these returns a form's fields, and a function that reads an answer from them.

function numberFields({ codes }) {
  const input = make("input", { inputmode: "decimal", "aria-labelledby": "question" });
  // A phone's number pad may have no minus.
  const negate = button({ class: "sign", "aria-label": "Change the sign" }, () => {
    input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`;
    input.focus();
  }, "\u00b1");
  return [[input, negate], () => {
    const value = readNumber(input.value);
    if (codes.includes(value)) return { value: null, text: `${value}, a code for not known` };
    return { value, text: String(value) };
  }];
}

function dateFields({ clock, utc }) {
  const kind = clock ? { type: "datetime-local", step: 1 } : { type: "date" };
  const input = make("input", { ...kind, max: "9999-12-31" + (clock ? "T23:59" : "") });
  input.setAttribute("aria-labelledby", "question");
  return [[input], () => {
    const value = 1000 * Date.parse(input.value + (clock ? "Z" : "T00:00Z"));
    if (Number.isNaN(value) || input.value.startsWith("00")) {
      throw new Mistake(`Enter the whole date${clock ? " and time" : ""}, with the year in full.`);
    }
    return { value, text: input.value.replace("T", " ") + (utc ? " UTC" : "") };
  }];
}

function durationFields() {
  const parts = Object.keys(MICROSECONDS).map((unit) => [unit, make("input", { inputmode: "decimal" })]);
  return [parts.map(([unit, input]) => make("label", {}, unit, input)), () => {
    const given = parts.filter(([, input]) => input.value.trim())
      .map(([unit, input]) => [unit, readNumber(input.value)]);
    if (!given.length) throw new Mistake("Fill in at least one box, or choose Not known.");
    return {
      value: given.reduce((sum, [unit, count]) => sum + Math.round(count * MICROSECONDS[unit]), 0),
      text: given.map(([unit, count]) => `${count} ${unit.toLowerCase()}`).join(" + "),
    };
  }];
}

function listFields({ levels }) {
  const list = make("select", { "aria-labelledby": "question" }, make("option", {}, "Choose\u2026"));
  for (const level of levels) list.append(make("option", {}, level));
  return [[list], () => {
    if (list.selectedIndex < 1) throw new Mistake("Choose from the list, or one of the buttons.");
    return { value: list.selectedIndex - 1, text: levels[list.selectedIndex - 1] };
  }];
}

function hintFor({ kind, utc, extent, scale }, test) {
  const hints = [
    test.columns.length > 1 && `This step works out ${test.name}.`,
    test.threshold && `The cut-off is ${test.threshold}.`,
    extent && `In training, this answer ran from ${span(extent)}.`,
    scale,
    utc && "Give the time in UTC.",
    kind === "duration" && "For a time of day, count from midnight.",
  ];
  return hints.filter(Boolean).join(" ");
}

function ask(column, test) {
  const question = questions[column], { kind, levels } = question;
  const give = (answer) => {
    answers.set(column, answer);
    show(true);
  };
  // The second click of a double click would answer the next question unseen.
  const choice = (value, text, name) =>
    button({ class: name }, (event) => event.detail > 1 || give({ value, text }), text);
  const error = make("p", { class: "error", role: "alert" });
  const form = make("form", { autocomplete: "off", novalidate: "", "aria-labelledby": "question" },
    make("h3", { id: "question", tabindex: -1 }, question.name),
    make("p", { class: "hint" }, hintFor(question, test)));
  const typed = { number: numberFields, date: dateFields, duration: durationFields }[kind];
  if (typed || levels.length > MOST_BUTTONS) {
    const [fields, read] = (typed ?? listFields)(question);
    const next = make("button", { class: "next" }, "Next");
    form.append(make("div", { class: `fields ${kind}` }, ...fields, next), error);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      try {
        give(read());
      } catch (mistake) {
        if (!(mistake instanceof Mistake)) throw mistake;
        error.textContent = mistake.message;
        form.querySelector("input, select").focus();
      }
    });
  } else {
    form.append(make("div", { class: "levels" }, ...levels.map((text, k) => choice(k, text, "level"))));
  }
  const other = levels.length ? "None of these" : "Known";
  form.append(make("div", { class: "ways-out" },
    kind === "category" && choice(OTHER, other, "other"),
    kind === "ordered" && choice(null, other, "other"),
    choice(null, "Not known", "unknown")));
  return form;
}

function answerRow(column) {
  const { name } = questions[column];
  const change = button({ "aria-label": `Change ${name}` }, (event) => {
    if (event.detail > 1) return;
    answers.delete(column);
    show(true);
  }, "Change");
  const said = [make("bdi", {}, name), ": ", make("b", { dir: "auto" }, answers.get(column).text)];
  return make("li", {}, make("span", {}, ...said), change);
}

function show(moveFocus) {
  const { id, used, next, cautions } = follow(), step = byId("step");
  const done = next === undefined;
  byId("answers").replaceChildren(...[...used].map(answerRow));
  byId("restart").hidden = answers.size === 0;
  step.replaceChildren(done
    ? make("div", { id: "result", "data-leaf": id }, ...describe(id, cautions))
    : ask(next, nodes[id].test));
  markPath(id);
  if (moveFocus) (step.querySelector("input, select") ?? step.querySelector("[tabindex]")).focus();
}

byId("restart").addEventListener("click", () => {
  answers.clear();
  show(true);
});
// A browser may bring the page back as it was left, with the last person's answers.
addEventListener("pageshow", () => {
  answers.clear();
  show(false);
});
