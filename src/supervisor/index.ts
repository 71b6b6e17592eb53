export * from "./rivals.js";
export * from "./supervise.js";
