"use strict";
// What the review page and the report share. Text only ever goes into the document as text nodes.
const byId = (id) => document.getElementById(id);
const inOrder = (texts) => texts.sort((one, other) => one.localeCompare(other, "en", { numeric: true }));

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function button(className, onclick, ...children) {
  return Object.assign(element("button", className, ...children), { onclick });
}

function enlargeable(src, alt) {
  const image = () => Object.assign(new Image(), { src, alt });
  function enlarge() {
    const dialog = element("dialog", "", image(), element("p", "", alt, element("button", "", "Close")));
    Object.assign(dialog, { ariaLabel: alt, onclick: () => dialog.close(), onclose: () => dialog.remove() });
    document.body.append(dialog);
    dialog.showModal();
  }
  return Object.assign(button("picture", enlarge, image()), { title: "Enlarge" });
}

// A test for whether a text holds these words. A number is matched whole, so that "mars-1" is not in "mars-10".
function finder(words) {
  const typed = words.trim(), literal = typed.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pattern = new RegExp(`${/^\d/.test(typed) ? "(?<!\\d)" : ""}${literal}${/\d$/.test(typed) ? "(?!\\d)" : ""}`, "i");
  return (text) => pattern.test(text);
}

// After a filter has changed, its first result would otherwise be somewhere above the screen.
function scrollBackTo(start) {
  if (start.getBoundingClientRect().top < 0) start.scrollIntoView();
}

// The view lives in the address, as #SECTION?NAME=VALUE&..., and the page is drawn from that alone.
function currentView() {
  const [, section, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  return { ...Object.fromEntries(new URLSearchParams(query)), section };
}

function addressOf(changes) {
  const { section, ...values } = { ...currentView(), ...changes };
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();
  return new URL(`#${section}${query && "?"}${query}`, location.href).href;
}

// A link that changes this much of the view, and keeps the rest.
function link(changes, ...children) {
  const made = Object.assign(element("a", "", ...children), { href: addressOf(changes) });
  made.dataset.view = JSON.stringify(changes);
  return made;
}

// Calls `draw(view, changed)` now and whenever the address changes, with the controls of these ids set to match.
// Returns the function that changes the view.
function followAddress(controls, draw) {
  let drawn = null, isTyping = false;

  function redraw() {
    const view = currentView(), before = drawn;
    for (const control of controls.map(byId)) {
      const wanted = view[control.id] ?? "";
      if (control.value !== wanted) control.value = wanted;
      if (control.selectedIndex < 0) control.value = "";  // a link from another version of the page
      view[control.id] = control.value;
    }
    drawn = view;
    draw(view, (...names) => !before || names.some((name) => view[name] !== before[name]));
    for (const each of document.querySelectorAll("a[data-view]")) each.href = addressOf(JSON.parse(each.dataset.view));
  }

  function arrive() {
    const section = byId(currentView().section);
    if (!section) return;
    section.tabIndex = -1;
    section.focus({ preventScroll: true });
    section.scrollIntoView();
  }

  // Where the reader has been before, the browser puts the scroll position back itself.
  function follow() {
    const isNew = history.state === null;
    history.replaceState({}, "");
    isTyping = false;
    document.querySelector("dialog")?.close();
    redraw();
    if (isNew) arrive();
  }

  // The letters of one search are one step back, and not one each.
  function go(changes, { typed = false, replace = false } = {}) {
    const address = addressOf(changes), stays = replace || (typed && isTyping) || address === location.href;
    history[stays ? "replaceState" : "pushState"]({}, "", address);
    if (!replace) isTyping = typed;
    redraw();
  }

  addEventListener("click", (event) => {
    const view = event.target.closest("a[data-view]")?.dataset.view;
    if (!view || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(JSON.parse(view));
    arrive();
  });
  addEventListener("popstate", follow);
  follow();
  return go;
}
