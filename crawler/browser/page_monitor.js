// Runs in each page before its own scripts. tab.py calls what it leaves in `__titleCrawler`.
(() => {
  const { setTimeout, setInterval, clearTimeout } = window;
  const replaceState = history.replaceState.bind(history);
  const now = performance.now.bind(performance);

  // A page that waits for a timer is not stable, so record when each one is due.
  const timers = new Map();
  const wrapTimer = (set, repeats) => (callback, delay, ...rest) => {
    const recordDueTime = () => timers.set(id, now() + (Number(delay) || 0));
    const id = set(() => {
      repeats ? recordDueTime() : timers.delete(id);
      typeof callback === "function" ? callback.apply(window, rest) : (0, eval)(callback);
    }, delay);
    recordDueTime();
    return id;
  };
  window.setTimeout = wrapTimer(setTimeout, false);
  window.setInterval = wrapTimer(setInterval, true);
  window.clearTimeout = window.clearInterval = (id) => {
    timers.delete(Number(id));
    clearTimeout(id);
  };

  // tab.py could not tell a click on a download link from a redirect.
  window.navigation?.addEventListener("navigate", (event) => {
    if (event.downloadRequest !== null) event.preventDefault();
  });

  // The page as a reader gets it: web components show their shadow trees, and noscript is unseen.
  const inert = document.implementation.createHTMLDocument();
  const flatten = (node) => {
    const copy = inert.importNode(node, false);
    const slotted = node.localName === "slot" ? node.assignedNodes() : [];
    for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) {
      if (child.localName !== "noscript" && child.localName !== "style") {
        copy.appendChild(flatten(child));
      }
    }
    return copy;
  };

  let lastSignature;
  const pollDom = (maxLength) => {
    const page = flatten(document.documentElement ?? inert.documentElement);
    let outline = `${location.href}\n${document.title}`;
    for (const part of page.querySelectorAll("h1, h2, meta[property$=title], meta[name=robots]")) {
      outline += `\n${part.content ?? part.textContent}`;
    }
    let text = 0;
    for (const part of page.querySelectorAll("body")) text += part.textContent.length;
    for (const part of page.querySelectorAll("body script")) text -= part.textContent.length;
    outline = "#".repeat(2 * Math.log2(1 + text)) + outline.slice(0, 10000);

    let due = now() + 1e6;
    timers.forEach((time) => (due = Math.min(due, time)));
    const signature = `${text} ${page.querySelectorAll("*").length} ${outline}`;
    const html = signature === lastSignature ? null : page.outerHTML.slice(0, maxLength);
    lastSignature = signature;
    const timer_seconds = (due - now()) / 1000;
    const is_loading = document.readyState !== "complete";
    return { url: location.href, outline, html, timer_seconds, is_loading };
  };

  const unloadPage = () => {
    timers.forEach((_, id) => clearTimeout(id));
    window.setTimeout = window.setInterval = window.requestAnimationFrame = () => 0;
    // From the same address, going to another hash route would not load the page afresh.
    replaceState(null, "", `${location.origin}/${Math.random()}`);
    return true;
  };

  Object.defineProperty(window, "__titleCrawler", { value: Object.freeze({ pollDom, unloadPage }) });
})();
