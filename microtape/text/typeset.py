"""One report, laid out three ways. Names are escaped here, and nowhere else."""

import re
import textwrap
from html import escape

from microtape.text.derivation import Factor, Report, Row
from microtape.text.prose import RED, WIDTH, barred, page, paragraph

PATH_COLOUR = "var(--jp-brand-color1, #0369a1)"
SERIF = "font-family: 'STIX Two Text', Cambria, 'Times New Roman', Times, serif; font-size: 1.2em"


def as_text(report: Report) -> str:
    lines = [f"∂{report.top}/∂{report.bottom} = {report.total}"]
    for section in report.sections:
        lines += ["", textwrap.fill(section.heading, WIDTH)]
        for row in section.rows:
            lines += ["", f"  {row.route}", *(f"    {line}".rstrip() for line in text_lines(row))]
        lines += ["", f"  {section.footer}"] if section.footer else []
    closing = [textwrap.fill(text, WIDTH) for text in (*report.remarks, report.verdict) if text]
    return "\n".join([*lines, "", *closing]).rstrip()


def text_lines(row: Row) -> list[str]:
    form = "∂{0.top}/∂{0.bottom}" if row.is_scalar else "{0.top} → {0.bottom}"
    cells = [(form.format(f) if f.top else "…", f.formula, f.number) for f in row.factors]
    widths = [max(map(len, cell)) for cell in cells]
    if row.is_scalar and sum(widths) + 3 * len(widths) < WIDTH - 16:
        symbols, formulas, numbers = (
            " × ".join(map(str.ljust, line, widths)).rstrip() for line in zip(*cells, strict=True)
        )
        result = f" = {row.value}" if len(cells) > 1 else ""
        return [f"  {symbols}", f"= {formulas}", f"= {numbers}{result}"]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [*("   ".join(map(str.ljust, cell, widths)) for cell in cells), f"= {row.value}"]


def as_html(report: Report) -> str:
    total = (
        f'<span style="vertical-align: middle; padding-left: 0.3em">= {escape(report.total)}</span>'
    )
    headline = fraction(report.top, report.bottom) + total
    parts = [f'<div style="{SERIF}; font-size: 1.5em; margin: 0.3em 0">{headline}</div>']
    for section, colour in zip(report.sections, (PATH_COLOUR, RED), strict=False):
        parts.append(f'<div style="margin-top: 0.7em">{paragraph(section.heading)}</div>')
        parts += [html_row(row, colour) for row in section.rows]
        parts.append(paragraph(section.footer))
    parts += [paragraph(remark, quiet=True) for remark in report.remarks]
    return page("".join([*parts, paragraph(report.verdict)]))


def html_row(row: Row, colour: str) -> str:
    """A column for each factor: its symbol, its formula and its number. Columns wrap."""

    def column(*lines: str, style: str = "") -> str:
        heights = (2.7, 1.5, 1.5)
        cells = "".join(
            f'<div style="height: {height}em; line-height: {height}em">{line}</div>'
            for line, height in zip(lines, heights, strict=True)
        )
        box = "display: inline-block; vertical-align: top; text-align: center; padding: 0 0.22em"
        return f'<div style="{box}; white-space: nowrap; {style}">{cells}</div>'

    def factor_column(factor: Factor) -> str:
        step = f"<i>{escape(factor.top)}</i> → <i>{escape(factor.bottom)}</i>"
        symbol = fraction(factor.top, factor.bottom) if row.is_scalar else step
        symbol = symbol if factor.top else "⋯"
        style = f"color: {RED}" if factor.is_cut else ""
        formula = "✂ " * factor.is_cut + escape(factor.formula)
        return column(symbol, formula, escape(factor.number), style=style)

    sign = "×" if row.is_scalar else ""
    times = column(sign or "then", sign, sign, style="opacity: 0.6; min-width: 0.8em")
    product = times.join(map(factor_column, row.factors))
    product = column("", "=", "=", style="opacity: 0.6") * row.is_scalar + product
    result = f"= <b>{escape(row.value)}</b>"
    if not row.is_scalar:
        product += f"<div>{result}</div>"
    elif len(row.factors) > 1:
        product += column("", "", result)
    return barred(f'{paragraph(row.route, quiet=True)}<div style="{SERIF}">{product}</div>', colour)


def fraction(top: str, bottom: str) -> str:
    box = "display: inline-block; vertical-align: middle; text-align: center; line-height: 1.25"
    half = "display: block; padding: 0 0.15em"
    return (
        f'<span style="{box}"><span style="{half}; border-bottom: 1px solid">∂<i>{escape(top)}</i>'
        f'</span><span style="{half}">∂<i>{escape(bottom)}</i></span></span>'
    )


def as_latex(report: Report) -> str:
    """The sum over the paths that are shown, for slides and for notebooks exported to PDF."""

    def derivative(top: str, bottom: str) -> str:
        return rf"\frac{{\partial {tex(top)}}}{{\partial {tex(bottom)}}}" if top else r"\cdots"

    def chain(row: Row) -> str:
        """Between arrays, a product of derivatives would not be true."""
        if row.is_scalar:
            return " ".join(derivative(f.top, f.bottom) for f in row.factors)
        steps = (tex(f.bottom) if f.top else r"\cdots" for f in row.factors)
        return r" \to ".join([tex(row.factors[0].top), *steps])

    paths = report.sections[0]
    terms = [rf"\underbrace{{{chain(row)}}}_{{{tex(row.value)}}}" for row in paths.rows]
    terms += [r"\cdots"] * bool(paths.footer)
    lines = [rf"&{'+' if place else '='} {term} \\" for place, term in enumerate(terms)]
    total = report.total.rpartition(" = ")[2]
    body = " ".join([derivative(report.top, report.bottom), *lines, f"&= {tex(total)}"])
    return rf"$$\begin{{aligned}} {body} \end{{aligned}}$$"


# These mean the same to LaTeX and to MathJax only in math mode, so they stay outside \text.
TEX_SIGNS = (
    {sign: "\\" + sign for sign in "_$%&#{}"}
    | {"\\": r"\backslash ", "^": r"\hat{\ }", "~": r"\sim ", "<": r"{<}", ">": r"{>}"}
    | {"−": "-", "∞": r"\infty ", "∂": r"\partial ", "…": r"\ldots ", "²": "{}^2", "³": "{}^3"}
    | {low: f"{{}}_{digit}" for digit, low in enumerate("₀₁₂₃₄₅₆₇₈₉")}
)
TEX_PIECES = re.compile(f"([{re.escape(''.join(TEX_SIGNS))}])")


def tex(text: str) -> str:
    def piece(part: str) -> str:
        is_letter = len(part) == 1 and part.isascii() and part.isalpha()
        return TEX_SIGNS.get(part) or (f" {part}" if is_letter else rf"\text{{{part}}}")

    return "".join(map(piece, filter(None, TEX_PIECES.split(" ".join(text.split())))))
