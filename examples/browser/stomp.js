// A minimal STOMP 1.2 client for this page. It relies on Mooring sending each frame as one WebSocket message.

/** @typedef {{command: string, headers: Map<string, string>, body: string}} Frame */

const HEARTBEAT_MS = 10_000;
const PLAIN = "\\\n\r:", ESCAPED = "\\nrc";

/** @param {string} text */
const escaped = text => text.replace(/[\\\n\r:]/g, c => "\\" + ESCAPED[PLAIN.indexOf(c)]);

/** @param {string} text */
const unescaped = text => text.replace(/\\(.)/g, (_, c) => PLAIN[ESCAPED.indexOf(c)] ?? c);

/**
 * @param {string} text
 * @returns {Frame}
 */
function parse(text) {
  const blank = text.indexOf("\n\n");
  const [command = "", ...lines] = text.slice(0, blank).split("\n");
  const headers = new Map();
  for (const line of lines.reverse()) { // if a header is repeated, its first value counts
    const colon = line.indexOf(":");
    headers.set(unescaped(line.slice(0, colon)), unescaped(line.slice(colon + 1)));
  }
  return { command, headers, body: text.slice(blank + 2, -1) };
}

export class Client {
  /**
   * @param {string} address such as wss://localhost:61613
   * @param {string} token
   * @param {(frame: Frame) => void} onFrame
   * @param {() => void} onClose
   */
  constructor(address, token, onFrame, onClose) {
    this.socket = new WebSocket(address, "v12.stomp");
    this.socket.binaryType = "arraybuffer";
    // The client receives heart-beats but promises none, because browsers slow down the timers of hidden tabs.
    this.socket.onopen = () => this.send("CONNECT", { "accept-version": "1.2", passcode: token, "heart-beat": `0,${HEARTBEAT_MS}` });
    this.socket.onclose = onClose;
    this.socket.onmessage = ({ data }) => {
      if (data !== "\n") onFrame(parse(typeof data === "string" ? data : new TextDecoder().decode(data)));
    };
  }

  /**
   * @param {string} command
   * @param {Record<string, string>} headers
   * @param {string} body
   */
  send(command, headers, body = "") {
    const sized = body ? { ...headers, "content-length": String(new Blob([body]).size) } : headers;
    const lines = Object.entries(sized).map(([name, value]) => `${escaped(name)}:${escaped(value)}\n`);
    this.socket.send(`${command}\n${lines.join("")}\n${body}\0`);
  }

  close() {
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }
}
