export { runCommand } from "./command.js";
export { type Format, formatReport } from "./formats.js";
export { type Migration, type RehearsalConfig, rehearse } from "./rehearse.js";
export { type JudgedChange, passes, type Report } from "./report.js";
