// The controls of each kind of question, and the reading of what is typed into them.

const MICROSECONDS = { Days: 86400e6, Hours: 3600e6, Minutes: 60e6, Seconds: 1e6 };
const DECIMAL = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i;
const GROUPED = /^[-+]?[1-9]\d{0,2}([.,'\s])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d+)?$/;

// `choices` are [label, action]: the ways in which the person can put it right with one tap.
class Mistake extends Error {
  constructor(message, choices = []) {
    super(message);
    this.choices = choices;
  }
}

// "120,000" is thousands in some countries and a decimal in others, and so is "120.000".
function whichNumber(input, text, large, small) {
  const whole = Math.floor(small);
  const readings = [
    [`${large} (about ${Math.round(small)} thousand)`, String(large)],
    [small === whole ? `${small} exactly` : `${small} (between ${whole} and ${whole + 1})`, `${text}0`],
  ];
  return new Mistake(`Which number do you mean by ${text}?`,
    readings.map(([label, clear]) => [label, () => { input.value = clear; }]));
}

// A point is taken for a decimal one unless training had numbers as large as the other reading.
function readNumber(input, extent) {
  const text = input.value.trim().replace("\u2212", "-"), grouped = GROUPED.exec(text);
  const plain = DECIMAL.test(text) ? Number(text.replace(",", ".")) : NaN;
  if (grouped) {
    const large = Number(text.replaceAll(grouped[1], "").replace(",", "."));
    if (Number.isNaN(plain)) return large;
    if (grouped[1] === "," || extent?.some((end) => 10 * Math.abs(end) >= Math.abs(large))) {
      throw whichNumber(input, text, large, plain);
    }
  }
  if (!Number.isFinite(plain)) {
    throw new Mistake("Enter a number such as 42 or 0.5, with no unit, or choose Not known.");
  }
  return plain;
}

// Each of these returns a form's fields, and a function that reads an answer from them.

function numberFields({ codes, extent }) {
  const input = make("input", { inputmode: "decimal", "aria-labelledby": "question" });
  // A phone's number pad may have no minus.
  const negate = button({ class: "sign", "aria-label": "Change the sign" }, () => {
    input.value = input.value.startsWith("-") ? input.value.slice(1) : `-${input.value}`;
    input.focus();
  }, "\u00b1");
  return [[input, negate], () => {
    const value = readNumber(input, extent);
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
      .map(([unit, input]) => [unit, readNumber(input)]);
    if (!given.length) throw new Mistake("Fill in at least one box, or choose Not known.");
    return {
      value: given.reduce((sum, [unit, count]) => sum + Math.round(count * MICROSECONDS[unit]), 0),
      text: given.map(([unit, count]) => `${count} ${unit.toLowerCase()}`).join(" + "),
    };
  }];
}

function listFields({ levels }) {
  const list = make("select", { "aria-labelledby": "question" }, make("option", {}, "Choose\u2026"));
  for (const [, text] of levels) list.append(make("option", {}, text));
  return [[list], () => {
    if (list.selectedIndex < 1) throw new Mistake("Choose from the list, or an answer below it.");
    const [value, text] = levels[list.selectedIndex - 1];
    return { value, text };
  }];
}

function noFields() {
  return [[], () => { throw new Mistake("Choose an answer."); }];
}
