// A model's or a user's text as DOM nodes. It only ever becomes text nodes, or goes through KaTeX untrusted.
"use strict";

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== false));
  return node;
}

// Spells out control characters, among them those that would reverse the text around them.
function visible(text) {
  const spell = (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.replace(/[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, spell);
}

// KaTeX's own finder reads "$5 and $10" as a formula, and word problems are full of prices.
const SPANS = new RegExp(
  [
    /`(?<code>[^`\n]{1,300})`/,
    /\n?\$\$(?<dollars>[^]{1,4000}?)\$\$\n?/,
    /\n?\\\[(?<brackets>[^]{1,4000}?)\\\]\n?/,
    /(?<environment>\\begin\{(?<name>align\*?|equation\*?|gather\*?)\}[^]{1,4000}?\\end\{\k<name>\})/,
    /\\\((?<parentheses>[^]{1,1000}?)\\\)/,
    /(?<!\\)\$(?<dollar>(?![\s$])(?:\\.|[^$\n\\]){1,500}(?<!\s)| [^$\n]{1,500} )\$(?!\d)/,
    /(?<boxed>\\boxed\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\}){1,500}\})/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
  "g",
);
// Where each of Unicode's alphabets has its A, and the letters that it keeps in an older block.
const ALPHABETS = {
  script: [0x1d49c, "ℬℰℱℋℐℒℳℛℯℊℴ"],
  fraktur: [0x1d504, "ℭℌℑℜℨ"],
  "double-struck": [0x1d538, "ℂℍℕℙℚℝℤ𝟘𝟙𝟚𝟛𝟜𝟝𝟞𝟟𝟠𝟡"],
};

function inAlphabet(text, [start, elsewhere]) {
  const restyle = (letter) =>
    [...elsewhere].find((other) => other.normalize("NFKC") === letter) ??
    (letter < "A" ? letter : String.fromCodePoint(start + letter.charCodeAt(0) - (letter < "a" ? 65 : 71)));
  return text.replace(/[A-Za-z\d]/g, restyle);
}

// KaTeX names an array's outer rules as if it were transposed.
const EDGES = { top: "borderLeft", bottom: "borderRight", left: "borderTop", right: "borderBottom" };

// An array's alignment and rules, as styles. The last value of each attribute holds for the rest.
function layOut(table) {
  const [aligns, bars, rules] = ["columnalign", "columnlines", "rowlines"].map((name) => {
    const values = table.getAttribute(name)?.trim().split(" ") ?? [];
    return (place) => values[place] ?? values.at(-1);
  });
  for (const [down, row] of [...table.children].entries()) {
    if (down && rules(down - 1)) row.style.borderTop = `1px ${rules(down - 1)}`;
    for (const [across, cell] of row.querySelectorAll(":scope > :not([class])").entries()) {
      if (across && bars(across - 1)) cell.style.borderLeft = `1px ${bars(across - 1)}`;
      if (aligns(across)) cell.style.textAlign = `-webkit-${aligns(across)}`;
    }
  }
  const edges = table.parentNode.getAttribute("notation")?.match(/top|bottom|left|right/g) ?? [];
  for (const edge of edges) table.style[EDGES[edge]] = "1px solid";
  // Or Firefox would draw the rules twice.
  for (const name of ["columnlines", "rowlines"]) table.removeAttribute(name);
  if (edges.length) table.parentNode.replaceWith(table);
}

function formula(source, tex, displayMode) {
  const node = element("span", displayMode ? "display" : "");
  // To TeX a bare % starts a comment, but a model means per cent.
  const whole = tex.replace(/\\[^]|%/g, (found) => (found === "%" ? "\\%" : found));
  try {
    katex.render(whole, node, { displayMode, output: "mathml", strict: "ignore", trust: false, maxSize: 10 });
  } catch {
    return source; // Models write broken TeX, and the reader should see it as written.
  }
  // Browsers draw MathML Core, which stretches no line over a group, and only some of the vertical bars.
  for (const line of node.querySelectorAll(":is(mover, munder) > mo:last-child")) {
    if (line.textContent !== "‾") continue;
    const group = document.createElementNS(line.namespaceURI, "mrow");
    group.setAttribute("class", line.parentNode.localName);
    group.append(line.parentNode.firstChild);
    line.parentNode.replaceWith(group);
  }
  for (const bar of node.querySelectorAll("mo[fence]")) {
    bar.textContent = { "∣": "|", "∥": "‖" }[bar.textContent] ?? bar.textContent;
    bar.setAttribute("stretchy", bar.getAttribute("stretchy") ?? "true");
  }
  // Nor has it font variants, or the attributes of a table.
  for (const token of node.querySelectorAll(":is(mi, mn, mtext)[mathvariant]")) {
    const alphabet = ALPHABETS[token.getAttribute("mathvariant")];
    if (alphabet) token.textContent = inAlphabet(token.textContent, alphabet);
  }
  node.querySelectorAll("mtable").forEach(layOut);
  return node;
}

// In a task's own text, dollars, brackets and backticks may be SQL's or a shell's. Only a TeX command settles it.
const TEX_COMMAND = /\\(?:boxed|[dt]?frac|sqrt|times|div|cdot|text\w*|math\w+|left|begin|[lgn]eq|approx|sum|\w*arrow)\b/;

// Whether the dollars around `tex` are prices, given the text just before them.
function isMoney(tex, before) {
  if (/[\\^_]/.test(tex)) return false;
  return (
    /\d$/.test(before) || // "8$. 20$": the first belongs to an amount.
    (/^\d/.test(tex) && /[\d%)]\$? *[-+*/×÷x=] *$/.test(before)) || // "3 * $4 = 12$": the sum began outside.
    /^\d[^=+]*\s\p{L}{2,}[\s,.][^=+]*$/u.test(tex) // "$10. Cost is 5$": an amount, and then words.
  );
}

function prose(source, cautious) {
  const text = visible(source);
  const node = element("div", "prose");
  let end = 0;
  for (const match of text.matchAll(SPANS)) {
    const { code, dollars, brackets, environment, parentheses, dollar, boxed } = match.groups;
    if (dollar && isMoney(dollar, text.slice(Math.max(end, match.index - 12), match.index))) continue;
    if (cautious && (code || !TEX_COMMAND.test(match[0]))) continue;
    const display = dollars ?? brackets ?? environment;
    const tex = display ?? parentheses ?? dollar ?? boxed;
    node.append(text.slice(end, match.index), code ? element("code", "", code) : formula(match[0], tex, !!display));
    end = match.index + match[0].length;
  }
  node.append(text.slice(end));
  return node;
}

function verbatim(text) {
  return element("pre", "verbatim", visible(text));
}

function passage({ text, blocks }, raw, cautious = false) {
  if (raw) return verbatim(text);
  if (!blocks.length) return prose(text, cautious);
  // The lengths count code points, as Python does.
  const letters = Array.from(text);
  let end = 0;
  const take = (length) => letters.slice(end, (end += length)).join("");
  const node = element("div", "");
  for (const block of blocks) {
    if (Array.isArray(block)) {
      const pieces = block.map(([kind, length]) => [kind, visible(take(length))]).filter(([kind]) => kind !== "fence");
      node.append(element("pre", "code", ...pieces.map(([kind, piece]) => element("span", kind, piece))));
    } else {
      node.append(prose(take(block).trim(), cautious));
    }
  }
  return node;
}
