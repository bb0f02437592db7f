"use strict";
// The puzzle browser. Only one page of puzzles is ever in the document, and text goes in as text nodes.
const PAGE = 10;
const byId = (id) => document.getElementById(id);
const { runs, outcomes } = JSON.parse(byId("data").textContent);
const images = byId("images").textContent.split(" ");
const rows = runs.flatMap((run, number) => run.rows.map((row) => ({ ...row, run: String(number) })));
let page = 0;

const tests = {
  ...Object.fromEntries(Object.keys(outcomes).map((kind) => [kind, (row) => row.outcome === kind])),
  missed: (row) => row.outcome !== "right",
  unaided: (row) => row.outcome === "right" && row.control !== null && row.control !== row.answer,
};
const testNames = { right: "", missed: "not right", unaided: "right, where options only fails", ...outcomes };

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function picture(number, alt) {
  return Object.assign(new Image(), { src: `data:image/webp;base64,${images[number]}`, alt });
}

function pictures(row) {
  const options = row.images.slice(1).map((shown, place) => {
    const letter = String.fromCharCode(65 + place);
    const isKey = letter === row.answer, isChosen = letter === row.predicted;
    const caption = [letter, isKey && "key", isChosen && !isKey && "chosen"].filter(Boolean).join(" ");
    const kind = isKey ? "is-key" : isChosen ? "chosen" : "";
    const option = typeof shown === "string" ? shown : picture(shown, `Option ${letter}`);
    return element("figure", kind, option, element("figcaption", "", caption));
  });
  return element("div", "pictures", picture(row.images[0], "Matrix"), element("div", "options", ...options));
}

function card(row) {
  const facts = [
    runs[row.run].name,
    row.benchmark,
    row.group,
    row.seen && "seen in training",
    row.protocol && `asked with: ${row.protocol}`,
    row.control && `options only: ${row.control}`,
    row.people !== null && `people: ${Math.round(100 * row.people)}%`,
  ];
  const said = outcomes[row.outcome];
  const verdict = `${said[0].toUpperCase()}${said.slice(1)}: ${row.predicted ? `chose ${row.predicted}, ` : ""}key ${row.answer}`;
  const text = element(
    "div",
    "",
    element("h4", "", row.id),
    element("small", "", facts.filter(Boolean).join(" · ")),
    row.question ? element("p", "", row.question) : "",
    element("p", `verdict ${row.outcome}`, verdict),
    ...row.earlier.map((reply, place) => element("details", "", element("summary", "", `Round ${place + 1}`), element("pre", "", reply))),
    element("pre", "", row.reply),
  );
  return row.images.length ? element("article", "", pictures(row), text) : element("article", "bare", text);
}

function show() {
  const words = byId("search").value.trim().toLowerCase();
  const outcome = byId("outcome").value;
  const chosen = ["run", "benchmark", "group"].map((key) => [key, byId(key).value]).filter(([, value]) => value);
  const found = rows.filter(
    (row) =>
      chosen.every(([key, value]) => row[key] === value) &&
      (!outcome || tests[outcome](row)) &&
      (!words || `${row.id}\n${row.reply}`.toLowerCase().includes(words)),
  );
  const start = page * PAGE, end = Math.min(start + PAGE, found.length);
  byId("puzzles").replaceChildren(...found.slice(start, end).map(card));
  byId("count").textContent = found.length ? `${start + 1}–${end} of ${found.length}` : "No puzzle matches";
  byId("previous").disabled = page === 0;
  byId("next").disabled = end === found.length;
}

function offer(id, choices) {
  byId(id).append(new Option("all", ""), ...choices.map(([value, text]) => new Option(text, value)));
}

const distinct = (key) => [...new Set(rows.map((row) => row[key]).filter(Boolean))].sort().map((value) => [value, value]);
offer("run", runs.map((run, number) => [String(number), run.name]));
offer("benchmark", distinct("benchmark"));
offer("group", distinct("group"));
offer("outcome", Object.entries(testNames).filter(([kind]) => rows.some(tests[kind])));
// With all runs shown, their replies to one puzzle come together.
rows.sort((one, other) => one.place - other.place);

for (const id of ["run", "benchmark", "group", "outcome", "search"]) {
  byId(id).addEventListener("input", () => {
    page = 0;
    show();
  });
}
for (const [id, step] of [["previous", -1], ["next", 1]]) {
  byId(id).addEventListener("click", () => {
    page += step;
    show();
    byId("browser").scrollIntoView();
  });
}
show();
