// The page's building blocks. Text only ever becomes a text node or a property, never markup.

function element(tag, properties, ...children) {
  const { style, ...others } = properties;
  const made = Object.assign(document.createElement(tag), others);
  Object.assign(made.style, style);
  made.append(...children.flat(Infinity).filter((child) => child || child === 0));
  return made;
}

const styled = (tag, className, ...children) => element(tag, { className }, children);
const userText = (text) => element("bdi", { title: text }, text);
const note = (...children) => styled("p", "quiet", children);
const distinct = (items) => [...new Set(items)];
const named = (items, name) => items?.find((item) => item.name === name);

const whole = (number) => number?.toLocaleString("en-US") ?? "–";
const percent = (share) => `${Math.round(100 * share)}%`;
const signed = (number) => (number < 0 ? "−" : "+") + decimal(Math.abs(number));

// The daemon gives the reason in place of a value that is undefined.
function decimal(value) {
  if (typeof value === "string") return element("span", { className: "quiet", title: value }, "undefined");
  if (!Number.isFinite(value)) return "–";
  if (Math.abs(value) >= 1000) return whole(Math.round(value));
  return value !== 0 && Math.abs(value) < 0.001 ? value.toPrecision(2) : value.toFixed(4);
}

const runName = (run) => [element("span", { className: "swatch", style: { background: run.colour } }), userText(run.name)];

const section = (id, title, controls, ...children) =>
  element("section", { id }, styled("div", "bar", element("h2", {}, title), styled("div", "controls", controls)), children);

function chooser(label, values, chosen, onChoice, textOf = (value) => value) {
  const options = values.map((value) => element("option", { selected: value === chosen }, textOf(value)));
  return element("select", { ariaLabel: label, onchange: (event) => onChoice(values[event.target.selectedIndex]) }, options);
}

// A long one shows its first rows, and a button for the rest.
function table(headings, rows, firstRows = Infinity) {
  const lines = rows.map((cells, index) =>
    element("tr", { hidden: index >= firstRows }, cells.map((cell) => element("td", {}, cell))));
  const showAll = (event) => {
    for (const line of lines) line.hidden = false;
    event.target.remove();
  };
  const head = element("thead", {}, element("tr", {}, headings.map((heading) => element("th", {}, heading))));
  return [
    styled("div", "scroll", element("table", {}, head, element("tbody", {}, lines))),
    rows.length > firstRows && element("button", { onclick: showAll }, `Show all ${rows.length}`),
  ];
}

// A mark on a meter, from one fraction of its width to another.
function mark(from, to, className = "") {
  const [left, right] = [from, to].map((end) => 100 * Math.min(Math.max(end, 0), 1));
  return element("span", { className, style: { left: `${left}%`, width: right > left ? `${right - left}%` : "" } });
}
