// Keeps each element that has an `id` and `data-live` up to date.
//
// `data-live="kei/x aku/y"` narrows that to changes of those ids, and `data-every="2"` also
// fetches it every two seconds. A new element gets the event `keiyaku:updated`, which bubbles.
(() => {
  "use strict";

  const REDRAW_SECONDS = 30; // A worker that falls silent causes no event.
  const RETRY_MS = 3000;
  const banner = document.getElementById("offline");
  const regions = () => [...document.querySelectorAll("[id][data-live]")];
  // What the server last sent for each region, so that one which has not changed is left alone.
  const sent = new Map(regions().map((region) => [region.id, region.outerHTML]));
  const stale = new Set();
  let seen = document.body.dataset.seen;
  let source = null;
  let fetching = false;
  let pressed = false;

  // Names the elements that match, so that each can be found again in a new copy of the region.
  function byName(region, selector) {
    const named = new Map();
    const counts = new Map();
    for (const element of [region, ...region.querySelectorAll(selector)]) {
      const parts = [element.closest("[id]").id, element.tagName];
      parts.push(element.form?.getAttribute("action"), element.getAttribute("name"));
      parts.push(element.getAttribute("href"));
      if (element.matches("[type=checkbox], [type=radio], button")) parts.push(element.value);
      const name = JSON.stringify(parts);
      counts.set(name, (counts.get(name) ?? 0) + 1);
      named.set(`${name}${counts.get(name)}`, element);
    }
    return named;
  }

  function pairs(old, fresh, selector) {
    const found = byName(fresh, selector);
    const all = [...byName(old, selector)].map(([name, element]) => [element, found.get(name)]);
    return all.filter(([before, after]) => after && before.matches(selector));
  }

  function isEdited(field) {
    if (field.matches("select")) {
      const first = [...field.options].findIndex((option) => option.defaultSelected);
      return field.selectedIndex !== Math.max(first, 0);
    }
    if (field.matches("[type=checkbox], [type=radio]")) {
      return field.checked !== field.defaultChecked;
    }
    return field.value !== field.defaultValue;
  }

  function replace(old, fresh) {
    const focused = document.activeElement;
    const focusable = "a, button, summary, input, textarea, select, [tabindex]";
    let focus = pairs(old, fresh, focusable).find(([before]) => before === focused)?.[1];
    const scrolled = pairs(old, fresh, "[id], pre, textarea")
      .filter(([before]) => before.scrollTop || before.scrollLeft)
      .map(([before, after]) => [before, after, before.scrollLeft, before.scrollTop]);
    const { scrollX, scrollY } = window;
    for (const [before, after] of pairs(old, fresh, "details")) after.open = before.open;
    for (const [before, after] of pairs(old, fresh, "form")) {
      after.append(...before.querySelectorAll(".form-error"));
    }
    // The field itself moves over, with its selection and its size.
    const fields = "input:not([type=hidden]), textarea, select";
    for (const [before, after] of pairs(old, fresh, fields)) {
      if (before === focused) focus = before;
      if (before === focused || isEdited(before)) after.replaceWith(before);
    }
    old.replaceWith(fresh);
    focus?.focus({ preventScroll: true });
    for (const [before, after, left, top] of scrolled) {
      before.scrollTo(left, top);
      after.scrollTo(left, top);
    }
    window.scrollTo(scrollX, scrollY);
    fresh.dispatchEvent(new CustomEvent("keiyaku:updated", { bubbles: true }));
  }

  // A replacement now would swallow a click, a form's answer or text that is being selected.
  function isInUse(region) {
    const selection = getSelection();
    const selecting = selection.toString() && !document.activeElement.matches("input, textarea");
    if (selecting && region.contains(selection.anchorNode)) return true;
    return pressed || region.querySelector("form[aria-busy=true], dialog[open]") !== null;
  }

  async function refresh() {
    const due = regions().filter((region) => stale.has(region.id) && !isInUse(region));
    if (fetching || !due.length) return;
    fetching = true;
    const ids = due.map((region) => region.id);
    ids.forEach((id) => stale.delete(id));
    try {
      const response = await fetch(location.href, { headers: { "Keiyaku-Script": "live" } });
      if (response.ok) show(ids, await response.text());
    } catch {
      banner.hidden = false;
      setTimeout(connect, RETRY_MS); // Only a stream that opens takes the banner away.
    } finally {
      fetching = false;
    }
  }

  function show(ids, html) {
    const page = new DOMParser().parseFromString(html, "text/html");
    document.title = page.title;
    for (const id of ids) {
      const old = document.getElementById(id);
      const fresh = page.getElementById(id);
      if (!old || !fresh || sent.get(id) === fresh.outerHTML) continue;
      if (isInUse(old)) {
        stale.add(id);
        continue;
      }
      sent.set(id, fresh.outerHTML);
      replace(old, document.importNode(fresh, true));
    }
  }

  function changed(ids) {
    for (const region of regions()) {
      const subjects = region.dataset.live.split(/\s+/).filter(Boolean);
      const concerned = subjects.some((id) => ids.includes(id));
      if (!subjects.length || concerned || ids.includes("*")) stale.add(region.id);
    }
    refresh();
  }

  function disconnect() {
    source?.close();
    source = null;
  }

  // A browser allows six connections to a server, so a tab that is out of sight holds none.
  function connect() {
    disconnect();
    if (document.hidden) return;
    source = new EventSource(`${document.body.dataset.events}?seen=${seen}`);
    source.onopen = () => {
      if (!banner.hidden) changed(["*"]);
      banner.hidden = true;
    };
    source.onmessage = (message) => {
      seen = message.lastEventId;
      changed(JSON.parse(message.data));
    };
    source.onerror = () => {
      disconnect();
      // Leaving the page also ends the stream, and that should show no banner.
      setTimeout(() => (banner.hidden = source !== null), 500);
      setTimeout(connect, RETRY_MS);
    };
  }

  let seconds = 0;
  setInterval(() => {
    seconds += 1;
    if (!banner.hidden) return;
    for (const region of regions()) {
      let every = Number(region.dataset.every) || REDRAW_SECONDS;
      if (document.hidden) every = REDRAW_SECONDS;
      if (seconds % every === 0) stale.add(region.id);
    }
  }, 1000);
  setInterval(refresh, 300);

  addEventListener("pointerdown", (event) => (pressed = event.button === 0), true);
  for (const name of ["pointerup", "pointercancel", "keydown", "blur"]) {
    addEventListener(name, () => (pressed = false));
  }
  document.addEventListener("visibilitychange", connect);
  addEventListener("pagehide", disconnect);
  addEventListener("pageshow", connect);
})();
