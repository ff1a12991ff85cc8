// Shows a candidate, or what changed from another.
const CONTEXT = 3, MOST_DIFF_LINES = 3000, MOST_WORDS = 2000;
const linesOf = (text) => (text ? text.replace(/\n$/, "").split("\n") : []);

function showCandidate(text) {
  return isPatch(text) ? showChanges("", text) : element("pre", {}, text);
}

function showChanges(before, after) {
  if (linesOf(before).join("\n") === linesOf(after).join("\n")) return note("The texts are the same.");
  if (![before, after].every((text) => !text || isPatch(text))) return diffBlock(edits(linesOf(before), linesOf(after)));
  return element("div", {}, ...comparePatches(before, after).map(({ path, notes, lines }) => {
    const [added, removed] = ["added", "removed"].map((kind) => lines.filter(([each]) => each === kind).length);
    const summary = [...(added + removed ? [`+${added} −${removed}`] : []), ...notes].join(", ") || "the same in both";
    return element("details", { className: "file", open: added + removed > 0 },
      element("summary", {}, element("code", {}, path), " ", element("small", {}, summary)), diffBlock(lines));
  }));
}

function diffBlock(lines) {
  const marks = markWords(lines), rows = [];
  let line = 0, last = -1, left = 0;
  lines.forEach(([kind, text], at) => {
    line += kind !== "removed";
    const near = lines.slice(Math.max(at - CONTEXT, 0), at + CONTEXT + 1).some(([each]) => each !== "same");
    if (!near || typeof text !== "string") return;
    if (rows.length >= MOST_DIFF_LINES) return void left++;
    if (at > last + 1) rows.push(element("span", { className: "note" }, `line ${line + (kind === "removed")}`));
    rows.push(element("span", { className: kind }, ...(marks.get(at) ?? [text])));
    last = at;
  });
  if (left) rows.push(element("span", { className: "note" }, `${count(left)} more lines are left out.`));
  return element("pre", { className: "diff" }, ...rows);
}

// Compares each stretch of changed lines word by word. One that is mostly new reads better unmarked.
function markWords(lines) {
  const marks = new Map();
  for (let from = 0, to; from < Math.min(lines.length, 100 * MOST_DIFF_LINES); from = to + 1) {
    const sides = { removed: [], added: [] };
    for (to = from; to < lines.length && lines[to][0] !== "same"; to++) sides[lines[to][0]].push(to);
    if (!sides.removed.length || !sides.added.length) continue;
    const [old, fresh] = Object.values(sides).map(
      (places) => places.map((at) => lines[at][1]).join("\n").match(/[\p{L}\p{N}_]+|[ \t]+|./gsu) ?? []);
    if (old.length + fresh.length > MOST_WORDS) continue;
    const words = edits(old, fresh);
    if (words.filter(([kind]) => kind === "same").length < 0.5 * Math.min(old.length, fresh.length)) continue;
    for (const [side, places] of Object.entries(sides)) {
      const parts = [[]];
      for (const [kind, word] of words.filter(([kind]) => kind === "same" || kind === side)) {
        if (word === "\n") parts.push([]);
        else parts.at(-1).push(kind === "same" ? word : element(side === "added" ? "ins" : "del", {}, word));
      }
      places.forEach((at, n) => marks.set(at, parts[n]));
    }
  }
  return marks;
}
