// The SVG that Python drew, indexed so that the other files can find and mark its parts.

import { div, fill } from "../shell/dom.js";

/** The key of the card that an element draws, or stands in for. A node's is a number. */
export function idOf({ dataset }) {
  const key = dataset.selected ?? dataset.ref;
  return /^\d+$/.test(key) ? Number(key) : key;
}

/** A style that gives an element the colours of a lane. They repeat after five derivatives. */
export function laneColours(order) {
  const tone = order && ((order - 1) % 5) + 1;
  return `--mt-lane: var(--mt-lane${tone}); --mt-lane-fill: var(--mt-lane${tone}-fill)`;
}

export function parseSvg(source) {
  const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
  // Our own style sheet has these rules. Adding one would restyle the whole notebook.
  parsed.querySelector("style").remove();
  return document.adoptNode(parsed.documentElement);
}

export class Picture {
  element = div("mt-picture");
  #marked = new Map();

  load(source) {
    this.svg = parseSvg(source);
    this.svg.style = laneColours(0);
    for (const lane of this.all("g.lane")) lane.style = laneColours(Number(lane.dataset.order));
    fill(this.element, this.svg);

    this.width = this.svg.width.baseVal.value;
    this.height = this.svg.height.baseVal.value;
    this.units = new Map(this.all("[data-selected]").map((unit) => [idOf(unit), unit]));
    this.#marked.clear();
  }

  /** The card with a key of Python's. */
  card(key) {
    return this.all("[data-card]").find(({ dataset }) => dataset.card === String(key));
  }

  all(selector) {
    return [...this.svg.querySelectorAll(selector)];
  }

  /** Give a class to exactly these elements, touching only those that change. */
  mark(name, elements) {
    const before = this.#marked.get(name) ?? new Set();
    const after = new Set(elements);
    for (const element of before) if (!after.has(element)) element.classList.remove(name);
    for (const element of after) if (!before.has(element)) element.classList.add(name);
    this.#marked.set(name, after);
  }
}
