"""Read a picture's SVG."""

from xml.etree import ElementTree


def groups(picture, *classes):
    root = ElementTree.fromstring(picture.svg.encode())
    found = root.iterfind(".//{*}g")
    return [group for group in found if set(classes) <= set(group.get("class").split())]


def lines(group):
    return ["".join(text.itertext()) for text in group.iterfind(".//{*}text")]


def card(picture, name):
    """The lines of the node with this name."""
    (found,) = [g for g in groups(picture, "node") if lines(g)[0].split(" = ")[0] == name]
    return lines(found)


def text_of(picture):
    return " ".join(lines(ElementTree.fromstring(picture.svg.encode())))


def places(picture):
    boxes = {g.get("data-id"): g.find("{*}rect[@class='box']") for g in groups(picture, "node")}
    return {id: [box.get(key) for key in ("x", "y", "width")] for id, box in boxes.items()}


def width(picture):
    return int(ElementTree.fromstring(picture.svg.encode()).get("width"))
