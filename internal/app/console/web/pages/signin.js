import { sentence, session } from "../api.js";
import { h, update } from "../dom.js";
import { notice } from "../parts.js";

/**
 * @param {string} why
 * @param {() => void} done
 */
export function signIn(why, done) {
  const trouble = notice();
  const field = h("input", { id: "token", type: "password", required: true, autocomplete: "off", placeholder: "mooring1.…" });
  update(trouble, why);
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    // A header can hold nothing else, and a token needs nothing else.
    const token = field.value.replace(/[^!-~]/g, "");
    session.begin({ token }).then(done, (error) => update(trouble, sentence(error)));
  };
  return h("main", { class: "gate" },
    h("form", { class: "card", submit },
      h("img", { src: "logo.svg", alt: "" }),
      h("h1", {}, "Sign in to Mooring"),
      h("p", {}, "Open the link that ", h("code", {}, "mooring console"), " prints, or paste an admin token."),
      !isSecureContext && h("p", { class: "notice warn" }, "This connection is not encrypted, so others on the network could read the token. Set console.https."),
      trouble,
      h("label", { for: "token" }, "Admin token"),
      field,
      h("button", { class: "primary" }, "Sign in"),
      h("small", {}, "Make one with ", h("code", {}, "mooring token NAME --admin"))));
}
