// Where keys and values lie in a layer's cache. Addresses are in words.
//
// A page holds PAGE tokens. Each head has two parts of it, its *head pages*: one for its keys, and
// one for its values. They are made of *chunks* of 8 numbers. With INT8, an f32 scale for each RUN
// of numbers follows the chunks.

const KEYS = 0u;
const VALUES = 1u;
const CHUNK_WORDS = select(4u, 2u, INT8);
const HEAD_QUADS = HEAD_SIZE / 4;

fn head_page_start(kind: u32, head: u32, position: u32) -> u32 {
    return ((sequence.pages[position / PAGE] * KV_HEADS + head) * 2 + kind) * HEAD_PAGE_WORDS;
}

// Attention has a thread for each key, but for each chunk of a value. Either way, neighbouring
// threads read neighbouring chunks.
fn chunk_offset(kind: u32, position: u32, chunk: u32) -> u32 {
    let slot = position % PAGE;
    return select(slot * HEAD_CHUNKS + chunk, chunk * PAGE + slot, kind == KEYS) * CHUNK_WORDS;
}

fn scale_offset(position: u32, chunk: u32) -> u32 {
    return PAGE * HEAD_CHUNKS * CHUNK_WORDS + chunk * 8 / RUN * PAGE + position % PAGE;
}
