// Sets a page going.
async function startRun() {
  const run = await readRun();
  const [list, dialog, plot] = [makeList(run), makeDialog(run), $("scatter") && makeScatter(run)];
  async function update() {
    const rows = await list(readView());
    if (!rows) return;
    plot?.(readView(), rows);
    await dialog(readView(), rows);
  }
  addEventListener("view", update);
  await update();

  const best = await run.candidates.get(run.best);
  $("take-best")?.append(...takeButtons(run, run.best, best, "best-"));
  if (best && !best.clipped) $("best-text")?.replaceChildren(showCandidate(best.text));

  async function fill(step) {
    const row = run.row(Number(step.dataset.sample));
    if (step.open && !step.lastElementChild.firstChild) step.lastElementChild.replaceChildren(await changesBetween(run, row.parent, row.id));
  }
  for (const step of all("details.step")) step.ontoggle = () => fill(step);
  return () => Promise.all(all("details.step[open]").map(fill));
}

function startStudy() {
  function update() {
    const words = ($("q").value = readView().q ?? "").toLowerCase().split(" ");
    for (const row of all("#run-list tbody tr")) row.hidden = !words.every((word) => row.dataset.words.toLowerCase().includes(word));
  }
  $("q").oninput = () => go({ q: $("q").value });
  addEventListener("view", update);
  update();
}

async function start() {
  const saved = history.state?.place;
  document.querySelector("nav").append(...all("section[data-name]").map(({ id, dataset }) => element("a", { href: `#${id}` }, dataset.name)));
  followLinks();
  const fill = $("samples") ? await startRun() : async () => {};
  if ($("run-list")) startStudy();
  await (saved ? restore(saved, fill) : fill());
  if (saved) history.replaceState(null, ""), (history.scrollRestoration = "auto");
  follow();
  document.body.dataset.ready = "";
}

start();
