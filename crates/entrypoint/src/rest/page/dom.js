// Builds elements. A string always becomes a text node, never markup.

const byId = (id) => document.getElementById(id);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "style") Object.assign(element.style, value);
    else if (value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((it) => it != null && it !== false);
const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces an element's content, unless it is the same: that would end a selection. */
function fill(id, ...children) {
  const [element, next] = [byId(id), present(children)];
  const same = (child, index) => child.isEqualNode(element.childNodes[index]);
  if (next.length === element.childNodes.length && next.every(same)) return;
  const focused = element.contains(document.activeElement) && document.activeElement.dataset.key;
  element.replaceChildren(...next);
  if (focused) keyed(element, focused)?.focus({ preventScroll: true });
}

const keyed = (parent, key) => parent.querySelector(`[data-key="${CSS.escape(key)}"]`);

/** Calls `handle` with the `data-key` of whatever is clicked inside an element. */
function onChoice(id, handle) {
  byId(id).addEventListener("click", (event) => {
    const chosen = event.target.closest("[data-key]");
    if (chosen) handle(chosen.dataset.key);
  });
}

const dim = (...children) => html("span", { class: "dim" }, children);
const mono = (text) => html("span", { class: "mono" }, text);
const empty = (text) => html("p", { class: "empty" }, text);

function table(headings, rows) {
  const row = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, row("th", headings), rows.map((cells) => row("td", cells)));
}

const TONES = {
  good: ["RUNNING", "FINISHED", "COMPLETED"],
  warn: ["RESTARTING", "CANCELLING", "CREATED", "INITIALIZING"],
  bad: ["FAILING", "FAILED"],
};
const toneOf = (status) => Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "";
const pill = (status) => html("span", { class: `pill ${toneOf(status)}` }, status.replace("_", " "));

/** A bar of which `busy` and `backpressured` are shares. */
function meter({ busy, backpressured = 0 }) {
  const part = (kind, share) => html("i", { class: kind, style: { width: `${100 * share}%` } });
  return html("span", { class: "meter" }, part("busy", busy), part("blocked", backpressured));
}

