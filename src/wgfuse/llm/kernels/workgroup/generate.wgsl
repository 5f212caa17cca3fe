// A whole generation in one dispatch: embedding, layers, head, sampling, and round again.
//
// A workgroup owns one sequence, which is a *row*. Its vectors stay in workgroup memory, and its
// threads meet at barriers where the layered schedule would end a dispatch. THREADS may be one.
//
// A *step* is one layer, or the head. When the fuel runs out, the row pauses between two steps, and
// the next dispatch goes on from there. The tick ends when no row has paused.

// It mirrors engines/workgroup.py.
struct Batch {
    rows: u32,
    pages: u32,  // Of the cache, for each row.
    scored_from: u32,  // From this position on, logits are kept and nothing is sampled.
    sampling: Sampling,  // A row adds its number to the seed.
    stops: array<u32, MAX_STOPS>,
}

// The header of a row in `rows`. Its tokens follow.
struct RowState {
    length: u32,  // The tokens that are known.
    position: u32,  // Those of them that are in the cache.
    until: u32,  // The position at which the row ends.
    step: u32,
}

var<storage, read> batch: Batch;
var<storage, read_write> rows: array<u32>;
var<storage, read_write> uses: array<vec4u>;  // As in formulas.wgsl.
var<storage, read_write> scratch: array<vec4f>;  // For each row: `hidden` in a pause, then logits.
var<private> row: u32;

const STATE_WORDS = 4u;
const ONE_PAUSED = 0x10000u;  // In `finished`, as WGSL orders only the operations on one atomic.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) index: u32,
) {
    thread = index;
    row = id.x;
    wg_zero = grid.z - 1;
    let fuel = broadcast(vec4(read_fuel())).x;
    if fuel == 0 {
        if thread == 0 && row == 0 {
            wg_stall_tick();
        }
        return;
    }
    let saved = broadcast(read_state());
    var state = RowState(saved.x, saved.y, saved.z, saved.w);
    if state.position < state.until {
        state = generate(state, i32(fuel));
    }
    check(batch.rows <= grid.x, WORK_WAS_DROPPED);
    check(!wg_loops_were_cut(), LOOP_WAS_CUT);
    if faulted {
        status.fault = STAMP;
    }
    if thread == 0 {
        count_finished(grid.x, state.position < state.until);
    }
}

// The first thread's numbers, as values on which a barrier may depend. Every thread writes its own,
// as Metal on the M1 may move a read above the barrier if only one has written (wgpu 4500).
fn broadcast(own: vec4u) -> vec4u {
    exchange[thread] = vec4f(own);
    return vec4u(workgroupUniformLoad(&exchange[0]));
}

fn generate(start: RowState, allowance: i32) -> RowState {
    var state = start;
    var token = rows[token_index(state.position)];
    clear_vectors();
    for (var fuel = allowance; fuel > 0 && state.position < state.until;) {
        if state.step == 0 || fuel == allowance {
            start_stream(token, state.step);
        }
        if state.step < LAYERS {
            run_layer(state.step, state.position);
            fuel -= i32(LAYER_FUEL + state.position * ATTENTION_QUADS / THREADS);
            state.step++;
            continue;
        }
        let scoring = state.position >= batch.scored_from;
        let sampling = !scoring && state.position + 1 == state.length;
        if scoring || sampling {
            write_logits(select(0u, state.position - batch.scored_from, scoring));
            fuel -= i32(HEAD_FUEL);
        }
        state.position++;
        state.step = 0;
        if sampling {
            token = sample(state.length);
            state.length++;
            state.until = select(state.until, state.position, is_stop(token));
        } else {
            token = rows[token_index(state.position)];
            workgroupBarrier();  // The head may still be reading the stream.
        }
    }
    save(state);
    return state;
}

// From a token's embedding, or from where the row paused.
fn start_stream(token: u32, step: u32) {
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        var value = vec4f();
        if step == 0 {
            value = read_row(EMBEDDING, token, quad);
        } else {
            value = scratch[scratch_start() + quad];
        }
        write_stream(quad, value, read_gain(2 * step, quad));
    }
    workgroupBarrier();
}

// A thread writes the very bands that it will read in sampling.wgsl, so they need no barrier.
fn write_logits(slot: u32) {
    for (var first = 0u; first < VOCABULARY_BANDS; first += THREADS) {
        let band = first + thread;
        let product = multiply(HEAD, 0u, VOCABULARY_BANDS, first, NORMED);
        if band < VOCABULARY_BANDS {
            let used = uses[row * VOCABULARY_BANDS + band];
            scratch[scratch_start() + QUADS + slot * VOCABULARY_BANDS + band] =
                penalised(product * norm_factor(), band, used, batch.sampling);
        }
    }
}

fn read_logits(band: u32) -> vec4f {
    return scratch[scratch_start() + QUADS + band];
}

fn sample(length: u32) -> u32 {
    workgroupBarrier();  // The head may still be reading `exchange`.
    let seed = batch.sampling.seed;
    let chosen = sample_token(batch.sampling, seed + vec2(row, u32(seed.x + row < row)), length);
    let token = broadcast(vec4(chosen)).x;
    if thread == token / 4 % THREADS {
        rows[token_index(length)] = token;
        uses[row * VOCABULARY_BANDS + token / 4][token % 4] += 2;
    }
    return token;
}

fn is_stop(token: u32) -> bool {
    var found = false;
    for (var i = 0u; i < MAX_STOPS; i++) {
        found |= token == batch.stops[i];
    }
    return found;
}

// Zero in an idle tick.
fn read_fuel() -> u32 {
    return select(status.fuel, 0u, status.progress >= status.stop_at);
}

// A row that does not exist has nothing to do, and after a fault, neither has any other.
fn read_state() -> vec4u {
    if row >= batch.rows || status.fault != 0 {
        return vec4u();
    }
    let at = row_start();
    return vec4(rows[at], rows[at + 1], rows[at + 2], rows[at + 3]);
}

fn save(state: RowState) {
    for (var quad = thread; quad < QUADS; quad += THREADS) {
        scratch[scratch_start() + quad] = hidden[quad];
    }
    if thread == 0 {
        rows[row_start()] = state.length;
        rows[row_start() + 1] = state.position;
        rows[row_start() + 2] = state.until;
        rows[row_start() + 3] = state.step;
    }
}

// The last workgroup to get here reports for all.
fn count_finished(workgroups: u32, paused: bool) {
    let own = 1 + select(0u, ONE_PAUSED, paused);
    let seen = atomicAdd(&status.finished, own) + own;
    if seen % ONE_PAUSED == workgroups {
        wg_end_slice(STAMP, seen > workgroups);
        if seen == workgroups {
            wg_close_tick();
        }
    }
}

// There is space for one more token than the cache holds, as the last one needs no place there.
fn row_start() -> u32 {
    return row * (STATE_WORDS + batch.pages * PAGE + 1);
}

fn token_index(position: u32) -> u32 {
    return row_start() + STATE_WORDS + position;
}

fn scratch_start() -> u32 {
    return row * (QUADS + VOCABULARY_BANDS);
}
