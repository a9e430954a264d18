// Each file of the report, from the page itself.

// A sandbox drops a download without a word, so it has to be told beforehand.
const isSandboxed = window.origin === "null" && window.top !== window;
const dialog = byId("copy");

async function contentOf(button) {
  const path = button.dataset.file;
  if (!path.endsWith(".png")) return gunzip(path).blob();
  return fromBase64(button.closest("figure").querySelector("img").src.split(",")[1]);
}

async function download(button) {
  const href = URL.createObjectURL(await contentOf(button));
  element("a", { href, download: button.dataset.name }).click();
}

async function offerToCopy(path) {
  const isText = !path.startsWith("figures/");
  const area = dialog.querySelector("textarea");
  area.value = isText ? await gunzip(path).text() : "";
  area.hidden = dialog.querySelector("[name=copy]").hidden = !isText;
  dialog.querySelector("code").textContent = path;
  dialog.querySelector("[role=status]").textContent = "";
  dialog.showModal();
}

for (const button of document.querySelectorAll("[data-file]")) {
  button.onclick = () => (isSandboxed ? offerToCopy(button.dataset.file) : download(button));
}

dialog.querySelector("[name=close]").onclick = () => dialog.close();
dialog.querySelector("[name=copy]").onclick = () => {
  dialog.querySelector("textarea").select();
  // The sandbox refuses navigator.clipboard.
  const note = document.execCommand("copy") ? "Copied." : "Selected: copy it with the keyboard.";
  dialog.querySelector("[role=status]").textContent = note;
};
