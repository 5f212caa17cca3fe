// Sampling, by all the threads of one workgroup. A thread owns every THREADS-th band of logits.
// The kernel provides `read_logits`, and an `exchange` with a quad for each thread.
//
// A token's *gap* is how far its logit lies below the best, over the temperature, so its weight is
// exp(-gap). Top-k and top-p each lower the widest gap that is allowed. The Gumbel-max trick then
// picks one of the tokens left: add Gumbel noise to each -gap, and take the largest. That needs no
// sorting and no prefix sums, and a rounding error changes the choice only in a near tie.
//
// Every thread works out each decision for itself. If one wrote it for the others, Metal on the M1
// could move their read above the barrier (wgpu 4500). And no barrier depends on a decision, as
// Direct3D's FXC may refuse that (gpuweb 3691).

struct Candidate {
    score: f32,
    token: u32,
}

const MAX_GAP = 27.0;  // 32 random bits cannot make up for a wider gap.
const FIXED_ONE = 0x1p31;  // A probability of one, in fixed point, whose sums ignore their order.
const DIGIT = select(4u, 8u, THREADS >= 256 && VOCABULARY > 1024);  // Bits, for each histogram.
const BINS = 1u << DIGIT;
const BLOCKS = BINS / 16;
// The bands that a thread asks for at once, or it would spend its time waiting for each.
const PREFETCH = clamp(VOCABULARY_BANDS / THREADS, 1u, select(1u, 8u, THREADS >= 256));
const SIDE = min(THREADS, 16u);  // The argmax has two levels, each over at most so many threads.

var<workgroup> bins: array<atomic<u32>, BINS>;
var<workgroup> blocks: array<atomic<u32>, BLOCKS>;  // The sum of each 16 bins.
var<private> best_logit: f32;
var<private> temperature: f32;

// Samples the token that follows `length` others.
fn sample_token(sampling: Sampling, seed: vec2u, length: u32) -> u32 {
    let likeliest = workgroup_argmax(thread_argmax());
    if sampling.temperature == 0 {
        return likeliest.token;
    }
    best_logit = likeliest.score;
    temperature = sampling.temperature;
    var widest = MAX_GAP;
    if sampling.top_k > 0 {
        widest = radix_select(widest, sampling.top_k, 0.0);
    }
    if sampling.top_p < 1 {
        widest = radix_select(
            widest, max(u32(sampling.top_p * FIXED_ONE), 1u), FIXED_ONE / weight(widest)
        );
    }
    return workgroup_argmax(gumbel_argmax(widest, seed, length)).token;
}

// The logits of the bands `first`, `first + THREADS`, and so on.
fn some_logits(first: u32) -> array<vec4f, PREFETCH> {
    var some: array<vec4f, PREFETCH>;
    for (var i = 0u; i < PREFETCH; i++) {
        let band = first + i * THREADS;
        let found = read_logits(select(first, band, band < VOCABULARY_BANDS));
        some[i] = select(vec4(LOWEST), found, band < VOCABULARY_BANDS);
    }
    return some;
}

fn gaps(logits: vec4f) -> vec4f {
    return abs(best_logit - logits) / temperature;
}

fn thread_argmax() -> Candidate {
    var own = Candidate(LOWEST, 0u);
    for (var first = thread; first < VOCABULARY_BANDS; first += PREFETCH * THREADS) {
        let some = some_logits(first);
        for (var i = 0u; i < PREFETCH; i++) {
            own = band_argmax(own, some[i], first + i * THREADS);
        }
    }
    return own;
}

// The total weight of the tokens whose gaps are at most `widest`.
fn weight(widest: f32) -> f32 {
    var own = vec4f();
    for (var first = thread; first < VOCABULARY_BANDS; first += PREFETCH * THREADS) {
        let some = some_logits(first);
        for (var i = 0u; i < PREFETCH; i++) {
            let gap = gaps(some[i]);
            own += select(vec4f(), exp(-gap), gap <= vec4(widest));
        }
    }
    exchange[thread].x = sum_of(own);
    workgroupBarrier();
    var sum = 0.0;
    for (var i = 0u; i < min(THREADS, VOCABULARY_BANDS); i++) {
        sum += exchange[i].x;
    }
    return sum;
}

