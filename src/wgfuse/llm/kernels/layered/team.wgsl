// A *team* of LANES threads computes DEPTH bands of outputs for a *tile* of TOKENS tokens.
//
// A dispatch covers the bands from FIRST_BAND up to END_BAND. Workgroups that follow one another
// take the same bands for other tiles, so they find the weights in the GPU's caches.
//
// The lanes add their sums through workgroup memory. Subgroup sums would need an optional feature,
// and are hardly faster on an H200.
//
// Once the lanes' sums have been added up, they are redistributed, and each thread *owns* up to
// OWNED of them. Owners are neighbours, so with one token, only a workgroup's first few threads
// have more to do.

const BANDS = TEAMS * DEPTH;  // Of a workgroup.
const TILES = BATCH / TOKENS;
const OWNED = (TOKENS + LANES - 1) / LANES;
const_assert TOKENS % LANES == 0 || TILES == 1;

// ADJACENT neighbouring threads are of one team. Within a team, they share lines of weights. Across
// teams, they share inputs, which matters more when there are many tokens.
fn team() -> u32 {
    return thread / ADJACENT % TEAMS;
}

fn lane() -> u32 {
    return thread / (ADJACENT * TEAMS) * ADJACENT + thread % ADJACENT;
}

fn first_band(workgroup: u32) -> u32 {
    return FIRST_BAND + workgroup / TILES * BANDS;
}

// Tokens are counted within the tick.
fn first_token(workgroup: u32) -> u32 {
    return workgroup % TILES * TOKENS;
}

fn own_band(workgroup: u32) -> u32 {
    return first_band(workgroup) + thread % BANDS;
}

fn own_token(workgroup: u32, i: u32) -> u32 {
    return first_token(workgroup) + i * LANES + thread / BANDS;
}

// Teams past the end must still reach every barrier. They work on whatever they find, and this
// keeps them from writing it.
fn in_bounds(token: u32, band: u32) -> bool {
    return band < END_BAND && token < sequence.count;
}
