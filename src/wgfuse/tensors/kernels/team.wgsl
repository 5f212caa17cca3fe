// A *team* of LANES threads shares a row. Its partial results are combined by a tree reduction.
// Neighbouring threads are lanes of one team, if ALONG, or else the same lane of neighbouring rows:
// whichever has them read neighbouring words.

const TEAMS = THREADS / LANES;
const SPACING = select(TEAMS, 1u, ALONG);

var<workgroup> partials: array<u32, THREADS>;

fn team() -> u32 {
    return select(thread % TEAMS, thread / LANES, ALONG);
}

fn lane() -> u32 {
    return select(thread / TEAMS, thread % LANES, ALONG);
}
