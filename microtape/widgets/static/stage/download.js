// Saving the picture as it is on screen, with the step's caption under it, for slides.

import { currentStep } from "../bars/timeline.js";
import { isOpen } from "../dock/predictions.js";
import { html, svg } from "../shell/dom.js";

const LOOKS = [
  ...["fill", "fill-opacity", "stroke", "stroke-width", "stroke-dasharray", "stroke-opacity"],
  ...["opacity", "font-family", "font-size", "font-weight", "text-anchor"],
];
const PAGE_MARGIN = 8;
const PNG = { scale: 2, longestSide: 8000 };

export async function downloadPicture(session, picture, format) {
  const step = currentStep(session);
  const drawing = standalone(session, picture, step);
  const source = new Blob([new XMLSerializer().serializeToString(drawing)], {
    type: "image/svg+xml",
  });
  const href = URL.createObjectURL(format === "png" ? await rasterize(source) : source);
  html("a", { href, download: `${step ? `step-${step.number}` : "graph"}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 10_000);
}

/** A copy that needs no style sheet: every element carries the look that it has now. */
function standalone(session, picture, step) {
  const copy = picture.svg.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  picture.all("*").forEach((original, index) => {
    const look = getComputedStyle(original);
    for (const name of LOOKS) copies[index].style.setProperty(name, look.getPropertyValue(name));
    if (look.display === "none" || look.visibility === "hidden") copies[index].remove();
  });

  const look = getComputedStyle(picture.svg.closest(".mt-inspector"));
  const slide = step?.slide ?? { parts: [], width: 0, height: 0 };
  const width = Math.ceil(Math.max(picture.width, slide.width + PAGE_MARGIN));
  const height = Math.ceil(picture.height + slide.height);
  const caption = svg(
    "g",
    {
      transform: `translate(0 ${picture.height})`,
      "font-family": picture.svg.getAttribute("font-family"),
    },
    slide.parts.map((part) => captionPart(session, part, look)),
  );
  const background = svg("rect", { width, height, fill: look.backgroundColor });
  const viewBox = `0 0 ${width} ${height}`;
  return svg("svg", { width, height, viewBox }, background, copy, caption);
}

/** A `Part` of `render/caption.py`, which has laid it out. */
function captionPart(session, { texts, questions, mask, brackets }, look) {
  const colour = (tone) => look.getPropertyValue(`--mt-${tone}`);
  const column = ([x, y, lines, size, tone, anchor, bold, pitch]) => {
    const font = { "font-size": size, "font-weight": bold && "bold", "text-anchor": anchor };
    return lines.map((line, row) =>
      svg("text", { x, y: y + pitch * row, fill: colour(tone), ...font }, line),
    );
  };
  if (questions.some((key) => isOpen(session, key))) return mask.map(column);
  const bracket = (points) => svg("polyline", { points, fill: "none", stroke: colour("ink") });
  return [texts.map(column), brackets.map(bracket)];
}

async function rasterize(source) {
  const image = html("img", { src: URL.createObjectURL(source) });
  await image.decode();
  URL.revokeObjectURL(image.src);
  const scale = Math.min(PNG.scale, PNG.longestSide / Math.max(image.width, image.height));
  const [width, height] = [image.width, image.height].map((side) => Math.round(side * scale));
  const canvas = html("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
