import { Client } from "./stomp.js";

const MAX_LINES = 200;
const REPLIES = "/temp-queue/replies";

/** @param {string} id */
const element = id => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @type {Client | undefined} */
let client;

/**
 * @param {string} status
 * @param {boolean} connected
 */
function show(status, connected) {
  element("status").textContent = status;
  element("question").disabled = !connected;
}

/** @param {import("./stomp.js").Frame} frame */
function onFrame({ command, headers, body }) {
  switch (command) {
    case "CONNECTED":
      client?.send("SUBSCRIBE", { id: "replies", destination: REPLIES });
      client?.send("SUBSCRIBE", {
        id: "feed",
        destination: element("feed").value.trim(),
        selector: element("selector").value,
        receipt: "feed",
      });
      break;
    case "RECEIPT":
      show("Connected.", true);
      break;
    case "ERROR":
      client?.close();
      show(body, false);
      break;
    case "MESSAGE": {
      // A message is untrusted, so it goes into the page as text, never as HTML.
      const text = `${headers.get("mooring.error") ?? headers.get("JMSXUserID")}: ${body}`;
      if (headers.get("subscription") === "replies") {
        element("answer").textContent = text;
      } else {
        element("messages").prepend(Object.assign(document.createElement("li"), { textContent: text }));
        element("messages").children[MAX_LINES]?.remove();
      }
    }
  }
}

element("connect").onsubmit = event => {
  event.preventDefault();
  client?.close();
  show("Connecting…", false);
  client = new Client(element("address").value.trim(), element("token").value.trim(), onFrame, () =>
    show("Not connected. Check the address, and that this browser trusts the server's certificate.", false));
};

element("ask").onsubmit = event => {
  event.preventDefault();
  const destination = "/agent/" + element("agent").value.trim();
  client?.send("SEND", { destination, "mooring.call": "request", "reply-to": REPLIES }, element("text").value);
};
