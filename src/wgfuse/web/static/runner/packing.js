// Data that travels as text.

/** @param {string} text */
export function fromBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

/** The reverse of `packed` in web/pages.py. @param {string} text */
export function unpacked(text) {
  const bytes = new Blob([fromBase64(text)]).stream();
  return new Response(bytes.pipeThrough(new DecompressionStream("gzip"))).json();
}
