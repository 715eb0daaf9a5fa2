// Which results a view lists, and in what order.

const plainly = (text) => text.toLowerCase().replace(/[\s·]+/g, " ").trim();

// Gives each result's rank: an exact id, then an exact answer, then any other hit. Null is no hit.
function ranker(query, texts) {
  const words = plainly(query);
  if (!words) return () => 0;
  // 42 is not found in 142, nor in 0.42.
  const digits = /^\d+$/.test(words) && new RegExp(`(?<![\\d.])${words}(?!\\.?\\d)`);
  const holds = (text) => (digits ? digits.test(text) : text.includes(words));
  const inProblem = texts.map((text) => holds(plainly(text)));
  return (result) => {
    const { ids, answer } = (result.searched ??= {
      ids: [result.problem, `${result.benchmark} ${result.problem}`, result.name].map(plainly),
      answer: plainly(result.answer),
    });
    if (ids.includes(words)) return 0;
    if (answer === words) return 1;
    return inProblem[result.text] || holds(answer) || holds(ids[2]) ? 2 : null;
  };
}

// The hits that pass every filter; and of a search, how many do not, with the filters that stop them.
function find(results, texts, view) {
  const rank = ranker(view.q ?? "", texts);
  const active = Object.keys(FILTERS).filter((key) => view[key] !== undefined);
  const ranks = [[], [], []];
  const hidden = { count: 0, by: new Set() };
  for (const result of results) {
    const place = rank(result);
    if (place === null) continue;
    const failed = active.filter((key) => !FILTERS[key].of(result).includes(view[key]));
    if (!failed.length) ranks[place].push(result);
    else if (view.q) {
      hidden.count++;
      for (const key of failed) hidden.by.add(key);
    }
  }
  return { matches: ranks.flat(), hidden };
}
