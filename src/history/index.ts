export * from "./columns.js";
export * from "./description.js";
export * from "./superseded.js";
