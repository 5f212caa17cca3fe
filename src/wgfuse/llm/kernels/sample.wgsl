// Chooses the next token. One workgroup does it all, and a thread owns every THREADS-th quad.
//
// A token's *gap* is how far its logit lies below the best, over the temperature, so its weight is
// exp(-gap). Top-k and top-p each narrow the widest gap that is allowed. Then each token left draws
// an exponential waiting time at the rate of its weight, and the first to finish is chosen. That
// needs no sorting and no running sums, and a rounding error changes the choice only in a near tie.

struct Candidate {
    score: f32,
    token: u32,
}

var<storage, read> sequence: Sequence;
var<storage, read> logits: array<vec4f>;
var<storage, read_write> tokens: array<u32>;
var<workgroup> candidates: array<Candidate, THREADS>;
var<workgroup> sums: array<f32, THREADS>;
var<workgroup> bins: array<atomic<u32>, THREADS>;
var<workgroup> crossing: vec2u;  // The bin where a goal is reached, and the sum of those before.
var<private> best_logit: f32;

const_assert THREADS == 256;  // One for each value of a byte.
const HOPELESS = 27.0;  // 32 random bits cannot make up for a wider gap.
const WHOLE = 0x1p31;  // A probability of one. Integers add up the same in any order.

fn run(workgroup: u32) {
    if sequence.count == 0 {
        return;
    }
    var own = Candidate(LOWEST, 0u);
    for (var quad = thread; quad < VOCABULARY_BANDS; quad += THREADS) {
        own = better_of_quad(own, logits[quad], quad);
    }
    var chosen = best_of_all(own);
    if sequence.temperature > 0 {
        best_logit = chosen.score;
        var widest = HOPELESS;
        if sequence.top_k > 0 {
            widest = narrow(widest, sequence.top_k, 0.0);
        }
        if sequence.top_p < 1 {
            widest = narrow(widest, max(u32(sequence.top_p * WHOLE), 1u), WHOLE / weight(widest));
        }
        chosen = race(widest);
    }
    if thread == 0 {
        tokens[sequence.length] = chosen.token;
    }
}

fn gaps(quad: u32) -> vec4f {
    return abs(best_logit - logits[quad]) / sequence.temperature;
}

// Of all the tokens whose gaps are at most `widest`.
fn weight(widest: f32) -> f32 {
    var own = vec4f();
    for (var quad = thread; quad < VOCABULARY_BANDS; quad += THREADS) {
        let gap = gaps(quad);
        own += select(vec4f(), exp(-gap), gap <= vec4(widest));
    }
    sums[thread] = sum_of(own);
    workgroupBarrier();
    var sum = 0.0;
    for (var i = 0u; i < THREADS; i++) {
        sum += sums[i];
    }
    return sum;
}

// The narrowest gap within which tokens add up to `goal`. Each counts as `unit` times its weight,
// or as one if `unit` is zero. Positive floats sort as their bits do, so four histograms find the
// gap exactly, a byte at a time.
fn narrow(widest: f32, goal: u32, unit: f32) -> f32 {
    var low = 0u;
    var high = bitcast<u32>(widest);
    var left = goal;
    for (var shift = 24u; shift < 32; shift -= 8) {
        atomicStore(&bins[thread], 0u);
        if thread == 0 {
            crossing = vec2(THREADS, 0u);
        }
        workgroupBarrier();
        for (var quad = thread; quad < VOCABULARY_BANDS; quad += THREADS) {
            let gap = gaps(quad);
            let keys = bitcast<vec4u>(gap);
            let amounts = select(vec4u(unit * exp(-gap) + 0.5), vec4(1u), unit == 0);
            for (var i = 0u; i < 4; i++) {
                if keys[i] >= low && keys[i] <= high {
                    atomicAdd(&bins[(keys[i] >> shift) & 0xff], amounts[i]);
                }
            }
        }
        workgroupBarrier();
        var before = 0u;
        for (var i = 0u; i < thread; i++) {
            before += atomicLoad(&bins[i]);
        }
        if before < left && left <= before + atomicLoad(&bins[thread]) {
            crossing = vec2(thread, before);
        }
        let found = workgroupUniformLoad(&crossing);
        if found.x == THREADS {  // All of them together fall short.
            return widest;
        }
        low |= found.x << shift;
        high = min(high, low + (1u << shift) - 1);
        left -= found.y;
    }
    return bitcast<f32>(low);
}

fn race(widest: f32) -> Candidate {
    var own = Candidate(LOWEST, 0u);
    for (var quad = thread; quad < VOCABULARY_BANDS; quad += THREADS) {
        let gap = gaps(quad);
        let allowed = gap <= vec4(widest);
        if any(allowed) {
            let wait = exponential(wg_philox(vec4(quad, sequence.length, 0u, 0u), sequence.seed));
            own = better_of_quad(own, select(vec4(LOWEST), -gap - log(wait), allowed), quad);
        }
    }
    return best_of_all(own);
}

// -log(1 - u). The short waits decide a race, and WGSL's `log` is not accurate near one.
fn exponential(bits: vec4u) -> vec4f {
    let u = min((vec4f(bits) + 0.5) * 0x1p-32, vec4(1 - 0x1p-24));
    return select(-log(1 - u), u * (1 + u * (0.5 + u * (1.0 / 3 + u / 4))), u < vec4(0.03));
}

// A tie goes to the lower token.
fn better(a: Candidate, b: Candidate) -> Candidate {
    let takes_b = b.score > a.score || (b.score == a.score && b.token < a.token);
    return Candidate(select(a.score, b.score, takes_b), select(a.token, b.token, takes_b));
}

fn better_of_quad(best: Candidate, scores: vec4f, quad: u32) -> Candidate {
    let left = better(Candidate(scores.x, 4 * quad), Candidate(scores.y, 4 * quad + 1));
    let right = better(Candidate(scores.z, 4 * quad + 2), Candidate(scores.w, 4 * quad + 3));
    return better(best, better(left, right));
}

fn best_of_all(own: Candidate) -> Candidate {
    candidates[thread] = own;
    for (var reach = THREADS / 2; reach > 0; reach /= 2) {
        workgroupBarrier();
        if thread < reach {
            candidates[thread] = better(candidates[thread], candidates[thread + reach]);
        }
    }
    return workgroupUniformLoad(&candidates[0]);
}
