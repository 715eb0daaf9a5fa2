// Which results a view lists, and in what order.

// As it would be typed: no accents, no typographer's marks, no TeX escapes.
const plainly = (text) =>
  text
    .toLowerCase()
    .normalize("NFD")
    .replace(/[\u0300-\u0337\u00ad\u200b]|\\(?=[$%&#_])/g, "")
    .replace(/[‘’ʼ′]/g, "'")
    .replace(/[“”]/g, '"')
    .replace(/[‐-—−]/g, "-")
    .replace(/[\s·]+/g, " ")
    .trim();
const ungrouped = (text) => text.replace(/(?<=\d)(?:,|\{,\}|,\\!|\\,)(?=\d{3}(?!\d))/g, "");
// 1,200 may be one number or two, so a text is searched in both readings.
const readings = (text) => [...new Set([plainly(text)].flatMap((plain) => [plain, ungrouped(plain)]))];

// 42 is not found in 142, nor in 0.42.
function finder(words) {
  const digits = /^\d+$/.test(words) && new RegExp(`(?<![\\d.])${words}(?!\\.?\\d)`);
  return (text) => (digits ? digits.test(text) : text.includes(words));
}

// Gives each result's rank: an exact id, an exact answer, the words together, the words apart. Infinity is no hit.
function ranker(query, texts) {
  const words = ungrouped(plainly(query));
  if (!words) return () => 0;
  const [together, apart] = [finder(words), words.split(" ").map(finder)];
  const rankIn = (read) => (!apart.every((holds) => read.some(holds)) ? Infinity : read.some(together) ? 2 : 3);
  const inProblem = (texts.searched ??= texts.map(readings)).map(rankIn);
  return (result) => {
    const { ids, answer } = (result.searched ??= {
      ids: [result.problem, `${result.benchmark} ${result.problem}`, result.name].flatMap(readings),
      answer: readings(result.answer),
    });
    if (ids.includes(words)) return 0;
    if (answer.includes(words)) return 1;
    return Math.min(inProblem[result.text] ?? Infinity, rankIn(answer), rankIn(ids));
  };
}

// The hits that pass every filter; and of a search, how many do not, with the filters that stop them.
function find(results, texts, view) {
  const rank = ranker(view.q ?? "", texts);
  const active = Object.keys(FILTERS).filter((key) => view[key] !== undefined);
  const ranks = [[], [], [], []];
  const hidden = { count: 0, by: new Set() };
  for (const result of results) {
    const place = rank(result);
    if (place === Infinity) continue;
    const failed = active.filter((key) => !FILTERS[key].of(result).includes(view[key]));
    if (!failed.length) ranks[place].push(result);
    else if (view.q) {
      hidden.count++;
      for (const key of failed) hidden.by.add(key);
    }
  }
  return { matches: ranks.flat(), hidden };
}
