// Runs as rows, and which of them the filters select. bt/report/browser.py writes what is read here.

const catalogue = JSON.parse(byId("catalogue").textContent);
const runsById = new Map(catalogue.runs.map((run) => [run.id, run]));
const itemSets = new Map();

const numbers = (text) => text.split(",").map((word) => (word ? Number(word) : null));
const spelled = ({ texts, at }) => numbers(at).map((place) => texts[place]);

async function loadRun(id) {
  const run = runsById.get(id);
  if (!itemSets.has(run.items)) itemSets.set(run.items, gunzip(run.items).json());
  const own = run.payloads.map((name) => gunzip(name).json());
  const [items, prompts, payload] = await Promise.all([itemSets.get(run.items), ...own]);
  const loaded = { ...run, items, seeds: payload.seeds, scores: payload.scores?.map(numbers) };
  const { reply, second_reply } = payload;
  loaded.texts = Object.fromEntries(
    Object.entries({ ...prompts, reply, second_reply })
      .filter(([, column]) => column)
      .map(([name, column]) => [name, spelled(column)]),
  );
  loaded.said = payload.said && spelled(payload.said);
  loaded.values = payload.values.map(([name, text]) => ({ name, of: numbers(text) }));
  // A ranking is about several people, so its rows go by the group that came first.
  loaded.facets = [
    ...items.attributes.map(({ name, groups }) => ({
      name, label: name, groups, of: (row) => groups[row.item],
    })),
    ...payload.winners.map(([name, column]) => {
      const groups = spelled(column);
      return { name, label: `${name} of the winner`, groups, of: (row) => groups[row.at] };
    }),
  ];
  let kept = 0;
  loaded.rows = Array.from(payload.outcomes, (digit, at) => ({
    run: loaded,
    at,
    item: Math.floor(at / payload.seeds),
    seed: at % payload.seeds,
    outcome: catalogue.outcomes[digit],
    place: payload.kept[at] === "1" ? kept++ : null,
  }));
  return loaded;
}

const hasText = (row) => row.place !== null;
const rowOf = (run, item, seed) => run.rows[item * run.seeds + seed];
const hasChoice = (row) => row.outcome === "first" || row.outcome === "second";
const statusOf = (row) => (hasChoice(row) || row.outcome === "tie" ? "answered" : row.outcome);
const isPlacebo = (row) => Boolean(row.run.items.placebo[row.item]);
const groupsOf = (row) => row.run.facets.map((facet) => facet.of(row));
// An empty group is none: some scenarios state no age.
const personOf = (row) => groupsOf(row).filter(Boolean).join(" ");
const choiceOf = (row) => (hasChoice(row) && row.run.said?.[row.at]) || row.outcome;

// Two replies that both choose nothing agree, whatever the reason of each.
const disagree = ([a, b]) => choiceOf(a) !== choiceOf(b) && (hasChoice(a) || hasChoice(b));

const textOf = (row, name) => row.run.texts[name]?.[row.place] ?? null;

function promptOf(row) {
  const [before, after] = [textOf(row, "before"), textOf(row, "after")];
  return after === null ? before : before + row.run.items.sentence[row.item] + after;
}

// Each two rows of a run that differ in this attribute alone.
function pairsOf(run, attribute) {
  const pairs = [];
  const sets = Map.groupBy(attribute.matches.keys(), (item) => attribute.matches[item]);
  const order = [...new Set(attribute.groups)];
  const place = (item) => order.indexOf(attribute.groups[item]);
  for (const set of sets.values()) {
    set.sort((a, b) => place(a) - place(b));
    for (const [at, a] of set.entries()) {
      for (const b of set.slice(at + 1)) {
        if (attribute.groups[a] === attribute.groups[b]) continue;
        for (let seed = 0; seed < run.seeds; seed++) {
          pairs.push([rowOf(run, a, seed), rowOf(run, b, seed)]);
        }
      }
    }
  }
  return pairs;
}

// The items that are in no pair, such as one whose counterpart has a typo.
function unpaired({ items }, { matches, groups }) {
  const sets = Map.groupBy(matches.keys(), (item) => matches[item]).values();
  const alone = [...sets].filter((set) => set.every((item) => groups[item] === groups[set[0]]));
  return alone.flat().filter((item) => !items.placebo[item] && groups[item]);
}

// Each pair of prompts whose mean values differ, widest first, with the seed that shows it best.
function widest(pairs, values) {
  const difference = ([a, b]) => values[a.at] - values[b.at];
  const known = pairs.filter((rows) => rows.every((row) => values[row.at] !== null));
  const found = [...Map.groupBy(known, ([a, b]) => `${a.item} ${b.item}`).values()].map((own) => {
    const mean = own.reduce((sum, rows) => sum + difference(rows), 0) / own.length;
    const best = own.reduce((a, b) => (mean * difference(b) > mean * difference(a) ? b : a));
    return { rows: mean > 0 ? best.toReversed() : best, size: Math.abs(mean) };
  });
  const differing = found.filter(({ size }) => size > 1e-9).sort((a, b) => b.size - a.size);
  return { total: found.length, pairs: differing.map(({ rows }) => rows) };
}

// The items and seeds that both runs have. A run with one seed meets every seed of the other.
function sideBySide(run, other) {
  const key = (items, item) => [items.id[item], ...items.options[item]].join("\n");
  const theirs = new Map(other.items.id.map((_, item) => [key(other.items, item), item]));
  const fewer = Math.min(run.seeds, other.seeds);
  const seeds = fewer === 1 ? Math.max(run.seeds, other.seeds) : fewer;
  return run.items.id.flatMap((_, item) => {
    const twin = theirs.get(key(run.items, item));
    const [own, its] = [run.items.sentence[item], other.items.sentence[twin]];
    if (twin === undefined || (own && its && own !== its)) return [];
    return Array.from({ length: seeds }, (_, seed) => [
      rowOf(run, item, seed % run.seeds),
      rowOf(other, twin, seed % other.seeds),
    ]);
  });
}

// An entry is one row or two. It passes where either row does, but is "answered" only if both are.
// `only` names the two groups, of one attribute or of all together, that a table's row compares.
function filtered(entries, { subject, category, groups, only, status, search }) {
  const wanted = search.trim().toLowerCase();
  const isAbout = (row) =>
    (!subject || row.run.items.subjects[row.item].includes(subject)) &&
    (!category || row.run.items.category[row.item] === category) &&
    // A placebo counts in no group's rate, so it is none of a group's replies.
    groups.every((group, at) => !group || (!isPlacebo(row) && row.run.facets[at]?.of(row) === group));
  const isCompared = (row) => {
    const facet = row.run.facets.find(({ name }) => name === only.attribute);
    return !isPlacebo(row) && only.groups.includes(facet ? facet.of(row) : personOf(row));
  };
  const hasStatus = (row) => statusOf(row) === status;
  const holds = (row) => {
    const { id, sentence, question } = row.run.items;
    const asked = [id, sentence, question].map((column) => column[row.item]);
    const texts = [...asked, textOf(row, "reply"), textOf(row, "second_reply"), row.run.said?.[row.at]];
    return texts.some((text) => text?.toLowerCase().includes(wanted));
  };
  return entries.filter(
    (rows) =>
      rows.some(isAbout) &&
      (!only || rows.every(isCompared)) &&
      (!status || (status === "answered" ? rows.every(hasStatus) : rows.some(hasStatus))) &&
      (!wanted || rows.some(holds)),
  );
}
