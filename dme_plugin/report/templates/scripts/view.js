// What the reader is looking at lives in the address, as in #sample-42&against=7&status=failed.
const FILTERS = ["q", "replies", "unique", "status", "cause", "move", "model"];

function readView(hash = location.hash) {
  const view = {};
  for (const [key, value] of new URLSearchParams(hash.slice(1))) {
    if (/^sample--?\d+$/.test(key)) view.sample = Number(key.slice("sample-".length));
    else if (value) view[key] = value;
    else view.section = key;
  }
  return view;
}

function address({ sample, section, ...rest }) {
  const query = new URLSearchParams(Object.entries(rest).filter(([, value]) => value != null && value !== ""));
  const hash = [sample == null ? "" : `sample-${sample}`, String(query)].filter(Boolean).join("&");
  return location.href.split("#")[0] + (hash && `#${hash}`);
}

// Only opening a sample adds to the history, and closing it takes that back.
function go(changes) {
  const before = readView(), view = { ...before, ...changes };
  if (before.sample != null && view.sample == null && history.state?.opened) return history.back();
  if (before.sample == null && view.sample != null) history.pushState({ opened: true }, "", address(view));
  else history.replaceState(history.state, "", address(view));
  dispatchEvent(new Event("view"));
}

const unfiltered = () => Object.fromEntries([...FILTERS, "page"].map((name) => [name, null]));

function followLinks() {
  addEventListener("popstate", () => dispatchEvent(new Event("view")));
  addEventListener("click", (event) => {
    const href = event.target.closest("a[href^='#']")?.getAttribute("href");
    if (!href || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    const { section, ...view } = readView(href);
    if (!section) return go({ against: null, ...view });
    if (Object.keys(view).length) go({ ...unfiltered(), ...view });
    Object.assign($(section), { tabIndex: -1 }).focus({ preventScroll: true });
    $(section).scrollIntoView();
  });
}
