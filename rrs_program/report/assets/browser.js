// The list of results and its filters. Only the index is unpacked at the start, and only one page of it is drawn.

const PAGE = 50;
const SEEN = "seen";
const byId = (id) => document.getElementById(id);

async function unpack(node) {
  const text = atob(node.textContent);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function readResults({ runs, samples }) {
  return samples.flatMap(([run, benchmark, problem, sample, lines, texts], payload) => {
    const siblings = [];
    const name = visible(`${benchmark} · ${problem}${sample ? ` · sample ${sample + 1}` : ""}`);
    const shared = { run: runs[run], benchmark, problem, sample, name, payload, siblings };
    for (const [arm, outcomes, tokens, answer, score] of lines) {
      const place = siblings.length;
      siblings.push({ ...shared, place, texts: texts[place] ?? [], arm, outcomes, tokens, answer, score });
    }
    return siblings;
  });
}

function button(className, action, ...children) {
  const node = element("button", className, ...children);
  node.addEventListener("click", action);
  return node;
}

// Scrolls its parent just enough to show it. Unlike scrollIntoView, this leaves the page where it is.
function reveal(node) {
  const [inner, outer] = [node, node.parentNode].map((each) => each.getBoundingClientRect());
  const by = (start, end) => Math.min(inner[start] - outer[start], Math.max(0, Math.ceil(inner[end] - outer[end])));
  node.parentNode.scrollBy(by("left", "right"), by("top", "bottom"));
}

function jumpTo(node) {
  node.tabIndex = -1;
  node.focus({ preventScroll: true });
  node.scrollIntoView();
}

const sameSample = (a, b) => ["benchmark", "problem", "sample"].every((key) => a[key] === b[key]);

class Browser {
  constructor(index) {
    [this.results, this.texts, this.several] = [readResults(index), index.texts, index.runs.length > 1];
    const listed = { outcome: [...index.outcomes, "graded"], draft: ["finished", "cut off"] };
    this.choices = {};
    for (const [key, { id, of }] of Object.entries(FILTERS)) {
      const values = (this.choices[key] = listed[key] ?? [...new Set(this.results.flatMap(of))]);
      byId(id).append(new Option("All"), ...values.map((value) => new Option(visible(value))));
      byId(id).addEventListener("change", () => this.refilter({ [key]: values[byId(id).selectedIndex - 1] }));
    }
    byId("filter-text").addEventListener("input", ({ target }) => this.refilter({ q: target.value }, "typing"));
    byId("raw").addEventListener("change", ({ target }) => this.go({ ...this.view, raw: target.checked ? "1" : "" }));
    byId("previous").addEventListener("click", ({ target }) => this.turn(-1, target));
    byId("next").addEventListener("click", ({ target }) => this.turn(1, target));
    byId("list").addEventListener("keydown", (event) => this.step(event));
    for (const link of document.querySelectorAll("nav a, a.count")) {
      link.addEventListener("click", (event) => {
        if (event.ctrlKey || event.metaKey) return;
        event.preventDefault();
        this.follow(viewIn(link.getAttribute("href")));
      });
    }
    // An entry that this page has made has a state, and the browser keeps its place. A pasted link has none.
    addEventListener("hashchange", () => {
      this.streak = undefined;
      if (history.state) this.show(viewIn(location.hash));
      else this.arrive();
    });
    // On a return to the page, browsers put back what the boxes held, whatever the address says.
    addEventListener("pageshow", () => setTimeout(() => this.setControls()));
    this.arrive();
  }

  async arrive() {
    const view = viewIn(location.hash);
    await this.show(view);
    if (HAS_ADDRESS) history.replaceState(SEEN, "");
    if (Object.keys(view).length) byId(view.at ?? (namesResult(view) ? "detail" : "transcripts"))?.scrollIntoView();
  }

  // Every change goes through here, so the address always names what is shown.
  go(view, streak) {
    const shown = this.show(view);
    const page = this.page === this.pageOf(this.current) ? undefined : this.page + 1;
    this.record({ ...(this.current ? showing(view, this.current, this.several) : view), page }, streak);
    return shown;
  }

  // Changes of one `streak`, such as the letters of a search, are one step back together.
  record(view, streak) {
    this.view = view;
    const address = addressOf(view);
    if (!HAS_ADDRESS || address === location.hash) return;
    history[streak && streak === this.streak ? "replaceState" : "pushState"](SEEN, "", address);
    this.streak = streak;
  }

  // A link to a heading adds to the view, and a table's count replaces it.
  follow(target) {
    if (target.at) this.record({ ...this.view, ...target });
    else this.go(target);
    jumpTo(byId(target.at ?? "transcripts"));
    if (!target.at) this.focusList();
  }

  refilter(changes, streak) {
    this.go(showing({ ...this.view, ...changes, page: undefined }, null), streak);
  }

  turn(by, control) {
    this.go({ ...this.view, page: this.page + 1 + by });
    if (control.disabled) this.focusList();
  }

  async choose(result, streak) {
    const stays = this.current && sameSample(this.current, result);
    // A tab may lead to a result that the filters hide. Then the list stays where it is.
    const page = this.matches.includes(result) ? undefined : this.page + 1;
    await this.go(showing({ ...this.view, page }, result, this.several), streak);
    const top = byId("detail").getBoundingClientRect().top;
    if ((top < 0 && !stays) || (top > innerHeight * 0.7 && !streak)) byId("detail").scrollIntoView();
  }

  show(view) {
    const listing = JSON.stringify([...Object.keys(FILTERS), "q"].map((key) => view[key] || null));
    this.view = view;
    this.setControls();
    const relisted = listing !== this.listing;
    if (relisted) this.list(listing);
    this.current = namesResult(view) ? this.results.find((each) => isNamed(view, each)) : this.matches[0];
    const asked = parseInt(view.page) - 1;
    const page = asked >= 0 ? Math.min(asked, this.pageOf(this.matches.at(-1))) : this.pageOf(this.current);
    if (relisted || page !== this.page) this.turnTo(page);
    this.mark();
    return this.open(this.current);
  }

  pageOf(result) {
    return Math.max(0, Math.floor(this.matches.indexOf(result) / PAGE));
  }

  setControls() {
    for (const [key, { id }] of Object.entries(FILTERS)) {
      const place = this.choices[key].indexOf(this.view[key]);
      byId(id).selectedIndex = this.view[key] === undefined ? 0 : place < 0 ? -1 : place + 1;
    }
    if (byId("filter-text").value !== (this.view.q ?? "")) byId("filter-text").value = this.view.q ?? "";
    byId("raw").checked = Boolean(this.view.raw);
  }

  list(listing) {
    const { matches, hidden } = find(this.results, this.texts, this.view);
    [this.listing, this.matches] = [listing, matches];
    const names = [...hidden.by].map((key) => FILTERS[key].title).join(" and ");
    const clear = () => {
      this.refilter(Object.fromEntries([...hidden.by].map((key) => [key, undefined])));
      this.focusList();
    };
    const said = `${number(hidden.count)} more ${hidden.count > 1 ? "hits are" : "hit is"} hidden by ${names}. `;
    byId("hidden-hits").replaceChildren(...(hidden.count ? [said, button("quiet", clear, "Show all")] : []));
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

  // The list is one stop for the Tab key, and the transcript the next.
  mark() {
    const stop = this.lines.get(this.current) ?? byId("list").firstChild;
    for (const [listed, line] of this.lines) {
      line.setAttribute("aria-current", listed === this.current);
      line.tabIndex = line === stop ? 0 : -1;
    }
    if (this.lines.has(this.current)) reveal(stop);
  }

  focusList() {
    byId("list").querySelector("[tabindex='0']")?.focus({ preventScroll: true });
  }

  step(event) {
    const at = this.page * PAGE + [...this.lines.values()].indexOf(event.target);
    const result = this.matches[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: this.matches.length - 1 }[event.key]];
    if (!result) return;
    event.preventDefault();
    this.choose(result, "list");
    this.lines.get(result).focus();
  }

  line(result) {
    const facts = [this.several && result.run, result.arm, `${number(result.tokens)} tokens`].filter(Boolean);
    const title = element("span", "title", element("b", "", result.name), ...this.badges(result));
    return button("line", () => this.choose(result), title, element("small", "", visible(facts.join(" · "))));
  }

  badges({ outcomes, score }) {
    // A result with a score shows that in place of its first outcome, which says only whether the score is the top.
    if (score !== null) return [scoreBadge(score), ...outcomes.slice(1).map((name) => badge(name))];
    const flipped = outcomes.includes("fixed") || outcomes.includes("broke");
    return outcomes.filter((name) => !flipped || !["right", "wrong"].includes(name)).map((name) => badge(name));
  }

  tabs(result) {
    const tab = (className, other, name) => {
      const node = button(className, () => this.choose(other), visible(name), this.badges(other)[0]);
      node.setAttribute("aria-current", other === result);
      return node;
    };
    // In another run, the same method if it has that, and else its first.
    const elsewhere = new Map();
    for (const other of this.several ? this.results : []) {
      if (other.run === result.run || !sameSample(other, result)) continue;
      if (other.arm === result.arm || !elsewhere.has(other.run)) elsewhere.set(other.run, other);
    }
    const node = element("div", "strip", ...result.siblings.map((other) => tab("tab", other, other.arm)));
    const others = [...elsewhere.values()].map((other) => tab("other-run", other, `Open in ${other.run}`));
    node.addEventListener("keydown", ({ key, target }) => {
      const other = result.siblings[result.place + { ArrowLeft: -1, ArrowRight: 1 }[key]];
      if (other && target.matches(".tab")) this.choose(other, "tabs");
    });
    // All of it stays in view, so that a scrolled transcript still says whose it is.
    return element(
      "div",
      "tabs",
      element("h4", "", result.name, this.several && element("small", "", visible(result.run))),
      node,
      HAS_ADDRESS && this.copyButton(result),
      others.length > 0 && element("div", "other-runs", ...others),
    );
  }

  copyButton(result) {
    const node = button("quiet copy", async () => {
      const link = new URL(addressOf(showing(this.view, result, this.several)), location.href).href;
      try {
        await navigator.clipboard.writeText(link);
        node.textContent = "Copied";
        setTimeout(() => (node.textContent = "Copy link"), 2000);
      } catch {
        prompt("Copy this link:", link); // A page served over plain HTTP has no clipboard.
      }
    }, "Copy link");
    return node;
  }

  async open(result) {
    const detail = byId("detail");
    if (!result) {
      const { benchmark, problem, arm } = this.view;
      const named = visible([benchmark, problem, arm].filter(Boolean).join(" · "));
      const absent = element("p", "warning", `This link names a transcript that is not in this report: ${named}.`);
      this.drawn = null;
      return detail.replaceChildren(...(namesResult(this.view) ? [absent] : []));
    }
    const packed = byId(`sample-${result.payload}`);
    const payload = packed && (await unpack(packed));
    const [before, raw] = [this.drawn, !!this.view.raw];
    if (this.current !== result || (before?.result === result && before.raw === raw)) return;
    const place = before && sameSample(before.result, result) ? before.place : null;
    place?.remember();
    const hadFocus = detail.contains(document.activeElement);
    const missing = "This transcript did not fit in the file. A larger rrs report --max-mb includes it.";
    detail.replaceChildren(
      this.tabs(result),
      ...(payload ? transcriptNodes(payload, result.place, raw) : [element("p", "warning", missing)]),
    );
    this.drawn = { result, raw, place: place ?? new Place(detail) };
    place?.restore();
    const tab = detail.querySelector(".tab[aria-current=true]");
    reveal(tab);
    if (hadFocus) tab.focus({ preventScroll: true });
  }
}

addEventListener("DOMContentLoaded", async () => new Browser(await unpack(byId("index"))));
