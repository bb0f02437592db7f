// One puzzle's card: its pictures once, with every responder's choice on them, and the replies.
const { responders, cards, outcomes } = JSON.parse(byId("data").textContent);
const images = byId("images").textContent.split(" ");
const MOST_UNFOLDED = 3;

const letterAt = (place) => String.fromCharCode(65 + place);
const picture = (number, alt) => enlargeable(`data:image/webp;base64,${images[number]}`, alt);
// Which of the card's options a reply means by one of its own letters, if that is known.
const optionOf = (reply, letter) => (letter ? reply.order?.[letter.charCodeAt(0) - 65] : undefined);
const choiceOf = (card, reply) => (reply.outcome === "right" ? card.key : optionOf(reply, reply.predicted));

function badge({ number, colour, name }, count = 1) {
  const made = Object.assign(element("span", "badge", count > 1 ? `${number}\u00d7${count}` : String(number)), { title: name });
  made.style.borderColor = colour;
  return made;
}

function option(card, index, letter) {
  const shown = card.options[index], isKey = index === card.key;
  const choosers = card.replies.filter((reply) => choiceOf(card, reply) === index).map((reply) => responders[reply.responder]);
  const badges = [...Map.groupBy(choosers, ({ number }) => number).values()].map((same) => badge(same[0], same.length));
  return element(
    "figure",
    isKey ? "is-key" : choosers.length ? "chosen" : "",
    typeof shown === "string" ? element("div", "words", shown || letter) : picture(shown, `Option ${letter}`),
    element("figcaption", "", element("b", "", isKey ? `${letter} key` : letter), ...badges),
  );
}

function verdict(card, reply, letterOf) {
  const said = outcomes[reply.outcome], choice = choiceOf(card, reply);
  if (choice !== undefined) return `${said}: chose ${letterOf(choice)}, key ${letterOf(card.key)}`;
  return reply.predicted ? `${said}: in its own letters, chose ${reply.predicted}, key ${reply.answer}` : said;
}

// How the letters in a reply's text differ from the card's, if they do.
function lettersNote(reply, order, letterOf, useOwn) {
  if (!reply.order) return ["Its letters count the options in an order that is not known, so a wrong choice is not marked."];
  if (!reply.recorded) return order.length ? ["The order that it saw was not recorded. Its choice is placed by the source's order of options."] : [];
  if (reply.order.join() === order.join()) return [];
  const pairs = reply.order.map((index, place) => `${letterAt(place)} is ${letterOf(index)}`);
  return [`It saw another order. Here its ${pairs.join(", ")}. `, button("reorder", useOwn, "Show its order")];
}

const folded = (title, text) => element("details", "", element("summary", "", title), element("pre", "", text));

function replyText(reply) {
  const mark = (part, place) => Object.assign(element("mark", "", part), { title: `False: ${reply.faults[place]}` });
  return element("pre", "", ...reply.parts.map((part, place) => (place % 2 ? mark(part, (place - 1) / 2) : part)));
}

function replyOf(card, reply, letterOf, note) {
  const responder = responders[reply.responder];
  const facts = [
    reply.seen && "seen in training",
    reply.protocol && `asked with: ${reply.protocol}`,
    reply.rotation !== undefined && `rotation ${reply.rotation + 1}`,
  ].filter(Boolean);
  const said = element("span", `verdict ${reply.outcome}`, verdict(card, reply, letterOf));
  return element(
    "details",
    "reply",
    element("summary", "", badge(responder), " ", element("b", "", responder.name), " ", said),
    facts.length ? element("small", "", facts.join(" \u00b7 ")) : "",
    note.length ? element("small", "letters", ...note) : "",
    ...(reply.earlier ?? []).map((text, place) => folded(`Round ${place + 1}`, text)),
    replyText(reply),
    reply.faults ? element("small", "faults", `The checker found the marked claims false: ${reply.faults.join("; ")}.`) : "",
    reply.truth ? folded("What is true", reply.truth) : "",
  );
}

// `leading` are the replies that the filters chose. They come first, and unless `lettered` is given, set the letters.
function cardOf(card, leading, isAlone, lettered) {
  const replies = [...new Set([...leading, ...card.replies])];
  const order = (lettered ?? replies.find((reply) => reply.recorded && reply.order))?.order ?? [...(card.options ?? []).keys()];
  const letterOf = (index) => letterAt(order.length ? order.indexOf(index) : index);
  const control = replies.map((reply) => optionOf(reply, reply.control)).find((index) => index !== undefined);
  const facts = [
    ...card.benchmarks,
    card.group,
    card.template !== card.name && `template ${card.template}`,
    control !== undefined && `options only: ${letterOf(control)}`,
    card.people !== undefined && `people: ${Math.round(100 * card.people)}%`,
  ];
  const shown = replies.map((reply, place) => {
    function useOwn() {
      const again = cardOf(card, leading, isAlone, reply), own = again.querySelectorAll(".reply")[place];
      made.replaceWith(again);
      own.open = true;
      own.querySelector("summary").focus();
    }
    const open = isAlone || !place || (leading.includes(reply) && leading.length <= MOST_UNFOLDED);
    return Object.assign(replyOf(card, reply, letterOf, lettersNote(reply, order, letterOf, useOwn)), { open });
  });
  const made = element(
    "article",
    card.matrix === undefined ? "bare" : "",
    element(
      "header",
      "",
      element("h4", "", link({ section: "browser", puzzle: card.name }, card.name)),
      element("small", "", facts.filter(Boolean).join(" \u00b7 ")),
      card.question ? element("p", "", card.question) : "",
    ),
    element(
      "div",
      "pictures",
      card.matrix === undefined ? "" : picture(card.matrix, "Matrix"),
      element("div", "options", ...order.map((index, place) => option(card, index, letterAt(place)))),
    ),
    element("div", "replies", ...shown),
  );
  return made;
}
