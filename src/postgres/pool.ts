import { Connection } from "./connection.js";

const IDLE_MS = 10_000;

/** Keeps connections for a while after use, since a mirror may have thousands of small tables to see to. */
export class ConnectionPool {
  private readonly idle = new Map<Connection, NodeJS.Timeout>();
  private closed = false;

  constructor(private readonly url: string) {}

  /** The action must leave no transaction open. If it fails or the signal aborts, its connection is cut. */
  async use<T>(signal: AbortSignal, action: (db: Connection) => Promise<T>): Promise<T> {
    signal.throwIfAborted();
    const db = this.reuse() ?? (await Connection.open(this.url));
    const cut = (): void => db.cut();
    signal.addEventListener("abort", cut, { once: true });
    try {
      signal.throwIfAborted();
      const result = await action(db);
      this.idle.set(db, setTimeout(() => this.retire(db), IDLE_MS).unref());
      if (this.closed) await this.retire(db);
      return result;
    } catch (error) {
      cut();
      throw signal.aborted ? signal.reason : error;
    } finally {
      signal.removeEventListener("abort", cut);
    }
  }

  async close(): Promise<void> {
    this.closed = true;
    await Promise.all([...this.idle.keys()].map((db) => this.retire(db)));
  }

  /** The latest first. Taken in turn, a query each second would keep open all that a busy time had needed. */
  private reuse(): Connection | undefined {
    for (const [db, timer] of [...this.idle].reverse()) {
      clearTimeout(timer);
      this.idle.delete(db);
      if (!db.socket.destroyed) return db;
    }
    return undefined;
  }

  private retire(db: Connection): Promise<void> {
    clearTimeout(this.idle.get(db));
    this.idle.delete(db);
    return db.close();
  }
}
