// @ts-check
// What forms need in the page: asking first, a limit on size, and being sent once. The server
// answers a repeat safely; this spares it the work, and shows that a form is on
// its way. It uses the helpers of perch.js.
"use strict";

// The second click of a double click can land on the page that the first one
// led to, where another button may be in the same place.
on("click", "form:is([method=post], [method=dialog]) button:not([type=button])", (_, event) => {
  if (event.detail > 1) event.preventDefault();
});
// A link in that place would lead away from the answer, which may hold a secret that is shown once.
on("click", "a[href]", (_, event) => {
  if (event.detail > 1 && document.querySelector("form[aria-busy], body[data-address]")) event.preventDefault();
});

/** A person who stops a page from loading can send its form again after this long. */
const BUSY_MS = 3000;

on("submit", "form[method=post]", (form, event) => {
  if (event.defaultPrevented) return; // htmx sends it
  if (form.ariaBusy) return event.preventDefault();
  if (refuseLarge(form)) return event.preventDefault();
  if (form.dataset.confirm && !confirmed.delete(form)) {
    event.preventDefault();
    return askFirst(form, event.submitter);
  }
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), BUSY_MS);
});

/**
 * Refuses a form that is too large at its largest field. On AWS, API Gateway
 * would answer it in JSON before Perch could.
 * @param {HTMLFormElement} form
 * @returns {boolean} whether it was refused
 */
function refuseLarge(form) {
  const limit = Number(document.body.dataset.maxUpload);
  /** @type {(field: any) => number} */
  const sizeOf = (field) =>
    field.files ? [...field.files].reduce((sum, file) => sum + file.size, 0) : encodeURIComponent(field.value.toWellFormed()).length;
  const fields = [...form.querySelectorAll("input[type=file], textarea")].map((field) => ({ field, size: sizeOf(field) }));
  const total = fields.reduce((sum, { size }) => sum + size, 0);
  if (total <= limit) return false;
  const { field } = fields.reduce((a, b) => (b.size > a.size ? b : a));
  const problem = byId("field-error") ?? Object.assign(document.createElement("span"), { id: "field-error", className: "field-error" });
  const mebibytes = Math.ceil((10 * total) / 2 ** 20) / 10;
  problem.role = "alert";
  problem.textContent = `Nothing was sent: this is ${mebibytes} MiB, and the limit is ${limit / 2 ** 20} MiB at a time.`;
  field.after(problem);
  field.ariaInvalid = "true";
  field.setAttribute("aria-describedby", problem.id);
  /** @type {HTMLElement} */ (field).focus();
  return true;
}

/** @type {WeakSet<HTMLFormElement>} */
const confirmed = new WeakSet();

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
function askFirst(form, button) {
  const dialog = byId("confirm");
  byId("confirm-text").textContent = form.dataset.confirm;
  byId("confirm-yes").textContent = button?.textContent?.trim() || "Confirm";
  dialog.returnValue = "";
  dialog.onclose = () => {
    if (dialog.returnValue !== "yes") return;
    confirmed.add(form);
    form.requestSubmit(button);
  };
  dialog.showModal();
}

/**
 * Makes the next sending of a form a new submission.
 * @param {Element} form
 */
function renew(form) {
  const id = /** @type {HTMLInputElement | null} */ (form.querySelector("[name=form_id]"));
  if (id) id.value = crypto.getRandomValues(new BigUint64Array(2)).join("-");
  form.ariaBusy = null;
}

// A form that stays in the page after its answer, or that Back brings back as it was.
on("htmx:afterOnLoad", "form", renew);
addEventListener("pageshow", (event) => event.persisted && document.querySelectorAll("form").forEach(renew));

// A choice that brings other fields is kept in the page's address. Back then
// gets a page with those fields, for the browser to fill in as they were left.
on("change", "form[method=post] select[hx-get]", (select) => {
  const address = new URL(location.href);
  address.searchParams.set(select.name, select.value);
  history.replaceState(null, "", address);
});
