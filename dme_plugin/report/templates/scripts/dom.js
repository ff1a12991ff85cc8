// Recorded text reaches the page only as text nodes.
const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const count = (n) => n.toLocaleString("en");
const number = (value, digits = 10) => (value == null ? "–" : String(Number(value.toPrecision(digits))));
const plain = (status) => status.replaceAll("_", " ");
const nameOf = (id) => (id > 0 ? `sample ${id}` : id ? `start ${1 - id}` : "the start");

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child != null));
  return node;
}

const link = (id, text = nameOf(id)) => element("a", { href: `#sample-${id}` }, text);
const note = (text) => element("p", { className: "note" }, text);

function table(head, rows) {
  const line = (tag) => (cells) => element("tr", {}, ...cells.map((cell, at) => element(tag, { className: at ? "number" : "" }, cell)));
  return element("div", { className: "across" }, element("table", {}, line("th")(head), ...rows.map(line("td"))));
}

function save(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function copyButton(text, properties = {}) {
  const button = element("button", { ariaLive: "polite", ...properties }, "Copy");
  button.onclick = async () => {
    const copied = await navigator.clipboard?.writeText(text).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "The browser refused";
    setTimeout(() => (button.textContent = "Copy"), 2000);
  };
  return button;
}
