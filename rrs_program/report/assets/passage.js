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
const DOUBLE_STRUCK = { C: "ℂ", E: "𝔼", F: "𝔽", N: "ℕ", P: "ℙ", Q: "ℚ", R: "ℝ", Z: "ℤ" };

function formula(source, tex, displayMode) {
  const node = element("span", displayMode ? "display" : "");
  try {
    katex.render(tex, node, { displayMode, output: "mathml", strict: "ignore", trust: false, maxSize: 10 });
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
  // Nor has it font variants.
  for (const letter of node.querySelectorAll('mi[mathvariant="double-struck"]')) {
    letter.textContent = DOUBLE_STRUCK[letter.textContent] ?? letter.textContent;
  }
  return node;
}

// In a task's own text, dollars, brackets and backticks may be SQL's or a shell's. Only a TeX command settles it.
const TEX_COMMAND = /\\(?:boxed|[dt]?frac|sqrt|times|div|cdot|text\w*|math\w+|left|begin|[lgn]eq|approx|sum|\w*arrow)\b/;

// As in "$10. Cost is 5$": an amount, and then words with no mathematics among them.
const isMoney = (tex) => /^\d[^\\=^_+]*\s\p{L}{2,}[\s,.][^\\=^_+]*$/u.test(tex);

function prose(source, cautious) {
  const text = visible(source);
  const node = element("div", "prose");
  let end = 0;
  for (const match of text.matchAll(SPANS)) {
    const { code, dollars, brackets, environment, parentheses, dollar, boxed } = match.groups;
    if (dollar && isMoney(dollar)) continue;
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
