// The list of samples, with its filters.
const PAGE = 20, METRIC_COLUMNS = 3;

function searchPattern(view) {
  return view.q && !/^#-?\d+$/.test(view.q) ? new RegExp(view.q.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i") : null;
}

async function selectRows(run, view) {
  const tests = ["cause", "move", "model"].filter((name) => view[name]).map((name) => (row) => row[name] === view[name]);
  const special = { failed, records: (row) => run.records.has(row.id) };
  if (view.status) tests.push(Object.hasOwn(special, view.status) ? special[view.status] : (row) => row.status === view.status);
  const pattern = searchPattern(view), found = new Set();
  if (pattern) {
    await run.candidates.find((each) => pattern.test(each.text) || pattern.test(each.feedback), found);
    if (view.replies) await run.replies.find((each) => pattern.test(each.reply.join("")), found);
  } else if (view.q) found.add(Number(view.q.slice(1)));
  if (view.q) tests.push((row) => found.has(row.id));
  const rows = run.rows.filter((row) => tests.every((test) => test(row))).sort(ordering(run, view.order));
  const seen = new Set();
  return view.unique ? rows.filter((row) => !seen.has(row.twin) && seen.add(row.twin)) : rows;
}

function ordering(run, order = "") {
  if (order === "first" || order === "last") return (a, b) => (order === "first" ? a.id - b.id : b.id - a.id);
  const measure = run.measures.find(({ name }) => name === order.slice(1));
  const [of, sign] = measure ? [measure.of, order[0] === "-" ? -1 : 1] : [(row) => row.score, -run.sign];
  // Under noise the confirmed best may not have the top score.
  const key = (row) => (!measure && row.id === run.best ? -Infinity : of(row) === null ? Infinity : sign * of(row));
  const keys = Float64Array.from(run.rows, key);
  return (a, b) => keys[a.at] - keys[b.at] || a.id - b.id;
}

// Programs begin alike, so this is the line that was searched for, a failure's cause, or the first new line.
async function preview(run, row, pattern) {
  const [own, parent] = await Promise.all([row.id, row.parent].map(run.candidates.get));
  if (!own) return [element("i", { className: "note" }, "not in this page")];
  for (const text of pattern ? [own.text, own.feedback] : []) {
    const match = pattern.exec(text);
    if (!match) continue;
    const lead = text.slice(Math.max(match.index - 30, 0), match.index).split("\n").at(-1);
    return [lead, element("mark", {}, match[0]), text.slice(match.index + match[0].length).slice(0, 200)];
  }
  if (failed(row) && (own.feedback || !own.text)) {
    const cause = own.feedback.match(/^[\w.]*(Error|Exception)\b.*/gm)?.at(-1) ?? own.feedback;
    return [(cause || (run.meanings[row.status] ?? "")).slice(0, 200)];
  }
  const old = new Set(linesOf(parent?.text));
  const lines = linesOf(own.text).filter((line) => !isPatch(own.text) || /^[+-](?!\+\+ |-- )/.test(line));
  const fresh = lines.filter((line) => line.trim() && !old.has(line));
  return [(fresh.length ? fresh : lines).slice(0, 8).join(" ").slice(0, 200)];
}

function saveList(run, rows) {
  const facts = ["id", "parent", "chain", "step", "status", "score", "move", "model"];
  // A spreadsheet would run text that starts like a formula.
  const cell = (value) => (typeof value === "string" ? `"${value.replace(/^(?=\s*[=+\-@])/, "'").replaceAll('"', '""')}"` : value ?? "");
  const lines = rows.map((row) => [...facts.map((name) => row[name]), ...run.measures.map(({ of }) => of(row))]);
  const head = [...facts, ...run.measures.map(({ name }) => name)];
  save("samples.csv", `\ufeff${[head, ...lines].map((line) => line.map(cell).join()).join("\r\n")}\r\n`);
}

function fillFilters(run) {
  for (const [name, [values]] of Object.entries(run.labels)) {
    const known = values.filter(Boolean);
    $(name).append(...known.map((value) => new Option(name === "status" ? plain(value) : value.slice(0, 80), value)));
    if (name !== "status") $(name).parentNode.hidden = known.length < (name === "cause" ? 1 : 2);
  }
  for (const { name } of run.measures) $("order").append(new Option(`${name}, lowest`, `+${name}`), new Option(`${name}, highest`, `-${name}`));
  for (const name of [...FILTERS, "order"]) {
    const input = $(name);
    const apply = () => go({ [name]: input.type === "checkbox" ? (input.checked ? "1" : "") : input.value, page: null });
    let timer;
    input.oninput = name === "q" ? () => (clearTimeout(timer), (timer = setTimeout(apply, 150))) : apply;
  }
  $("q").onkeydown = (event) => {
    const id = /^#(-?\d+)$/.exec($("q").value)?.[1];
    if (event.key !== "Enter" || !id) return;
    event.preventDefault(); // or the key would go on to press the dialog's button
    $("q").value = "";
    go({ q: null });
    go({ sample: Number(id) });
  };
  $("clear").onclick = () => (go(unfiltered()), $("q").focus());
}

