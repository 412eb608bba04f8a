/** Downloads Python's files into the browser's cache, so that the first lesson opens sooner. */
const line = /** @type {HTMLElement} */ (document.querySelector("[data-files]"));
/** @type {string[]} */
const addresses = JSON.parse(line.dataset.files ?? "[]");

async function preload() {
  for (const [done, address] of addresses.entries()) {
    line.textContent = `Loading Python: ${done} of ${addresses.length} files`;
    const response = await fetch(address, { priority: "low" });
    if (!response.ok) throw new Error(`${address} is missing`);
    await response.arrayBuffer();
  }
}

if (location.protocol === "file:") line.textContent = "The lessons run only if a web server serves this folder.";
else {
  line.textContent = await preload().then(
    () => "Python is ready.",
    (error) => `Python could not be loaded: ${error.message}.`,
  );
}

export {};
