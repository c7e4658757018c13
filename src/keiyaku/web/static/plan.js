// A region is replaced only when it has changed, so this one then has something to tell.
document.addEventListener("keiyaku:updated", (event) => {
  if (event.target.id === "meanwhile") event.target.hidden = false;
});
