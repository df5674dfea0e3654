// Whether Python can still answer. No front end announces that, so it is looked up now and then.

const KERNEL_CHECK = 500; // milliseconds

/** Call `onChange(live)` when the kernel goes or comes back. With no way to tell, it is there. */
export async function watchKernel(model, signal, onChange) {
  const manager = model.widget_manager;
  let whole; // anywidget hands us only a part of the model
  try {
    whole = await manager.get_model(model.get("_id"));
  } catch {
    return;
  }
  let wasLive = true;
  const check = () => {
    if (signal.aborted) return;
    const isCutOff =
      whole?.comm_live === false || // restarted, or loaded from a notebook's saved state
      whole?.comm?.jsServicesComm?.isDisposed || // shut down
      manager.kernel?.connectionStatus === "disconnected";
    if (wasLive === Boolean(isCutOff)) onChange((wasLive = !isCutOff));
    setTimeout(check, KERNEL_CHECK);
  };
  check();
}

/** Python keeps an inspector that has a view, which this one is until `signal` fires. */
export function countView(model, signal) {
  const tell = (views) => {
    try {
      model.send({ views });
    } catch {
      // With no kernel, there is nothing to keep.
    }
  };
  tell(1);
  signal.addEventListener("abort", () => tell(-1));
}
