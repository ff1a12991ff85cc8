// Any two measures against each other.
const MARGIN = { left: 36, right: 24, top: 12, bottom: 28 }, CELL = 6;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// A few values far from the rest would flatten them, so those lie on the edge. `kept` is always within the scale.
function scale(values, kept, from, to, wanted) {
  const sorted = Float64Array.from(values, (value) => Math.max(Math.min(value, 1e150), -1e150)).sort();
  const [lower, upper] = [0.1, 0.9].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  const reach = upper > lower ? 3 * (upper - lower) : Infinity;
  const inside = sorted.filter((value) => (lower - reach <= value && value <= upper + reach) || value === kept);
  let low = inside[0], high = inside.at(-1);
  const pad = high - low > Math.max(1e-12 * Math.abs(high), 1e-200) ? (high - low) / 25 : Math.abs(high) / 20 || 1;
  low -= pad, high += pad;
  const power = 10 ** Math.floor(Math.log10((high - low) / wanted));
  const step = power * [1, 2, 5, 10].find((each) => (high - low) / (each * power) <= wanted * 1.01);
  const ticks = Array.from({ length: wanted + 1 }, (_, n) => (Math.ceil(low / step) + n) * step).filter((tick) => tick <= high);
  const at = (value) => from + (to - from) * Math.max(Math.min((value - low) / (high - low), 1), 0);
  return { at, ticks, beyond: values.length - inside.length };
}

function scatter(run, rows, across, up) {
  const points = rows.filter((row) => row.score !== null && across.of(row) !== null && up.of(row) !== null);
  if (!points.length) return [note("No valid sample in the list has both.")];
  const width = $("scatter").clientWidth, height = Math.min(width * 0.8, 360), best = points.find((row) => row.id === run.best);
  const y = scale(points.map(up.of), best && up.of(best), height - MARGIN.bottom, MARGIN.top, 6);
  const left = Math.max(MARGIN.left, 14 + 7.5 * Math.max(...y.ticks.map((tick) => number(tick, 13).length)));
  const x = scale(points.map(across.of), best && across.of(best), left, width - MARGIN.right, Math.max(Math.floor(width / 110), 3));
  const cells = new Map();
  for (const row of points) {
    const cell = Math.round(x.at(across.of(row)) / CELL) * 1000 + Math.round(y.at(up.of(row)) / CELL);
    if (!cells.has(cell) && row !== best) cells.set(cell, row);
  }
  const dot = (row) => shape("a", { href: `#sample-${row.id}`, tabindex: -1 },
    shape("title", {}, `${nameOf(row.id)}: ${up.name} ${number(up.of(row), 6)}, ${across.name} ${number(across.of(row), 6)}`),
    shape("circle", { cx: x.at(across.of(row)), cy: y.at(up.of(row)), r: row === best ? 6 : 3.5, class: row === best ? "ring" : "dot" }));
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${up.name} against ${across.name}` },
    ...y.ticks.flatMap((tick) => [
      shape("line", { x1: left, x2: width - MARGIN.right, y1: y.at(tick), y2: y.at(tick) }),
      shape("text", { x: left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, number(tick, 13))]),
    ...x.ticks.map((tick) => shape("text", { x: x.at(tick), y: height - 8, "text-anchor": "middle" }, number(tick, 13))),
    ...[...cells.values(), ...(best ? [best] : [])].map(dot));
  return x.beyond + y.beyond ? [svg, element("small", {}, "Values far from the rest lie on the edge.")] : [svg];
}

// Returns a function that brings the plot up to a view, given the list's rows.
function makeScatter(run) {
  const measures = [{ name: "Score", of: (row) => row.score }, ...run.measures, { name: "Sample", of: (row) => row.id }];
  let drawn = [];
  for (const axis of ["x", "y"]) {
    $(axis).append(...measures.map(({ name }) => new Option(name, name)));
    $(axis).oninput = () => go({ [axis]: $(axis).value });
  }
  addEventListener("resize", () => dispatchEvent(new Event("view")));
  return (view, rows) => {
    const [across, up] = [["x", 1], ["y", 0]].map(([axis, usual]) => measures.find(({ name }) => name === view[axis]) ?? measures[usual]);
    const wanted = [rows, across, up, $("scatter").clientWidth];
    if (wanted.every((each, at) => each === drawn[at])) return;
    drawn = wanted;
    [$("x").value, $("y").value] = [across.name, up.name];
    $("scatter").replaceChildren(...scatter(run, rows, across, up));
  };
}
