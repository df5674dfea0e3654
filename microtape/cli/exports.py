"""How `microtape lab` exports HTML with "Sanitize" ticked, which prints most tags as text."""

from typing import Any

from nbconvert.filters.strings import clean_html
from nbconvert.preprocessors import Preprocessor

from microtape.render.mime import svg_in


class ReadableWhenSanitized(Preprocessor):
    """An output whose HTML would not survive shows as its picture, or as its plain text."""

    def preprocess_cell(self, cell: Any, resources: Any, index: int) -> tuple[Any, Any]:
        for output in cell.get("outputs", []) if resources.get("should_sanitize_html") else ():
            data = output.get("data", {})
            markup = data.get("text/html", "")
            if len(data) > 1 and clean_html(markup).count("&lt;") > markup.count("&lt;"):
                del data["text/html"]
                if svg := svg_in(markup):
                    data["image/svg+xml"] = svg
        return cell, resources
