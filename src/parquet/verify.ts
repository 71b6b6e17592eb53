import { matchesChecksum } from "./checksum.js";
import { check, decoding } from "./damage.js";
import { type ByteSource, nameOf, readExactly, readFooter } from "./footer.js";
import { readPageHeader } from "./page-header.js";

/** Holds the footer and each page against their checksums. It decodes no value, so any codec and type will do. */
export async function verifyParquet(source: ByteSource): Promise<void> {
  const { metadata } = await readFooter(source);
  for (const column of metadata.row_groups.flatMap(({ columns }) => columns.flatMap((each) => each.meta_data ?? []))) {
    const start = Number(column.dictionary_page_offset || column.data_page_offset);
    const length = Number(column.total_compressed_size);
    decoding(nameOf(source), () => check(start >= 0 && start + length <= source.sizeBytes, "a column lies outside it"));
    const chunk = await readExactly(source, start, length);
    decoding(nameOf(source), () => {
      for (let entries = 0, offset = 0; entries < column.num_values; ) {
        const [header, body] = readPageHeader(chunk, offset);
        offset = body + header.storedBytes;
        check(matchesChecksum(chunk.subarray(body, offset), header.checksum), "a page's checksum is wrong");
        if (header.kind === "data") entries += header.entryCount;
      }
    });
  }
}
