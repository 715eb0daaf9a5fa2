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

// It lasts while one sample is open, so it outlives a visit to a method that lacks its card.
class Place {
  constructor(root) {
    [this.root, this.open] = [root, new Map()];
  }

  remember() {
    for (const [key, node] of foldsIn(this.root)) this.open.set(key, node.open);
    if (Math.abs(scrollY - this.landed) < 2) return; // The reader has not moved since `restore`.
    const [title, card] = [...cardsIn(this.root)].find(([, node]) => node.getBoundingClientRect().bottom > 100) ?? [];
    [this.title, this.top, this.scrolled] = [title, card?.getBoundingClientRect().top, scrollY];
  }

  restore() {
    for (const [key, node] of foldsIn(this.root)) if (this.open.get(key)) node.unfold();
    const card = cardsIn(this.root).get(this.title);
    const { top, bottom } = this.root.getBoundingClientRect();
    if (!(this.top < 100)) scrollTo(0, this.scrolled);
    else if (card && this.top + card.offsetHeight > 100) scrollBy(0, card.getBoundingClientRect().top - this.top);
    else if (card) scrollBy(0, card.getBoundingClientRect().top - 100); // It is too short here: its start.
    else scrollBy(0, Math.max(top, bottom - innerHeight)); // No such card here: the transcript's end.
    this.landed = scrollY;
  }
}
