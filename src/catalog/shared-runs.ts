/** Lets callers that want the same thing at the same time share one run. */
export class SharedRuns<V> {
  private readonly running = new Map<string, Promise<V>>();

  run(key: string, start: () => Promise<V>): Promise<V> {
    let run = this.running.get(key);
    if (!run) {
      run = start().finally(() => this.running.delete(key));
      this.running.set(key, run);
    }
    return run;
  }
}
