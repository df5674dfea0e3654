// Showing an inspector that JupyterLab gave up on while the page was loading.
//
// Lab looks for a widget's model for two seconds, and not again after its last pause. If a busy
// browser receives the model during that pause, the output says "model not found" for good.

const LOOK_AGAIN = { pause: 500, times: 20 }; // the pause is in milliseconds

/** Call `show(element)` if Lab fails on the output before this model's still. */
export async function whenGivenUp(model, signal, show) {
  for (let time = 0; time < LOOK_AGAIN.times; time++) {
    await new Promise((resolve) => setTimeout(resolve, LOOK_AGAIN.pause));
    if (signal.aborted) return;
    for (const still of document.querySelectorAll(`.mt-still-${model.get("_id")}`)) {
      const before = still.closest(".jp-OutputArea-child")?.previousElementSibling;
      const output = before?.querySelector(".jp-OutputArea-output");
      if (output?.childElementCount === 0 && output.textContent.includes("not found")) show(output);
    }
  }
}
