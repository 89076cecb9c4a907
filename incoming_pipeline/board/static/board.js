// Keeps the page current, and filters it. The server renders everything that is shown.
"use strict";

const REFRESH_MS = 5000;
const PATIENCE_MS = 15000;

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

// The filter is kept in the address, so that it can be bookmarked and sent.
const asked = new URLSearchParams(location.search);
let shownState = asked.get("state") ?? "";
byId("filter").value = asked.get("q") ?? "";

function applyFilter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  const rows = all(".feed");
  for (const row of rows) {
    const parts = all("[data-searched], .badge", row).map((part) => part.textContent);
    const text = parts.join(" ").toLowerCase();
    const isInState = !shownState || row.dataset.is.split(" ").includes(shownState);
    row.hidden = !(isInState && words.every((word) => text.includes(word)));
  }
  for (const button of all("[data-show]")) {
    button.setAttribute("aria-pressed", button.dataset.show === shownState);
  }
  byId("no-match").hidden = !rows.length || rows.some((row) => !row.hidden);
}

function changeFilter(state, text) {
  shownState = state;
  byId("filter").value = text;
  const query = new URLSearchParams(Object.entries({ state, q: text }).filter(([, v]) => v));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  applyFilter();
}

// Only what the server has changed is replaced, so that a selection or the focus stays.
const asRendered = new WeakMap(all("[data-live], .feed").map((part) => [part, part.outerHTML]));

function current(fresh) {
  const known = byId(fresh.id);
  if (known && asRendered.get(known) === fresh.outerHTML) return known;
  asRendered.set(fresh, fresh.outerHTML);
  if (known?.querySelector("details[open]")) fresh.querySelector("details")?.toggleAttribute("open");
  known?.replaceWith(fresh);
  return fresh;
}

function show(page) {
  all("[data-live]", page).forEach(current);
  for (const fresh of all("[data-rows]", page)) {
    const list = byId(fresh.id);
    const rows = [...fresh.children].map(current);
    for (const row of [...list.children]) if (!rows.includes(row)) row.remove();
    rows.forEach((row, place) => {
      if (list.children[place] !== row) list.insertBefore(row, list.children[place] ?? null);
    });
  }
  document.title = page.title;
  applyFilter();
}

async function refresh() {
  try {
    const response = await fetch(location.pathname, { signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    // A proxy may answer in the server's place.
    if (!response.ok || !page.getElementById("verdict")) throw new Error("not the board");
    show(page);
    byId("lost").hidden = true;
  } catch {
    byId("lost-since").textContent = byId("updated").querySelector("time").textContent;
    byId("lost").hidden = false;
    document.title = "Lost the server · incoming";
  }
  setTimeout(refresh, REFRESH_MS);
}

function copy(button) {
  // navigator.clipboard exists only under https and on localhost.
  getSelection().selectAllChildren(button.previousElementSibling);
  if (!document.execCommand("copy")) return;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button, a");
  if (button?.matches("[data-copy]")) copy(button);
  if (button?.matches("[data-clear]")) changeFilter("", "");
  if (button?.matches("[data-show]")) {
    const state = button.dataset.show;
    changeFilter(state === shownState ? "" : state, byId("filter").value);
  }
});
byId("filter").addEventListener("input", ({ target }) => changeFilter(shownState, target.value));

applyFilter();
setTimeout(refresh, REFRESH_MS);
