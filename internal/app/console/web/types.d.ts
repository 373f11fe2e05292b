// The objects of the JSON API, as openapi.yaml describes them.

export interface Rates { logins: number; heartbeats: number; retries: number; messages: number; requests: number }
export interface Sample extends Rates { time: number }
export interface Server { role: string; address: string; load: number; rates: Rates }

export interface Terminal {
  name: string; client_id?: string; online: boolean; reachable: boolean; public: string; kind: string; last_seen?: string; left?: string;
  labels: Record<string, string>; registered: boolean;
  session?: { server: string; since: string; rtt_ms?: number; mapping?: string; filtering?: string };
  link?: { from: string; since: string };
  refusal?: string; refused_at?: string;
  device?: boolean;
  position?: Place & { received?: string; details?: Record<string, unknown> };
  tracker?: { readings?: Record<string, unknown>; ignition?: boolean; fences?: string[]; unknown?: string[]; sos?: string; sos_open: boolean };
}

export interface Point { lat: number; lon: number }
export interface Fix extends Point { speed: number; course: number; valid: boolean; alarm?: number; alarms?: string[]; ignition?: boolean }
export interface Place extends Fix { time?: string }
export interface Marker extends Fix { terminal: string }
export interface Position extends Marker { received: number }
export interface Tiles { tiles?: string; tiles_credit?: string }

export interface Refusal {
  protocol: string; id: string; name?: string; registered: boolean; address: string; why: string; count: number; last: string;
}

export interface HistoryRecord {
  name: string; kind: string; time: string; type?: string; detail?: string; actor?: string; repeats?: number;
  position?: Place;
}

export interface Tally {
  selected: number; succeeded: number; failed: number; causes: Record<string, number>;
  failures: { name: string; code: string; error: string }[]; replies: { name: string; message: Message }[];
}

export interface Queue {
  name: string; messages: number; bytes: number; unacknowledged: number; consumers: number; topic?: string; selector?: string;
  delayed: number; groups: number; topics?: string[]; expiry?: string; exclusive?: string; dead_letters?: string;
}

export interface Message {
  id: string; from: string; to: string; body?: string; body_base64?: string; value?: unknown;
  properties: Record<string, string | number | boolean | bigint | null>;
  type?: string; correlation_id?: string; reply_to?: string; priority?: number;
  time?: string; expires?: string; deliveries?: number; transient?: boolean; origin?: string;
  group?: string; retained?: boolean; due?: string; sender_id?: string; sender_time?: string;
  dead_letter?: { cause: string; reason?: string; deliveries: number; time: string };
}

/** The response of each route of the API. */
export interface Answers {
  session: { token: string; name: string; role: string; scope: string[] };
  overview: {
    servers: Server[]; known: number; online: number; registered: number; devices: number; kinds: Record<string, number>; samples: Sample[];
  };
  fleet: { terminals: Terminal[]; matching: number; next: string };
  terminal: Terminal & Tiles & { verdict?: string };
  retained: { messages: Message[]; more: boolean; desired_topic: string; desired?: Message };
  history: { records: HistoryRecord[]; cursor: string };
  audit: Answers["history"];
  register: { count: number; created: number };
  import: Answers["register"];
  unregister: { messages: number };
  revoke: unknown;
  token: { token: string };
  password: { password: string };
  disconnect: unknown;
  acknowledge: unknown;
  refused: { refused: Refusal[]; matching: number };
  queues: { queues: Queue[]; matching: number; more: boolean };
  browse: { messages: Message[]; more: boolean };
  purge: { count: number };
  remove: { count: number };
  replay: { count: number };
  send: { id: string };
  notify: unknown;
  request: Message;
  positions: Tiles & { positions: Position[]; cursor: number; full: boolean };
}

/** A page returns its content, and stops refreshing it when the signal is aborted. */
export type Page = (query: URLSearchParams, signal: AbortSignal) => Node;
