// Requests to the server, and the rule that only the newest answer is drawn.

const GATHER_MILLISECONDS = 250;

const token = new URLSearchParams(location.search).get("token") ?? "";

export class Failure extends Error {
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }

  /** Whether the version that was asked for is no longer there, so that nothing of it may show. */
  get isGone() {
    return this.kind === "expired" || this.kind === "replaced";
  }
}

export function addressOf(name, question) {
  return `api/${name}?${new URLSearchParams({ token, q: JSON.stringify(question) })}`;
}

export async function ask(name, question, signal) {
  let response;
  let text;
  try {
    response = await fetch(addressOf(name, question), { signal });
    text = await response.text();
  } catch {
    throw new Failure("offline", "Check that bitstrata ui is still running.");
  }
  if (!response.headers.get("content-type")?.includes("json")) throw new Failure("fault", text);
  const answer = JSON.parse(text);
  if (!response.ok) throw new Failure(answer.kind, answer.message);
  return answer;
}

/**
 * Holds a page's answers until the last has come, or a moment has passed. The page then changes
 * in one frame, and its parts do not jump one after another.
 */
export class Gathering {
  #awaited = 0;
  #release;
  #released = new Promise((resolve) => {
    this.#release = resolve;
    setTimeout(resolve, GATHER_MILLISECONDS);
  });

  async join(request) {
    this.#awaited += 1;
    const answer = await request.finally(() => {
      this.#awaited -= 1;
      if (this.#awaited === 0) this.#release();
    });
    await this.#released;
    return answer;
  }
}

/** The answers that one element shows. Each request cancels the one before it. */
export class Panel {
  #controller = new AbortController();

  constructor(element) {
    this.element = element;
  }

  /** Calls `draw` or `fail`, unless the request or its `page` has been replaced meanwhile. */
  async load(page, name, question, draw, fail) {
    this.cancel();
    const own = this.#controller.signal;
    const signal = page ? AbortSignal.any([own, page.signal]) : own;
    this.element.ariaBusy = "true";
    try {
      const request = ask(name, { ...page?.matches, ...question }, signal);
      const answer = await (page?.gathering.join(request) ?? request);
      if (signal.aborted) return;
      page?.addNotes(answer.notes);
      draw(answer);
    } catch (error) {
      if (!(error instanceof Failure)) throw error;
      if (signal.aborted) return;
      if (page && error.isGone) page.end(error);
      else fail(error);
    } finally {
      if (!signal.aborted) this.element.ariaBusy = "false";
    }
  }

  cancel() {
    this.#controller.abort();
    this.#controller = new AbortController();
    this.element.ariaBusy = "false";
  }
}
