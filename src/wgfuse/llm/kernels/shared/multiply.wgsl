// A matrix times the tick's vectors. Each lane of a team takes every LANES-th group of columns.
//
// uses: team, matrix, presum

// The sum of `lanes` neighbouring lanes' values.
struct Presum {
    value: vec4f,
    lanes: u32,
}

var<storage, read> input: array<vec4f>;  // For each token, a spread vector.
var<workgroup> presums: array<Presum, THREADS>;

const INPUT_QUADS = select(8u, NORMED_GROUP_QUADS, NORMED) * GROUPS;

// This lane's share of a band's products. Each weight is unpacked once, for all the tokens.
fn multiply(matrix: Matrix, band: u32, first_token: u32) -> array<vec4f, TOKENS> {
    var shares = array<vec4f, TOKENS>();
    let at = band_start(matrix, band);
    for (var group = lane(); group < GROUPS; group += LANES) {
        let left_scale = read_scale(matrix, at, group, 0u);
        let right_scale = read_scale(matrix, at, group, 1u);
        for (var quad = 0u; quad < 4; quad++) {
            let left = read_weights(matrix, at, group, quad, left_scale);
            let right = read_weights(matrix, at, group, quad + 4, right_scale);
            for (var i = 0u; i < TOKENS; i++) {
                let place = (first_token + i) * INPUT_QUADS + quad * GROUPS + group;
                shares[i] = add_product(shares[i], left, input[place]);
                shares[i] = add_product(shares[i], right, input[place + 4 * GROUPS]);
            }
        }
    }
    return shares;
}

fn add_product(sum: vec4f, w: mat4x4f, x: vec4f) -> vec4f {
    return fma(w[3], x.wwww, fma(w[2], x.zzzz, fma(w[1], x.yyyy, fma(w[0], x.xxxx, sum))));
}

// RMSNorm's gains are already in the input (stream.wgsl). What is left of it is this one number,
// which may as well multiply the products.
fn norm_factor(token: u32) -> f32 {
    var squares = vec4f();
    for (var i = 8 * GROUPS + lane(); i < INPUT_QUADS; i += LANES) {
        squares += input[token * INPUT_QUADS + i];
    }
    return inverseSqrt(sum_of(team_sum(squares)) / f32(WIDTH) + EPSILON);
}

// All the threads of a workgroup must call this together.
fn team_sum(share: vec4f) -> vec4f {
    if LANES == 1 {
        return share;
    }
    presums[thread] = presum(share);
    workgroupBarrier();
    let first = thread - lane();
    var sum = vec4f();
    for (var i = first; i < first + LANES; i += presums[i].lanes) {
        sum += presums[i].value;
    }
    workgroupBarrier();
    return sum;
}
