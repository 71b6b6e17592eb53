export { undeliveredSnapshots } from "./backlog.js";
export * from "./config.js";
export { httpUrl } from "./http-client.js";
export { flushOutputs, initializeOutputs, runOutputs } from "./run.js";
export { enableOutput, type OutputStatus, outputStatus } from "./status.js";
export { isTablePattern, PATTERN_FORM } from "./table-filter.js";
export { EVENT_FILTERS } from "./webhook/events.js";
export { isSecret, SECRET_FORM } from "./webhook/signature.js";
export { allOutputs, publicFacts, type Subscription, Subscriptions } from "./webhook/subscriptions.js";
