// One sample, in a dialog.
const MOST_CHILDREN = 30;
const PURPOSES = { first: "First", continuation: "Rerun from its own value", repeat: "Again, for noise", confirmation: "Confirmation", holdout: "Held out" };
const leftOut = (what) => note(`To stay under 10 MB, this page leaves out ${what}. dme export prints every sample.`);

async function changesBetween(run, before, after) {
  const [old, fresh] = await Promise.all([before, after].map(run.candidates.get));
  if (!fresh || (before !== null && !old)) return leftOut(`the text of ${nameOf(fresh ? before : after)}`);
  if (fresh.clipped || old?.clipped) return note("The texts are too long to compare here.");
  return before === null ? showCandidate(fresh.text) : showChanges(old.text, fresh.text);
}

// A text that lost its middle must not pass for the program.
function takeButtons(run, id, candidate, prefix) {
  if (!candidate?.text || candidate.clipped) return [];
  const name = `${nameOf(id).replace("the ", "").replace(" ", "-")}${run.suffix}`;
  const onclick = () => save(name, candidate.text.replace(/(?<!\n)$/, "\n"));
  return [copyButton(candidate.text, { id: `${prefix}copy`, title: "Copy the candidate (c)" }),
    element("button", { id: `${prefix}download`, title: `Save as ${name} (d)`, onclick }, "Download")];
}

function measuresOf(run, row, candidate) {
  const own = run.measures.map(({ name, of }) => [name, of(row)]);
  return new Map([["Score", row.score], ...own, ...Object.entries(candidate?.metrics ?? {})]);
}

function facts(run, row, candidate, proposal) {
  const [reward, rarity, prior] = proposal?.weight ?? [], [read, cost] = proposal?.usage ?? [];
  const known = [
    ...[...measuresOf(run, row, candidate)].map(([name, value]) => [name, value === null ? null : number(value, name === "Score" ? 17 : 6)]),
    ...Object.entries({
      Cases: candidate?.cases && `${candidate.cases[0]} of ${candidate.cases[1]} passed`,
      "Started from": candidate?.began?.[0],
      Parent: row.parent === null ? null : link(row.parent),
      "Same text as": row.twin === row.id ? null : link(row.twin),
      Move: row.move, Chain: row.chain, Step: row.step, Model: row.model,
      "Tokens read": read ? count(read) : null,
      Cost: cost ? `$${cost}` : null,
      "log p": proposal?.logprob, "Answer tokens": proposal?.tokens,
      "Reward term": reward, "Rarity term": rarity, "Length prior": prior || null,
    }),
  ].filter(([, value]) => value != null);
  return element("dl", { className: "facts" }, ...known.map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value))));
}

async function comparison(run, row, candidate, against) {
  const choices = { parent: row.parent, best: run.best, start: run.start };
  for (const name of ["best", "start"]) if (choices[name] === row.parent) choices[name] = null;
  const buttons = Object.entries(choices).filter(([, id]) => id !== null && id !== row.id).map(([name, id]) => (
    element("button", { id: `against-${name}`, ariaPressed: String(id === against), onclick: () => go({ against: id }) }, name)));
  const typed = element("input", { id: "against", type: "number", placeholder: "id", ariaLabel: "Compare with the sample of this id" });
  typed.onchange = () => go({ against: typed.value });
  const title = against === null ? "Compare with" : element("span", {}, "Changes from ", link(against));
  const parts = [element("div", { className: "bar" }, element("h3", {}, title), ...buttons, typed)];
  if (against === null) return parts;
  const other = run.row(against);
  if (!other) return [...parts, note(`This page does not list ${nameOf(against)}.`)];
  const [old, fresh] = [measuresOf(run, other, await run.candidates.get(against)), measuresOf(run, row, candidate)];
  const lines = [...fresh].filter(([name, value]) => value !== null && old.get(name) != null).map(([name, value]) => {
    const change = value - old.get(name), digits = name === "Score" ? 10 : 6;
    const className = name === "Score" && change ? (change * run.sign > 0 ? "better" : "worse") : "";
    return [name, number(old.get(name), digits), number(value, digits), element("span", { className }, `${change > 0 ? "+" : ""}${number(change, 3)}`)];
  });
  if (readView().against) parts.push(table(["", nameOf(against), nameOf(row.id), "Change"], lines));
  else if (lines[0]?.[0] === "Score") title.append(" ", element("small", {}, "score ", lines[0][3]));
  return [...parts, element("div", { className: "scroll changes", tabIndex: 0 }, await changesBetween(run, against, row.id))];
}

