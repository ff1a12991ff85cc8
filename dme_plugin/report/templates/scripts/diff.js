// Finds what differs between two lists, or two patches.
const MOST_EDITS = 2000;

// Myers' algorithm: [kind, item] pairs. Past MOST_EDITS, all between the common ends counts as replaced.
function edits(a, b) {
  let head = 0, tail = 0;
  const shorter = Math.min(a.length, b.length);
  while (head < shorter && a[head] === b[head]) head++;
  while (tail < shorter - head && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  const marked = (kind, items) => items.map((item) => [kind, item]);
  const [old, fresh] = [a, b].map((items) => items.slice(head, items.length - tail));
  const middle = shortestEdits(old, fresh) ?? [...marked("removed", old), ...marked("added", fresh)];
  return [...marked("same", a.slice(0, head)), ...middle, ...marked("same", a.slice(a.length - tail))];
}

function shortestEdits(a, b) {
  if (!a.length || !b.length) return null;
  const reach = []; // by the number of edits, how far into `a` each diagonal gets
  const adds = (d, k) => k === 0 || (k < d && reach[d - 1][k - 1] < reach[d - 1][k]);
  const begin = (d, k) => (d === 0 ? 0 : adds(d, k) ? reach[d - 1][k] : reach[d - 1][k - 1] + 1);
  function retrace(d, k) {
    const found = [];
    for (; d >= 0; d--) {
      const x = begin(d, k);
      for (let at = reach[d][k]; at > x; at--) found.push(["same", a[at - 1]]);
      if (d && adds(d, k)) found.push(["added", b[x - 2 * k + d - 1]]);
      else if (d) found.push(["removed", a[x - 1]]), k--;
    }
    return found.reverse();
  }
  for (let d = 0; d <= MOST_EDITS; d++) {
    reach.push(new Int32Array(d + 1));
    for (let k = 0; k <= d; k++) { // k removals and d - k additions
      let x = begin(d, k), y = x - 2 * k + d;
      while (x < a.length && y < b.length && a[x] === b[y]) x++, y++;
      reach[d][k] = x;
      if (x === a.length && y === b.length) return retrace(d, k);
    }
  }
  return null;
}

const isPatch = (text) => text.startsWith("diff --git ");

function readPatch(text) {
  const files = new Map();
  let file, hunk;
  for (const line of text.split("\n")) {
    const range = /^@@ -(\d+)(?:,(\d+))? /.exec(line);
    if (isPatch(line)) {
      const both = line.slice("diff --git ".length);
      const path = /^("?)a\/(.*)\1 \1b\/\2\1$/s.exec(both)?.[2] ?? both;
      files.set(path, (file = { notes: [], hunks: [], rest: "" }));
      hunk = null;
    } else if (range) file.hunks.push((hunk = { at: Number(range[1]) - (range[2] !== "0"), old: [], fresh: [] }));
    else if (hunk) {
      if (/^[ -]/.test(line)) hunk.old.push(line.slice(1));
      if (/^[ +]/.test(line)) hunk.fresh.push(line.slice(1));
      if (line.startsWith("\\")) file.rest += line;
    } else if (/^(new|deleted) file|^new mode|^GIT binary|^rename /.test(line)) file.notes.push(line.replace(/ mode 100644$/, ""));
    else if (file && !/^(---|\+\+\+|index) /.test(line)) file.rest += line;
  }
  return files;
}

// Both patch one tree, so their hunks together hold every line that can differ. A number stands for any other line.
function comparePatches(before, after) {
  const sides = [before, after].map(readPatch);
  return [...new Set(sides.flatMap((files) => [...files.keys()]))].sort().map((path) => {
    const [old, fresh] = sides.map((files) => files.get(path) ?? { notes: [], hunks: [], rest: "" });
    const known = [];
    for (const hunk of [...old.hunks, ...fresh.hunks]) hunk.old.forEach((line, at) => (known[hunk.at + at] = line));
    const base = Array.from(known, (line, at) => line ?? at);
    const patched = ({ hunks }) => hunks.reduceRight(
      (lines, hunk) => lines.slice(0, hunk.at).concat(hunk.fresh, lines.slice(hunk.at + hunk.old.length)), base);
    const only = (one, other) => one.notes.filter((note) => !other.notes.includes(note));
    const notes = [...only(fresh, old), ...only(old, fresh).map((note) => `undone: ${note}`)];
    if (old.rest !== fresh.rest && !notes.length) notes.push("differs in binary content or its last line end");
    return { path, notes, lines: edits(patched(old), patched(fresh)) };
  });
}
