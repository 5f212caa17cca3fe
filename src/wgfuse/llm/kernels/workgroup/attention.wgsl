// Attention, for all the heads at once, within one workgroup.
//
// It takes a block of positions at a time. First each thread scores some keys. Then each adds up
// one quad of every STRIPES-th value, by online softmax. Last, the stripes are joined.

const HEAD_QUADS = HEAD_SIZE / 4;
const ATTENTION_QUADS = HEADS * HEAD_QUADS;
const KV_QUADS = KV_HEADS * HEAD_QUADS;
const STRIPES = clamp(THREADS / ATTENTION_QUADS, 1u, 16u);
const SUMS = STRIPES * ATTENTION_QUADS;
const BLOCK = max(SCORES / HEADS, 1u);
const VALUE_PREFETCH = select(1u, 8u, THREADS >= 64);  // So that their loads overlap.

// For each row, page and layer: keys by quad and then position, and values the other way round.
// So either way, neighbouring threads read neighbouring quads.
var<storage, read_write> cache: array<vec2u>;
var<workgroup> scores: array<f32, HEADS * BLOCK>;
// For each sum in `exchange`: the highest score, and the sum of exp(score - that).
var<workgroup> scales: array<vec2f, SUMS>;

fn attend(last: u32, window: u32) {
    let first = last + 1 - min(last + 1, window);
    for (var sum = thread; sum < SUMS; sum += THREADS) {
        exchange[sum] = vec4f();
        scales[sum] = vec2(LOWEST / 2, 0);
    }
    for (var block = first; block <= last; block += BLOCK) {
        let count = min(last + 1 - block, BLOCK);
        for (var item = thread; item < HEADS * count; item += THREADS) {
            scores[item] = score(item / count, block + item % count);
        }
        workgroupBarrier();
        for (var sum = thread; sum < SUMS; sum += THREADS) {
            add_values(sum, block, count);
        }
        workgroupBarrier();
    }
    for (var quad = thread; quad < ATTENTION_QUADS; quad += THREADS) {
        vectors[ATTENDED + quad] = joined(quad);
    }
    workgroupBarrier();
}

fn score(head: u32, position: u32) -> f32 {
    let key = key_index(position, head / (HEADS / KV_HEADS) * HEAD_QUADS);
    var products = vec4f();
    for (var quad = 0u; quad < HEAD_QUADS; quad++) {
        let query = vectors[QUERIES + head * HEAD_QUADS + quad];
        products = fma(from_f16(cache[key + quad * PAGE]), query, products);
    }
    return sum_of(products) * inverseSqrt(f32(HEAD_SIZE));
}

// Past the block's end, its last value is read again, with no weight.
fn add_values(sum: u32, block: u32, count: u32) {
    let head = sum % ATTENTION_QUADS / HEAD_QUADS;
    let quad = head / (HEADS / KV_HEADS) * HEAD_QUADS + sum % HEAD_QUADS;
    var total = exchange[sum];
    var peak = scales[sum].x;
    var weight = scales[sum].y;
    for (var first = sum / ATTENTION_QUADS; first < count; first += VALUE_PREFETCH * STRIPES) {
        var some: array<f32, VALUE_PREFETCH>;
        let before = peak;
        for (var i = 0u; i < VALUE_PREFETCH; i++) {
            let slot = first + i * STRIPES;
            some[i] = select(LOWEST, scores[head * count + min(slot, count - 1)], slot < count);
            peak = max(peak, some[i]);
        }
        total *= exp(before - peak);
        weight *= exp(before - peak);
        for (var i = 0u; i < VALUE_PREFETCH; i++) {
            let position = block + min(first + i * STRIPES, count - 1);
            total += exp(some[i] - peak) * from_f16(cache[value_index(position, quad)]);
            weight += exp(some[i] - peak);
        }
    }
    exchange[sum] = total;
    scales[sum] = vec2(peak, weight);
}

fn joined(quad: u32) -> vec4f {
    var peak = LOWEST;
    for (var stripe = 0u; stripe < STRIPES; stripe++) {
        peak = max(peak, scales[stripe * ATTENTION_QUADS + quad].x);
    }
    var total = vec4f();
    var weight = 0.0;
    for (var stripe = 0u; stripe < STRIPES; stripe++) {
        let sum = stripe * ATTENTION_QUADS + quad;
        let rescale = exp(scales[sum].x - peak);
        total += rescale * exchange[sum];
        weight += rescale * scales[sum].y;
    }
    return total / weight;
}

fn page_start(position: u32) -> u32 {
    return ((row * batch.pages + position / PAGE) * LAYERS + layer) * 2 * KV_QUADS * PAGE;
}

fn key_index(position: u32, quad: u32) -> u32 {
    return page_start(position) + quad * PAGE + position % PAGE;
}

fn value_index(position: u32, quad: u32) -> u32 {
    return page_start(position) + (PAGE + position % PAGE) * KV_QUADS + quad;
}
