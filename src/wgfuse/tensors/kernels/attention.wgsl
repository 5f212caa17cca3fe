// softmax(scale × Q Kᵀ + bias) V, with an online softmax, so the scores are never stored.
//
// A workgroup takes four queries of one head, as the four parts of a `vec4f`, and goes through the
// keys THREADS at a time. Each thread scores one key. Then each takes four neighbouring numbers of
// the values, for one of PARTS shares of the keys. The shares are merged at the end.

const PARTS = THREADS / WIDTH_QUADS;
const LOWEST = -0x1.fffffep127;  // A running maximum starts here, as -∞ less -∞ is NaN.

var<workgroup> queries: array<mat4x4f, DEPTH_QUADS>;  // A column for each query.
var<workgroup> scores: array<vec4f, THREADS>;
var<workgroup> shared_sums: array<vec4f, THREADS>;

fn exponentials(x: vec4f) -> vec4f {
    return vec4(wg_exp(x.x), wg_exp(x.y), wg_exp(x.z), wg_exp(x.w));
}

fn scaled(sums: mat4x4f, by: vec4f) -> mat4x4f {
    return mat4x4f(sums[0] * by, sums[1] * by, sums[2] * by, sums[3] * by);
}

fn score(head: u32, four: vec4u, column: u32) -> vec4f {
    var dots = vec4f();
    for (var quad = 0u; quad < DEPTH_QUADS; quad++) {
        dots += key_quad(head, column, quad) * queries[quad];
    }
    let biases = vec4(
        bias(head, four.x, column),
        bias(head, four.y, column),
        bias(head, four.z, column),
        bias(head, four.w, column),
    );
    let hidden = vec4(CAUSAL) & (vec4(column) > four);
    return select(dots * scale() + biases, vec4(wg_float(0xff800000u)), hidden);
}

fn run(workgroup: u32) {
    let groups = (rows() + 3) / 4;
    let head = workgroup / groups;
    let first = workgroup % groups * 4;
    let four = min(vec4(first) + vec4(0u, 1, 2, 3), vec4(rows() - 1));
    for (var quad = thread; quad < DEPTH_QUADS; quad += THREADS) {
        queries[quad] = mat4x4f(
            query_quad(head, four.x, quad),
            query_quad(head, four.y, quad),
            query_quad(head, four.z, quad),
            query_quad(head, four.w, quad),
        );
    }
    let part = thread / WIDTH_QUADS;
    let own = thread % WIDTH_QUADS;
    var top = vec4(LOWEST);
    var total = vec4f();
    var sums = mat4x4f();  // A column for each number of the values.
    let end = select(columns(), min(columns(), first + 4), CAUSAL);
    for (var start = 0u; start < end; start += THREADS) {
        let count = min(THREADS, end - start);
        workgroupBarrier();
        if thread < count {
            scores[thread] = score(head, four, start + thread);
        }
        workgroupBarrier();
        let last = select(0u, count, part < PARTS);
        let before = top;
        for (var key = part; key < last; key += PARTS) {
            top = max(top, scores[key]);
        }
        let fade = exponentials(before - top);
        total *= fade;
        sums = scaled(sums, fade);
        for (var key = part; key < last; key += PARTS) {
            let weights = exponentials(scores[key] - top);
            let v = value_quad(head, start + key, own);
            total += weights;
            sums += mat4x4f(v.x * weights, v.y * weights, v.z * weights, v.w * weights);
        }
    }

    workgroupBarrier();
    scores[thread] = top;
    shared_sums[thread] = total;
    workgroupBarrier();
    var highest = top;
    for (var each = 0u; each < PARTS; each++) {
        highest = max(highest, scores[each * WIDTH_QUADS]);
    }
    total = vec4f();
    for (var each = 0u; each < PARTS; each++) {
        let holder = each * WIDTH_QUADS;
        total += shared_sums[holder] * exponentials(scores[holder] - highest);
    }
    // A query that may see no key gives zeros, as in PyTorch.
    let blind = bitcast<vec4u>(total) + wg_unknown_zero() == vec4u();
    let share = select(exponentials(top - highest) / total, vec4f(), blind);
    let results = transpose(scaled(sums, share));
    for (var row = first; row < min(first + 4, rows()); row++) {
        workgroupBarrier();
        shared_sums[thread] = results[row - first];
        workgroupBarrier();
        for (var at = thread; at < width(); at += THREADS) {
            var sum = 0.0;
            for (var each = 0u; each < PARTS; each++) {
                sum += shared_sums[each * WIDTH_QUADS + at / 4][at % 4];
            }
            epilogue(head, row, at, sum);
        }
    }
}
