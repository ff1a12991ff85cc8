// Recorded text reaches the page only as text nodes.
const PAGE = 20;
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const link = (id, text = id) => element("a", { href: `#sample-${id}` }, text);
const count = (n) => n.toLocaleString("en");
const number = (value, digits = 10) => String(Number(value.toPrecision(digits)));

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

async function readArchive() {
  const index = await unpack($("index").textContent);
  let id = 0;
  const rows = index.gap.map((gap, at) => (
    { id: (id += gap), chain: index.chain[at], step: index.step[at], status: index.status[at], score: index.score[at] }
  ));
  const blocks = all("script[data-ids]").map((node) => ({ ranges: JSON.parse(node.dataset.ids), node }));
  async function texts(id) {
    const block = blocks.find(({ ranges }) => ranges.some(([first, last]) => first <= id && id <= last));
    if (!block) return null;
    const { samples, prompts } = await (block.data ??= unpack(block.node.textContent));
    return { ...samples[id], prompt: prompts[samples[id].request] };
  }
  return { rows, texts };
}

function listSamples({ rows, texts }, view) {
  const merit = (row) => (row.score === null ? -Infinity : row.score * sign);
  const sign = Number($("samples").dataset.sign);
  const orders = { best: (a, b) => merit(b) - merit(a) || a.id - b.id, first: (a, b) => a.id - b.id, last: (a, b) => b.id - a.id };
  let shown = [];

  function line(row) {
    const preview = element("td", {});
    texts(row.id).then((sample) => {
      preview.textContent = sample ? (sample.text || sample.reply.join("")).slice(0, 200) : "(left out)";
    });
    const score = row.score === null ? element("td", { className: "failed" }, row.status) : element("td", {}, number(row.score));
    const position = [row.chain, row.step].map((value) => element("td", { className: "wide" }, value ?? ""));
    const onclick = () => (location.hash = `sample-${row.id}`);
    return element("tr", { onclick }, element("td", {}, link(row.id)), ...position, score, preview);
  }

  function turn(page) {
    const from = (view.page = page) * PAGE, to = Math.min(from + PAGE, shown.length);
    $("list").tBodies[0].replaceChildren(...shown.slice(from, to).map(line));
    const [first, last, total] = [Math.min(from + 1, to), to, shown.length].map((n) => n.toLocaleString("en"));
    $("range").textContent = `${first}–${last} of ${total}`;
    $("previous").disabled = !from;
    $("next").disabled = to === shown.length;
  }

  function select(page) {
    Object.assign(view, { order: $("order").value, status: $("status").value });
    shown = rows.filter((row) => !view.status || row.status === view.status).sort(orders[view.order]);
    turn(page);
  }

  for (const status of new Set(rows.map((row) => row.status))) $("status").append(new Option(status, status));
  $("order").value = view.order ?? "best";
  $("status").value = view.status ?? "";
  $("order").onchange = $("status").onchange = () => select(0);
  $("previous").onclick = () => turn(view.page - 1);
  $("next").onclick = () => turn(view.page + 1);
  $("jump").onchange = () => {
    if ($("jump").value) location.hash = `sample-${Number($("jump").value)}`;
    $("jump").value = "";
  };
  select(view.page ?? 0);
}

function describe(row, sample) {
  const [reward, rarity, prior] = sample?.weight ?? [];
  const facts = {
    Status: row.status + (sample?.repeat ? " (a repeat)" : ""),
    Score: row.score,
    Cases: sample?.cases && `${sample.cases[0]} of ${sample.cases[1]} passed`,
    Parent: sample?.parent == null ? null : link(sample.parent, `sample ${sample.parent}`),
    Chain: row.chain,
    Step: row.step,
    Model: sample?.prompt?.model,
    "log p": sample?.logprob,
    "Answer tokens": sample?.tokens,
    "Reward term": reward,
    "Rarity term": rarity,
    "Length prior": prior || null,
  };
  const known = [...Object.entries(facts), ...Object.entries(sample?.metrics ?? {})].filter(([, value]) => value != null);
  const items = known.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  const parts = [element("dl", { className: "facts" }, ...items)];
  if (!sample) return [...parts, element("p", {}, "This sample's texts were left out. dme export prints them.")];

  const add = (title, name, ...content) => parts.push(element("h3", {}, title), element("pre", { className: `scroll ${name}` }, ...content));
  const [before, span, after] = sample.reply;
  if (sample.text) parts.push(element("h3", {}, "Candidate"), element("div", { className: "scroll candidate" }, showCandidate(sample.text)));
  if (sample.evaluations) add("Evaluations", "evaluations", sample.evaluations.map(([purpose, status, score]) => `${purpose}: ${score ?? status}`).join("\n"));
  if (sample.feedback) add("Feedback", "feedback", sample.feedback);
  if (sample.details) add("Details", "details", sample.details);
  if (span) add("Reply and reasoning, with the answer span marked", "reply", before, element("mark", {}, span), after);
  else if (before || after) add("Reply", "reply", before, after);
  for (const [role, text] of sample.prompt?.parts ?? []) add(`Prompt: ${role}`, "prompt", text);
  return parts;
}

