import { concealColumns, Registration, ServedLake, serveLake } from "../lake/index.js";
import type { GlobalOptions } from "./invocation.js";
import { reloadSignal } from "./reload-signal.js";
import { stopSignal } from "./stop-signal.js";
import { withLake } from "./with-lake.js";

export async function run(options: GlobalOptions & { readonly port?: number }): Promise<void> {
  const signal = stopSignal();
  const nextReload = reloadSignal();
  await withLake(options, async (lake) => {
    await concealColumns(lake);
    const served = new ServedLake(lake);
    const registration = new Registration("lake serve", served);
    try {
      const server = await registration.open(() => serveLake(lake, options.port, served));
      while (await nextReload(signal)) await registration.reload();
      await server.close();
    } finally {
      await registration.close();
    }
  });
}
