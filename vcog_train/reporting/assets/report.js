// The page's controls. Only one page of puzzles is ever in the document.
const PAGE = 10, FILTERS = ["run", "benchmark", "group", "outcome", "search"];
const TYPES = { svg: "image/svg+xml", csv: "text/csv", md: "text/markdown", tex: "application/x-tex" };

const isRight = (reply) => reply.outcome === "right";
const tests = {
  right: [outcomes.right, isRight],
  missed: ["not right", (reply) => !isRight(reply)],
  unaided: ["right, where options only fails", (reply) => isRight(reply) && reply.control && reply.control !== reply.answer],
  beaten: ["not right, where another is", (reply, card) => !isRight(reply) && card.replies.some(isRight)],
  faults: ["with a false claim", (reply) => reply.faults],
  ...Object.fromEntries(Object.entries(outcomes).map(([kind, text]) => [kind, [text, (reply) => reply.outcome === kind]])),
};
const steps = { previous: null, next: null };  // the change of view that each makes, if there is more that way

function matching(view) {
  const isFound = finder(view.search), found = new Map();
  for (const card of cards) {
    if ((view.benchmark && !card.benchmarks.includes(view.benchmark)) || (view.group && card.group !== view.group)) continue;
    const isNamed = isFound([card.name, card.template, card.question].join("\n"));
    const replies = card.replies.filter(
      (reply) =>
        (!view.run || responders[reply.responder].name === view.run) &&
        (!view.outcome || tests[view.outcome][1](reply, card)) &&
        (isNamed || isFound(reply.parts.join(""))),
    );
    if (replies.length) found.set(card, replies);
  }
  return found;
}

function drawPuzzles(view) {
  const found = matching(view), list = [...found.keys()], size = view.puzzle ? 1 : PAGE;
  const chosen = cards.find((card) => card.name === view.puzzle), lastPage = Math.ceil(list.length / PAGE);
  const start = view.puzzle ? list.indexOf(chosen) : PAGE * Math.max(Math.min(parseInt(view.page) || 1, lastPage) - 1, 0);
  const shown = view.puzzle ? [chosen].filter(Boolean) : list.slice(start, start + PAGE);
  const pageOf = (place) => (place < PAGE ? "" : Math.floor(place / PAGE) + 1);
  for (const [id, place] of [["previous", start - size], ["next", start + size]]) {
    steps[id] = start >= 0 && list[place] ? { page: pageOf(place), puzzle: view.puzzle && list[place].name } : null;
    byId(id).ariaDisabled = String(!steps[id]);  // a button that is really disabled loses the keyboard's focus
  }
  const places = shown.length > 1 ? `${start + 1}\u2013${start + shown.length}` : start + 1;
  byId("count").textContent = !shown.length ? "No puzzle matches" : start < 0 ? "Outside the filters" : `${places} of ${list.length}`;
  byId("puzzles").replaceChildren(...shown.map((card) => cardOf(card, found.get(card) ?? [], Boolean(view.puzzle))));
  byId("browser").classList.toggle("alone", Boolean(chosen));
  byId("all").hidden = !view.puzzle;
}

// Where a panel lacks the chosen baseline, it shows its first, and its heading says which that is.
function drawBaseline(name) {
  for (const panel of document.querySelectorAll(".panel")) {
    const parts = [...panel.querySelectorAll("[data-baseline]")], names = parts.map((part) => part.dataset.baseline);
    const shown = names.includes(name) ? name : names[0];
    for (const part of parts) part.hidden = part.dataset.baseline !== shown;
  }
}

function save(pressed) {
  const { suffix } = pressed.dataset, holder = pressed.closest(".save");
  const figure = holder.closest("figure"), drawing = () => (figure.querySelector("template")?.content ?? figure).querySelector("svg");
  const text = suffix === "svg" ? new XMLSerializer().serializeToString(drawing()) : JSON.parse(holder.querySelector("script").text)[suffix];
  const name = holder.dataset.name.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-").slice(0, 80) ?? "table";
  const href = URL.createObjectURL(new Blob([text], { type: `${TYPES[suffix]};charset=utf-8` }));
  Object.assign(element("a", ""), { href, download: `${name}.${suffix}` }).click();
}

function offer(id, choices) {
  byId(id).append(new Option("all", ""), ...choices.map(([value, text = value]) => new Option(text, value)));
}

function distinct(valuesOf) {
  return inOrder([...new Set(cards.flatMap(valuesOf))].filter(Boolean)).map((value) => [value]);
}

for (const each of document.querySelectorAll("nav a")) each.replaceWith(link({ section: each.hash.slice(1) }, each.text));
for (const each of document.querySelectorAll(".save button")) each.addEventListener("click", () => save(each));
if (cards.length) {
  const answering = new Set(cards.flatMap((card) => card.replies.map((reply) => responders[reply.responder].name)));
  const occurring = Object.entries(tests).filter(([, [, test]]) => cards.some((card) => card.replies.some((reply) => test(reply, card))));
  offer("run", responders.filter(({ name }) => answering.has(name)).map(({ name }) => [name]));
  offer("benchmark", distinct((card) => card.benchmarks));
  offer("group", distinct((card) => card.group));
  offer("outcome", occurring.map(([kind, [text]]) => [kind, text]));
  byId("all").append(link({ section: "browser", puzzle: "" }, "Back to the list"));

  const go = followAddress([...FILTERS, "baseline"], (view, changed) => {
    if (changed("baseline")) drawBaseline(view.baseline);
    if (changed(...FILTERS, "page", "puzzle")) drawPuzzles(view);
  });
  const browse = (changes, typed) => {
    go({ ...changes, section: "browser" }, { typed });
    scrollBackTo(byId("browser"));
  };
  byId("baseline").addEventListener("input", () => go({ section: "scores", baseline: byId("baseline").value }));
  for (const id of FILTERS) byId(id).addEventListener("input", () => browse({ [id]: byId(id).value, page: "", puzzle: "" }, id === "search"));
  for (const id of Object.keys(steps)) byId(id).addEventListener("click", () => steps[id] && browse(steps[id]));
} else {
  followAddress([], () => {});
}
