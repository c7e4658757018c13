// Sends each POST form without leaving the page, so that a refusal is shown in the form and
// nothing that was typed is lost. A form that succeeded gets the event `keiyaku:sent`.
// `data-confirm="…"` on a form or its button asks first.
(() => {
  "use strict";

  const DRAFTS = "keiyaku-drafts";

  function restoreDrafts() {
    for (const [id, text] of JSON.parse(sessionStorage.getItem(DRAFTS) ?? "[]")) {
      const field = document.getElementById(id);
      if (field) field.value = text;
    }
    sessionStorage.removeItem(DRAFTS);
  }

  function showError(form, { message, hint }) {
    const box = document.createElement("div");
    box.className = "form-error";
    box.setAttribute("role", "alert");
    for (const text of [message, hint].filter(Boolean)) {
      box.appendChild(document.createElement("p")).textContent = text;
    }
    form.append(box);
    box.scrollIntoView({ block: "nearest" });
  }

  async function send(form, button) {
    const action = button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "";
    const body = new URLSearchParams(new FormData(form, button));
    try {
      const headers = { "Keiyaku-Script": "form" };
      const response = await fetch(action, { method: "POST", body, headers });
      if (response.headers.get("Content-Type") === "application/json") return await response.json();
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const [message, hint] = ["main h1", "main p"].map((part) => page.querySelector(part));
      return { error: { message: message?.textContent ?? "That failed.", hint: hint?.textContent } };
    } catch {
      return { error: { message: "The server does not answer.", hint: "Is keiyaku web running?" } };
    }
  }

  function go(address) {
    const target = new URL(address, location.href);
    if (target.pathname + target.search !== location.pathname + location.search) {
      location.assign(target);
      return;
    }
    // What has been typed into the page's other forms outlasts the reload.
    const edited = [...document.querySelectorAll("textarea[id]")].filter(
      (field) => field.value !== field.defaultValue,
    );
    sessionStorage.setItem(DRAFTS, JSON.stringify(edited.map((field) => [field.id, field.value])));
    history.replaceState(null, "", target);
    location.reload();
  }

  // It listens on the window, so that a page's own listeners come first.
  addEventListener("submit", async (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.getAttribute("method")?.toLowerCase() !== "post") return;
    event.preventDefault();
    if (form.ariaBusy === "true") return;
    const question = event.submitter?.dataset.confirm ?? form.dataset.confirm;
    if (question && !confirm(question)) return;
    form.querySelectorAll(".form-error").forEach((box) => box.remove());
    form.ariaBusy = "true";
    const answer = await send(form, event.submitter);
    if (answer.error) {
      form.ariaBusy = null;
      showError(form, answer.error);
      return;
    }
    form.dispatchEvent(new CustomEvent("keiyaku:sent", { bubbles: true }));
    form.reset();
    go(answer.location);
  });

  restoreDrafts();
  addEventListener("pageshow", () => {
    document.querySelectorAll("form[aria-busy]").forEach((form) => (form.ariaBusy = null));
  });
})();
