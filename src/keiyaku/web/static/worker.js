// Keeps a transcript growing. The event stream tells of turns, but not of what happens within one,
// so while a turn is open this asks each second for what is new.

const PAUSE_MS = 1000;
const NEAR_END_PX = 80;

const list = document.getElementById("transcript");
const earlier = document.getElementById("earlier");
const trouble = document.getElementById("transcript-trouble");
const root = document.documentElement;
let following = false;

function isAtEnd() {
  return root.scrollHeight - window.scrollY - window.innerHeight < NEAR_END_PX;
}

function follow() {
  if (following) {
    window.scrollTo({ top: root.scrollHeight, behavior: "instant" });
  }
}

async function read(direction, place) {
  try {
    const response = await fetch(`${list.parentElement.dataset.source}?${direction}=${place}`, {
      headers: { "Keiyaku-Script": "live" },
    });
    if (response.ok) {
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      trouble.textContent = "";
      return page;
    }
  } catch {
    // The server is out of reach, which is said below.
  }
  trouble.textContent = "The transcript could not be read just now.";
  return null;
}

function unseenLines(stretch) {
  return [...stretch.children].filter((line) => !document.getElementById(line.id));
}

function isBehind() {
  return parseInt(list.dataset.end) <= Number(document.getElementById("worker-head").dataset.turns);
}

async function grow() {
  if (!document.hidden && isBehind()) {
    const page = await read("after", list.dataset.end);
    if (page) {
      const stretch = page.getElementById("transcript");
      list.append(...unseenLines(stretch));
      list.dataset.end = stretch.dataset.end;
      document.getElementById("spent").replaceWith(page.getElementById("spent"));
    }
  }
  setTimeout(grow, PAUSE_MS);
}

async function showEarlier() {
  const place = list.dataset.earlier;
  const page = await read("before", place);
  if (!page || place !== list.dataset.earlier) {
    return;
  }
  const stretch = page.getElementById("transcript");
  const first = list.firstElementChild;
  const top = first.getBoundingClientRect().top;
  following = false;
  list.prepend(...unseenLines(stretch));
  list.dataset.earlier = stretch.dataset.earlier;
  earlier.hidden = !stretch.dataset.earlier;
  window.scrollBy({ top: first.getBoundingClientRect().top - top, behavior: "instant" });
}

// Growth also takes the end away from the reader, so only a move upwards ends the following.
let lastY = window.scrollY;
window.addEventListener("scroll", () => {
  following = isAtEnd() || (following && window.scrollY >= lastY);
  lastY = window.scrollY;
});
// Whoever unfolds an output wants to read it from its start.
list.addEventListener("click", (event) => {
  if (event.target.closest("summary")) {
    following = false;
  }
});
list.addEventListener("toggle", () => (following = isAtEnd()), true);
earlier.addEventListener("click", showEarlier);

// Approving or stopping loads the page anew, which must not cost a message that is half written.
const draft = document.getElementById("tell-text");
const draftKey = `draft ${window.location.pathname}`;
draft.value ||= sessionStorage.getItem(draftKey) ?? "";
draft.addEventListener("input", () => sessionStorage.setItem(draftKey, draft.value));
draft.form.addEventListener("keiyaku:sent", () => sessionStorage.removeItem(draftKey));

history.scrollRestoration = "manual";
following = !window.location.hash;
new ResizeObserver(follow).observe(document.querySelector(".worker"));
grow();
