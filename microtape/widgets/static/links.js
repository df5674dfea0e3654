// What a selection lights: its links to the other lanes, and an input's paths to the output.

import { fill, svg } from "./dom.js";

const LINKS_DRAWN = 12; // more lines than this hide the picture; the rest are only lit

export function paintSelection(session, picture) {
  const id = session.selection;
  const selected = picture.units.get(id);
  const linked = selected ? linkedElements(session.scene, picture, id) : [];
  const paths = selected?.classList.contains("leaf") ? pathEdges(session.scene, picture, id) : [];
  const drawn = linked.filter((element) => !element.classList.contains("pending"));

  picture.mark("selected", [selected]);
  picture.mark("mt-linked", linked);
  picture.mark(
    "mt-path",
    paths.flatMap(({ element, to }) => [element, picture.units.get(to)]),
  );
  fill(
    picture.layers.links,
    drawn.slice(0, LINKS_DRAWN).map((other) => curve(picture.box(selected), picture.box(other))),
  );
  picture.layers.links.style.clipPath = drawn.length ? outsideBoxes(picture) : "";
}

/** A clip that makes links pass behind the boxes, so that they never cross a number. */
function outsideBoxes(picture) {
  const outline = ({ x, y, width, height }) => `M${x} ${y}h${width}v${height}h${-width}z`;
  const boxes = [...picture.units.values()].map((unit) => picture.box(unit));
  const page = picture.svg.viewBox.baseVal;
  return `path(evenodd, "${[page, ...boxes].map(outline).join("")}") view-box`;
}

/** Its gradient, what its rule made and its stand-ins; and the same links read backwards. */
function linkedElements({ nodes, blocks }, picture, id) {
  const linksOf = (unit) => (nodes[unit] ?? blocks[unit]).links;
  const others = [...picture.units.keys()].filter((other) => linksOf(other).includes(id));
  return [
    ...[...new Set([...linksOf(id), ...others])].map((other) => picture.units.get(other)),
    ...picture.standIns.filter(({ ref }) => ref === id).map(({ element }) => element),
  ].filter(Boolean);
}

/** The forward edges by which gradient can come from an output to this input. */
function pathEdges({ outputs }, picture, input) {
  const open = picture.edges.filter(
    ({ element, forward }) => forward && !element.matches(".cut, .detached, .no-grad"),
  );
  const reach = (starts, near, far) => {
    const leaving = Map.groupBy(open, (edge) => edge[near]);
    const reached = new Set(starts);
    for (const id of reached) for (const edge of leaving.get(id) ?? []) reached.add(edge[far]);
    return reached;
  };
  const after = reach([input], "from", "to");
  const before = reach(outputs, "to", "from");
  return open.filter(({ from, to }) => after.has(from) && before.has(to));
}

/** A line between the facing sides of two boxes. */
function curve(a, b) {
  const vertical = a.y + a.height < b.y || b.y + b.height < a.y;
  const side = (box, other) =>
    vertical
      ? [box.x + box.width / 2, box.y + (box.y < other.y ? box.height : 0)]
      : [box.x + (box.x < other.x ? box.width : 0), box.y + box.height / 2];
  const [[x1, y1], [x2, y2]] = [side(a, b), side(b, a)];
  const [x, y] = [(x1 + x2) / 2, (y1 + y2) / 2];
  const bends = vertical ? `${x1} ${y} ${x2} ${y}` : `${x} ${y1} ${x} ${y2}`;
  return svg("path", { class: "mt-link", d: `M${x1} ${y1} C${bends} ${x2} ${y2}` });
}