// Returns a function that brings the list up to a view, and gives its rows.
function makeList(run) {
  let selection, selected, drawn, shown = [];
  const ticked = () => (readView().ticked ?? "").split(",").filter(Boolean).map(Number);
  const turn = (by) => go({ page: (Number(readView().page) || 0) + by || null });

  function line(row, columns, pattern) {
    const text = element("td", { className: "preview" });
    preview(run, row, pattern).then((parts) => text.append(...parts));
    const onchange = () => go({ ticked: [...ticked().filter((id) => id !== row.id), ...(tick.checked ? [row.id] : [])].slice(-2).join() });
    const tick = element("input", { type: "checkbox", id: `tick-${row.id}`, ariaLabel: `Compare ${nameOf(row.id)}`, onchange });
    const copies = run.copies.get(row.twin);
    const tag = row.id === run.best ? " best" : copies ? ` ×${count(copies)}` : null;
    const score = row.score === null ? (row.status === "initial" ? "failed" : plain(row.status)) : number(row.score);
    const onclick = (event) => event.target.closest("a, td:first-child") || String(getSelection()) || go({ sample: row.id });
    return element("tr", { onclick },
      element("td", {}, tick),
      element("td", {}, Object.assign(link(row.id, row.id > 0 ? row.id : nameOf(row.id)), { id: `row-${row.id}` }), tag && element("small", {}, tag)),
      element("td", { className: failed(row) ? "failed" : row.score === null ? "note" : "" }, score),
      ...columns.map(({ of }) => element("td", { className: "wide" }, typeof of(row) === "number" ? number(of(row), 6) : of(row))),
      text);
  }

  function draw(view) {
    const sorted = run.measures.filter(({ name }) => name === view.order?.slice(1));
    const moves = $("move").parentNode.hidden ? [] : [{ name: "Move", of: (row) => row.move }];
    const columns = [...moves, ...[...new Set([...sorted, ...run.measures.slice(0, run.metrics)])].slice(0, METRIC_COLUMNS)];
    const page = Math.max(Math.min(Math.trunc(view.page) || 0, Math.ceil(shown.length / PAGE) - 1), 0);
    const from = page * PAGE, to = Math.min(from + PAGE, shown.length);
    const head = (name, className = "") => element("th", { className }, name);
    $("list").tHead.replaceChildren(element("tr", {}, head(""), head("Sample"), head("Score"), ...columns.map(({ name }) => head(name, "wide")), head("What is new")));
    $("list").tBodies[0].replaceChildren(...shown.slice(from, to).map((row) => line(row, columns, searchPattern(view))));
    $("range").textContent = to ? `${count(from + 1)}–${count(to)} of ${count(shown.length)}` : "No sample matches.";
    const turners = [$("previous"), $("next")], focused = turners.find((button) => button === document.activeElement);
    $("previous").disabled = !from;
    $("next").disabled = to === shown.length;
    if (focused?.disabled) turners.find((button) => !button.disabled)?.focus();
  }

  fillFilters(run);
  $("previous").onclick = () => turn(-1);
  $("next").onclick = () => turn(1);
  $("save").onclick = () => saveList(run, shown);
  $("compare").onclick = () => go({ sample: Math.max(...ticked()), against: Math.min(...ticked()) });

  return async (view) => {
    const wanted = JSON.stringify([...FILTERS, "order"].map((name) => view[name]));
    if (wanted !== selected) {
      for (const name of [...FILTERS, "order"]) $(name)[$(name).type === "checkbox" ? "checked" : "value"] = view[name] ?? "";
      $("clear").hidden = !FILTERS.some((name) => view[name]);
      $("range").textContent = "Searching…";
      [selected, selection, drawn] = [wanted, selectRows(run, view), null];
    }
    const rows = await selection;
    if (wanted !== selected) return null;
    shown = rows;
    if (drawn !== String(view.page)) draw(view);
    drawn = String(view.page);
    const pair = ticked();
    for (const box of all("#list input")) box.checked = pair.includes(Number(box.id.slice("tick-".length)));
    $("compare").disabled = pair.length !== 2;
    $("compare").textContent = pair.length === 2 ? `Compare ${pair.join(" and ")}` : `Tick ${pair.length ? "one more" : "two"} to compare`;
    return shown;
  };
}
