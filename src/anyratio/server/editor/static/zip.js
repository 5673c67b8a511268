// Writes uncompressed zip archives, since images are already compressed. Contents stay Blobs, which
// the browser may keep on disk.

/** @typedef {{ name: number[], blob: Blob, crc: number }} ZipEntry */

const UTF8_FLAG = 0x800;
const MAX_ENTRIES = 0xffff;
const MAX_BYTES = 2 ** 31 - 2 ** 25; // with the central directory, offsets fit in a signed int32

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

/** @param {Blob} blob */
export async function computeCrc32(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

/** @type {(...values: number[]) => number[]} */
const packUint16 = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
/** @type {(...values: number[]) => number[]} */
const packUint32 = (...values) => values.flatMap((value) => packUint16(value, value >>> 16));
/** @type {(...fields: number[][]) => Uint8Array<ArrayBuffer>} */
const packRecord = (...fields) => Uint8Array.from(fields.flat());

/** @param {Date} date */
function packDosTime(date) {
  const time = (date.getHours() << 11) | (date.getMinutes() << 5) | (date.getSeconds() >> 1);
  return packUint16(time, ((date.getFullYear() - 1980) << 9) | ((date.getMonth() + 1) << 5) | date.getDate());
}

/** @param {string} path @param {Blob} blob @returns {Promise<ZipEntry>} */
export async function makeZipEntry(path, blob) {
  return { name: [...new TextEncoder().encode(path)], blob, crc: await computeCrc32(blob) };
}

/** Collects entries, and starts another archive whenever one reaches a limit. */
export class ZipWriter {
  /** @type {BlobPart[]} */
  #parts = [];
  /** @type {Uint8Array<ArrayBuffer>[]} */
  #centralDirectory = [];
  #offset = 0;
  #onArchive;
  #maxBytes;

  /** @param {(archive: Blob) => void} onArchive Receives each finished archive. */
  constructor(onArchive, maxBytes = MAX_BYTES) {
    this.#onArchive = onArchive;
    this.#maxBytes = maxBytes;
  }

  /** @param {ZipEntry} entry */
  addEntry({ name, blob, crc }) {
    if (this.#offset + blob.size > this.#maxBytes || this.#centralDirectory.length === MAX_ENTRIES) this.flush();
    const commonFields = [packUint16(20, UTF8_FLAG, 0), packDosTime(new Date()), packUint32(crc, blob.size, blob.size), packUint16(name.length, 0)].flat();
    const localHeader = packRecord(packUint32(0x04034b50), commonFields, name);
    // Declares a regular Unix file: some extractors ignore the UTF-8 flag in DOS archives.
    this.#centralDirectory.push(packRecord(packUint32(0x02014b50), [20, 3], commonFields, packUint16(0, 0, 0), packUint32(0o100644 << 16, this.#offset), name));
    this.#parts.push(localHeader, blob);
    this.#offset += localHeader.length + blob.size;
  }

  flush() {
    const entryCount = this.#centralDirectory.length;
    if (!entryCount) return;
    const directoryBytes = this.#centralDirectory.reduce((sum, record) => sum + record.length, 0);
    const endRecord = packRecord(packUint32(0x06054b50, 0), packUint16(entryCount, entryCount), packUint32(directoryBytes, this.#offset), packUint16(0));
    this.#onArchive(new Blob([...this.#parts, ...this.#centralDirectory, endRecord], { type: "application/zip" }));
    [this.#parts, this.#centralDirectory, this.#offset] = [[], [], 0];
  }
}
