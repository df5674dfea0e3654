"""Explanations, diagnoses and live plots in a real notebook."""

NAME = r"</div><b>$x^2$ \(y\)"


def test_names_stay_text_and_mathjax_leaves_them_alone(notebook):
    notebook.run(f"x = mt.tensor(0.0, requires_grad=True, name={NAME!r})")
    outputs = [notebook.run(f"mt.{look}(mt.sqrt(x), x)") for look in ("explain", "diagnose")]
    control = notebook.run("from IPython.display import HTML; HTML('$x^2$')")
    control.locator("mjx-container").wait_for()  # so MathJax has had its turn
    for output in outputs:
        assert NAME in output.inner_text()
        assert output.locator("mjx-container").count() == 0


def test_a_training_curve_is_redrawn_in_place_and_shown_once(notebook):
    notebook.page.evaluate(
        """() => {
            window.seen = new Set();
            window.watcher = setInterval(() => {
                const images = [...document.querySelectorAll(".jp-OutputArea img")];
                if (images.length === 1) window.seen.add(images[0].src);
            }, 20);
        }"""
    )
    output = notebook.run(
        "import time\n"
        "def train():\n"
        "    for step in range(3):\n"
        "        time.sleep(1)\n"
        "        yield 1 / (step + 1)\n"
        "mt.plot.training_curve(train()).set_title('done');"
    )
    notebook.wait_until_idle()
    output.locator("img").wait_for()
    assert output.locator("img").count() == 1
    assert notebook.page.evaluate("clearInterval(window.watcher), window.seen.size") >= 2
