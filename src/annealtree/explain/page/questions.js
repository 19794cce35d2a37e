// The questionnaire. It asks for the next value that the answers so far lead to.

const MOST_CHOICES = 8;
const span = ([low, high]) => `about ${low} to ${high}`;
const listed = (names) => new Intl.ListFormat("en").format(new Set(names));

// One caution, however many answers are in doubt.
function cautionOn({ id, used, splits }) {
  const unknown = [], unseen = [], others = new Set();
  for (const { test, values, value } of splits) {
    if (value === null && !values.includes(null)) {
      others.add(`${test.name} divides by 0 or less, so it counts as not known.`);
    } else if (value === null && !test.sawMissing) {
      unknown.push(questions[test.columns[values.indexOf(null)]].name);
    } else if (value === OTHER && Array.isArray(test.value)) {
      unseen.push(test.name);
    }
  }
  for (const { column, filled } of slopesTo(id)) {
    if (filled && answers.get(column).value === null) unknown.push(questions[column].name);
  }
  // A slip of the finger or the wrong unit would otherwise lead to a leaf like any other answer.
  for (const column of used) {
    const { name, extent } = questions[column], { value, text } = answers.get(column);
    if (extent && value !== null && (value < extent[0] || value > extent[1])) {
      others.add(`${name} is ${text}, but in training it ran from ${span(extent)}. Check the value and its unit.`);
    }
  }
  const said = [
    unknown.length && `Not known here, but nearly always known in training: ${listed(unknown)}.`,
    unseen.length && `Training seldom or never met this value of ${listed(unseen)}.`,
    ...others,
  ].filter(Boolean);
  return said.length ? `${said.join(" ")} Treat the result with care.` : "";
}

// A value that is not known was never compared with anything.
function stepOf({ test, value, child }) {
  if (value === null) return `${test.name}: not known`;
  return value === OTHER && Array.isArray(test.value) ? `${test.name}: none of those listed` : condition(child);
}

function hintFor({ kind, utc, extent, scale, levels }, { columns, name, threshold, rule }) {
  const hints = [
    columns?.length > 1 && `This step works out ${name}.`,
    rule && `This adjusts the result: ${rule}.`,
    threshold && !levels.length && `The cut-off is ${threshold}.`,
    extent && `In training, this answer ran from ${span(extent)}.`,
    scale,
    utc && "Give the time in UTC.",
    kind === "duration" && "For a time of day, count from midnight.",
  ];
  return hints.filter(Boolean).join(" ");
}

// Choosing never moves on by itself, so a second tap cannot answer the next question.
function ask(column, asker) {
  const question = questions[column], { kind, levels } = question;
  const few = levels.length <= MOST_CHOICES;
  const typed = !levels.length && { number: numberFields, date: dateFields, duration: durationFields }[kind];
  const [fields, read] = (typed || (few ? noFields : listFields))(question);
  const options = [
    ...(few ? levels.map((level) => [...level, "level"]) : []),
    kind === "category" && [OTHER, levels.length ? "None of these" : "Known", "other"],
    kind === "ordered" && [null, "None of these", "other"],
    [null, "Not known", "unknown"],
  ].filter(Boolean);
  const radios = options.map(() => make("input", { type: "radio", name: "choice" }));
  const error = make("div", { class: "error", role: "alert" });
  const form = make("form", { autocomplete: "off", novalidate: "", "aria-labelledby": "question" },
    make("h3", { id: "question", tabindex: -1 }, question.name),
    make("p", { class: "hint" }, hintFor(question, asker)),
    fields.length > 0 && make("div", { class: `fields ${kind}` }, ...fields),
    error,
    make("div", { class: "choices", role: "radiogroup", "aria-labelledby": "question" },
      ...options.map(([, text, name], k) => make("label", { class: name }, radios[k], text))),
    make("button", { class: "next" }, "Next"));
  form.addEventListener("input", ({ target }) => {
    error.replaceChildren();
    for (const radio of radios) radio.checked = radio === target;
    if (!radios.includes(target)) return;
    for (const field of form.querySelectorAll(".fields :is(input, select)")) field.value = "";
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    try {
      const chosen = options[radios.findIndex((radio) => radio.checked)];
      answers.set(column, chosen ? { value: chosen[0], text: chosen[1] } : read());
      show(true);
    } catch (mistake) {
      if (!(mistake instanceof Mistake)) throw mistake;
      const ways = mistake.choices.map(([label, correct]) => button({}, () => {
        correct();
        form.requestSubmit();
      }, label));
      error.replaceChildren(make("p", {}, mistake.message), ...ways);
      form.querySelector("input, select").focus();
    }
  });
  return form;
}

function answerRow(column) {
  const { name } = questions[column];
  const change = button({ "aria-label": `Change ${name}` }, (event) => {
    if (event.detail > 1) return; // the second click of two is on another row
    answers.delete(column);
    show(true);
  }, "Change");
  const said = [make("bdi", {}, name), ": ", make("b", { dir: "auto" }, answers.get(column).text)];
  return make("li", {}, make("span", {}, ...said), change);
}

function resultOf(route) {
  const found = slopesTo(route.id).length ? workedOut(route.id) : nodes[route.id];
  const steps = [...new Set(route.splits.map(stepOf))];
  return make("div", { id: "result", "data-leaf": route.id, "data-value": found.value },
    ...describe(route.id, found, steps, cautionOn(route)));
}

// Every answer that may be used is in view. At the end, those that were not are forgotten.
function show(moveFocus) {
  const route = follow(), { id, used, next, asker } = route, step = byId("step");
  const later = [...answers.keys()].filter((column) => !used.has(column)), done = next === undefined;
  if (done) for (const column of later.splice(0)) answers.delete(column);
  byId("answers").replaceChildren(...[...used].map(answerRow));
  byId("later-answers").replaceChildren(...later.map(answerRow));
  byId("later").hidden = later.length === 0;
  byId("restart").hidden = answers.size === 0;
  step.replaceChildren(done ? resultOf(route) : ask(next, asker));
  markPath(id);
  if (moveFocus) (step.querySelector(".fields :is(input, select)") ?? step.querySelector("[tabindex]")).focus();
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
