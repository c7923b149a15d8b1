// Names come from nodes and clouds, so they reach the page only as text nodes and plain attributes.

export const byID = (id) => document.getElementById(id);

// visible spells out the characters that would hide or reorder the text around them.
export function visible(text) {
  return String(text).replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => "\\u" + c.codePointAt(0).toString(16).padStart(4, "0"));
}

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    made.setAttribute(name, name.startsWith("data-") ? value : visible(value));
  }
  made.append(...children.filter(Boolean).map((child) => (child instanceof Node ? child : visible(child))));
  return made;
}

// fill changes only what differs, so that a refresh disturbs neither the focus, a selection nor a screen reader.
// A child with a data-key stays the same element wherever it moves. The others are paired in their order.
export function fill(parent, children) {
  const keyOf = (node) => node.dataset?.key ?? node.nodeName;
  const spare = new Map();
  for (const old of [...parent.childNodes].reverse()) {
    spare.set(keyOf(old), [...(spare.get(keyOf(old)) ?? []), old]);
  }
  const kept = children.map((child) => {
    const old = spare.get(keyOf(child))?.pop();
    return old ? update(old, child) : child;
  });
  [...spare.values()].flat().forEach((old) => old.remove());
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) {
      next = next.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}

function update(old, wanted) {
  if (old.isEqualNode(wanted)) {
    return old;
  }
  if (old instanceof Text) {
    setText(old, wanted.data);
    return old;
  }
  for (const name of old.getAttributeNames().filter((name) => !wanted.hasAttribute(name))) {
    old.removeAttribute(name);
  }
  for (const { name, value } of [...wanted.attributes].filter(({ name, value }) => old.getAttribute(name) !== value)) {
    old.setAttribute(name, value);
  }
  fill(old, [...wanted.childNodes]);
  return old;
}

// setText leaves the text in which a selection starts or ends as it is, since a change would move that end.
// The page's bar cannot wait for that, and uses say.
export function setText(node, text) {
  const selection = getSelection();
  const holdsEnd = !selection.isCollapsed && [selection.anchorNode, selection.focusNode].includes(node);
  if (!holdsEnd && node.data !== text) {
    node.data = text;
  }
}

export function say(id, text) {
  if (byID(id).textContent !== visible(text)) {
    byID(id).textContent = visible(text);
  }
}

// holdingStill runs a change, and then scrolls so that an element which was on the screen is where it was.
export function holdingStill(anchor, change) {
  const before = anchor.getBoundingClientRect();
  const wasInSight = before.top < innerHeight && before.bottom > 0;
  change();
  if (wasInSight) {
    scrollBy(0, anchor.getBoundingClientRect().top - before.top);
  }
}
