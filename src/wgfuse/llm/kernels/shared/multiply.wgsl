// A matrix times a tile of vectors. Each lane of a team takes every LANES-th group of columns.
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

// This lane's share of its team's products. Each weight is unpacked once, for all the tokens.
fn shares_of(matrix: Matrix, workgroup: u32) -> Shares {
    var shares = Shares();
    let at = band_start(matrix, first_band(workgroup) + team());
    for (var group = lane(); group < GROUPS; group += LANES) {
        let left_scale = read_scale(matrix, at, group, 0u);
        let right_scale = read_scale(matrix, at, group, 1u);
        for (var quad = 0u; quad < 4; quad++) {
            let left = read_weights(matrix, at, group, quad, left_scale);
            let right = read_weights(matrix, at, group, quad + 4, right_scale);
            for (var i = 0u; i < TOKENS; i++) {
                let place = (first_token(workgroup) + i) * INPUT_QUADS + quad * GROUPS + group;
                shares[i] = add_product(shares[i], left, input[place]);
                shares[i] = add_product(shares[i], right, input[place + 4 * GROUPS]);
            }
        }
    }
    return shares;
}

fn add_up(shares: Shares) -> Products {
    var products = Products();
    for (var token = 0u; token < TOKENS; token++) {
        if LANES == 1 {
            products[token] = shares[token];
            continue;
        }
        exchange[lane() * PITCH + team()] = shares[token];
        workgroupBarrier();
        if FOLD < LANES {
            if thread < FOLD * TEAMS {
                fold(thread / TEAMS * PITCH + thread % TEAMS, thread / TEAMS);
            }
            workgroupBarrier();
        }
        if thread / TEAMS == token % LANES {
            var sum = vec4f();
            for (var i = 0u; i < FOLD; i++) {
                sum += exchange[i * PITCH + thread % TEAMS];
            }
            products[token / LANES] = sum;
        }
        workgroupBarrier();
    }
    return products;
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
