import { sentence, session } from "../api.js";
import { h, update } from "../dom.js";
import { notice } from "../parts.js";

/**
 * @param {string} reason
 * @param {() => void} done
 */
export function signIn(reason, done) {
  const errorNotice = notice();
  const field = h("input", { id: "token", type: "password", required: true, autocomplete: "off", placeholder: "mooring1.…" });
  update(errorNotice, reason);
  /** @param {Event} event */
  const submit = (event) => {
    event.preventDefault();
    // Keep only printable ASCII. An HTTP header allows nothing else, and a token contains nothing else.
    const token = field.value.replace(/[^!-~]/g, "");
    session.begin({ token }).then(done, (error) => update(errorNotice, sentence(error)));
  };
  return h("main", { class: "gate" },
    h("form", { class: "card", submit },
      h("img", { src: "logo.svg", alt: "" }),
      h("h1", {}, "Sign in to Mooring"),
      h("p", {}, "Open the link that ", h("code", {}, "mooring console"), " prints, or paste a token."),
      !isSecureContext && h("p", { class: "notice warn" },
        "This connection is not encrypted, so others on the network could read the token. Set console.https."),
      errorNotice,
      h("label", { for: "token" }, "Token"),
      field,
      h("button", { class: "primary" }, "Sign in"),
      h("small", {}, "Make one with ", h("code", {}, "mooring token NAME --admin"), ", or with ", h("code", {}, "--role"))));
}
