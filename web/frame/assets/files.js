// @ts-check
// Files that are too large for one request or reply go up and come down in
// parts. It uses the helpers of perch.js, and comes before forms.js, which would
// refuse such a form.
"use strict";

/**
 * Makes a request as htmx does, so that a refusal comes as a sentence and not as a page.
 * One that may pass is tried again.
 * @param {string} address
 * @param {RequestInit} [options]
 * @returns {Promise<Response>}
 */
async function fetchPart(address, options) {
  const { xsrf = "", workspace = "" } = document.body.dataset;
  const headers = { "HX-Request": "true", "X-XSRF-Token": xsrf, "X-Perch-Workspace": workspace };
  for (let attempt = 1; ; attempt++) {
    const response = await fetch(address, { ...options, headers }).catch(() => null);
    if (response?.ok) return response;
    if (attempt === 3 || (response && response.status < 500 && response.status !== 429)) {
      if (!response) throw new Error("Perch cannot be reached.");
      throw new Error(new DOMParser().parseFromString(await response.text(), "text/html").body.textContent?.trim());
    }
    await new Promise((resume) => setTimeout(resume, attempt * 1000));
  }
}

/**
 * Runs one transfer at a time for a control, and shows beside it how that goes.
 * @param {HTMLElement} control whose data-status is the id of the place for that
 * @param {(say: (text: string) => void) => Promise<void>} work
 * @returns {Promise<boolean>} whether it was done
 */
async function transfer(control, work) {
  if (control.ariaBusy) return false;
  const status = byId(control.dataset.status ?? "");
  /** @type {(event: Event) => void} */
  const askBeforeLeaving = (event) => event.preventDefault();
  control.ariaBusy = "true";
  status.className = "muted text";
  addEventListener("beforeunload", askBeforeLeaving);
  try {
    await work((text) => (status.textContent = text));
    status.textContent = "";
    return true;
  } catch (failure) {
    status.className = "field-error";
    status.textContent = `${status.textContent} It stopped: ${/** @type {Error} */ (failure).message}`;
    return false;
  } finally {
    removeEventListener("beforeunload", askBeforeLeaving);
    control.ariaBusy = null;
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {File} file
 * @param {(percent: number) => void} report
 */
async function sendInParts(form, file, report) {
  const partBytes = Number(form.dataset.partBytes);
  let upload = { id: "", status: "receiving" };
  for (let part = 0; upload.status === "receiving"; part++) {
    report(Math.floor((100 * part * partBytes) / (file.size || 1)));
    const body = new FormData(form);
    for (const name of ["files", "form_id"]) body.delete(name);
    for (const [name, value] of Object.entries({ upload: upload.id, name: file.name, bytes: file.size, part })) body.set(name, String(value));
    body.set("data", file.slice(part * partBytes, (part + 1) * partBytes));
    upload = await (await fetchPart(form.dataset.parts ?? "", { method: "PUT", body })).json();
  }
}

on("submit", "form[data-parts]", (form, event) => {
  /** @type {File[]} */
  const files = [...form.elements.files.files];
  const total = files.reduce((sum, file) => sum + file.size, 0);
  if (total <= Number(document.body.dataset.maxUpload) && files.length <= Number(form.dataset.maxFiles)) return;
  event.preventDefault();
  transfer(form, async (say) => {
    for (const [i, file] of files.entries()) {
      await sendInParts(form, file, (percent) => say(`Sending ${file.name} (${i + 1} of ${files.length}): ${percent}%.`));
    }
  }).then((done) => done && location.assign(form.dataset.next));
});

on("click", "a[data-parts]", (link, event) => {
  event.preventDefault();
  transfer(link, async (say) => {
    const count = Number(link.dataset.parts);
    const parts = [];
    for (let part = 0; part < count; part++) {
      say(`Downloading: ${Math.floor((100 * part) / count)}%.`);
      parts.push(await (await fetchPart(`${link.href}&part=${part}&sha256=${link.dataset.sha256}`)).blob());
    }
    const href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: link.download }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
});
