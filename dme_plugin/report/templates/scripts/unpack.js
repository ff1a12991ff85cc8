// Reads the samples that are packed into the page.
function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// `kind` is "candidates" or "replies". A block is unpacked when it is first needed.
function readBlocks(kind) {
  const blocks = all(`script[data-${kind}]`).map((node) => ({ ranges: JSON.parse(node.dataset[kind]), node }));
  const open = (block) => (block.samples ??= unpack(block.node.textContent).then(({ samples, prompts }) => {
    const ids = block.ranges.flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, n) => first + n));
    return new Map(samples.map((each, at) => [ids[at], { text: "", feedback: "", ...each, prompt: prompts[each.prompt] }]));
  }));
  return {
    async get(id) {
      const block = id != null && blocks.find(({ ranges }) => ranges.some(([first, last]) => first <= id && id <= last));
      return block ? (await open(block)).get(id) : null;
    },
    async find(matches, found) {
      for (const samples of await Promise.all(blocks.map(open))) for (const [id, sample] of samples) if (matches(sample)) found.add(id);
    },
  };
}

async function readRun() {
  const index = await unpack($("index").textContent);
  const label = (name, at) => index.labels[name][0][index.labels[name][1][at]];
  let id = 0;
  const rows = index.gap.map((gap, at) => ({
    at, id: (id += gap), parent: index.parent[at] === null ? null : id - index.parent[at], twin: id - index.twin[at],
    chain: index.chain[at], step: index.step[at], score: index.score[at],
    status: label("status", at), cause: label("cause", at), move: label("move", at), model: label("model", at),
  }));
  const copies = new Map();
  for (const { id, twin } of rows) if (twin !== id) copies.set(twin, (copies.get(twin) ?? 1) + 1);
  return {
    ...index, rows, copies,
    records: new Set(index.records),
    measures: index.measures.map(([name, values]) => ({ name, of: (row) => values[row.at] })),
    row: (id) => rows.find((row) => row.id === id),
    candidates: readBlocks("candidates"),
    replies: readBlocks("replies"),
  };
}

const failed = (row) => row.score === null && !["pending", "instruction"].includes(row.status);
