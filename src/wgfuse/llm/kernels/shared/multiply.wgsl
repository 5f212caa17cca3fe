// A matrix times a tile of vectors. Each lane of a team takes every LANES-th group of columns.
// The schedule adds one of the files in `shares/`, for `shares_of`.
//
// uses: team, matrix, formulas

alias Shares = array<vec4f, TOKENS>;
alias Products = array<vec4f, OWNED>;

const INPUT_QUADS = select(8u, NORMED_GROUP_QUADS, NORMED) * GROUPS;
const PITCH = TEAMS | 1;  // Odd, so that a team's lanes meet in no bank of workgroup memory.
const FOLD = select(LANES, 8u, LANES > 16);  // More lanes than that are added in two steps.
const SUMMERS = min(THREADS / TOKENS, 32u);  // The threads that add up one token's squares.

var<storage, read> input: array<vec4f>;  // For each token, a spread vector.
var<workgroup> exchange: array<vec4f, LANES * PITCH>;
var<workgroup> squares: array<f32, TOKENS * SUMMERS>;

// The products that this thread owns. All the threads of a workgroup must call it together.
fn multiply(matrix: Matrix, workgroup: u32) -> Products {
    return add_up(shares_of(matrix, workgroup));
}

fn add_up(shares: Shares) -> Products {
    var products = Products();
    for (var token = 0u; token < TOKENS; token++) {  // Unrolled.
        products[token / LANES] += owned_sum(shares[token], token % LANES);
    }
    return products;
}

// The sum of a team's shares for the threads of one rank, and zero for the rest.
fn owned_sum(share: vec4f, rank: u32) -> vec4f {
    if LANES == 1 {
        return share;
    }
    exchange[lane() * PITCH + team()] = share;
    workgroupBarrier();
    if FOLD < LANES {
        if thread < FOLD * TEAMS {
            fold(thread / TEAMS * PITCH + thread % TEAMS, thread / TEAMS);
        }
        workgroupBarrier();
    }
    var sum = vec4f();
    if thread / TEAMS == rank {
        for (var i = 0u; i < FOLD; i++) {
            sum += exchange[i * PITCH + thread % TEAMS];
        }
    }
    workgroupBarrier();
    return sum;
}

// Adds to one lane's share those of every FOLD-th lane after it.
fn fold(place: u32, first_lane: u32) {
    var sum = exchange[place];
    for (var i = FOLD; i < LANES; i += FOLD) {
        if LANES % FOLD == 0 || first_lane + i < LANES {
            sum += exchange[place + i * PITCH];
        }
    }
    exchange[place] = sum;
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
