// The quiz: a gradient stays hidden until the student has predicted it.
//
// Python says which questions hide each number. Predictions are kept under the questions' keys.

import { button, div, html, span } from "../shell/dom.js";

const TOLERANCE = 0.01; // relative, so that three digits are enough

export function isOpen(session, key) {
  const prediction = session.get("predictions").get(key);
  return !prediction?.correct && !prediction?.revealed;
}

export function readable(session, { text, questions = [], mask }) {
  return questions.some((key) => isOpen(session, key)) ? mask : text;
}

export function quizScore(session) {
  const predictions = [...session.get("predictions").values()];
  const right = predictions.filter(({ correct }) => correct).length;
  return predictions.length ? `${right} of ${predictions.length} right so far.` : "";
}

/** Numbers as people type them: "−2.5", "1/3", "[1, 2]", "1 − 2j". Null if any is not a number. */
function parseNumbers(text) {
  const words =
    text
      .replaceAll("−", "-")
      .replace(/\s*\/\s*/g, "/")
      .replace(/(?<=[\d.])\s*([+-])\s*(?=[\d./]*(e[+-]?\d+)?[ij]\b)/g, "$1")
      .match(/[^\s,;()[\]]+/g) ?? [];
  const numbers = words.map(parseParts);
  return numbers.length && !numbers.flat().includes(null) ? numbers : null;
}

/** The real and the imaginary part. Both i and j are the root of −1. */
function parseParts(word) {
  if (!/[ij]$/.test(word)) return [parseReal(word), 0];
  const cut = Math.max(word.search(/(?<!e)[+-](?:[^+-]|(?<=e)[+-])*$/i), 0);
  const [real, imaginary] = [word.slice(0, cut), word.slice(cut, -1)];
  const factor = /^[+-]?$/.test(imaginary) ? `${imaginary}1` : imaginary;
  return [parseReal(real || "0"), parseReal(factor)];
}

function parseReal(word) {
  if (/^\+?nan$/i.test(word)) return NaN;
  const parts = word.replace(/inf(inity)?|∞/i, "Infinity").split("/");
  const value = Number(parts[0] || NaN) / Number(parts.length > 1 ? parts[1] || NaN : 1);
  return parts.length > 2 || Number.isNaN(value) ? null : value;
}

function agrees(guess, truth) {
  if (!truth.every(Number.isFinite)) {
    return guess.every((part, index) => part === truth[index] || Object.is(part, truth[index]));
  }
  const gap = Math.hypot(guess[0] - truth[0], guess[1] - truth[1]);
  return gap <= TOLERANCE * Math.hypot(...truth) + 1e-12;
}

/** A form for the first of these questions that is open, and the verdict on the latest answer. */
export function prediction(session, questions = []) {
  const key = questions.find((key) => isOpen(session, key));
  const made = [...session.get("predictions")].findLast(([key]) => questions.includes(key));
  return [made && verdict(session, ...made), key && predictionForm(session, key)];
}

function verdict(session, key, { text, correct }) {
  const [tone, word] = correct ? ["right", "✓ Right"] : ["wrong", "✗ Not quite"];
  const { name } = session.scene.questions[key];
  return text && div(`mt-verdict mt-${tone}`, `${word}: you predicted ${text} for ${name}.`);
}

function predictionForm(session, key) {
  const { name, numbers, imaginary, zero } = session.scene.questions[key];
  const prompt = `Predict ${name}`;
  const count = numbers.length > 1 ? `${numbers.length} numbers` : "a number";
  const wanted = imaginary ? `${count} like 1+2j` : count;
  const truth = (index) => [Number(numbers[index]), Number(imaginary?.[index] ?? 0)];
  const placeholder = imaginary?.length === 1 ? "a+bj" : count;
  const input = html("input", { type: "text", placeholder, "aria-label": prompt });
  const complaint = span("mt-wrong");
  const predictions = session.get("predictions");
  const others = [...predictions].filter(([other]) => other !== key);
  const record = (made) => session.set({ predictions: new Map([...others, [key, made]]) });

  function check() {
    const guess = parseNumbers(input.value);
    if (guess?.length !== numbers.length) complaint.textContent = `Type ${wanted}.`;
    else {
      const isRight = (number, index) =>
        agrees(number, truth(index)) ||
        (agrees(number, [0, 0]) && Math.hypot(...truth(index)) <= zero);
      record({ text: input.value.trim(), correct: guess.every(isRight) });
    }
  }

  input.addEventListener("keydown", ({ key }) => key === "Enter" && check());
  const reveal = () => record({ ...predictions.get(key), revealed: true });
  return div(
    "mt-prediction",
    span("", prompt),
    input,
    button("Check", check, { class: "mt-primary" }),
    button("Show the answer", reveal, { class: "mt-action" }),
    complaint,
  );
}
