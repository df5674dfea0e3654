"""Writes the translations in docs/coming-from.md: `python -m tests.coming_from`."""

import html
from pathlib import Path

from microtape.ops.translations import TABLE

PAGE = Path(__file__).parents[1] / "docs" / "coming-from.md"
MARK = "<!-- The rest is written by `python -m tests.coming_from`. -->\n"
HEADINGS = {
    "keyword": "Keywords",
    "Tensor": "Tensor methods",
    "torch": "torch and torch.nn.functional",
    "linalg": "torch and torch.nn.functional",
    "nn": "torch.nn",
    "Module": "Module methods",
    "Optimizer": "Optimizers",
    "optim": "Optimizers",
    "autograd": "torch.autograd and torch.func",
    "functional": "torch.autograd and torch.func",
}


def cell(code):
    if "\n" not in code:
        return f"`{code}`"
    text = html.escape(code, quote=False).replace("\n", "<br>")
    for sign in "*_[]":  # Markdown reads on inside HTML
        text = text.replace(sign, f"&#{ord(sign)};")
    return f"<pre>{text}</pre>"


def page():
    sections = dict.fromkeys(HEADINGS.values(), "")
    for owner, rows in TABLE.items():
        for row in rows:
            sections[HEADINGS[owner]] += (
                f"| {cell(row.pytorch)} | {cell(row.ours)} | {row.note} |\n"
            )
    tables = [
        f"\n### {heading}\n\n| PyTorch | microtape | Note |\n|---|---|---|\n{rows}"
        for heading, rows in sections.items()
    ]
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "".join(tables)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
