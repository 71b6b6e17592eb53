export * from "./supervise.js";
