import type { Need } from "../model/table-state.js";

/** Ends a replay that cannot bring the table further without a look at the source. Nothing of it is committed. */
export class Obstacle extends Error {
  readonly need: Need;

  constructor(need: Need) {
    super(need.reason);
    this.need = need;
  }
}
