// Online softmax: an average weighted by exp(score), which can be taken in parts and in any order.
//
// The positions that a query sees are cut into blocks, which are dealt in turn to SPLITS
// workgroups. So a long context keeps the whole GPU busy, even for one token.

struct Partial {
    values: mat2x4f,  // One chunk of the sum of exp(score - peak) * value.
    peak: f32,  // The highest score.
    weight: f32,  // The sum of exp(score - peak).
}

const NOTHING = Partial(mat2x4f(), LOWEST, 0.0);
const BLOCK = 64u;

fn combine(a: Partial, b: Partial) -> Partial {
    let peak = max(a.peak, b.peak);
    let of_a = exp(a.peak - peak);
    let of_b = exp(b.peak - peak);
    return Partial(a.values * of_a + b.values * of_b, peak, a.weight * of_a + b.weight * of_b);
}

// The first position that the token at `position` sees.
fn window_start(position: u32) -> u32 {
    return position + 1 - min(position + 1, WINDOW);
}

fn splits_in_use(position: u32) -> u32 {
    return min(position / BLOCK - window_start(position) / BLOCK + 1, SPLITS);
}

fn partial_index(token: u32, head: u32, split: u32, chunk: u32) -> u32 {
    return ((token * HEADS + head) * SPLITS + split) * (HEAD_SIZE / 8) + chunk;
}
