// Showing a value: one number, a table of numbers, or a heatmap. Zero is always the middle colour.
//
// The last two axes make a page, and each axis before them gets a box to turn the pages with.

import { clamp, div, fill, html, span } from "../shell/dom.js";

const COLOURS = { negative: [121, 80, 200], positive: [217, 72, 15], notFinite: [0, 166, 80] };
const LEVELS = 127;
const NOT_FINITE = -128;
const LARGEST_MAP = [260, 120]; // pixels, beside text of the usual size
const USUAL_TEXT = 13;
const PAGES_ASKED = 4; // enough for all the arrays of one card

/** Red, green, blue and opacity. The page shows through at zero, whatever its theme. */
function colourOf(level) {
  if (level === NOT_FINITE) return [...COLOURS.notFinite, 1];
  return [...(level < 0 ? COLOURS.negative : COLOURS.positive), Math.abs(level) / LEVELS];
}

export function showArray(session, array) {
  if (array.missing) return div("mt-muted", array.missing);
  if (!array.levels) return div("mt-number", array.texts[0]);
  const leading = array.shape.slice(0, -2);
  const at = leading.map(() => 0);
  const [sheet, readout] = [div("mt-sheet"), div("mt-element mt-small")];
  let painted, pointed;

  const pageNumber = () => at.reduce((number, index, axis) => number * leading[axis] + index, 0);
  const pageKey = () => `${array.name}/${pageNumber()}`;
  const currentPage = () => session.get("_pages")?.[pageKey()] ?? (pageNumber() ? null : array);

  function update() {
    const page = currentPage();
    const isWanted = !page || (pointed !== undefined && !(page.texts ?? page.numbers));
    if (isWanted) askForPage(session, pageKey());
    sheet.classList.toggle("mt-stale", !page);
    if (page && painted !== pageKey()) fill(sheet, paintPage(page, point));
    if (page) painted = pageKey();
    if (!isWanted) fill(readout, pointed !== undefined && elementText(array, at, page, pointed));
    else if (session.live) fill(readout, span("mt-muted", "Asking the kernel…"));
    else fill(readout, span("mt-muted", "These numbers need a kernel."));
  }

  function point(cell) {
    pointed = cell;
    update();
  }

  function axisBox(size, axis) {
    const box = html("input", {
      type: "number",
      min: 0,
      max: size - 1,
      value: 0,
      disabled: size === 1,
      title: `Axis ${axis}: 0 to ${size - 1}`,
      "aria-label": `Index on axis ${axis}`,
      oninput: () => {
        at[axis] = clamp(Math.trunc(box.valueAsNumber) || 0, 0, size - 1);
        update();
      },
      onchange: () => (box.value = at[axis]),
    });
    return [box, ", "];
  }

  update();
  return html(
    "div",
    { class: "mt-array", onpages: update },
    leading.length > 0 && div("mt-pager", "[", leading.map(axisBox), ":, :]"),
    sheet,
    readout,
    !array.texts && colourScale(array),
    array.remark && div("mt-muted mt-small", array.remark),
  );
}

/** Tell the arrays in `element` when pages arrive. They come and go too often to watch for them. */
export function followPages(session, element) {
  session.watch(["_pages"], () => {
    for (const array of element.querySelectorAll(".mt-array")) {
      array.dispatchEvent(new Event("pages"));
    }
  });
}

function askForPage(session, key) {
  const asked = session.get("_asked_pages");
  if (session.live && !asked.includes(key)) {
    session.set({ _asked_pages: [...asked, key].slice(-PAGES_ASKED) });
  }
}

function elementText({ shape }, at, { texts, numbers, places }, cell) {
  const [place, width] = [places?.[cell] ?? cell, shape.at(-1)];
  const index = shape.length > 1 ? [...at, Math.floor(place / width), place % width] : [place];
  return `[${index.join(", ")}] = ${(texts ?? numbers)[cell]}`;
}

/** `point` gets the number of the cell under the pointer, and nothing when that leaves. */
function paintPage(page, point) {
  const levels = Int8Array.from(atob(page.levels), (byte) => byte.charCodeAt(0));
  const element = (page.texts ? numberTable : heatmap)(page, levels, point);
  element.addEventListener("pointerleave", () => point());
  return element;
}

function numberTable({ columns, texts }, levels, point) {
  const cells = texts.map((text, index) => {
    const [red, green, blue, opacity] = colourOf(levels[index]);
    const style = `background: rgb(${red} ${green} ${blue} / ${opacity / 2})`;
    return html("span", { style, onpointerenter: () => point(index) }, text);
  });
  return html("div", { class: "mt-table", style: `--mt-columns: ${columns}` }, cells);
}

function heatmap({ columns }, levels, point) {
  const rows = levels.length / columns;
  const cell = Math.min(LARGEST_MAP[0] / columns, 16);
  const height = Math.min(Math.max(cell * rows, 16), LARGEST_MAP[1]);
  const width = rows > 1 ? Math.max((height / rows) * columns, 64) : cell * columns;
  const ems = (pixels) => `${pixels / USUAL_TEXT}em`;
  const follow = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    const along = (share, count) => clamp(Math.floor(share * count), 0, count - 1);
    const row = along((clientY - box.top) / box.height, rows);
    point(row * columns + along((clientX - box.left) / box.width, columns));
  };
  const canvas = html("canvas", {
    class: "mt-heatmap",
    width: columns,
    height: rows,
    role: "img",
    "aria-label": "Heatmap",
    style: `width: ${ems(Math.min(width, LARGEST_MAP[0]))}; height: ${ems(height)}`,
    onpointermove: follow,
    onpointerdown: follow,
  });
  const pixels = [...levels]
    .map(colourOf)
    .flatMap(([r, g, b, opacity]) => [r, g, b, opacity * 255]);
  canvas.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels), columns), 0, 0);
  return canvas;
}

function colourScale({ largest, magnitudes }) {
  const [below, lowest] = magnitudes ? ["", "0"] : [`rgb(${COLOURS.negative}), `, `−${largest}`];
  const stops = `${below}transparent, rgb(${COLOURS.positive})`;
  const ramp = html("span", {
    class: "mt-ramp",
    style: `background: linear-gradient(90deg, ${stops})`,
  });
  return (
    largest !== "0" &&
    div("mt-scale mt-muted mt-small", span("", lowest), ramp, span("", largest))
  );
}
