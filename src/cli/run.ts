import { checkStorage, mirrorConfigs, Registration, RunningLake, serveLake } from "../lake/index.js";
import type { RunningServer } from "../rest-api/index.js";
import type { GlobalOptions } from "./invocation.js";
import { reloadSignal } from "./reload-signal.js";
import { stopSignal } from "./stop-signal.js";
import { withLake } from "./with-lake.js";

export async function run(
  options: GlobalOptions & { readonly port?: number; readonly standby?: boolean },
  names: string[],
): Promise<void> {
  const signal = stopSignal();
  const nextReload = reloadSignal();
  await withLake(options, async (lake) => {
    // What can fail on this side fails first, before a slot exists.
    mirrorConfigs(lake.config, names);
    await checkStorage(lake);
    const running = new RunningLake(lake, { signal, names, standby: options.standby });
    const registration = new Registration("lake run", running);
    let server: RunningServer | undefined;
    try {
      await registration.open(async () => {
        server = await serveLake(lake, options.port, running);
        await running.start();
      });
      while (await nextReload(signal, running.gaveUp)) await registration.reload();
      running.gaveUp.throwIfAborted();
    } finally {
      await Promise.all([server?.close(), registration.close().then(() => running.close())]);
    }
  });
}
