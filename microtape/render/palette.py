"""Colours by meaning. Each has a light form, which is written out, and a dark one."""

COLOURS = {
    "paper": ("#ffffff", "#111111"),
    "ink": ("#0f172a", "#f1f5f9"),
    "faint": ("#556377", "#a3b0c2"),
    "ghost": ("#94a3b8", "#6b7a90"),
    "ghost-fill": ("#f8fafc", "#181b20"),
    "retained": ("#b45309", "#fbbf24"),
    "retained-fill": ("#fef3c7", "#3d2c08"),
    "alarm": ("#b91c1c", "#f98080"),
    "alarm-fill": ("#fee2e2", "#401515"),
    "active": ("#ea580c", "#fb923c"),
    "select": ("#6d28d9", "#c4b5fd"),
    "above-zero": ("#d9480f", "#fb8a4c"),
    "below-zero": ("#5b3a9e", "#b197fc"),
    "not-finite": ("#00a650", "#3ddc84"),
    "lane0": ("#334155", "#cbd5e1"),
    "lane0-fill": ("#f1f5f9", "#232a36"),
    "lane1": ("#0369a1", "#6cc4f5"),
    "lane1-fill": ("#e0f2fe", "#0c2b3f"),
    "lane2": ("#9d2370", "#f29ccf"),
    "lane2-fill": ("#fce7f3", "#3b142d"),
    "lane3": ("#14713d", "#74d99f"),
    "lane3-fill": ("#dcfce7", "#0f2f1e"),
    "lane4": ("#6033c9", "#bda8fb"),
    "lane4-fill": ("#ede9fe", "#281d4a"),
    "lane5": ("#5f6206", "#d3d66b"),
    "lane5-fill": ("#f4f6cf", "#2c2d0e"),
}
# How JupyterLab, Colab, VS Code and marimo say that they are dark, and how any other page can.
DARK_PAGES = (
    '[data-jp-theme-light="false"],html[theme="dark"],.vscode-dark,'
    '.vscode-high-contrast:not(.vscode-high-contrast-light),body.dark,[data-mt-theme="dark"]'
)


def colour(name: str) -> str:
    return COLOURS[name][0]


def stylesheet() -> str:
    """Swaps each colour for its dark form. It has no specificity, so any rule of a page wins."""
    dark = ";".join(f"--mt-{name}:{value}" for name, (_, value) in COLOURS.items())
    rules = [
        f":where({DARK_PAGES}) :where(svg.microtape){{{dark}}}",
        f"@media (prefers-color-scheme:dark){{:where(svg.microtape:root){{{dark}}}}}",
    ]
    for name, (light, _) in COLOURS.items():
        for paint in ("fill", "stroke"):
            rules.append(
                f':where(.microtape [{paint}="{light}"]){{{paint}:var(--mt-{name},{light})}}'
            )
    return "\n".join(rules)
