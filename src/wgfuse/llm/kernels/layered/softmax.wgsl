// Online softmax: an average weighted by exp(score), which can be taken in parts and in any order.
//
// The positions that a query sees are cut into blocks, which go round-robin to SPLITS
// workgroups. So a long context keeps the whole GPU busy, even for one token (flash-decoding).

struct Partial {
    values: mat2x4f,  // One chunk of the sum of exp(score - peak) * value.
    peak: f32,  // The highest score.
    weight: f32,  // The sum of exp(score - peak).
}

// Its peak lies far above LOWEST, so that a score of LOWEST always has no weight.
const EMPTY_PARTIAL = Partial(mat2x4f(), LOWEST / 2, 0.0);
const ATTENDED_GROUPS = (HEADS * HEAD_SIZE + 31) / 32;

var<storage, read_write> attended: array<vec4f>;

// The peak of `sum` must be at least that of `part`.
fn add_partial(sum: Partial, part: Partial) -> Partial {
    let rescale = exp(part.peak - sum.peak);
    return Partial(
        sum.values + part.values * rescale, sum.peak, sum.weight + part.weight * rescale
    );
}

// Here the chunks of all the heads are numbered in a row.
fn write_attended(token: u32, chunk: u32, whole: Partial) {
    let start = token * 8 * ATTENDED_GROUPS;
    attended[start + swizzle(2 * chunk, ATTENDED_GROUPS)] = whole.values[0] / whole.weight;
    attended[start + swizzle(2 * chunk + 1, ATTENDED_GROUPS)] = whole.values[1] / whole.weight;
}
