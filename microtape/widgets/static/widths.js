// Edges as wide as the gradient that comes back along them, on a logarithmic scale.

import { formatNumber } from "./dom.js";

const WIDTHS = [0.75, 9]; // pixels
const SMALLEST_SPAN = 2; // powers of ten, so that like gradients look alike

/** Set or clear the widths, and return a sentence that says how to read them. */
export function paintWidths(session, picture) {
  const { flows } = session.scene;
  const edges = session.get("widths") ? picture.edges.filter(({ forward }) => forward) : [];
  const sizeOf = ({ from, to }) => flows[`${from} ${to}`] ?? flows[from];
  const carrying = edges.filter(
    (edge) => sizeOf(edge) > 0 && !edge.element.matches(".cut, .detached, .no-grad"),
  );
  const sizes = carrying.map(sizeOf);
  const [least, most] = [Math.min(...sizes), Math.max(...sizes)];
  const decades = Math.max(Math.log10(most) - Math.log10(least), SMALLEST_SPAN);

  for (const edge of carrying) {
    const share = 1 + (Math.log10(sizeOf(edge)) - Math.log10(most)) / decades;
    edge.element.style.setProperty("--mt-width", WIDTHS[0] + share * (WIDTHS[1] - WIDTHS[0]));
  }
  picture.mark(
    "mt-sized",
    carrying.map(({ element }) => element),
  );

  if (!session.get("widths")) return "";
  if (!sizes.length) return "No gradient comes back along these edges.";
  return (
    `Edge width shows gradient size on a log scale, from ${formatNumber(least)} (thinnest) ` +
    `to ${formatNumber(most)} (widest).`
  );
}
