// The list of results and its filters. Only the index is unpacked at the start, and only one page of it is drawn.

const PAGE = 50;
const byId = (id) => document.getElementById(id);

async function unpack(node) {
  const text = atob(node.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function readResults({ runs, samples }) {
  return samples.flatMap(([run, benchmark, problem, sample, lines], payload) => {
    const siblings = [];
    const shared = { run: runs[run], benchmark, problem, sample, payload, siblings };
    for (const [arm, outcomes, tokens, answer, score] of lines) {
      siblings.push({ ...shared, place: siblings.length, arm, outcomes, tokens, answer, score });
    }
    return siblings;
  });
}

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

class Browser {
  constructor(index) {
    this.results = readResults(index);
    this.several = index.runs.length > 1;
    this.choices = {};
    for (const name of ["run", "benchmark", "arm", "outcome"]) {
      const values = name === "outcome" ? index.outcomes : [...new Set(this.results.map((result) => result[name]))];
      this.choices[name] = values;
      byId(`filter-${name}`).append(new Option("All"), ...values.map((value) => new Option(visible(value))));
      byId(`filter-${name}`).addEventListener("change", () => this.filter());
    }
    byId("filter-text").addEventListener("input", () => this.filter());
    byId("raw").addEventListener("change", () => this.current && this.open(this.current));
    byId("previous").addEventListener("click", () => this.turnTo(this.page - 1));
    byId("next").addEventListener("click", () => this.turnTo(this.page + 1));
    addEventListener("hashchange", () => this.followLink());
    this.filter();
    this.followLink();
  }

  address(result) {
    const { run, benchmark, problem, sample, arm } = result;
    return `#${new URLSearchParams({ ...(this.several && { run }), benchmark, problem, sample, arm })}`;
  }

  followLink() {
    const wanted = [...new URLSearchParams(location.hash.slice(1))];
    const result = wanted.length > 1 && this.results.find((r) => wanted.every(([key, value]) => `${r[key]}` === value));
    if (!result) return;
    this.turnTo(Math.max(0, Math.floor(this.matches.indexOf(result) / PAGE)));
    this.open(result).then(() => byId("detail").scrollIntoView());
  }

  filter() {
    const [run, benchmark, arm, outcome] = Object.entries(this.choices).map(
      ([name, values]) => values[byId(`filter-${name}`).selectedIndex - 1],
    );
    const text = byId("filter-text").value.trim().toLowerCase();
    this.matches = this.results.filter(
      (result) =>
        (run === undefined || result.run === run) &&
        (benchmark === undefined || result.benchmark === benchmark) &&
        (arm === undefined || result.arm === arm) &&
        (outcome === undefined || result.outcomes.includes(outcome)) &&
        (!text || result.problem.toLowerCase().includes(text) || result.answer.toLowerCase().includes(text)),
    );
    this.turnTo(0);
    this.open(this.matches[0]);
  }

  turnTo(page) {
    this.page = page;
    const [start, total] = [page * PAGE, this.matches.length];
    const end = Math.min(start + PAGE, total);
    byId("count").textContent = total ? `${number(start + 1)}–${number(end)} of ${number(total)}` : "No result matches";
    byId("previous").disabled = page === 0;
    byId("next").disabled = end === total;
    this.lines = new Map(this.matches.slice(start, end).map((result) => [result, this.line(result)]));
    byId("list").replaceChildren(...this.lines.values());
    byId("list").scrollTop = 0;
  }

  name({ benchmark, problem, sample }) {
    return visible(`${benchmark} · ${problem}${sample ? ` · sample ${sample + 1}` : ""}`);
  }

  line(result) {
    const facts = [this.several && result.run, result.arm, `${number(result.tokens)} tokens`].filter(Boolean);
    const title = element("span", "title", element("b", "", this.name(result)), ...this.badges(result));
    return button("line", () => this.choose(result), title, element("small", "", visible(facts.join(" · "))));
  }

  badges({ outcomes, score }) {
    // A result with a score shows that in place of its first outcome, which says only whether the score is the top.
    if (score !== null) return [scoreBadge(score), ...outcomes.slice(1).map((name) => badge(name))];
    const flipped = outcomes.includes("fixed") || outcomes.includes("broke");
    return outcomes.filter((name) => !flipped || !["right", "wrong"].includes(name)).map((name) => badge(name));
  }

  async choose(result) {
    // A sandboxed preview, such as MLflow's, has an opaque origin and may not touch the history.
    if (location.protocol === "file:" || origin !== "null") history.replaceState(null, "", this.address(result));
    await this.open(result);
    const top = byId("detail").getBoundingClientRect().top;
    if (top < 0 || top > innerHeight * 0.7) byId("detail").scrollIntoView();
  }

  async open(result) {
    this.current = result;
    for (const [listed, line] of this.lines) line.setAttribute("aria-current", listed === result);
    if (!result) return byId("detail").replaceChildren();
    const packed = byId(`sample-${result.payload}`);
    const payload = packed && (await unpack(packed));
    if (this.current !== result) return;
    const tabs = result.siblings.map((other) => {
      const tab = button("tab", () => this.choose(other), visible(other.arm), this.badges(other)[0]);
      tab.setAttribute("aria-current", other === result);
      return tab;
    });
    const missing = "This transcript did not fit in the file. A larger rrs report --max-mb includes it.";
    byId("detail").replaceChildren(
      element("h4", "", this.name(result), this.several && element("small", "", visible(result.run))),
      element("div", "tabs", ...tabs),
      ...(payload ? transcriptNodes(payload, result.place, byId("raw").checked) : [element("p", "warning", missing)]),
    );
  }
}

addEventListener("DOMContentLoaded", async () => new Browser(await unpack(byId("index"))));
