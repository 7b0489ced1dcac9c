// @ts-check
// What the server-rendered pages cannot do alone: refreshing in place, relative
// times, the theme, copying and the search palette.
"use strict";

const POLL_MS = 10_000;

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);

/**
 * Handles an event for every element that matches, now or after a refresh.
 * @param {string} type
 * @param {string} selector
 * @param {(element: any, event: any) => void} handle
 */
function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const element = event.target instanceof Element && event.target.closest(selector);
    if (element) handle(element, event);
  });
}

// Times. The server's clock is the reference, so a wrong clock here does not
// make an agent look late.

const clockSkew = Number(document.body.dataset.now) - performance.timeOrigin;
const exactTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long" });

/**
 * Formats a time as relative in format.go does.
 * @param {number} seconds how long ago; negative for the future
 * @returns {string}
 */
function relative(seconds) {
  const size = Math.abs(seconds);
  if (size < 10) return "just now";
  const [unit, name] = size < 60 ? [1, "s"] : size < 3600 ? [60, "m"] : size < 86400 ? [3600, "h"] : [86400, "d"];
  const amount = Math.floor(size / unit) + name;
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

function showTimes() {
  // A page restored by Back carries an old reading of the server's clock.
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  const now = Date.now() + (navigation?.type === "back_forward" ? 0 : clockSkew);
  for (const element of document.querySelectorAll("time")) {
    const time = Date.parse(element.dateTime);
    const text = relative((now - time) / 1000);
    if (element.textContent !== text) element.textContent = text;
    element.title = exactTime.format(time);
  }
}

// Refreshing. A live page fetches its own address and morphs into the answer,
// which keeps scroll and focus. These two rules keep the rest.

Idiomorph.defaults.callbacks.beforeAttributeUpdated = (/** @type {string} */ name) => name !== "open";
Idiomorph.defaults.callbacks.beforeNodeMorphed = (/** @type {Node} */ old) =>
  !(old instanceof HTMLFormElement && "edited" in old.dataset);
on("input", "form", (form) => (form.dataset.edited = ""));

function poll() {
  if (document.hidden) return;
  showTimes();
  htmx.trigger("main", "poll");
}
setInterval(poll, POLL_MS);
document.addEventListener("visibilitychange", poll);
document.addEventListener("htmx:afterSettle", showTimes);

on("htmx:configRequest", "body", (_, event) => {
  const { detail } = event;
  detail.headers["X-XSRF-Token"] = document.body.dataset.xsrf;
  detail.headers["X-Perch-Workspace"] = document.body.dataset.workspace;
  if (detail.elt.id !== "main") return;
  if ("still" in byId("etag").dataset) event.preventDefault(); // the work that it followed is done
  detail.path = location.pathname + location.search;
  detail.headers["X-Perch-ETag"] = byId("etag").value;
});

// The count of what there is to answer. It is kept current on every page, and in
// a hidden tab too, whose title is all that can be seen.

const COUNT_MS = 15_000;
const HIDDEN_COUNT_MS = 60_000;
let countedAt = Date.now();

/** @param {number} count */
function showToAnswer(count) {
  const badge = byId("to-answer");
  if (!badge) return;
  badge.textContent = count || "";
  badge.hidden = count === 0;
  document.title = (count ? `(${count}) to answer · ` : "") + document.title.replace(/^\(\d+\) to answer · /, "");
}

async function countToAnswer() {
  if (!byId("to-answer") || Date.now() - countedAt < (document.hidden ? HIDDEN_COUNT_MS : COUNT_MS)) return;
  countedAt = Date.now();
  // The count stays as it is if Perch cannot be reached or the sign-in has ended. A live page's banner says so.
  const response = await fetch("/to-answer", { redirect: "manual" }).catch(() => null);
  if (!response?.ok) return;
  const { workspace, count } = await response.json();
  if (workspace === document.body.dataset.workspace) showToAnswer(count);
}
setInterval(countToAnswer, 1000);
on("htmx:afterSettle", "main", (main, { target }) => target === main && showToAnswer(Number(byId("etag").dataset.toAnswer)));

// A filter form narrows the page as one types, and keeps its values in the URL.
let filterTimer = 0;
on("input", "form[data-filter]", (form) => {
  clearTimeout(filterTimer);
  filterTimer = setTimeout(() => {
    const url = new URL(form.action);
    url.search = "";
    for (const [name, value] of new FormData(form)) if (value) url.searchParams.append(name, String(value));
    history.replaceState(null, "", url);
    htmx.trigger("main", "filter");
  }, 200);
});

// A link to another view of the same page changes it in place, which keeps each scroll position.
let openedAnother = false;
on("click", "a[data-in-place]", (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", link.href);
  openedAnother = true;
  htmx.trigger("main", "filter");
});

/** Scrolls a trace's list to its open span, and that span's details to their top. */
function showOpenSpan() {
  const list = byId("spans");
  const row = list?.querySelector("[aria-current]");
  if (!row) return;
  const top = row.offsetTop - list.scrollTop;
  if (top < 0 || top + row.offsetHeight > list.clientHeight) list.scrollTop = row.offsetTop - list.clientHeight / 2;
  byId("open-span").scrollTop = 0;
}
document.addEventListener("htmx:afterSettle", () => {
  if (openedAnother) showOpenSpan();
  openedAnother = false;
});

/** @param {"unreachable" | "signed-out" | "other-workspace" | "gone" | ""} problem */
function showBanner(problem) {
  for (const notice of byId("banner").children) notice.hidden = notice.id !== problem;
}
document.addEventListener("htmx:afterRequest", (/** @type {any} */ { detail }) => {
  const status = detail.xhr.status;
  if (status === 401) showBanner("signed-out");
  else if (status === 412) showBanner("other-workspace");
  else if (status === 404 && detail.elt.id === "main") showBanner("gone");
  else if (status >= 500) showBanner("unreachable");
  else if (status > 0) showBanner("");
});
for (const type of ["htmx:sendError", "htmx:timeout"]) document.addEventListener(type, () => showBanner("unreachable"));
on("htmx:beforeSwap", "main", (main, { detail }) => {
  if (detail.target === main && detail.xhr.status >= 400) detail.shouldSwap = false;
});

// The theme follows the system until it is toggled, and again once it is toggled back.
on("click", "#theme", () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  document.cookie = `perch_theme=${root.dataset.theme}; path=/; max-age=31536000; samesite=lax`;
});

