// The reader's place in a transcript, to be found again in another method's: what is unfolded, and what is in view.

function keyed(root, selector, name) {
  const seen = new Map();
  return new Map(
    [...root.querySelectorAll(selector)].map((node) => {
      const key = name(node);
      seen.set(key, (seen.get(key) ?? 0) + 1);
      return [`${key} ${seen.get(key)}`, node];
    }),
  );
}

const cardTitle = (node) => node.closest(".card")?.querySelector("h5").textContent;
const cardsIn = (root) => keyed(root, ".card", cardTitle);
const foldsIn = (root) => keyed(root, "details", (node) => `${cardTitle(node)} ${node.className}`);

// Gives the function that goes back there.
function rememberPlace(root) {
  const open = [...foldsIn(root)].filter(([, node]) => node.open).map(([key]) => key);
  const [title, card] = [...cardsIn(root)].find(([, node]) => node.getBoundingClientRect().bottom > 100) ?? [];
  const [top, scrolled] = [card?.getBoundingClientRect().top, scrollY];
  return () => {
    const folds = foldsIn(root);
    for (const key of open) folds.get(key)?.unfold();
    const again = top < 100 && cardsIn(root).get(title);
    if (again) scrollBy(0, again.getBoundingClientRect().top - top);
    else scrollTo(0, scrolled);
  };
}
