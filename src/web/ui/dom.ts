// Text only ever enters the page as text nodes, so no key or name can become markup.

export type Child = Node | string | false;

export function byId<Found extends HTMLElement>(id: string): Found {
  return document.getElementById(id) as Found;
}

// h("td.number", "3")
export function h(selector: string, ...children: Child[]): HTMLElement {
  const [tag = "div", ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  element.append(...children.filter((child): child is Node | string => child !== false));
  return element;
}

export function styled(element: HTMLElement, variables: Record<string, string>): HTMLElement {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
  return element;
}

export function table(head: HTMLElement[], rows: HTMLElement[][]): HTMLElement {
  return h("table", head.length > 0 && h("tr", ...head), ...rows.map((cells) => h("tr", ...cells)));
}

// Changes only what differs, so that a refresh keeps clicks, selections and transitions.
export function show(parent: Node, ...children: Node[]): void {
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (old === undefined) parent.appendChild(child);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof HTMLElement && child instanceof HTMLElement && isReusable(old, child)) {
      old.className = child.className;
      old.title = child.title;
      old.style.cssText = child.style.cssText;
      show(old, ...child.childNodes);
    } else parent.replaceChild(child, old);
  });
  while (parent.childNodes.length > children.length) parent.lastChild?.remove();
}

// A button under the pointer must never turn into another one.
function isReusable(old: HTMLElement, fresh: HTMLElement): boolean {
  return old.tagName === fresh.tagName && old.dataset.post === fresh.dataset.post;
}
