// A task's own fields, by name. They may hold SQL, JSON or code, so nothing in them is interpreted.

function fieldValue(text) {
  return text ? verbatim(text) : element("span", "note", "empty");
}

function fieldList(fields) {
  const pairs = fields.flatMap(([name, text]) => [element("dt", "", visible(name)), element("dd", "", fieldValue(text))]);
  return fields.length ? element("dl", "fields", ...pairs) : element("p", "note", "none");
}

function inputsNode({ instructions, inputs, others }) {
  const node = element("section", "card problem", element("h5", "", "Problem"));
  if (instructions) node.append(element("div", "prose", visible(instructions)));
  node.append(fieldList(inputs));
  const left = `Not shown to the model, and left out of this page: ${others.join(", ")}`;
  if (others.length) node.append(element("p", "note others", visible(left)));
  return node;
}

function outputsNode({ gold }, result) {
  const node = element("div", "outputs");
  const add = (title, mark, fields) => node.append(element("section", "", element("h6", "", title, mark), fieldList(fields)));
  if (gold.length) add("Gold", null, gold);
  if (result.initial_correct !== null) add("Draft's outputs", initialBadge(result), result.initial_outputs);
  add("Final outputs", finalBadge(result), result.outputs);
  return node;
}

function feedbackNode(feedback) {
  return element("section", "feedback", element("h6", "", "The metric's feedback"), verbatim(feedback));
}
