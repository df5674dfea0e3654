// The SVG that Python drew, indexed so that the other files can find and mark its parts.

import { div, fill, svg } from "./dom.js";

/** Attributes are text, but a node's id is a number. */
function parseId(text) {
  return /^\d+$/.test(text) ? Number(text) : text;
}

/** The id of the node or folded block that an element draws, or stands in for. */
export function idOf(element) {
  return parseId(element.dataset.id ?? element.dataset.ref ?? element.dataset.block);
}

/** A style that gives an element the colours of a lane. They repeat after five derivatives. */
export function laneColours(order) {
  const tone = order && ((order - 1) % 5) + 1;
  return `--mt-lane: var(--mt-lane${tone}); --mt-lane-fill: var(--mt-lane${tone}-fill)`;
}

export class Picture {
  element = div("mt-picture");
  #marked = new Map();
  #boxes = new Map();

  load(source) {
    const parsed = new DOMParser().parseFromString(source, "image/svg+xml");
    // Our own style sheet has these rules. Adding one would restyle the whole notebook.
    parsed.querySelector("style").remove();
    this.svg = document.adoptNode(parsed.documentElement);
    this.layers = { links: svg("g", { class: "mt-links" }), sums: svg("g", { class: "mt-sums" }) };
    this.svg.append(...Object.values(this.layers));
    for (const lane of this.all("g.lane")) lane.style = laneColours(Number(lane.dataset.order));
    fill(this.element, this.svg);

    this.width = this.svg.width.baseVal.value;
    this.height = this.svg.height.baseVal.value;
    this.units = new Map(this.all("g.node, g.block").map((unit) => [idOf(unit), unit]));
    this.standIns = this.all("g.stand-in").map((element) => ({
      element,
      ref: idOf(element),
      consumer: parseId(element.dataset.for),
    }));
    this.edges = this.all("g.edge").map((element) => ({
      element,
      from: parseId(element.dataset.from),
      to: parseId(element.dataset.to),
      forward: element.closest("g.lane").dataset.order === "0",
    }));
    this.#marked.clear();
    this.#boxes.clear();
  }

  all(selector) {
    return [...this.svg.querySelectorAll(selector)];
  }

  /** Give a class to exactly these elements, touching only those that change. */
  mark(name, elements) {
    const before = this.#marked.get(name) ?? new Set();
    const after = new Set(elements.filter(Boolean));
    for (const element of before) if (!after.has(element)) element.classList.remove(name);
    for (const element of after) if (!before.has(element)) element.classList.add(name);
    this.#marked.set(name, after);
  }

  /** Where a node, block or stand-in lies, in the picture's own coordinates. */
  box(element) {
    if (!this.#boxes.get(element)?.width) {
      this.#boxes.set(element, (element.querySelector(".box") ?? element).getBBox());
    }
    return this.#boxes.get(element);
  }
}
