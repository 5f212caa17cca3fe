// Rotates queries and keys by RoPE, and writes keys and values to the cache.
//
// The bands of Q, K and V are numbered in a row. The kernel binds `rope`, `projections` and
// `cache`.

var<workgroup> peaks: array<f32, THREADS>;

const FIRST_KEY = HEADS * HEAD_QUADS;
const FIRST_VALUE = FIRST_KEY + KV_HEADS * HEAD_QUADS;

// All the threads of a workgroup must call this together, each with the band that it owns.
fn rotate_and_cache(token: u32, band: u32, projected: vec4f) {
    let position = sequence.position + token;
    let quad = band % HEAD_QUADS;
    var value = projected;
    if in_bounds(token, band) && band < FIRST_VALUE {
        value = rotated(value, rope[position * HEAD_QUADS + quad]);
    }
    let peak = run_peak(value);
    if !in_bounds(token, band) {
        return;
    }
    check(within(value, LARGEST), NOT_FINITE);
    if band < FIRST_KEY {
        projections[token * QKV_BANDS + band] = value;
        return;
    }
    let kind = select(KEYS, VALUES, band >= FIRST_VALUE);
    let head_page = head_page_start(kind, (band - FIRST_KEY) / HEAD_QUADS % KV_HEADS, position);
    let word = head_page + chunk_offset(kind, position, quad / 2) + quad % 2 * CHUNK_WORDS / 2;
    if INT8 {
        cache[word] = pack4x8snorm(value / peak);
        if quad % (RUN / 4) == 0 {
            cache[head_page + scale_offset(position, quad / 2)] = bitcast<u32>(peak);
        }
    } else {
        let halves = to_f16(value);
        cache[word] = halves.x;
        cache[word + 1] = halves.y;
    }
}

// The largest magnitude among the RUN numbers that share a scale. Their owners are neighbours.
fn run_peak(value: vec4f) -> f32 {
    if !INT8 {
        return 1.0;
    }
    peaks[thread] = max(max(abs(value.x), abs(value.y)), max(abs(value.z), abs(value.w)));
    workgroupBarrier();
    var peak = 1e-30;
    for (var i = 0u; i < RUN / 4; i++) {
        peak = max(peak, peaks[thread - thread % (RUN / 4) + i]);
    }
    workgroupBarrier();
    return peak;
}
