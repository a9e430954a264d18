// What the other scripts share, and printing.

const byId = (id) => document.getElementById(id);
const counted = (number) => number.toLocaleString("en");

// Strings become text nodes, so nothing from a model or a user is ever read as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return new Blob([bytes]);
}

function gunzip(name) {
  const gzipped = fromBase64(byId(`payload:${name}`).textContent);
  return new Response(gzipped.stream().pipeThrough(new DecompressionStream("gzip")));
}

// MLflow shows the page in a sandbox, where following a link to "#part" is blocked.
function goTo(id) {
  const section = byId(id);
  section.tabIndex = -1;
  section.focus({ preventScroll: true });
  // scrollIntoView would move the viewer's page as well.
  const below = document.querySelector("nav").offsetHeight + 12;
  scrollBy(0, section.getBoundingClientRect().top - below);
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("section > details:not([open])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), {
    once: true,
  });
});