async function describe(run, row, against) {
  const [candidate, proposal] = await Promise.all([run.candidates.get(row.id), run.replies.get(row.id)]);
  const parts = [];
  const add = (title, name, body, ...buttons) => parts.push(
    element("div", { className: "bar" }, element("h3", {}, title), ...buttons), element("div", { className: `scroll ${name}`, tabIndex: 0 }, body));
  const addText = (title, name, text) => text && add(title, name, element("pre", {}, text), copyButton(text));
  if (row.score === null) {
    const status = element("strong", { className: failed(row) ? "failed" : "" }, row.id > 0 ? `${plain(row.status)}. ` : "It has no score. ");
    parts.push(element("p", { className: "meaning" }, status, Object.hasOwn(run.meanings, row.status) ? run.meanings[row.status] : null));
  }
  parts.push(facts(run, row, candidate, proposal));
  if (failed(row)) addText("Feedback", "feedback", candidate?.feedback);
  if (candidate?.text || readView().against) parts.push(...(await comparison(run, row, candidate, against)));
  if (!candidate) parts.push(leftOut("this candidate's text"));
  else if (candidate.text) {
    const body = candidate.clipped ? element("pre", {}, candidate.text) : showCandidate(candidate.text);
    add("Candidate", "candidate", body, ...takeButtons(run, row.id, candidate, ""));
  }
  if (!failed(row)) addText("Feedback", "feedback", candidate?.feedback);
  if (candidate?.evaluations) {
    const lines = candidate.evaluations.map(([purpose, status, score, seconds]) => [PURPOSES[purpose], score === null ? plain(status) : number(score), number(seconds, 3)]);
    add("Evaluations", "evaluations", table(["Purpose", "Result", "Seconds"], lines));
  }
  const children = run.rows.filter((each) => each.parent === row.id).sort(ordering(run));
  if (children.length) {
    const links = children.slice(0, MOST_CHILDREN).map((each) => element("span", {}, link(each.id, each.id), element("small", {}, ` ${each.score === null ? plain(each.status) : number(each.score, 6)}`)));
    add(`Children (${count(children.length)}), best first`, "children", element("p", { className: "facts" }, ...links));
  }
  addText("Details", "details", candidate?.details);
  if (!proposal) return row.id > 0 ? [...parts, leftOut("this sample's reply and prompt")] : parts;
  const [before, span, after] = proposal.reply;
  if (span) add("Reply and reasoning, with the answer span marked", "reply", element("pre", {}, before, element("mark", {}, span), after), copyButton(before + span + after));
  else addText("Reply", "reply", before + after);
  for (const [role, text] of proposal.prompt ?? []) addText(`Prompt: ${role}`, "prompt", text);
  return parts;
}

// Returns a function that brings the dialog up to a view, given the list's rows.
function makeDialog(run) {
  const dialog = $("sample"), close = () => go({ sample: null, against: null });
  let pressedOutside, last;
  $("close").onclick = close;
  dialog.onclose = () => !dialog.open && readView().sample != null && close();
  dialog.onpointerdown = (event) => (pressedOutside = event.target === dialog);
  dialog.onclick = (event) => pressedOutside && event.target === dialog && close();
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, input:not([type=checkbox])")) return;
    const id = (dialog.open ? { ArrowLeft: "before", ArrowRight: "after", k: "before", j: "after", c: "copy", d: "download" } : { "/": "q" })[event.key];
    if (!id) return;
    event.preventDefault();
    $(id)?.[dialog.open ? "click" : "focus"]();
  });

  return async (view, listed) => {
    const id = view.sample, hash = location.hash;
    if (id == null) {
      dialog.close();
      $(`row-${last}`)?.focus({ preventScroll: true });
      last = undefined;
      return;
    }
    const row = run.row(id), against = view.against ? Number(view.against) : row?.parent;
    const parts = row ? await describe(run, row, against) : [note("This page lists no sample with that id.")];
    if (hash !== location.hash) return;
    const order = listed.includes(row) ? listed : run.rows, at = order.indexOf(row);
    for (const [button, neighbour] of [["before", order[at - 1]], ["after", order[at + 1]]]) {
      $(button).disabled = !neighbour;
      $(button).onclick = () => go({ sample: neighbour.id, against: null });
    }
    const focused = document.activeElement.id;
    $("sample-title").textContent = id > 0 ? `Sample ${id}` : id ? `Starting program ${1 - id}` : "The starting program";
    $("sample-body").replaceChildren(...parts);
    if (!dialog.open) dialog.showModal();
    else ($(focused) && !$(focused).disabled ? $(focused) : $("close")).focus({ preventScroll: true });
    if (id !== last) dialog.scrollTop = 0;
    last = id;
    const reply = dialog.querySelector(".reply"), mark = reply?.querySelector("mark"); // it may follow pages of reasoning
    if (reply) reply.scrollTop = mark ? mark.offsetTop - reply.offsetTop - 100 : row.status === "cut_off" ? reply.scrollHeight : 0;
  };
}
