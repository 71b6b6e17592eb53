/** As in a Roaring bitmap, so that a deletion vector's containers are the chunks. */
export const CHUNK_ROWS = 65_536;

/**
 * Positions within one data file, a bit each. Chunks with no position take no memory, and a copy shares its chunks
 * until it changes them, so that a few more deletes cost the same in a file of any size.
 */
export class RowSet {
  size = 0;
  private chunks: (Uint32Array | undefined)[] = [];
  private owned: boolean[] = [];

  constructor(readonly rowCount: number) {}

  get memoryBytes(): number {
    return this.chunks.reduce((sum, chunk) => sum + (chunk?.byteLength ?? 0), 0);
  }

  has(position: number): boolean {
    const chunk = this.chunks[position >>> 16];
    return chunk !== undefined && (chunk[(position & 0xffff) >>> 5]! & (1 << position)) !== 0;
  }

  /** Ignores a position that the file does not have, as engines do. */
  add(position: number): void {
    if (!(position >= 0 && position < this.rowCount) || this.has(position)) return;
    const index = position >>> 16;
    if (!this.owned[index]) {
      const words = Math.ceil(Math.min(CHUNK_ROWS, this.rowCount - index * CHUNK_ROWS) / 32);
      this.chunks[index] = this.chunks[index]?.slice() ?? new Uint32Array(words);
      this.owned[index] = true;
    }
    this.chunks[index]![(position & 0xffff) >>> 5]! |= 1 << position;
    this.size++;
  }

  addAll(positions: ArrayLike<number>): this {
    for (let i = 0; i < positions.length; i++) this.add(positions[i]!);
    return this;
  }

  copy(): RowSet {
    const copy = new RowSet(this.rowCount);
    copy.chunks = this.chunks.slice();
    copy.size = this.size;
    this.owned = [];
    return copy;
  }

  /** In rising order, without those of `except`, which must be a subset. */
  positions(except?: RowSet): Uint32Array {
    const found = new Uint32Array(this.size - (except?.size ?? 0));
    let count = 0;
    for (const [index, chunk] of this.chunks.entries()) {
      const other = except?.chunks[index];
      if (chunk === undefined || chunk === other) continue;
      for (let word = 0; word < chunk.length; word++) {
        for (let bits = other ? chunk[word]! & ~other[word]! : chunk[word]! | 0; bits !== 0; bits &= bits - 1) {
          found[count++] = index * CHUNK_ROWS + word * 32 + 31 - Math.clz32(bits & -bits);
        }
      }
    }
    return found;
  }
}
