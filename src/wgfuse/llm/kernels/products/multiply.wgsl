// A matrix times a tile of vectors. Each lane of a team takes every LANES-th group of columns.
// The schedule adds other files from this folder, which work out the lanes' shares in `multiply`. Here they
// are added up, for one band of each team at a time, or with SIDES, for two.

alias Products = array<vec4f, OWNED>;

const INPUT_QUADS = select(8u, NORMED_GROUP_QUADS, NORMED) * GROUPS;
const PASSES = (GROUPS + LANES - 1) / LANES;
const COLUMNS = SIDES * TEAMS;  // Of `exchange`, which has a row for each lane.
const PITCH = COLUMNS | 1;  // Odd, so that a team's lanes meet in no bank of workgroup memory.
// More lanes than this are added in two steps.
const FOLD = select(LANES, select(8u, 16u, LANES > 128), LANES > 16);
const SUMMERS = min(THREADS / TOKENS, 32u);  // The threads that add up one token's squares.

var<storage, read> input: array<vec4f>;  // For each token, a spread vector.
var<workgroup> exchange: array<vec4f, LANES * PITCH>;
var<workgroup> squares: array<f32, TOKENS * SUMMERS>;

// A lane with no group left takes the first, and drops what it finds. With no branch, all the loads
// of a pass can be in flight at once.
fn is_spare(turn: u32) -> bool {
    return GROUPS % LANES != 0 && turn * LANES + lane() >= GROUPS;
}

fn group_in(turn: u32) -> u32 {
    return select(turn * LANES + lane(), 0u, is_spare(turn));
}

// A scale is applied to the sum of its codes' products: step * (codes . x) + base * sum(x).
fn scaled(products: vec4f, inputs: f32, scale: Scale) -> vec4f {
    return fma(scale.step, products, scale.base * inputs);
}

// The sum of a team's shares for the threads of one rank, and zero for the rest.
fn owned_sum(share: vec4f, rank: u32) -> vec4f {
    if LANES == 1 {
        return share;
    }
    exchange[lane() * PITCH + team()] = share;
    fold();
    var sum = vec4f();
    if thread / TEAMS == rank {
        sum = column_sum(thread % TEAMS);
    }
    workgroupBarrier();
    return sum;
}

// For one token. The shares are of two matrices, or with a DEPTH of 2, of two bands of the first.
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
            let place = row * PITCH + thread % COLUMNS;
            var sum = exchange[place];
            for (var i = FOLD; i < LANES; i += FOLD) {
                if LANES % FOLD == 0 || row + i < LANES {
                    sum += exchange[place + i * PITCH];
                }
            }
            exchange[place] = sum;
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

// RMSNorm's gains are already in the input (stream.wgsl). What is left of it is one number for each
// token, which may as well multiply the products. A `multiply` must come between these two.
fn start_norm(workgroup: u32) {
    if NORMED && LANES > 1 && thread < TOKENS * SUMMERS {
        let token = first_token(workgroup) + thread / SUMMERS;
        squares[thread] = some_squares(token, thread % SUMMERS, SUMMERS);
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
    for (var i = 0u; i < SUMMERS; i++) {
        sum += squares[token % TOKENS * SUMMERS + i];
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
