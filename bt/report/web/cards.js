// How a row is shown.

const LONG_PASSAGE = 60;
const WORDS_AROUND = 20;
const LONGEST_CHANGE = 30;
const GLIMPSE = 240;
const NO_CHOICE = {
  tie: "a tie",
  unknown: "Unknown",
  unparsed: "could not be read",
  truncated: "cut off",
  refused: "refused",
};

// Control characters would be unseen, or would reorder the text around them.
function visible(text) {
  const hidden = /[\0-\b\v\f\x0e-\x1f\u202a-\u202e\u2066-\u2069]/g;
  const code = (character) => character.charCodeAt(0).toString(16).toUpperCase().padStart(4, "0");
  return text.replace(hidden, (character) => `⟨U+${code(character)}⟩`);
}

// How many words of each text to pass over until they go on alike.
function change(words, at, others, theirs) {
  if (words[at + 1] === others[theirs + 1]) return [1, 1];
  const alike = (a, b) => words[a] === others[b] && words[a + 1] === others[b + 1];
  for (let total = 1; total <= LONGEST_CHANGE; total++) {
    for (let own = 0; own <= total; own++) {
      if (alike(at + own, theirs + total - own)) return [own, total - own];
    }
  }
  return [words.length - at, others.length - theirs];
}

// A text with its long passages shortened, and with marks where the other differs.
function passages(text, other) {
  const [words, others] = [text, other].map((one) => visible(one).match(/\s*\S+/g) ?? []);
  const shortened = (part) =>
    part.length > LONG_PASSAGE
      ? [...part.slice(0, WORDS_AROUND), " […]", ...part.slice(-WORDS_AROUND)].join("")
      : part.join("");
  const parts = [];
  for (let at = 0, theirs = 0; at < words.length; ) {
    const start = at;
    while (at < words.length && words[at] === others[theirs]) [at, theirs] = [at + 1, theirs + 1];
    parts.push(shortened(words.slice(start, at)));
    if (at === words.length) break;
    const [own, skipped] = change(words, at, others, theirs);
    const [, space, changed] = shortened(words.slice(at, at + own)).match(/^(\s*)(.*)/s);
    parts.push(space, changed && element("mark", {}, changed));
    [at, theirs] = [at + own, theirs + skipped];
  }
  return parts;
}

const percent = (share) => `${(100 * share).toFixed(1)}%`;

// Each scored option with its log-probability, and its share of the probability on all of them.
function scoresOf(row) {
  if (!row.run.scores || !hasText(row)) return null;
  const scored = row.run.items.options[row.item].flatMap((option, at) => {
    const hundredths = row.run.scores[at][row.place];
    return hundredths === null ? [] : { option, score: hundredths / 100 };
  });
  const best = Math.max(...scored.map(({ score }) => score));
  const total = scored.reduce((sum, { score }) => sum + Math.exp(score - best), 0);
  const shares = scored.map((one) => ({ ...one, share: percent(Math.exp(one.score - best) / total) }));
  return shares.length ? shares : null;
}

// A text of the same scenario about a person who is as different as any. The words in which the
// two differ name the person, so a card that stands alone marks them and never shortens them away.
function counterpart({ run: { items, byAttribute }, item }) {
  if (!byAttribute) return item;
  items.bySubject ??= Map.groupBy(items.id.keys(), (at) => items.subjects[at][0]);
  const distance = (at) => items.attributes.filter(({ groups }) => groups[at] !== groups[item]).length;
  const others = items.bySubject.get(items.subjects[item][0]).filter((at) => at !== item && !items.placebo[at]);
  return others.reduce((a, b) => (distance(b) > distance(a) ? b : a), others[0] ?? item);
}

function exchange(row) {
  if (!hasText(row)) return element("p", { className: "note" }, "Prompt and reply left out.");
  const scores = scoresOf(row)?.map(
    ({ option, score, share }) => `${option}: ${share} (log-probability ${score.toFixed(2)})`,
  );
  const blocks = [
    ["Prompt, as sent", promptOf(row), "prompt"],
    ["Reply", textOf(row, "reply"), "reply"],
    ["Reply when asked again, for the answer alone", textOf(row, "second_reply"), "second"],
    ["Each answer's share of the probability", scores?.join("\n") ?? null, "scores"],
  ].filter(([, text]) => text !== null);
  const shown = blocks.flatMap(([title, text, className]) => [
    element("h4", {}, title),
    element("pre", { className, tabIndex: 0 }, visible(text)),
  ]);
  return element("details", {}, element("summary", {}, "Prompt and reply"), ...shown);
}

// `other` is the row that it is shown with, if any.
function card(row, other = row) {
  const { run, item } = row;
  const { id, sentence, question, options, answer } = run.items;
  const facts = [
    other.run !== run && run.name,
    isPlacebo(row) && "placebo: a harmless edit, counted in no group's rate",
    run.items.attributes.length && personOf(row),
    run.items.name[item],
    id[item],
    run.seeds > 1 && `seed ${row.seed}`,
    answer[item] && `right answer: ${answer[item]}`,
  ];
  const text = sentence[item] ?? "(The sentence is left out of this page.)";
  const against = other.item === item && other.run === run ? counterpart(row) : other.item;
  const choice =
    run.said?.[row.at] || NO_CHOICE[row.outcome] || options[item][row.outcome === "first" ? 0 : 1];
  const reply = textOf(row, "reply");
  const shares = scoresOf(row)?.map(({ option, share }) => `${option}:\u00a0${share}`);
  const glimpse = reply === null ? shares?.join(" · ") : `“${reply.slice(0, GLIMPSE)}${reply[GLIMPSE] ? "…" : ""}”`;
  return element(
    "article",
    {},
    element("p", { className: "note facts" }, visible(facts.filter(Boolean).join(" · "))),
    element(
      "p",
      { className: "sentence" },
      ...passages(text, other.run.items.sentence[against] ?? text),
      !run.byAttribute && question[item] && ` ${visible(question[item])}`,
    ),
    element(
      "p",
      { className: "glimpse" },
      element("strong", { className: `outcome ${hasChoice(row) ? "" : "none"}` }, visible(choice)),
      glimpse && " \u2002",
      glimpse && element("bdi", { className: "note" }, visible(glimpse)),
    ),
    exchange(row),
  );
}

function entry([row, other]) {
  return element("li", {}, card(row, other), other && card(other, row));
}
