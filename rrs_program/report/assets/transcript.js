// One result: its problem, its answers, and a card for each phase.

const ENDINGS = {
  length: "cut off",
  loop: "stopped: repeating itself",
  halted: "halted: it broke a rule",
  aborted: "aborted: no longer needed",
};
const number = (value) => value.toLocaleString("en");

function badge(name, kind = name) {
  return element("span", `badge ${kind.replaceAll(" ", "-")}`, name);
}

function scoreBadge(score) {
  return badge(`score ${score}`, "score");
}

function gradeBadge(correct, score) {
  return score === null ? badge(correct ? "right" : "wrong") : scoreBadge(score);
}

// A result whose metric failed has no grade, for its draft either.
const finalBadge = (result) => result.correct !== null && gradeBadge(result.correct, result.score);
const initialBadge = (result) =>
  !(result.error && result.outputs.length) && gradeBadge(result.initial_correct, result.initial_score);

// Typesetting a long thought takes a moment, so it waits until someone asks to read it.
function folded(className, summary, build) {
  const node = element("details", className, element("summary", "", summary));
  node.unfold = () => {
    if (node.children.length === 1) node.append(...build());
    node.open = true;
  };
  node.addEventListener("toggle", () => node.open && node.unfold());
  return node;
}

function cardNode(card, passages, raw, cautious) {
  const facts = [`${number(card.tokens)} tokens`];
  // As in the table, only the tokens that an earlier phase computed count as reusable.
  const reused = `${number(Math.min(card.cached, card.reusable))} of ${number(card.reusable)} reusable ones cached`;
  facts.push(`prompt of ${number(card.prompt)}` + (card.reusable && card.cached !== null ? `, ${reused}` : ""));
  const ending = ENDINGS[card.finish] ? badge(ENDINGS[card.finish], "cut off") : null;
  const title = card.other_model ? `${card.title}, by ${visible(card.other_model)}` : card.title;
  const heading = element("header", "", element("h5", "", title), ending, element("small", "", facts.join(" · ")));
  const node = element("section", `card ${card.phase}`, heading);
  if (card.about) node.append(element("p", "note about", card.about));
  const cue = passages[card.cue].text;
  const opens = card.phase === "initial" || card.phase === "call";
  if (cue && card.forced) node.append(element("mark", "", visible(cue)));
  else if (cue) node.append(folded("cue", opens ? "Prompt" : "Cue", () => [verbatim(cue)]));

  const partNode = ([kind, place]) => {
    const { text } = passages[place];
    if (kind === "output") return element("div", "printed", element("h6", "", "It printed"), verbatim(text));
    return kind.startsWith("inserted") ? element("mark", "", visible(text)) : passage(passages[place], raw, cautious);
  };
  const stretches = [];
  for (const part of card.parts) {
    const thinking = part[0].endsWith("thought");
    if (stretches.at(-1)?.thinking !== thinking) stretches.push({ thinking, parts: [] });
    stretches.at(-1).parts.push(part);
  }
  for (const { thinking, parts } of stretches) {
    const size = parts.reduce((sum, [, place]) => sum + passages[place].text.length, 0);
    if (thinking) node.append(folded("thinking", `Thinking, ${number(size)} characters`, () => parts.map(partNode)));
    else node.append(element("div", "reply", ...parts.map(partNode)));
  }
  if (!card.parts.length) node.append(element("p", "note", "No text."));
  return node;
}

function answerNode(title, answer, mark, kind, raw, program) {
  let value;
  if (!answer) value = element("span", "note", "none");
  else if (program && !raw) value = folded("program", "Show", () => [passage(program)]);
  else if (answer.includes("\n") || answer.length > 200) value = folded("", "Show", () => [verbatim(answer)]);
  else if (kind === "math" && !raw && /[\\^]/.test(answer)) value = formula(visible(answer), visible(answer), false);
  else value = visible(answer);
  return element("div", "", element("dt", "", title, mark), element("dd", "", value));
}

function answerNodes(problem, result, passages, raw) {
  const answers = element("dl", "answers");
  const programs = new Map(result.programs);
  const add = (title, answer, mark) =>
    answers.append(answerNode(title, answer, mark, problem?.kind, raw, passages[programs.get(answer)]));
  if (problem?.gold) add("Gold", problem.gold, null);
  if (result.initial_correct !== null) add("Draft's answer", result.initial_answer, initialBadge(result));
  add("Final answer", result.answer, finalBadge(result));
  return [
    problem && element("section", "card problem", element("h5", "", "Problem"), passage(passages[problem.text], raw)),
    answers,
  ];
}

function checkNode([name, draft, final, feedback]) {
  return element("li", "", visible(`${name}: ${draft} in the draft, ${final} in the final answer. ${feedback}`));
}

function transcriptNodes({ problem, results, passages }, place, raw) {
  const [result, fields] = [results[place], problem?.fields];
  // The grader's word for a score of 1 is "correct", whatever the scale.
  const grade = (result.score === null || result.grade === "no_answer") && result.grade;
  const remarks = [grade && `Grade: ${grade.replaceAll("_", " ")}`, result.cost && `Cost: ${result.cost}`];
  const storyHasChecks = result.stories.some(({ module }) => !module);
  return [
    ...(fields ? [inputsNode(fields), outputsNode(fields, result)] : answerNodes(problem, result, passages, raw)),
    ...storyNodes(result),
    result.checks.length > 0 && !storyHasChecks && element("ul", "checks", ...result.checks.map(checkNode)),
    result.feedback && feedbackNode(result.feedback),
    result.error && element("p", "warning", visible(result.error)),
    element("p", "note", visible([...remarks, ...result.notes].filter(Boolean).join(" · "))),
    ...result.cards.map((card) => cardNode(card, passages, raw, Boolean(fields))),
  ].filter(Boolean);
}
