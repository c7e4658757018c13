// The review page: moving through the change, its two layouts, and news that outdates it.
import { commentOn, startDrafts } from "./drafts.js";

const review = document.getElementById("review");
const verdict = document.getElementById("verdict");
const files = [...review.querySelectorAll(".file")];
const lines = [...review.querySelectorAll(".ln")];
const onClick = (id, act) => document.getElementById(id)?.addEventListener("click", act);

function moveTo(element, block = "nearest") {
  if (!element) return;
  element.closest(".file").open = true;
  if (!element.matches("summary")) element.tabIndex = -1;
  element.focus({ preventScroll: true });
  element.scrollIntoView({ block });
}

function stepFile(step) {
  let at = files.indexOf(document.activeElement.closest(".file"));
  if (at < 0) at = files.findLastIndex((file) => file.getBoundingClientRect().top < 2);
  const file = files[Math.max(0, Math.min(files.length - 1, at + step))];
  moveTo(file.querySelector(".add, .del") ?? file.querySelector("summary"));
  file.scrollIntoView();
}

// Those that hold come first.
const concerns = [...review.querySelectorAll(".concern.holds")];
concerns.push(...review.querySelectorAll(".concern:not(.holds)"));
let concernAt = -1;

function nextConcern() {
  concernAt = (concernAt + 1) % concerns.length;
  moveTo(concerns[concernAt].closest(".ln") ?? concerns[concernAt], "center");
}

onClick("next-file", () => stepFile(1));
onClick("previous-file", () => stepFile(-1));
onClick("next-concern", nextConcern);
if (!concerns.length) document.getElementById("next-concern")?.remove();
onClick("comment", () => {
  const inSight = (line) => line.getBoundingClientRect().top > 40;
  const line = document.activeElement.closest(".ln") ?? lines.find(inSight);
  if (line) commentOn(line);
});

review.addEventListener("keydown", (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const { target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.shiftKey) return;
  if (target.matches(".ln") && step) moveTo(lines[lines.indexOf(target) + step]);
  else if (target.matches(".ln") && event.key === "Enter" && verdict) commentOn(target);
  else if (target.matches(".file > summary") && step === 1) {
    moveTo(target.parentElement.querySelector(".ln"));
  } else return;
  event.preventDefault();
});

review.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-path]");
  const file = files.find((each) => each.dataset.path === link?.dataset.path);
  if (file) {
    event.preventDefault();
    const line = file.querySelector(`.ln[data-new="${link.dataset.line}"]`);
    moveTo(line ?? file.querySelector("summary"), "center");
  }
  if (event.target.closest(".file-list a")) review.querySelector(".file-list").open = false;
  const line = event.target.closest(".ln");
  if (!line || event.target.closest(".draft") || getSelection().toString()) return;
  // The numbers are the line's own box. They are too small for a finger, which may tap anywhere.
  if (verdict && (event.target === line || event.pointerType === "touch")) commentOn(line);
  else moveTo(line);
});

// A cookie is kept for every port, so the choice outlasts a restart of the server.
const narrow = matchMedia("(max-width: 900px)");
let wantsSplit = document.cookie.split("; ").includes("keiyaku-split=true");

function layOut() {
  const split = wantsSplit && !narrow.matches;
  review.classList.toggle("split", split);
  document.getElementById("split")?.setAttribute("aria-pressed", split);
  if (!split) return;
  for (const line of lines) {
    if (!line.matches(".same") || line.querySelector(".twin")) continue;
    const twin = line.firstElementChild.cloneNode(true);
    twin.className = "twin";
    twin.ariaHidden = "true";
    line.firstElementChild.after(twin);
  }
}

onClick("split", () => {
  wantsSplit = !wantsSplit;
  document.cookie = `keiyaku-split=${wantsSplit}; path=/; max-age=31536000; samesite=strict`;
  layOut();
});
narrow.addEventListener("change", layOut);
layOut();

// The evidence is live, but the terms and the lines stay as they were read.
review.addEventListener("keiyaku:updated", () => {
  const now = document.getElementById("evidence").dataset;
  const read = review.dataset;
  let news = "";
  if (now.terms !== read.terms) news = "The terms have changed since you opened this page.";
  if (now.change !== read.change) news = "The work has changed since you opened this page.";
  if (news && verdict) news += " A verdict on what you see will be refused. Your drafts are kept.";
  if (verdict && now.state === "landed") news = "This contract has landed meanwhile.";
  if (verdict && now.state === "abandoned") news = "This contract was abandoned meanwhile.";
  const banner = document.getElementById("outdated");
  banner.firstElementChild.textContent = news;
  banner.hidden = !news;
});

// A long change opens plain. A line takes its colours only if its text stays the same.
async function fetchColours() {
  const response = await fetch(review.dataset.colours + location.search);
  if (!response.ok) return;
  const painted = await response.json();
  if (painted.change !== review.dataset.change) return;
  const fresh = document.createElement("code");
  for (const [number, file] of files.entries()) {
    if (!("plain" in file.dataset)) continue;
    for (const [index, line] of file.querySelectorAll(".ln").entries()) {
      for (const code of line.querySelectorAll(":scope > code")) {
        fresh.innerHTML = painted.files[number]?.[index] ?? "";
        if (fresh.textContent === code.textContent) code.replaceChildren(...fresh.childNodes);
      }
      if (index % 500 === 0) await new Promise((resume) => setTimeout(resume));
    }
    delete file.dataset.plain;
  }
}

if (verdict) startDrafts(review, verdict);
if (review.querySelector("[data-plain]")) fetchColours().catch(() => {});
