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

// A view of pairs is named "pairs:ATTRIBUTE" or "widest:ATTRIBUTE".
function views() {
  if (other) return [["", "every reply"], ["runs", "the two runs disagree"]];
  const names = run.items.attributes.map(({ name }) => name);
  const by = (name) => (run.byAttribute ? `, by ${name}` : "");
  const differing = names.map((name) => [`widest:${name}`, `the pairs that differ most${by(name)}`]);
  const disagreeing = names.map((name) => [`pairs:${name}`, `the pair disagrees${by(name)}`]);
  // Two numbers or two texts nearly always disagree.
  const isChoice = !run.rows.some((row) => hasChoice(row) && run.said?.[row.at]);
  return [["", "every reply"], ...(run.values.length ? differing : []), ...(isChoice ? disagreeing : [])];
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

  const { subjects, category } = run.items;
  const groups = wanted.group === undefined ? (wanted.groups ?? chosenGroups()) : groupsIn(wanted);
  byId("noun").textContent = run.noun;
  offer(controls.view, views(), wanted.view);
  offer(controls.value, run.values.map(({ name }) => [name, name]), wanted.value ?? (wanted.run && ""));
  const alphabet = new Intl.Collator("en", { numeric: true });
  offer(controls.subject, anyOf(subjects.flat().sort(alphabet.compare)), wanted.subject);
  offer(controls.category, anyOf(category.toSorted(alphabet.compare)), wanted.category);
  const only = wanted.only && [JSON.stringify(wanted.only), wanted.only.groups.join(" and ")];
  offer(controls.only, [["", "anyone"], ...(only ? [only] : [])], only?.[0]);
  const labels = run.facets.map(({ label, groups: own }, at) => {
    const select = offer(element("select", { name: "group" }), anyOf(own), groups[at]);
    return element("label", {}, `${label} `, select);
  });
  byId("groups").replaceChildren(...labels);
  for (const name of ["status", "search"]) controls[name].value = wanted[name] ?? controls[name].value;
  show();
}

// A link names a group of one attribute, or an intersection of them all.
function groupsIn({ group, attribute }) {
  let own = run.facets.findIndex(({ name }) => name === attribute);
  if (own < 0) {
    const row = run.rows.find((one) => group && personOf(one) === group);
    if (row) return groupsOf(row);
    own = run.facets.findIndex(({ groups }) => groups.includes(group));
  }
  return run.facets.map((_, at) => (at === own ? group : ""));
}

function show() {
  const [, view, name] = controls.view.value.match(/([^:]*):?(.*)/s);
  const attribute = view && !other && run.items.attributes.find((one) => one.name === name);
  for (const select of [controls.value, controls.category, controls.only]) {
    select.parentElement.hidden = select.length < 2 || (select === controls.value && view !== "widest");
  }
  let every = run.rows.map((row) => [row]);
  if (other) every = sideBySide(run, other);
  if (attribute) every = pairsOf(run, attribute);
  const search = controls.search.value;
  const passed = filtered(every, {
    subject: controls.subject.value,
    category: controls.category.value,
    groups: chosenGroups(),
    only: JSON.parse(controls.only.value || "null"),
    status: controls.status.value,
    search,
  });
  if (view === "widest") {
    const value = run.values[controls.value.selectedIndex];
    const { total, pairs } = widest(passed, value.of);
    found = pairs;
    byId("count").textContent = differences(total, attribute, value.name);
  } else {
    found = view ? passed.filter(disagree) : passed;
    const noun = other ? "prompts that both runs have" : "replies";
    const placebos = found.filter(([row]) => isPlacebo(row)).length;
    const ofPlacebos = placebos ? ` Placebos among them: ${counted(placebos)}.` : "";
    byId("count").textContent = view
      ? disagreement(passed.length, attribute)
      : `${counted(found.length)} of ${counted(every.length)} ${noun}.${ofPlacebos}`;
    // Those with their texts come first, in the order of the data.
    found.sort((a, b) => b.every(hasText) - a.every(hasText));
  }
  const notes = [run, other].filter(Boolean).flatMap((one) => cautions(one, search));
  if (attribute) notes.push(...leftOut(unpaired(run, attribute)));
  byId("cautions").replaceChildren(...notes.map((note) => element("p", {}, visible(note))));
  byId("found").replaceChildren();
  showMore();
}

function tally(pairs, groupOf) {
  const wins = [...Map.groupBy(pairs, groupOf)].sort(([, a], [, b]) => b.length - a.length);
  return wins.map(([group, own]) => `${visible(group)} ${counted(own.length)}`).join(", ");
}

function differences(total, attribute, name) {
  const said = `${counted(found.length)} of ${counted(total)} pairs differ in ${visible(name)}`;
  if (!found.length) return `${said}.`;
  const seeds = run.seeds > 1 ? ", on average over the seeds" : "";
  const higher = tally(found, ([, row]) => attribute.groups[row.item]);
  return `${said}${seeds}. The widest come first, with the lower side before the higher. Higher for: ${higher}.`;
}

function leftOut(items) {
  if (!items.length) return [];
  const ids = items.slice(0, 3).map((item) => run.items.id[item]).join(", ");
  return [
    `Prompts that are in no pair: ${counted(items.length)}, such as ${ids}. No other prompt ` +
      "differs from them in the person alone; a typo can cause that.",
  ];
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
    parts.push(` Favoured where both sides choose: ${tally(chosen, winner)}.`);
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

// What `choose` needs to bring back the replies that are shown now.
function currentFilters() {
  const names = ["run", "beside", "view", "value", "subject", "category", "status", "search"];
  const values = Object.fromEntries(names.map((name) => [name, controls[name].value]));
  return { ...values, groups: chosenGroups(), only: JSON.parse(controls.only.value || "null") };
}

form.onsubmit = (event) => event.preventDefault();
form.oninput = async ({ target }) => {
  if (target === controls.run || target === controls.beside) await choose({});
  else if (run) show();
  remember();
};
byId("more").onclick = () => {
  showMore().querySelector("summary")?.focus();
  remember();
};
offer(controls.run, named(catalogue.runs));
