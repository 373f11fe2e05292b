import { post, sentence } from "../api.js";
import { confirm } from "../dialog.js";
import { fill, h, update } from "../dom.js";
import { card, choice, field, heading, notice, toast } from "../parts.js";
import { REVOKING } from "../selection.js";

/**
 * The kinds of credential, each with the optional fields that it takes, and the options that it implies.
 * @type {Record<string, {title: string, about: string, takes: string[], implies?: object}>}
 */
const credentials = {
  terminal: { title: "Terminal", about: "For one device or program. Its name is registered too.", takes: ["send", "receive"] },
  service: { title: "Service", about: "For many processes that share one name.", takes: ["send", "receive"], implies: { shared: true } },
  password: {
    title: "Terminal, with a password", takes: ["send", "receive"],
    about: "A short password for MQTT, STOMP or OpenWire. If the name has one already, all its earlier credentials are revoked.",
  },
  enrolment: {
    title: "Enrolment", takes: ["enrol", "enrol_limit", "send", "receive"],
    about: "For a factory image. Each terminal trades it for a token of its own, with these grants.",
  },
  bridge: {
    title: "Bridge", takes: ["send", "receive"], implies: { bridge: true },
    about: "For a program that reports the positions of another server's trackers. Their names are its own, a slash, and an id.",
  },
  viewer: { title: "Viewer", about: "Reads the fleet, its history and its queues.", takes: ["scope"], implies: { role: "viewer" } },
  operator: { title: "Operator", about: "Reads, sends commands and edits labels.", takes: ["scope"], implies: { role: "operator" } },
  admin: { title: "Admin", about: "Does everything, to the whole fleet.", takes: [], implies: { admin: true } },
};

/** @type {[string, string][]} */
const lifetimes = [["24h", "1 day"], ["720h", "30 days"], ["8760h", "1 year"], ["", "For ever"]];

/**
 * @param {string} name
 * @param {string} secret
 */
function issued(name, secret) {
  const copy = () => navigator.clipboard.writeText(secret).then(() => toast("Copied."), (error) => toast(sentence(error)));
  return [
    h("p", { class: "notice good" }, `Issued for ${name}. Copy it now: it is shown only once.`),
    h("pre", { class: "secret" }, secret),
    isSecureContext && h("button", { type: "button", click: copy }, "Copy"),
  ];
}

function issueForm() {
  const name = field({ name: "name", required: true, maxlength: 128 });
  const kind = choice("Kind", Object.entries(credentials).map(([key, { title }]) => [key, title]), "terminal", showFields);
  const ttl = choice("Valid for", lifetimes, "", () => {});
  /** @type {(title: string, input: HTMLInputElement, hint: string) => {input: HTMLInputElement, label: HTMLElement}} */
  const labelled = (title, input, hint) => ({ input, label: h("label", { class: "whole" }, title, input, h("small", {}, hint)) });
  const optional = [
    labelled("Scope", field({ name: "scope", placeholder: "Such as acme/*" }), "Patterns of names, with spaces between them. Empty means the whole fleet."),
    labelled("Names that it may enrol", field({ name: "enrol", required: true, placeholder: "Such as acme/*" }), "Patterns, with spaces between them."),
    labelled("Most terminals", field({ name: "enrol_limit", type: "number", min: 1 }), "Empty means no limit."),
    labelled("May send to", field({ name: "send", placeholder: "Such as topic:{name}/* queue:reports" }), "Patterns, with spaces between them. Empty means all."),
    labelled("May read", field({ name: "receive", placeholder: "Such as topic:{name}/desired" }), "Queues and topics. {name} is the holder's name. Empty means all."),
  ];
  const [about, errorNotice, outcome] = [h("small", { class: "whole" }), notice(), h("output", { class: "whole" })];
  const issue = h("button", { class: "primary" }, "Issue");

  function showFields() {
    update(about, credentials[kind.value].about);
    for (const { input, label } of optional) {
      label.hidden = !credentials[kind.value].takes.includes(input.name);
      input.disabled = label.hidden;
    }
  }

  /** @param {Event} event */
  async function submit(event) {
    event.preventDefault();
    const given = optional.filter(({ input }) => !input.disabled && input.value).map(({ input }) =>
      [input.name, input.type === "number" ? input.valueAsNumber : input.value.trim().split(/\s+/)]);
    const options = { name: name.value.trim(), ttl: ttl.value, ...credentials[kind.value].implies, ...Object.fromEntries(given) };
    fill(outcome);
    update(errorNotice);
    issue.disabled = true;
    try {
      const secret = kind.value === "password" ? (await post("password", options)).password : (await post("token", options)).token;
      fill(outcome, ...issued(options.name, secret));
    } catch (error) {
      update(errorNotice, sentence(error));
    }
    issue.disabled = false;
  }

  showFields();
  return h("form", { class: "fields", id: "issue", submit },
    h("label", { class: "whole" }, "Name", name), h("label", {}, "Kind", kind), h("label", {}, "Valid for", ttl), about,
    ...optional.map(({ label }) => label), h("div", { class: "actions whole" }, issue), errorNotice, outcome);
}

function revokeForm() {
  const nameField = field({ name: "name", required: true, maxlength: 128 });
  /** @param {Event} event */
  function submit(event) {
    event.preventDefault();
    const name = nameField.value.trim();
    confirm({ title: `Revoke ${name}?`, text: REVOKING, verb: "Revoke", danger: true }, async () => {
      await post("revoke", { name });
      nameField.value = "";
      return `Revoked ${name}.`;
    });
  }
  return h("form", { class: "fields", id: "revoke", submit },
    h("label", { class: "whole" }, "Name", nameField,
      h("small", {}, "Of a person, a service, an enrolment token or a terminal. All that it has been issued so far stops working.")),
    h("div", { class: "actions whole" }, h("button", { class: "danger" }, "Revoke")));
}

/** @type {import("../types").Page} */
export function tokens() {
  return h("div", {},
    heading("Tokens", "Credentials for terminals, services and people."),
    h("div", { class: "halves uneven" }, card("Issue", issueForm()), card("Revoke", revokeForm())));
}
