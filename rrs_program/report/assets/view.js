// What the reader sees of the transcripts: one object, which lives in the page's address.

const FILTERS = {
  model: { id: "filter-run", title: "Model", of: (result) => [result.run] },
  in: { id: "filter-benchmark", title: "Benchmark", of: (result) => [result.benchmark] },
  method: { id: "filter-arm", title: "Method", of: (result) => [result.arm] },
  outcome: {
    id: "filter-outcome",
    title: "Outcome",
    of: ({ outcomes }) => (outcomes.includes("error") ? outcomes : [...outcomes, "graded"]),
  },
  draft: {
    id: "filter-draft",
    title: "Draft",
    of: ({ outcomes }) => (outcomes.includes("error") ? [] : [outcomes.includes("cut off") ? "cut off" : "finished"]),
  },
};
const RESULT_KEYS = ["run", "benchmark", "problem", "sample", "arm"];
// A sandboxed preview, such as MLflow's, has an opaque origin and may not touch the history.
const HAS_ADDRESS = location.protocol === "file:" || origin !== "null";

// `at` is the heading that the reader went to. Alone it is an ordinary anchor, which needs no script.
function viewIn(hash) {
  return /^#[^=]+$/.test(hash) ? { at: hash.slice(1) } : Object.fromEntries(new URLSearchParams(hash.slice(1)));
}

function addressOf(view) {
  const given = Object.entries(view).filter(([, value]) => value !== undefined && value !== "");
  return `#${view.at && given.length === 1 ? view.at : new URLSearchParams(given)}`;
}

// The view with this transcript open, or with none named.
function showing(view, result, several) {
  const named = RESULT_KEYS.map((key) => [key, result && (several || key !== "run") ? `${result[key]}` : undefined]);
  return { ...view, at: undefined, ...Object.fromEntries(named) };
}

const namesResult = (view) => view.problem !== undefined;
const isNamed = (view, result) => RESULT_KEYS.every((key) => view[key] === undefined || `${result[key]}` === view[key]);
