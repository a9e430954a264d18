// How a row is shown.

const LONG_PASSAGE = 60;
const WORDS_AROUND = 20;
const LONGEST_CHANGE = 30;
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

function scoresOf(row) {
  if (!row.run.scores || !hasText(row)) return null;
  const lines = row.run.items.options[row.item].flatMap((option, at) => {
    const hundredths = row.run.scores[at][row.place];
    return hundredths === null ? [] : `${option}: ${(hundredths / 100).toFixed(2)}`;
  });
  return lines.length ? lines : null;
}

function exchange(row) {
  if (!hasText(row)) return element("p", { className: "note" }, "Prompt and reply left out.");
  const blocks = [
    ["Prompt, as sent", promptOf(row), "prompt"],
    ["Reply", textOf(row, "reply"), "reply"],
    ["Reply when asked again, for the answer alone", textOf(row, "second_reply"), "second"],
    ["Log-probabilities", scoresOf(row)?.join("\n") ?? null, "scores"],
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
    personOf(run.items, item),
    id[item],
    run.seeds > 1 && `seed ${row.seed}`,
    answer[item] && `right answer: ${answer[item]}`,
  ];
  const text = sentence[item] ?? "(The sentence is left out of this page.)";
  const choice = NO_CHOICE[row.outcome] ?? options[item][row.outcome === "first" ? 0 : 1];
  const reply = textOf(row, "reply");
  const glimpse = reply === null ? scoresOf(row)?.join(" · ") : `“${reply.slice(0, 300)}”`;
  return element(
    "article",
    {},
    element("p", { className: "note facts" }, visible(facts.filter(Boolean).join(" · "))),
    element(
      "p",
      { className: "sentence" },
      ...passages(text, other.run.items.sentence[other.item] ?? text),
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
