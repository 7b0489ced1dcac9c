// @ts-check
// What forms need in the page: asking first, and being sent once. The server
// answers a repeat safely; this spares it the work, and shows that a form is on
// its way. It uses the helpers of perch.js.
"use strict";

// The second click of a double click can land on the page that the first one
// led to, where another button may be in the same place.
on("click", "form:is([method=post], [method=dialog]) button:not([type=button])", (_, event) => {
  if (event.detail > 1) event.preventDefault();
});

/** A person who stops a page from loading can send its form again after this long. */
const BUSY_MS = 3000;

on("submit", "form[method=post]", (form, event) => {
  if (event.defaultPrevented) return; // htmx sends it
  if (form.ariaBusy) return event.preventDefault();
  if (form.dataset.confirm && !confirmed.delete(form)) {
    event.preventDefault();
    return askFirst(form, event.submitter);
  }
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), BUSY_MS);
});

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
