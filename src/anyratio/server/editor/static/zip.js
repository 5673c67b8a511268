// Writes a zip without compression, since pictures have their own. Contents stay Blobs, which the
// browser may keep on disk.

const UTF8_NAMES = 0x800;
const MOST_ENTRIES = 0xffff;
const MOST_BYTES = 2 ** 31 - 2 ** 25; // with its directory, within what every unzipper reads

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

function crc32(bytes) {
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = CRC_TABLE[(crc ^ bytes[index]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}

const short = (value) => [value & 255, (value >>> 8) & 255];
const long = (value) => [...short(value), ...short(value >>> 16)];
const record = (...fields) => Uint8Array.from(fields.flat());

function dosTime(date) {
  const time = (date.getHours() << 11) | (date.getMinutes() << 5) | (date.getSeconds() >> 1);
  return [...short(time), ...short(((date.getFullYear() - 1980) << 9) | ((date.getMonth() + 1) << 5) | date.getDate())];
}

export async function zipEntry(path, blob) {
  return { name: [...new TextEncoder().encode(path)], blob, crc: crc32(new Uint8Array(await blob.arrayBuffer())) };
}

/** Takes entries, and hands `onFull` each finished archive: one, unless they are too many for one. */
export class Zips {
  #parts = [];
  #directory = [];
  #length = 0;

  constructor(onFull, mostBytes = MOST_BYTES) {
    Object.assign(this, { onFull, mostBytes });
  }

  add({ name, blob, crc }) {
    if (this.#length + blob.size > this.mostBytes || this.#directory.length === MOST_ENTRIES) this.finish();
    const shared = [short(20), short(UTF8_NAMES), short(0), dosTime(new Date()), long(crc), long(blob.size), long(blob.size), short(name.length), short(0)].flat();
    const header = record(long(0x04034b50), shared, name);
    // Made on Unix, as a plain readable file: some unzippers ignore UTF-8 in archives from DOS.
    this.#directory.push(record(long(0x02014b50), [20, 3], shared, short(0), short(0), short(0), long(0o100644 << 16), long(this.#length), name));
    this.#parts.push(header, blob);
    this.#length += header.length + blob.size;
  }

  finish() {
    const count = this.#directory.length;
    if (!count) return;
    const size = this.#directory.reduce((sum, entry) => sum + entry.length, 0);
    const end = record(long(0x06054b50), long(0), short(count), short(count), long(size), long(this.#length), short(0));
    this.onFull(new Blob([...this.#parts, ...this.#directory, end], { type: "application/zip" }));
    [this.#parts, this.#directory, this.#length] = [[], [], 0];
  }
}