async function openSample({ rows, texts }) {
  const hash = location.hash;
  const id = Number(/^#sample-(-?\d+)(?:&against=-?\d+)?$/.exec(hash)?.[1]);
  if (Number.isNaN(id)) return $("sample").close();
  const row = rows.find((row) => row.id === id);
  const parts = row ? describe(row, await texts(id)) : [element("p", {}, "This page does not hold that sample.")];
  const against = /against=(-?\d+)/.exec(hash)?.[1];
  if (row && against) parts.splice(1, 0, await changesBetween(texts, Number(against), id));
  if (hash !== location.hash) return;
  $("sample-title").textContent = id > 0 ? `Sample ${id}` : `Starting program${id ? ` ${1 - id}` : ""}`;
  $("sample-body").replaceChildren(...parts);
  if (!$("sample").open) $("sample").showModal();
  $("sample").scrollTop = 0;
  const mark = $("sample").querySelector("mark"); // it may follow pages of reasoning
  if (mark) mark.parentNode.scrollTop = mark.offsetTop - mark.parentNode.offsetTop - 100;
}

async function changesBetween(texts, before, after) {
  const [old, fresh] = await Promise.all([before, after].map(texts));
  if (before === null && fresh) return showCandidate(fresh.text);
  return old && fresh ? showChanges(old.text, fresh.text) : element("p", {}, "The texts were left out.");
}

async function browseSamples(view) {
  const archive = await readArchive();
  listSamples(archive, view);
  const best = $("best-text") && (await archive.texts(Number($("best-text").dataset.sample)));
  if (best) $("best-text").replaceChildren(showCandidate(best.text));
  for (const step of all("details.step")) {
    const id = Number(step.dataset.sample);
    step.ontoggle = async () => step.lastElementChild.replaceChildren(await changesBetween(archive.texts, (await archive.texts(id))?.parent ?? null, id));
    if (step.open) await step.ontoggle();
  }
  $("close").onclick = () => $("sample").close();
  $("sample").onclick = (event) => {
    if (event.target === $("sample")) $("sample").close();
  };
  $("sample").onclose = () => history.replaceState(null, "", location.href.split("#")[0]);
  addEventListener("hashchange", () => openSample(archive));
  await openSample(archive);
}

// A live page grows above the reader, so the place is a section and an offset into it.
function place(view) {
  const section = all("section[id]").findLast((node) => node.getBoundingClientRect().top <= 0);
  return {
    view,
    section: section?.id,
    offset: section ? -section.getBoundingClientRect().top : scrollY,
    folds: all("details[id]").map((node) => [node.id, node.open]),
    panes: all(".scroll[id]").map((node) => [node.id, node.scrollTop]),
  };
}

function restore({ section, offset, folds, panes }) {
  for (const [id, open] of folds) if ($(id)) $(id).open = open;
  for (const [id, top] of panes) $(id)?.scrollTo(0, top);
  scrollTo(0, offset + ($(section) ? $(section).getBoundingClientRect().top + scrollY : 0));
}

function follow(seconds, view) {
  let touched = 0;
  for (const type of ["scroll", "pointerdown", "keydown"]) addEventListener(type, () => (touched = Date.now()), true);
  setInterval(() => {
    const reading = $("sample")?.open || String(getSelection()) || $("jump")?.value;
    if (reading || document.hidden || Date.now() - touched < 2000) return;
    history.scrollRestoration = "manual";
    history.replaceState(place(view), "");
    location.reload();
  }, seconds * 1000);
}

async function start() {
  const saved = history.state;
  const view = saved?.view ?? {};
  if ($("samples")) await browseSamples(view);
  if (saved) {
    restore(saved);
    history.replaceState(null, "");
    history.scrollRestoration = "auto";
  }
  if (Number(document.body.dataset.reload)) follow(Number(document.body.dataset.reload), view);
  document.body.dataset.ready = "";
}

start();
