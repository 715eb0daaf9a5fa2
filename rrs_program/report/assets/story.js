// Why an answer won: each attempt in its order, with what the checks found in it.

const HELD_KINDS = { held: "right", broken: "wrong", "not checked": "unchecked" };
const LONG_ANSWER = 600;

function reasonNode(why, confidence) {
  const said = why ? `${why[0].toUpperCase()}${why.slice(1)}.` : "";
  const sure = confidence === null ? "" : ` Its confidence in this answer: ${percent(confidence)}.`;
  return element("p", "why", visible(said + sure));
}

// Never 100% or 0% by rounding.
function percent(share) {
  if (share > 0.995 && share < 1) return "over 99%";
  return share > 0 && share < 0.005 ? "under 1%" : `${Math.round(100 * share)}%`;
}

function findingNode([name, held, feedback]) {
  const said = held === "broken" && feedback ? `${name}: ${feedback}` : name;
  return element("li", "", badge(held, HELD_KINDS[held]), " ", visible(said));
}

function attemptText({ answer, same, changes }) {
  if (answer === null) return element("span", "note", "No answer.");
  if (same) return element("span", "note", "The draft's answer.");
  if (changes.length) {
    const pieces = changes.map(([kind, text]) => (kind === "kept" ? visible(text) : element(kind, "", visible(text))));
    return element("pre", "verbatim changes", ...pieces);
  }
  return answer.length > LONG_ANSWER ? folded("attempt", "Show its answer", () => [verbatim(answer)]) : verbatim(answer);
}

function attemptNode(attempt) {
  const marks = [
    attempt.won && badge("chosen", "fixed"),
    attempt.sound !== null && badge(attempt.sound ? "the critique found nothing" : "the critique found a fault", "score"),
    attempt.changes.length > 0 && element("small", "", "as a change to the draft"),
  ];
  const checks = attempt.checks.length > 0 && element("ul", "checks", ...attempt.checks.map(findingNode));
  return element("li", "", element("header", "", element("b", "", attempt.title), ...marks), attemptText(attempt), checks);
}

function storyNode({ module, why, confidence, attempts }) {
  const title = module ? `Why this answer, in ${visible(module)}` : "Why this answer";
  const list = attempts.length > 0 && element("ol", "attempts", ...attempts.map(attemptNode));
  return element("section", "story", element("h6", "", title), reasonNode(why, confidence), list);
}

// A result that went no further than its draft has no attempts, and nor has one of an older run.
function storyNodes({ stories, stopped, confidence }) {
  if (stories.length) return stories.map(storyNode);
  return stopped || confidence !== null ? [storyNode({ why: stopped, confidence, attempts: [] })] : [];
}
