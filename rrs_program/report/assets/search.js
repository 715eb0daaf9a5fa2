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

const SYMBOLS = {
  sqrt: "√", times: "*", cdot: "*", div: "/", le: "<=", leq: "<=", ge: ">=", geq: ">=", ne: "!=", neq: "!=", pm: "±",
  infty: "∞", circ: "°", angle: "∠", triangle: "△", sum: "∑", int: "∫", in: "∈", to: "→", approx: "≈", pi: "π",
  alpha: "α", beta: "β", gamma: "γ", delta: "δ", theta: "θ", lambda: "λ", mu: "μ", sigma: "σ", phi: "φ", omega: "ω",
  "×": "*", "⋅": "*", "·": "*", "÷": "/", "⁄": "/", "≤": "<=", "≥": ">=", "≠": "!=", "∘": "°",
};
const LAYOUT = /\\(?:left|right|boxed|text\w*|math\w+|displaystyle|overline|q?quad|[,;:! ()[\]])/g;

// A formula as it is typeset, typed or copied: \frac{\sqrt{x^2}}{2}, sqrt(x^2)/2 and √x²/2 are all √x2/2.
const asFormula = (text) =>
  text
    .replace(/\\[dt]?frac\s*(\d)\s*(\d)/g, "$1/$2")
    .replace(/\\[dt]?frac\s*\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\}){1,200})\}/g, "$1/")
    .replace(LAYOUT, "")
    .replace(/\\([a-z]+)|(?<![a-z])(sqrt|pi)(?![a-z])|[×⋅·÷≤≥≠∘]/gi, (found, command, word) => {
      const name = (command ?? word ?? found).toLowerCase();
      return Object.hasOwn(SYMBOLS, name) ? SYMBOLS[name] : name;
    })
    .normalize("NFKC")
    .toLowerCase()
    .replace(/[⁄]/g, "/")
    .replace(/[‐-—−]/g, "-")
    .replace(/[\s${}()^_\u2061-\u2064]/g, "");
const looksLikeFormula = (query) => /[^\p{Script=Latin}\d\s.,#·'"-]|\d[a-z]|\b(?:sqrt|pi)\b/iu.test(query);

// Gives each result's rank: an exact id, an exact answer, the words together, the words apart. Infinity is no hit.
function ranker(query, texts) {
  const words = ungrouped(plainly(query));
  if (!words) return () => 0;
  const id = words.replace(/(^| )(?:#|(?:problem|no\.?|id) #?) ?/, "$1");
  const [together, apart] = [finder(words), words.split(" ").map(finder)];
  const rankIn = (read) => (!apart.every((holds) => read.some(holds)) ? Infinity : read.some(together) ? 2 : 3);
  const inText = (texts.searched ??= texts.map(readings)).map(rankIn);
  const formula = looksLikeFormula(query) && asFormula(query);
  if (formula) {
    const holds = finder(formula);
    for (const [at, text] of (texts.formulas ??= texts.map(asFormula)).entries()) if (holds(text)) inText[at] = 2;
  }
  return (result) => {
    const { ids, answer } = (result.searched ??= {
      ids: [result.problem, `${result.benchmark} ${result.problem}`, result.name].flatMap(readings),
      answer: readings(result.answer),
    });
    if (ids.includes(words) || ids.includes(id)) return 0;
    if (answer.includes(words)) return 1;
    return Math.min(...result.texts.map((at) => inText[at]), rankIn(answer), rankIn(ids));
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