// A finger cannot hover, so a tap shows what the tooltip would: the exact figure
// or time, or a bar's value. A link or a row that opens leads to those anyway.
on("click", ".rounded, time, .chart g", (element) => {
  if (element.closest("a, summary, button")) return;
  const tip = byId("exact");
  tip.textContent = element.getAttribute("title") ?? element.querySelector("title").textContent;
  tip.showPopover();
  const box = element.getBoundingClientRect();
  const left = box.left + (box.width - tip.offsetWidth) / 2;
  tip.style.left = `${scrollX + Math.max(8, Math.min(left, document.documentElement.clientWidth - tip.offsetWidth - 8))}px`;
  tip.style.top = `${scrollY + box.top - tip.offsetHeight - 6}px`;
});

on("click", "[data-copy]", async (button) => {
  const text = button.parentElement.querySelector("pre");
  const label = button.querySelector("span");
  try {
    await navigator.clipboard.writeText(text.textContent);
    label.textContent = "Copied";
  } catch {
    // Browsers keep the clipboard from pages on plain http.
    getSelection()?.selectAllChildren(text);
    label.textContent = "Selected";
  }
  setTimeout(() => (label.textContent = "Copy"), 2000);
});

// The search palette.

function openPalette() {
  byId("palette").showModal();
  byId("palette-query").select();
}
on("click", "#find", (_, event) => {
  event.preventDefault();
  openPalette();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "k" || !(event.ctrlKey || event.metaKey) || !byId("palette")) return;
  event.preventDefault();
  openPalette();
});
on("click", "#palette", (palette, event) => event.target === palette && palette.close());
on("keydown", "#palette", (palette, event) => {
  const step = event.key === "ArrowDown" ? 1 : event.key === "ArrowUp" ? -1 : 0;
  if (!step) return;
  event.preventDefault();
  const stops = [...palette.querySelectorAll("input, a")];
  stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
});

if (document.body.dataset.address) history.replaceState(null, "", document.body.dataset.address);
if (navigator.userAgent.includes("Mac")) document.querySelector("#find kbd")?.replaceChildren("⌘ K");
document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
showTimes();
showOpenSpan();
