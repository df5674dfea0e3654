// The quiz: a gradient stays hidden until the student has predicted it.
//
// A question is the key of an array in `scene.arrays`. Python says which ones are secret.

import { button, div, html, span } from "./dom.js";

const TOLERANCE = 0.01; // relative, so that three digits are enough
const MOST_NUMBERS_ASKED = 6; // of a larger array, the student predicts the first

export function isHidden(session, key) {
  return Boolean(session.scene.arrays[key]?.secret) && !session.get("predictions").has(key);
}

/** The question whose answer uncovers the gradient that a node shows, if it shows one. */
export function questionOf(node) {
  return node.order > 0 ? node.id : (node.gradient ?? node.stored?.key);
}

export function maskAnswers(session, picture) {
  if (!session.scene.quiz) return;
  const hidden = [];
  for (const [id, unit] of picture.units) {
    const node = session.scene.nodes[id];
    const hide = !node || isHidden(session, questionOf(node));
    for (const text of unit.querySelectorAll(".answer")) {
      text.answer ??= text.textContent;
      const mask = text.answer.startsWith("grad ") ? "grad ?" : "?";
      text.textContent = hide ? mask : text.answer;
      if (hide) hidden.push(text);
    }
  }
  picture.mark("mt-question", hidden);
}

export function quizScore(session) {
  const predictions = [...session.get("predictions").values()];
  const right = predictions.filter(({ correct }) => correct).length;
  return predictions.length ? `${right} of ${predictions.length} right so far.` : "";
}

/** Numbers as people type them: "−2.5", "1/3", "[1, 2]". Null if any is not a number. */
function parseNumbers(text) {
  const words =
    text
      .replaceAll("−", "-")
      .replace(/\s*\/\s*/g, "/")
      .match(/[^\s,;()[\]]+/g) ?? [];
  const numbers = words.map((word) => {
    if (/^nan$/i.test(word)) return NaN;
    const parts = word.replace(/inf(inity)?|∞/i, "Infinity").split("/");
    const value = Number(parts[0] || NaN) / Number(parts.length > 1 ? parts[1] || NaN : 1);
    return parts.length > 2 || Number.isNaN(value) ? null : value;
  });
  return numbers.length && !numbers.includes(null) ? numbers : null;
}

function agrees(guess, truth) {
  if (!Number.isFinite(truth)) return Object.is(guess, truth);
  return Math.abs(guess - truth) <= TOLERANCE * Math.abs(truth) + 1e-12;
}

export function predictionForm(session, key, name) {
  const { shape, numbers } = session.scene.arrays[key];
  const asksAll = shape.reduce((size, length) => size * length, 1) <= MOST_NUMBERS_ASKED;
  const truth = numbers.slice(0, asksAll ? undefined : 1).map(Number);
  const corner = shape.map(() => 0).join(", ");
  const prompt = asksAll ? `Predict ${name}` : `Predict element [${corner}] of ${name}`;
  const wanted = truth.length > 1 ? `${truth.length} numbers` : "a number";
  const input = html("input", { type: "text", placeholder: wanted, "aria-label": prompt });
  const complaint = span("mt-wrong");

  function check() {
    const guess = parseNumbers(input.value);
    if (guess?.length !== truth.length) {
      complaint.textContent = `Type ${wanted}.`;
      return;
    }
    const correct = guess.every((number, index) => agrees(number, truth[index]));
    const prediction = { text: input.value.trim(), correct };
    input.closest(".mt-inspector").querySelector(".mt-stage").focus({ preventScroll: true });
    session.set({ predictions: new Map(session.get("predictions")).set(key, prediction) });
  }

  input.addEventListener("keydown", ({ key }) => key === "Enter" && check());
  return div(
    "mt-prediction",
    span("", prompt),
    input,
    button("Check", check, { class: "mt-primary" }),
    complaint,
  );
}

export function verdict(session, key) {
  const prediction = session.get("predictions").get(key);
  if (!prediction) return null;
  return prediction.correct
    ? div("mt-verdict mt-right", `✓ Right: you predicted ${prediction.text}.`)
    : div("mt-verdict mt-wrong", `✗ Not quite: you predicted ${prediction.text}.`);
}
