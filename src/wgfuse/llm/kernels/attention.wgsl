// Attention over the paged cache.
//
// A workgroup owns one split of one head, for a tile of TOKENS tokens, and takes a block of THREADS
// positions at a time. First each thread scores one key. Then each adds up one chunk of every
// STRIPES-th value. The values are asked for before the scores are known, so a block costs one trip
// to memory.

// A chunk as it lies in the cache.
struct Packed {
    words: vec4u,
    scale: f32,
}

var<storage, read> sequence: Sequence;
var<storage, read> projections: array<vec4f>;
var<storage, read> cache: array<vec4u>;
var<storage, read_write> partials: array<Partial>;
var<workgroup> scores: array<array<f32, THREADS>, TOKENS>;
var<workgroup> stripes: array<Partial, THREADS>;
var<private> sums: array<Partial, TOKENS>;
var<private> values: array<Packed, VALUE_LOADS>;

const STRIPES = THREADS / HEAD_CHUNKS;  // Threads that are left over add up what nobody reads.
const_assert VALUE_LOADS * STRIPES >= THREADS;
const_assert SPLITS == 1 || BATCH == 1;

fn run(workgroup: u32) {
    let head = workgroup % HEADS;
    let split = workgroup / HEADS % SPLITS;
    let tile = workgroup / (HEADS * SPLITS) * TOKENS;
    if tile >= sequence.count {
        return;
    }
    let first = window_start(sequence.position + tile);
    let last = sequence.position + min(tile + TOKENS, sequence.count) - 1;
    @unroll for (var i = 0u; i < TOKENS; i++) {
        sums[i] = EMPTY_PARTIAL;
    }
    for (var block = (first / THREADS + split) * THREADS; block <= last; block += SPLITS * THREADS) {
        fetch_values(head, block, first, last);
        score(tile, head, block + thread, first, last);
        workgroupBarrier();
        add_values();
        workgroupBarrier();
    }
    @unroll for (var i = 0u; i < TOKENS; i++) {
        stripes[thread] = sums[i];
        workgroupBarrier();
        if thread < HEAD_CHUNKS && tile + i < sequence.count {
            if SPLITS == 1 {
                write_attended(tile + i, head * HEAD_CHUNKS + thread, all_stripes());
            } else {
                partials[(split * HEADS + head) * HEAD_CHUNKS + thread] = all_stripes();
            }
        }
        workgroupBarrier();
    }
}

// The first position that the token at `position` sees.
fn window_start(position: u32) -> u32 {
    return position + 1 - min(position + 1, WINDOW);
}

// A position that is out of range has no weight, but its page may not exist, or may hold anything.
// So one in range is read in its place. A branch would make each load wait for the last.
fn fetch_values(head: u32, block: u32, first: u32, last: u32) {
    @unroll for (var step = 0u; step < VALUE_LOADS; step++) {
        let position = clamp(block + step * STRIPES + thread / HEAD_CHUNKS, first, last);
        let head_page = head_page_start(VALUES, head / (HEADS / KV_HEADS), position);
        values[step] = read_chunk(VALUES, head_page, position, thread % HEAD_CHUNKS);
    }
}

fn score(tile: u32, head: u32, position: u32, first: u32, last: u32) {
    var products = array<vec4f, TOKENS>();
    let present = clamp(position, first, last);
    let head_page = head_page_start(KEYS, head / (HEADS / KV_HEADS), present);
    @unroll for (var chunk = 0u; chunk < HEAD_CHUNKS; chunk++) {
        let key = unpacked(read_chunk(KEYS, head_page, present, chunk));
        @unroll for (var i = 0u; i < TOKENS; i++) {
            let query = (tile + i) * QKV_BANDS + head * HEAD_QUADS + 2 * chunk;
            products[i] = fma(key[0], projections[query], products[i]);
            products[i] = fma(key[1], projections[query + 1], products[i]);
        }
    }
    @unroll for (var i = 0u; i < TOKENS; i++) {
        let own = sequence.position + tile + i;
        let seen = position >= window_start(own) && position <= own;
        scores[i][thread] = select(LOWEST, sum_of(products[i]) * inverseSqrt(f32(HEAD_SIZE)), seen);
    }
}

fn add_values() {
    let stripe = thread / HEAD_CHUNKS;
    @unroll for (var i = 0u; i < TOKENS; i++) {
        var raised = Partial(mat2x4f(), sums[i].peak, 0.0);
        @unroll for (var step = 0u; step < VALUE_LOADS; step++) {
            raised.peak = max(raised.peak, score_at(i, step * STRIPES + stripe));
        }
        sums[i] = add_partial(raised, sums[i]);
    }
    @unroll for (var step = 0u; step < VALUE_LOADS; step++) {
        let value = unpacked(values[step]);
        @unroll for (var i = 0u; i < TOKENS; i++) {
            sums[i] = add_partial(
                sums[i], Partial(value, score_at(i, step * STRIPES + stripe), 1.0)
            );
        }
    }
}

fn score_at(token: u32, slot: u32) -> f32 {
    return select(LOWEST, scores[token][min(slot, THREADS - 1)], slot < THREADS);
}

fn all_stripes() -> Partial {
    var whole = EMPTY_PARTIAL;
    for (var stripe = 0u; stripe < STRIPES; stripe++) {
        whole.peak = max(whole.peak, stripes[stripe * HEAD_CHUNKS + thread].peak);
    }
    for (var stripe = 0u; stripe < STRIPES; stripe++) {
        whole = add_partial(whole, stripes[stripe * HEAD_CHUNKS + thread]);
    }
    return whole;
}

fn read_chunk(kind: u32, head_page: u32, position: u32, chunk: u32) -> Packed {
    let word = head_page + chunk_offset(kind, position, chunk);
    let words = cache[word / 4];
    if INT8 {
        let address = head_page + scale_offset(position, chunk);
        let scale = bitcast<f32>(cache[address / 4][address % 4]);
        return Packed(select(words.xy, words.zw, word % 4 != 0).xyxy, scale);
    }
    return Packed(words, 1.0);
}

fn unpacked(chunk: Packed) -> mat2x4f {
    if INT8 {
        return mat2x4f(unpack4x8snorm(chunk.words.x), unpack4x8snorm(chunk.words.y)) * chunk.scale;
    }
    return mat2x4f(from_f16(chunk.words.xy), from_f16(chunk.words.zw));
}
