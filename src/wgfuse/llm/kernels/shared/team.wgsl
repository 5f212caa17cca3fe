// A *team* of LANES threads computes one band of outputs for TOKENS tokens.
//
// A dispatch covers the bands from FIRST_BAND up to END_BAND. Workgroups that follow one another
// take the same bands for other tokens, so they find the weights in the GPU's caches.

const TEAMS = THREADS / LANES;
const TILES = BATCH / TOKENS;

fn lane() -> u32 {
    return thread % LANES;
}

fn team_band(workgroup: u32) -> u32 {
    return FIRST_BAND + workgroup / TILES * TEAMS + thread / LANES;
}

// The first of its tokens, counted within the tick.
fn team_token(workgroup: u32) -> u32 {
    return workgroup % TILES * TOKENS;
}

// Whether this thread writes an output. Teams past the end must still reach every barrier, so they
// work on whatever they find, and write nothing.
fn writes(token: u32, band: u32) -> bool {
    return lane() == 0 && band < END_BAND && token < sequence.count;
}
