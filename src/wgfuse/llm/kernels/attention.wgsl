// Attention over the paged cache.
//
// A workgroup owns one split of one head of one token, and takes a block of positions at a time.
// First each thread scores one key. Then each adds up one chunk of every STRIPES-th value.
//
// uses: cache, softmax

var<storage, read> sequence: Sequence;
var<storage, read> projections: array<vec4f>;
var<storage, read> cache: array<vec4u>;
var<storage, read_write> partials: array<Partial>;
var<workgroup> scores: array<f32, BLOCK>;
var<workgroup> stripes: array<Partial, BLOCK>;

const_assert THREADS == BLOCK;
const STRIPES = THREADS / HEAD_CHUNKS;  // Threads that are left over add up what nobody reads.

fn run(workgroup: u32) {
    let head = workgroup % HEADS;
    let split = workgroup / HEADS % SPLITS;
    let token = workgroup / (HEADS * SPLITS);
    let last = sequence.position + token;
    if token >= sequence.count || split >= splits_in_use(last) {
        return;
    }
    let first = window_start(last);
    let kv_head = head / (HEADS / KV_HEADS);
    let chunk = thread % HEAD_CHUNKS;
    let stripe = thread / HEAD_CHUNKS;

    var partial = NOTHING;
    for (var block = (first / BLOCK + split) * BLOCK; block <= last; block += SPLITS * BLOCK) {
        let start = max(block, first);
        let end = min(block + BLOCK, last + 1);
        if start + thread < end {
            scores[thread] = score(token * QKV_BANDS + head * HEAD_QUADS, kv_head, start + thread);
        }
        workgroupBarrier();
        for (var position = start + stripe; position < end; position += STRIPES) {
            let value = read_chunk(VALUES, sheet_start(VALUES, kv_head, position), position, chunk);
            partial = combine(partial, Partial(value, scores[position - start], 1.0));
        }
        workgroupBarrier();
    }

    stripes[thread] = partial;
    workgroupBarrier();
    if stripe == 0 {
        for (var other = 1u; other < STRIPES; other++) {
            partial = combine(partial, stripes[other * HEAD_CHUNKS + chunk]);
        }
        partials[partial_index(token, head, split, chunk)] = partial;
    }
}

fn score(query: u32, kv_head: u32, position: u32) -> f32 {
    let sheet = sheet_start(KEYS, kv_head, position);
    var products = vec4f();
    for (var chunk = 0u; chunk < HEAD_CHUNKS; chunk++) {
        let key = read_chunk(KEYS, sheet, position, chunk);
        products = fma(key[0], projections[query + 2 * chunk], products);
        products = fma(key[1], projections[query + 2 * chunk + 1], products);
    }
    return sum_of(products) * inverseSqrt(f32(HEAD_SIZE));
}

fn read_chunk(kind: u32, sheet: u32, position: u32, chunk: u32) -> mat2x4f {
    let word = sheet + chunk_offset(kind, position, chunk);
    let words = cache[word / 4];
    if INT8 {
        let codes = select(words.xy, words.zw, word % 4 != 0);
        let place = sheet + scale_offset(position, chunk);
        let scale = bitcast<f32>(cache[place / 4][place % 4]);
        return mat2x4f(unpack4x8snorm(codes.x), unpack4x8snorm(codes.y)) * scale;
    }
    return mat2x4f(
        vec4(unpack2x16float(words.x), unpack2x16float(words.y)),
        vec4(unpack2x16float(words.z), unpack2x16float(words.w)),
    );
}
