// What the reviewer has written and not yet sent. The browser keeps it until a verdict is taken.
let review, verdict, key;
let comments = [];

const textOf = (line) => line.firstElementChild.textContent.slice(0, 200);
const boxes = () => [...review.querySelectorAll("input[name=test]")];
const written = () => comments.filter((comment) => comment.text.trim());

function save() {
  const draft = {
    change: review.dataset.change,
    summary: verdict.elements.summary.value,
    tests: boxes().filter((box) => box.checked).map((box) => box.value),
    comments: written(),
  };
  if (draft.summary || draft.tests.length || draft.comments.length) {
    localStorage.setItem(key, JSON.stringify(draft));
  } else {
    localStorage.removeItem(key);
  }
  count();
}

function count() {
  const number = written().length;
  const words = ["", "1 comment"][number] ?? `${number} comments`;
  document.getElementById("draft-count").textContent = words;
}

// A comment's place is a line of the new file. For a removed line, that is the line before it.
function placeOf(line) {
  const file = line.closest(".file");
  const place = { path: file.dataset.path, change: review.dataset.change, quote: textOf(line) };
  if (line.dataset.new) return { ...place, line: Number(line.dataset.new), old: 0 };
  const old = Number(line.dataset.old);
  if ("removed" in file.dataset) return { ...place, line: old, old };
  const all = [...file.querySelectorAll(".ln")];
  const before = all.slice(0, all.indexOf(line)).findLast((each) => each.dataset.new);
  return { ...place, line: Number(before?.dataset.new ?? 1), old };
}

// After the work has changed, a comment follows its line if there is no doubt which that is.
function lineOf(comment) {
  const file = [...review.querySelectorAll(".file")].find((f) => f.dataset.path === comment.path);
  const side = file?.querySelectorAll(comment.old ? ".ln.del" : ".ln:not(.del)") ?? [];
  const alike = [...side].filter((line) => textOf(line) === comment.quote);
  if (comment.change === review.dataset.change) {
    const number = String(comment.old || comment.line);
    return alike.find((line) => (line.dataset.new || line.dataset.old) === number);
  }
  if (alike.length === 1) return alike[0];
}

const nameOf = (comment) => `${decodeURIComponent(comment.path)}:${comment.line}`;

function show(comment, line) {
  const box = document.createElement("div");
  box.className = "draft";
  if (!line) {
    const place = box.appendChild(document.createElement("span"));
    place.className = "id";
    place.textContent = `${nameOf(comment)}  ${comment.quote}`;
  }
  const field = box.appendChild(document.createElement("textarea"));
  field.rows = 1;
  field.value = comment.text;
  field.placeholder = "Comment. It is sent with your verdict.";
  field.ariaLabel = `Comment on ${nameOf(comment)}`;
  const button = box.appendChild(document.createElement("button"));
  button.className = "button";
  button.textContent = "Remove";

  const unplaced = document.getElementById("unplaced");
  function leave() {
    if (!comment.text.trim()) {
      comments = comments.filter((each) => each !== comment);
      box.remove();
      unplaced.hidden = !unplaced.querySelector(".draft");
    }
    line?.setAttribute("tabindex", "-1");
    line?.focus({ preventScroll: true });
    save();
  }
  field.addEventListener("input", () => (comment.text = field.value));
  field.addEventListener("keydown", (event) => {
    const isDone = event.key === "Enter" && (event.ctrlKey || event.metaKey);
    if (event.isComposing || (event.key !== "Escape" && !isDone)) return;
    event.preventDefault();
    leave();
  });
  button.addEventListener("click", () => {
    comment.text = "";
    leave();
  });
  (line ?? unplaced).append(box);
  if (!line) unplaced.hidden = false;
  return field;
}

export function commentOn(line) {
  let field = line.querySelector("textarea");
  if (!field) {
    const comment = { ...placeOf(line), text: "" };
    comments.push(comment);
    field = show(comment, line);
  }
  field.focus();
}

function addComments({ formData }) {
  const summary = [formData.get("summary")];
  for (const comment of written()) {
    if (comment.change !== review.dataset.change) {
      summary.push(`On ${nameOf(comment)} as it was (${comment.quote.trim()}): ${comment.text}`);
      continue;
    }
    const about = comment.old ? `On the removed line (${comment.quote.trim()}): ` : "";
    formData.append("path", comment.path);
    formData.append("line", comment.line);
    formData.append("comment", about + comment.text);
  }
  formData.set("summary", summary.join("\n"));
}

function restore() {
  const draft = JSON.parse(localStorage.getItem(key));
  if (!draft) return;
  verdict.elements.summary.value = draft.summary;
  // What was ticked for another change is not accepted for this one.
  if (draft.change === review.dataset.change) {
    for (const box of boxes()) box.checked ||= draft.tests.includes(box.value);
  }
  comments = draft.comments;
  for (const comment of comments) {
    const line = lineOf(comment);
    if (line) Object.assign(comment, placeOf(line));
    show(comment, line);
  }
  count();
}

export function startDrafts(page, form) {
  review = page;
  verdict = form;
  key = `keiyaku draft ${review.dataset.id}`;
  review.classList.add("commentable");
  verdict.addEventListener("formdata", addComments);
  verdict.addEventListener("keiyaku:sent", () => localStorage.removeItem(key));
  review.addEventListener("input", save);
  restore();
}
