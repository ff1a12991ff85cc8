// Reloads a watched page, and keeps the reader's place in it.
const OPEN_MENU = CSS.supports("selector(:open)") ? "select:open" : "select:focus";
const FOCUSABLE = "a, button, summary, input, select";

// A live page grows above the reader, so the place is a section and an offset into it.
function place() {
  const section = all("section[id]").findLast((node) => node.getBoundingClientRect().top <= 0);
  const focused = document.activeElement, holder = focused.closest("[id]") ?? document.body;
  return {
    section: section?.id,
    offset: section ? -section.getBoundingClientRect().top : scrollY,
    folds: all("details[id]").map((node) => [node.id, node.open]),
    panes: all(".scroll[id]").map((node) => [node.id, node.scrollTop]),
    focus: focused === document.body ? null : [holder.id, [...holder.querySelectorAll(FOCUSABLE)].indexOf(focused)],
    caret: focused.selectionStart,
  };
}

async function restore({ section, offset, folds, panes, focus, caret }, fill) {
  for (const [id, open] of folds) if ($(id)) $(id).open = open;
  await fill();
  for (const [id, top] of panes) $(id)?.scrollTo(0, top);
  const holder = focus && (focus[0] ? $(focus[0]) : document.body);
  const focused = holder && (holder.querySelectorAll(FOCUSABLE)[focus[1]] ?? holder);
  focused?.focus({ preventScroll: true });
  if (caret != null) focused?.setSelectionRange(caret, caret);
  scrollTo(0, offset + ($(section) ? $(section).getBoundingClientRect().top + scrollY : 0));
}

function follow() {
  const { reload, written, next } = document.body.dataset;
  if (!Number(reload)) return;
  // A watcher that was killed wrote no last page. Reloading goes on, in case another takes over.
  if (Date.now() / 1000 > Number(written) + 2 * next + 60 && $("state").dataset.then) $("state").textContent = $("state").dataset.then;
  let touched = 0;
  for (const type of ["scroll", "pointerdown", "keydown"]) addEventListener(type, () => (touched = Date.now()), true);
  setInterval(() => {
    const reading = $("sample")?.open || String(getSelection()) || document.querySelector(OPEN_MENU);
    if (reading || document.hidden || Date.now() - touched < 2000) return;
    history.scrollRestoration = "manual";
    history.replaceState({ place: place() }, "");
    location.reload();
  }, reload * 1000);
}
