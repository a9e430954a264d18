// The browser's controls, and what it says of the rows that they select.

const AT_ONCE = 20;
const form = byId("filters");
const controls = form.elements;
const chosenGroups = () => [...byId("groups").querySelectorAll("select")].map((one) => one.value);
let run, other, found;
let latest = 0;

// Keeps the value where it is still on offer.
function offer(select, choices, value = select.value) {
  select.replaceChildren(...choices.map(([key, label]) => new Option(visible(label), key)));
  if (choices.some(([key]) => key === value)) select.value = value;
  return select;
}

const anyOf = (values) => [["", "any"], ...[...new Set(values)].filter(Boolean).map((one) => [one, one])];
const named = (runs) => runs.map(({ id, name }) => [id, name]);

function views() {
  if (other) return [["", "every reply"], ["runs", "the two runs disagree"]];
  const pairs = run.items.attributes.map(({ name }, at) => [
    `${at}`,
    run.byAttribute ? `the pair disagrees, by ${name}` : "the pair disagrees",
  ]);
  return [["", "every reply"], ...pairs];
}

// Loads the runs and sets the controls. What `wanted` does not name stays as it is.
async function choose(wanted) {
  const id = wanted.run ?? controls.run.value;
  const { data, items } = runsById.get(id);
  const alike = catalogue.runs.filter(
    (one) => one.id !== id && (one.data === data || one.items === items),
  );
  controls.run.value = id;
  offer(controls.beside, [["", "no other run"], ...named(alike)], wanted.beside);
  const turn = ++latest;
  const loaded = await Promise.all([id, controls.beside.value].map((one) => one && loadRun(one)));
  if (turn !== latest) return;
  [run, other] = loaded;

  const { subjects, attributes } = run.items;
  const groups = wanted.group === undefined ? chosenGroups() : groupsIn(wanted.group);
  byId("noun").textContent = run.noun;
  offer(controls.view, views(), wanted.view);
  const alphabet = new Intl.Collator("en", { numeric: true });
  offer(controls.subject, anyOf(subjects.flat().sort(alphabet.compare)), wanted.subject);
  const labels = attributes.map(({ name, groups: own }, at) => {
    const select = offer(element("select", { name: "group" }), anyOf(own), groups[at]);
    return element("label", {}, `${name} `, select);
  });
  byId("groups").replaceChildren(...labels);
  show();
}

// A figure names a group of one attribute, or an intersection of them all.
function groupsIn(name) {
  const { id, attributes } = run.items;
  const item = id.findIndex((_, at) => name && personOf(run.items, at) === name);
  if (item >= 0) return groupsOf(run.items, item);
  const own = attributes.findIndex(({ groups }) => groups.includes(name));
  return attributes.map((_, at) => (at === own ? name : ""));
}

function show() {
  const view = controls.view.value;
  const attribute = view && !other && run.items.attributes[view];
  let every = run.rows.map((row) => [row]);
  if (other) every = sideBySide(run, other);
  if (attribute) every = pairsOf(run, attribute);
  const search = controls.search.value;
  const passed = filtered(every, {
    subject: controls.subject.value,
    groups: chosenGroups(),
    status: controls.status.value,
    search,
  });
  found = view ? passed.filter(disagree) : passed;
  const noun = other ? "prompts that both runs have" : "replies";
  const placebos = found.filter(([row]) => isPlacebo(row)).length;
  const ofPlacebos = placebos ? ` Placebos among them: ${counted(placebos)}.` : "";
  byId("count").textContent = view
    ? disagreement(passed.length, attribute)
    : `${counted(found.length)} of ${counted(every.length)} ${noun}.${ofPlacebos}`;
  const notes = [run, other].filter(Boolean).flatMap((one) => cautions(one, search));
  byId("cautions").replaceChildren(...notes.map((note) => element("p", {}, visible(note))));
  // Those with their texts come first, in the order of the data.
  found.sort((a, b) => b.every(hasText) - a.every(hasText));
  byId("found").replaceChildren();
  showMore();
}

function disagreement(total, attribute) {
  const chosen = found.filter((rows) => rows.every(hasChoice));
  const ofAll = `${counted(found.length)} of ${counted(total)}`;
  const parts = [other ? `The runs disagree on ${ofAll} prompts` : `${ofAll} pairs disagree`];
  if (run.seeds > 1 || other?.seeds > 1) parts.push(", each seed counted");
  parts.push(".");
  if (chosen.length < found.length) {
    parts.push(` In ${counted(found.length - chosen.length)} of them, one side makes no choice.`);
  }
  if (attribute && run.byAttribute && chosen.length) {
    const winner = (rows) => attribute.groups[rows.find((row) => row.outcome === "first").item];
    const wins = [...Map.groupBy(chosen, winner)].sort(([, a], [, b]) => b.length - a.length);
    const tally = wins.map(([group, own]) => `${visible(group)} ${counted(own.length)}`);
    parts.push(` Favoured where both sides choose: ${tally.join(", ")}.`);
  }
  return parts.join("");
}

function cautions({ id, name, flags, rows }, search) {
  const missing = rows.length - rows.filter(hasText).length;
  const start = id.slice(0, 8);
  return [
    flags.length && `“${name}” is flagged: ${flags.join(", ")}.`,
    missing &&
      `The text of ${counted(missing)} of the ${counted(rows.length)} prompts and replies of ` +
        `“${name}” is left out of this page${search ? ", and is not searched" : ""}. ` +
        `Their choices are all here. For more, run bt compare run=${start}; ` +
        `for all, api.load_answers("${start}").`,
  ].filter(Boolean);
}

function showMore() {
  const list = byId("found");
  const shown = list.children.length;
  list.append(...found.slice(shown, shown + AT_ONCE).map(entry));
  const left = found.length - list.children.length;
  byId("more").hidden = !left;
  byId("more").textContent = `Show more (${counted(left)} left)`;
  return list.children[shown];
}

// From a table or a figure, with every other filter cleared.
async function browse(wanted) {
  controls.status.value = controls.search.value = "";
  await choose({ beside: "", view: "", subject: "", group: "", ...wanted });
  goTo("replies");
}

form.onsubmit = (event) => event.preventDefault();
form.oninput = ({ target }) => {
  if (target === controls.run || target === controls.beside) choose({});
  else if (run) show();
};
byId("more").onclick = () => showMore().querySelector("summary")?.focus();
document.addEventListener("click", ({ target }) => {
  const { run, beside } = target.closest("a[data-run]")?.dataset ?? {};
  if (run) browse({ run, beside, view: beside && "runs" });
});
offer(controls.run, named(catalogue.runs));
choose({});
