"use strict";
// Every page works without this. It adds refreshing, selecting and keys.

const EVERY = 5_000;
const EVERY_WHEN_IDLE = 60_000; // Each refresh costs storage requests.
const IDLE_AFTER = 600_000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const toggle = document.getElementById("live");
const served = new Map(all("[data-live]").map((region) => [region.id, region.innerHTML]));
let lastTouched = Date.now();
let paused = sessionStorage.getItem("drumbeat-paused") === "yes";
let timer;

function isInUse(region) {
  const selection = getSelection();
  const hasSelectedText = !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region);
  return hasSelectedText || region.querySelector("input:checked, :active") !== null;
}

function swap(region, fresh) {
  const focusable = "a, button, input, summary, pre";
  const identity = (node) => node.getAttribute("href") ?? node.value + node.textContent + node.form?.elements.id?.value;
  const focused = region.contains(document.activeElement) ? document.activeElement : null;
  const open = new Map(all("details[id]", region).map((details) => [details.id, details.open]));
  const scrolled = all("pre", region).map((pre) => [pre.scrollLeft, pre.scrollTop]);
  served.set(region.id, fresh.innerHTML);
  region.replaceChildren(...fresh.childNodes);
  for (const details of all("details[id]", region)) details.open = open.get(details.id) ?? details.open;
  all("pre", region).forEach((pre, index) => pre.scrollTo(...(scrolled[index] ?? [0, 0])));
  if (focused) {
    all(focusable, region).find((node) => identity(node) === identity(focused))?.focus({ preventScroll: true });
  }
  showSelection();
}

function show(state, words) {
  toggle.dataset.state = state;
  toggle.textContent = words;
  toggle.setAttribute("aria-pressed", String(!paused));
}

async function refresh() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
    if (response.status === 401) return show("stale", "Signed out");
    if (!response.ok) return show("stale", "Not updating");
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    if (paused) return;
    let held = false;
    for (const region of all("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (isInUse(region)) held = true;
      else if (fresh && fresh.innerHTML !== served.get(region.id)) swap(region, fresh);
    }
    show(held ? "paused" : "live", held ? "Holding selection" : "Live");
  } catch {
    show("stale", "Not updating");
  } finally {
    schedule();
  }
}

function schedule(delay = Date.now() - lastTouched > IDLE_AFTER ? EVERY_WHEN_IDLE : EVERY) {
  clearTimeout(timer);
  if (!paused && !document.hidden) timer = setTimeout(refresh, delay);
}

function showSelection() {
  const chosen = all("input[name=id]:checked").length;
  for (const bar of all("[data-selection]")) bar.hidden = !chosen;
  for (const count of all("[data-selected]")) count.textContent = chosen;
}

function moveBetweenRows(step) {
  const links = all("a.primary-link");
  const at = links.findIndex((link) => link.closest("tr, li").contains(document.activeElement));
  links[Math.max(0, at + step)]?.focus();
}

const KEYS = {
  "/": () => (document.querySelector("input[type=search]") ?? document.getElementById("jobs-link")).focus(),
  j: () => moveBetweenRows(1),
  k: () => moveBetweenRows(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("input[name=id]")?.click(),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, event.key)) return;
  event.preventDefault();
  KEYS[event.key]();
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-select-all]")) for (const box of all("input[name=id]")) box.checked = target.checked;
  showSelection();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method === "get") return;
  // A second click must not enqueue twice.
  if (form.ariaBusy || (form.dataset.confirm && !confirm(form.dataset.confirm))) event.preventDefault();
  else form.ariaBusy = "true";
});

// Empty filters stay out of the address.
document.addEventListener(
  "formdata",
  ({ target, formData }) => {
    if (target.method === "get") for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  },
  true,
);

addEventListener("pageshow", () => {
  for (const form of all("form[aria-busy]")) form.ariaBusy = null;
  showSelection();
});

if (toggle && served.size) {
  const showChoice = () => show(paused ? "paused" : "live", paused ? "Paused" : "Live");
  toggle.hidden = false;
  toggle.addEventListener("click", () => {
    paused = !paused;
    sessionStorage.setItem("drumbeat-paused", paused ? "yes" : "no");
    showChoice();
    schedule(0);
  });
  document.addEventListener("visibilitychange", () => schedule(0));
  for (const kind of ["pointermove", "keydown"]) addEventListener(kind, () => (lastTouched = Date.now()));
  showChoice();
  schedule();
}
