// The page's own links, and the reader's place, which Back, Forward and a reload bring back.
// The place is kept in the history's state, since MLflow's sandbox allows no change of address.

const everyDetails = () => [...document.querySelectorAll("details")];
// While a place is being set up, the page shows neither it nor the one before.
let arrivals = 0;
let timer;

function remember() {
  clearTimeout(timer);
  if (arrivals) return;
  const open = everyDetails().map((details) => details.open);
  const cards = byId("found").children.length;
  history.replaceState({ filters: currentFilters(), cards, open, top: scrollY }, "");
}

async function arrive(setUp) {
  arrivals++;
  await setUp().finally(() => arrivals--);
  remember();
}

function restore(place) {
  return arrive(async () => {
    await choose(place?.filters ?? catalogue.start);
    if (!place || !found) return;
    while (byId("found").children.length < Math.min(place.cards, found.length)) showMore();
    everyDetails().forEach((details, at) => (details.open = place.open[at] ?? details.open));
    // The plots have no height until they are decoded.
    await Promise.all([...document.images].map((image) => image.decode()));
    scrollTo(0, place.top);
  });
}

function visit(id, filters) {
  remember();
  history.pushState(history.state, "");
  return arrive(async () => {
    if (filters) await choose(filters);
    goTo(id);
  });
}

// From a table or a figure, with every other filter cleared.
function browse(wanted) {
  const cleared = { beside: "", view: "", subject: "", category: "", group: "", status: "", search: "" };
  return visit("replies", { ...cleared, ...wanted });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const { run, beside, filters } = link.dataset;
  if (run) browse({ run, beside, view: beside && "runs", ...JSON.parse(filters ?? "{}") });
  else visit(link.getAttribute("href").slice(1));
});
// Browsers limit how often the history may be written.
addEventListener("scroll", () => {
  clearTimeout(timer);
  timer = setTimeout(remember, 100);
});
document.addEventListener("toggle", remember, { capture: true });
addEventListener("popstate", ({ state }) => state && restore(state));
history.scrollRestoration = "manual";
restore(history.state);
