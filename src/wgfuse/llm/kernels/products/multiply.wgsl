// A matrix times a tile of vectors. Each lane of a team takes every LANES-th group of columns.
// The schedule adds other files from this folder, which work out the lanes' partial sums.
// Here they are added up, for one band of each team at a time, or with SIDES, for two.

alias Products = array<vec4f, OWNED>;

const INPUT_QUADS = select(8u, NORMED_GROUP_QUADS, NORMED) * GROUPS;
const PASSES = (GROUPS + LANES - 1) / LANES;
const COLUMNS = SIDES * TEAMS;  // Of `exchange`, which has a row for each lane.
const PITCH = COLUMNS | 1;  // Odd, to avoid bank conflicts among a team's lanes.
// More lanes than this are added in two steps.
const FOLD = select(LANES, select(8u, 16u, LANES > 128), LANES > 16);
const NORM_THREADS = min(THREADS / TOKENS, 32u);  // The threads that add up one token's squares.

var<storage, read> input: array<vec4f>;  // For each token, a swizzled vector.
var<workgroup> exchange: array<vec4f, LANES * PITCH>;
var<workgroup> squares: array<f32, TOKENS * NORM_THREADS>;

// A lane with no group left takes the first, and drops what it finds. With no branch, all the loads
// of a pass can be in flight at once.
fn is_padding(step: u32) -> bool {
    return GROUPS % LANES != 0 && step * LANES + lane() >= GROUPS;
}

fn group_in(step: u32) -> u32 {
    return select(step * LANES + lane(), 0u, is_padding(step));
}

// A scale is applied to the sum of its codes' products: step * (codes . x) + base * sum(x).
fn scaled(products: vec4f, inputs: f32, scale: Scale) -> vec4f {
    return fma(scale.step, products, scale.base * inputs);
}

// The sum of a team's partial sums for the threads of one rank, and zero for the rest.
fn owned_sum(lane_sum: vec4f, rank: u32) -> vec4f {
    if LANES == 1 {
        return lane_sum;
    }
    exchange[lane() * PITCH + team()] = lane_sum;
    fold();
    var sum = vec4f();
    if thread / TEAMS == rank {
        sum = column_sum(thread % TEAMS);
    }
    workgroupBarrier();
    return sum;
}

// For one token. The sums are of two matrices, or with a DEPTH of 2, of two bands of the first.
fn owned_sums(left: vec4f, right: vec4f) -> array<Products, 2> {
    exchange[lane() * PITCH + team()] = left;
    exchange[lane() * PITCH + TEAMS + team()] = right;
    fold();
    var sums = array<Products, 2>();
    if thread < BANDS {
        sums[0][0] = column_sum(thread % BANDS);
        if DEPTH == 1 {
            sums[1][0] = column_sum(TEAMS + thread % TEAMS);
        }
    }
    workgroupBarrier();
    return sums;
}

// Adds to each of the first FOLD rows of `exchange` every FOLD-th row after it.
fn fold() {
    workgroupBarrier();
    if FOLD < LANES {
        if thread < FOLD * COLUMNS {
            let row = thread / COLUMNS % FOLD;
            let address = row * PITCH + thread % COLUMNS;
            var sum = exchange[address];
            for (var i = FOLD; i < LANES; i += FOLD) {
                if LANES % FOLD == 0 || row + i < LANES {
                    sum += exchange[address + i * PITCH];
                }
            }
            exchange[address] = sum;
        }
        workgroupBarrier();
    }
}

fn column_sum(column: u32) -> vec4f {
    var sum = vec4f();
    for (var i = 0u; i < FOLD; i++) {
        sum += exchange[i * PITCH + column];
    }
    return sum;
}

// RMSNorm's gains are already in the input (residual_stream.wgsl). What is left is one factor for
// each token, which multiplies the products. Call `start_norm`, `multiply` and then `norm_factor`.
fn start_norm(workgroup: u32) {
    if NORMED && LANES > 1 && thread < TOKENS * NORM_THREADS {
        let token = first_token(workgroup) + thread / NORM_THREADS;
        squares[thread] = some_squares(token, thread % NORM_THREADS, NORM_THREADS);
    }
}

fn norm_factor(token: u32) -> f32 {
    if !NORMED {
        return 1.0;
    }
    if LANES == 1 {
        return inverse_rms(some_squares(token, 0u, 1u), WIDTH);
    }
    var sum = 0.0;
    for (var i = 0u; i < NORM_THREADS; i++) {
        sum += squares[token % TOKENS * NORM_THREADS + i];
    }
    return inverse_rms(sum, WIDTH);
}

fn some_squares(token: u32, first: u32, step: u32) -> f32 {
    var sum = vec4f();
    for (var i = 0u; i < 2 * GROUPS; i += step) {
        if i + first < 2 * GROUPS {
            sum += input[token * INPUT_QUADS + 8 * GROUPS + i + first];
        }
    }
    return sum_of(sum);
}