// The narrowest gap within which tokens add up to `goal`. Each counts as `unit` times its weight,
// or as one if `unit` is zero. Positive floats sort as their bits do, so a few histograms find the
// gap exactly, a digit at a time.
fn radix_select(widest: f32, goal: u32, unit: f32) -> f32 {
    var low = 0u;
    var high = bitcast<u32>(widest);
    var left = goal;
    var reached = true;  // All the tokens together may fall short.
    for (var shift = 32 - DIGIT; shift < 32; shift -= DIGIT) {
        for (var bin = thread; bin < BINS; bin += THREADS) {
            atomicStore(&bins[bin], 0u);
        }
        workgroupBarrier();
        if reached {
            count_gaps(low, high, shift, unit);
        }
        workgroupBarrier();
        add_up_blocks();
        if reached {
            let found = crossing(left);
            reached = found.x < BINS;
            low |= found.x << shift;
            high = min(high, low + (1u << shift) - 1);
            left -= found.y;
        }
        workgroupBarrier();
    }
    return select(widest, bitcast<f32>(low), reached);
}

fn add_up_blocks() {
    if BLOCKS > 1 {
        if thread < BLOCKS {
            var sum = 0u;
            for (var i = 0u; i < 16; i++) {
                sum += atomicLoad(&bins[16 * thread + i]);
            }
            atomicStore(&blocks[thread], sum);
        }
        workgroupBarrier();
    }
}

// The bin in which `goal` is reached, or BINS, and the sum of the bins before it.
fn crossing(goal: u32) -> vec2u {
    var found = vec2u();
    var sum = 0u;
    for (var block = 1u; block < BLOCKS; block++) {
        sum += atomicLoad(&blocks[block - 1]);
        found = select(found, vec2(16 * block, sum), sum < goal);
    }
    let first = found.x;
    sum = found.y;
    for (var i = 0u; i < 16; i++) {
        sum += atomicLoad(&bins[first + i]);
        found = select(found, vec2(first + i + 1, sum), sum < goal);
    }
    return found;
}

fn count_gaps(low: u32, high: u32, shift: u32, unit: f32) {
    for (var first = thread; first < VOCABULARY_BANDS; first += PREFETCH * THREADS) {
        let some = some_logits(first);
        for (var i = 0u; i < PREFETCH; i++) {
            let gap = gaps(some[i]);
            let keys = bitcast<vec4u>(gap);
            let counted = keys - low <= vec4(high - low);
            if any(counted) {
                let amounts = select(vec4u(unit * exp(-gap) + 0.5), vec4(1u), unit == 0);
                for (var j = 0u; j < 4; j++) {
                    if counted[j] {
                        atomicAdd(&bins[(keys[j] >> shift) % BINS], amounts[j]);
                    }
                }
            }
        }
    }
}

fn gumbel_argmax(widest: f32, seed: vec2u, length: u32) -> Candidate {
    var own = Candidate(LOWEST, 0u);
    for (var first = thread; first < VOCABULARY_BANDS; first += PREFETCH * THREADS) {
        let some = some_logits(first);
        for (var i = 0u; i < PREFETCH; i++) {
            let band = first + i * THREADS;
            let gap = gaps(some[i]);
            let allowed = gap <= vec4(widest);
            if any(allowed) {
                let draw = exponential(wg_philox(vec4(band, length, 0u, 0u), seed));
                own = band_argmax(own, select(vec4(LOWEST), -gap - log(draw), allowed), band);
            }
        }
    }
    return own;
}

// An exponential draw, -log(1 - u). Minus its logarithm is Gumbel noise, so the smallest draws
// matter most. They take a series, as WGSL's `log` is not accurate near one.
fn exponential(bits: vec4u) -> vec4f {
    let u = min((vec4f(bits) + 0.5) * 0x1p-32, vec4(1 - 0x1p-24));
    return select(-log(1 - u), u * (1 + u * (0.5 + u * (1.0 / 3 + u / 4))), u < vec4(0.03));
}

// A thread meets its bands in order, so a tie goes to the lower token.
fn band_argmax(best: Candidate, scores: vec4f, band: u32) -> Candidate {
    let peak = max(max(scores.x, scores.y), max(scores.z, scores.w));
    let within_band = select(select(3u, 2u, scores.z == peak), 1u, scores.y == peak);
    let token = 4 * band + select(within_band, 0u, scores.x == peak);
    return Candidate(max(best.score, peak), select(best.token, token, peak > best.score));
}

fn workgroup_argmax(own: Candidate) -> Candidate {
    exchange[thread] = vec4(own.score, f32(own.token), 0, 0);
    workgroupBarrier();
    if THREADS > SIDE {
        if thread < SIDE {
            exchange[thread] = strided_argmax(thread, THREADS / SIDE, SIDE);
        }
        workgroupBarrier();
    }
    let best = strided_argmax(0u, SIDE, 1u);
    workgroupBarrier();
    return Candidate(best.x, u32(best.y));
}

fn strided_argmax(first: u32, count: u32, step: u32) -> vec4f {
    var best = exchange[first];
    for (var i = 1u; i < count; i++) {
        let other = exchange[first + i * step];
        best = select(best, other, (other.x > best.x) | ((other.x == best.x) & (other.y < best.y)));
    }
    return best;
}
