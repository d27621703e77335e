// The random key under which the server keeps this browser's inputs and results.
function visitorKey() {
  if (!window.savedVisitorKey) {
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    window.savedVisitorKey = Array.from(bytes, (x) => x.toString(16).padStart(2, "0")).join("");
    try {
      window.savedVisitorKey = localStorage.removeVisitor ??= window.savedVisitorKey;
    } catch {
      // Where storage is blocked, the key lasts as long as the page.
    }
  }
  return window.savedVisitorKey;
}
