/** The number at the start of a metadata file's name, or -1. */
export function fileNumber(location: string | undefined): number {
  return Number(/\/v?(\d{1,9})[-.][^/]*$/.exec(location ?? "")?.[1] ?? -1);
}

export function numberedFile(folder: string, number: number, unique: string): string {
  return `${folder}/${String(number).padStart(5, "0")}-${unique}.metadata.json`;
}

export function nextFileLocation(folder: string, previous: string | undefined, isJournaled = false): string {
  const uuid = crypto.randomUUID();
  const unique = isJournaled ? `${uuid.slice(0, 14)}8${uuid.slice(15)}` : uuid;
  return numberedFile(`${folder}/metadata`, fileNumber(previous) + 1, unique);
}

/**
 * Whether the file is only a part of its commit, and counts in a rebuild only if the journal has the rest. Its name has
 * a UUID of version 8 then, which engines parse as they do any other.
 */
export function needsJournal(location: string): boolean {
  return /\/\d+-[0-9a-f]{8}-[0-9a-f]{4}-8[0-9a-f-]{21}\.metadata\.json$/.test(location);
}
