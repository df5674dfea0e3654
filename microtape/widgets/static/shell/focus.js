// Keeping the keyboard in the inspector. A browser takes the focus from a control that is
// disabled, hidden or removed, and gives it to the page.

const isUsable = (control) => control.isConnected && !control.closest(":disabled, [hidden]");

export function keepFocus(element, signal) {
  let focused = null;
  const onLeaving = ({ target }) =>
    // By then it is clear whether the user left the control, or the control left the user.
    queueMicrotask(() => {
      if (focused === target && isUsable(target)) focused = null;
    });
  element.addEventListener("focusin", ({ target }) => (focused = target), { signal });
  element.addEventListener("focusout", onLeaving, { signal });

  const observer = new MutationObserver(() => {
    if (!focused || isUsable(focused)) return;
    element.querySelector(".mt-stage")?.focus({ preventScroll: true });
  });
  const attributeFilter = ["disabled", "hidden"];
  observer.observe(element, { subtree: true, childList: true, attributeFilter });
  signal.addEventListener("abort", () => observer.disconnect());
}
