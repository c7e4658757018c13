// `data-key="j"` gives a link or a button a key, and on a field it moves the focus there.
// The help names it by `data-key-label`, or else by its label or its text.
// `j` and `k` move through the links in lists that have `data-item`.
(() => {
  "use strict";

  const help = document.getElementById("keys");
  const FIELDS = "input:not([type=checkbox], [type=radio]), textarea, select, [contenteditable]";
  const keyed = () => [...document.querySelectorAll("[data-key]:not(:disabled)")];
  const items = () => [...document.querySelectorAll("li [data-item]")];

  function labelOf(element) {
    const label = element.dataset.keyLabel ?? element.ariaLabel ?? element.labels?.[0]?.textContent;
    return (label ?? element.textContent).trim();
  }

  function showHelp() {
    const labels = new Map();
    if (items().length) labels.set("j", "Next row").set("k", "Previous row");
    const elements = keyed();
    const ofPage = elements.filter((element) => element.closest("main"));
    for (const element of [...ofPage, ...elements]) {
      if (!labels.has(element.dataset.key)) labels.set(element.dataset.key, labelOf(element));
    }
    labels.set("Ctrl+Enter", "Send the form that you are typing in");
    labels.set("Esc", "Leave a field");
    const list = help.querySelector("dl");
    list.replaceChildren();
    for (const [key, label] of labels) {
      const term = list.appendChild(document.createElement("dt"));
      term.appendChild(document.createElement("kbd")).textContent = key;
      list.appendChild(document.createElement("dd")).textContent = label;
    }
    help.showModal();
  }

  function step(by) {
    const all = items();
    const here = document.activeElement.closest("li")?.querySelector("[data-item]");
    all[Math.max(0, Math.min(all.indexOf(here) + by, all.length - 1))]?.focus();
    return all.length > 0;
  }

  function whileTyping(event) {
    const field = event.target;
    if (event.key === "Escape") field.blur();
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || !field.form) return;
    // Where a form can say two things, such as accept and object, no key chooses for the person.
    const buttons = [...field.form.elements].filter((element) => element.type === "submit");
    event.preventDefault();
    if (buttons.length === 1) buttons[0].click();
    else buttons[0]?.focus();
  }

  addEventListener("keydown", (event) => {
    if (event.defaultPrevented || event.isComposing) return;
    if (event.target.matches(FIELDS)) {
      whileTyping(event);
      return;
    }
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (document.querySelector("dialog[open]")) {
      if (event.key === "?") help.close();
      return;
    }
    if (event.key === "j" || event.key === "k") {
      if (step(event.key === "j" ? 1 : -1)) return;
    }
    const element = keyed().find((each) => each.dataset.key === event.key);
    if (!element) return;
    event.preventDefault();
    if (element.matches(FIELDS)) {
      element.closest("details")?.setAttribute("open", "");
      element.focus();
    } else {
      element.click();
    }
  });

  document.getElementById("show-keys").addEventListener("click", showHelp);
})();
